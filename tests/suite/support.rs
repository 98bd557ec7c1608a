//! What the tests share.

use std::fmt::Debug;
use std::process::{Command, Output, Stdio};

use ndarray::ArrayD;
use ndfuse::prelude::*;
use ndfuse::{Element, Evaluate, Formula, Number};

/// The host and the OpenCL devices, or only the one that `NDFUSE_DEVICE` names.
pub fn devices() -> Vec<Device> {
    if std::env::var_os("NDFUSE_DEVICE").is_some() {
        return vec![Device::try_best().unwrap()];
    }
    let all = Device::all();
    let needs_opencl = cfg!(feature = "opencl") && std::env::var("CI").is_ok_and(|ci| ci == "true");
    assert!(
        all.len() > 1 || !needs_opencl,
        "CI must test an OpenCL device: {}",
        Device::find("opencl").unwrap_err()
    );
    all
}

pub fn opencl_devices() -> Vec<Device> {
    devices().into_iter().filter(|device| !device.is_host()).collect()
}

/// Runs the current test again in a new process, with the disk cache off unless `env` says otherwise.
pub fn spawn_self(env: &[(&str, &str)]) -> std::process::Child {
    // While the OpenCL loader starts, the environment is not fit to pass on.
    Device::all();
    let name = std::thread::current().name().expect("tests run on named threads").to_owned();
    // Under an emulator, that must start the program.
    let runner = std::env::var_os("NDFUSE_TEST_RUNNER").into_iter();
    let words: Vec<_> = runner.chain([std::env::current_exe().unwrap().into()]).collect();
    Command::new(&words[0])
        .args(&words[1..])
        .args([&name, "--exact", "--nocapture", "--include-ignored"])
        .envs([("NDFUSE_TEST_CHILD", "1"), ("NDFUSE_CACHE_DIR", "off")].iter().chain(env).copied())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Waits for a child to pass its test, and gives what it printed.
pub fn passed(child: std::process::Child) -> String {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success() && stdout.contains("1 passed"), "{status}\n{stdout}\n{stderr}");
    stdout.into_owned()
}

pub fn is_child() -> bool {
    std::env::var_os("NDFUSE_TEST_CHILD").is_some()
}

/// Runs `test` in a process of its own, where no other test moves the counters.
pub fn isolated(test: impl FnOnce()) {
    if is_child() { test() } else { drop(passed(spawn_self(&[]))) }
}

/// How far a device's counters moved during `work`.
#[derive(Debug)]
pub struct Cost {
    pub launches: u64,
    pub programs: u64,
    pub uploaded: u64,
    pub downloaded: u64,
    pub copied: u64,
    /// How far the peak lies above what was live before. Earlier peaks count, so order tests by size.
    pub extra_peak: u64,
}

pub fn cost<R>(device: &Device, work: impl FnOnce() -> R) -> Cost {
    let before = device.stats();
    work();
    let after = device.stats();
    Cost {
        launches: after.launches - before.launches,
        programs: after.programs_built - before.programs_built,
        uploaded: after.bytes_uploaded - before.bytes_uploaded,
        downloaded: after.bytes_downloaded - before.bytes_downloaded,
        copied: after.bytes_copied_on_write - before.bytes_copied_on_write,
        extra_peak: after.bytes_peak - before.bytes_live,
    }
}

pub fn on<T: Element>(device: &Device, array: NdArray<T>) -> NdArray<T> {
    array.to_device(device).unwrap()
}

pub fn vector<T: Element>(device: &Device, elements: &[T]) -> NdArray<T> {
    on(device, NdArray::from_vec(elements.to_vec()))
}

pub fn upload<T: Element>(device: &Device, array: &ArrayD<T>) -> NdArray<T> {
    on(device, NdArray::from_shape_vec(array.shape(), array.iter().copied().collect()).unwrap())
}

/// Evaluates arrays in shared kernels, since each program takes a CPU driver long to build.
pub fn eval_together<'a, T: Element>(arrays: impl IntoIterator<Item = &'a NdArray<T>>) {
    ndfuse::eval(&arrays.into_iter().map(|array| array as &dyn Evaluate).collect::<Vec<_>>()).unwrap();
}

#[track_caller]
pub fn assert_matches<T: Element>(actual: &NdArray<T>, expected: &ArrayD<T>, context: impl Debug) {
    assert_eq!(actual.shape(), expected.shape(), "{context:?}");
    let elements = actual.to_vec().unwrap();
    if let Some((index, pair)) = elements.iter().zip(expected).enumerate().find(|(_, (a, b))| a != b) {
        panic!("element {index} is {pair:?} on {}: {context:?}", actual.device());
    }
}

/// Every pair of `values`, as two columns.
pub fn pairs<T: Copy>(values: &[T]) -> (Vec<T>, Vec<T>) {
    values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))).unzip()
}

/// Distinct small integers in the given shape.
pub fn counting(shape: &[usize]) -> ArrayD<i32> {
    ArrayD::from_shape_vec(shape, (0..shape.iter().product::<usize>() as i32).collect()).unwrap()
}

/// How many seeds a property test tries: `usual`, times `NDFUSE_TEST_SCALE`.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("NDFUSE_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

/// Small whole numbers, whose products and sums are exact. Complex ones
/// have imaginary parts too.
pub fn small_numbers<T: Number>(shape: &[usize], seed: u64) -> ArrayD<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let has_sign = T::lit(-1.0) != T::zero();
    let mut number = || T::lit(rng.i8(if has_sign { -2..3 } else { 0..3 }).into());
    let unit = Formula::parse("1j").unwrap().apply::<T>(&[]).map_or(T::zero(), |unit| unit.item().unwrap());
    ArrayD::from_shape_simple_fn(shape, || number() + unit * number())
}

/// The array's elements on `device`, stored in one of four ways.
pub fn laid_out<T: Element>(device: &Device, array: &ArrayD<T>, way: u8) -> NdArray<T> {
    let (whole, last) = (upload(&Device::host(), array), array.ndim() - 1);
    let stored = |array: NdArray<T>| on(device, array.eval().unwrap());
    match way {
        1 if last > 0 => stored(whole.swapped_axes(last - 1, last)).swapped_axes(last - 1, last),
        2 => stored(whole.flip(last)).flip(last),
        3 => {
            let doubled = whole.insert_axis(last + 1).broadcast([array.shape(), &[2]].concat()).unwrap();
            stored(doubled).index_axis(last + 1, 1)
        }
        _ => stored(whole),
    }
}

/// Whether the device builds programs quickly enough for a test to try many.
pub fn is_quick(device: &Device) -> bool {
    device.is_host() || device.is_gpu()
}

/// Only Linux tells.
pub fn resident_pages() -> i64 {
    if !cfg!(target_os = "linux") {
        return 0;
    }
    std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

/// Whether the driver says that it takes subnormal `f32` numbers for zero, as OpenCL allows.
#[cfg(feature = "opencl")]
pub fn flushes_subnormals(device: &Device) -> bool {
    use ocl::core::{DeviceFpConfig, DeviceInfo, DeviceInfoResult, get_device_info};
    // SAFETY: the handle is only asked for a property.
    let Ok(id) = (unsafe { ndfuse::opencl::raw_device(device) }) else { return false };
    let config = get_device_info(id, DeviceInfo::SingleFpConfig);
    matches!(config, Ok(DeviceInfoResult::SingleFpConfig(has)) if !has.contains(DeviceFpConfig::DENORM))
}

#[cfg(not(feature = "opencl"))]
pub fn flushes_subnormals(_: &Device) -> bool {
    false
}
