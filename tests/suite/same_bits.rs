//! The math functions give the same bits on every device and processor, and so do the host's sums.
//!
//! Devices are compared with the host. The host is compared with hashes of its own results, which ties each
//! processor, system and `NDFUSE_SIMD` level to all the others. A hash changes only when an algorithm does.

use ndfuse::prelude::*;
use ndfuse::{Float, Rng};

use crate::functions::{FUNCTIONS, arguments};
use crate::support::*;

const MILLION: usize = 1 << 20;

/// All NaNs count as one.
fn bits<T: Float>(x: T) -> u64 {
    if x.is_nan() { 0 } else { !x.to_f64().unwrap().to_bits() }
}

fn hash<T: Float>(arrays: impl IntoIterator<Item = NdArray<T>>) -> u64 {
    let mix = |hash: u64, x| (hash.rotate_left(23) ^ bits(x)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    arrays.into_iter().flat_map(|array| array.to_vec().unwrap()).fold(0, mix)
}

/// Each function's results, and random numbers that are made with them.
fn results<T: Float>(device: &Device, (xs, ys): &(Vec<T>, Vec<T>)) -> impl Iterator<Item = NdArray<T>> {
    let (x, y, mut rng) = (vector(device, xs), vector(device, ys), Rng::seed(3));
    let random = [rng.normal(xs.len(), T::zero(), T::one()), rng.exponential(xs.len(), T::one())];
    FUNCTIONS.iter().map(move |function| function.apply(&x, &y)).chain(random.map(|array| on(device, array)))
}

fn compare_devices<T: Float>() {
    let count = if std::env::var_os("NDFUSE_TEST_HUGE").is_some() { MILLION } else { 1 << 14 };
    let inputs = arguments::<T>(count);
    let mut faults = Vec::new();
    for device in opencl_devices() {
        // Near the subnormal numbers, such a device may lose a part of an argument or of a result.
        let flushes = flushes_subnormals(&device) && size_of::<T>() == 4;
        let is_tiny = |x: &T| flushes && !x.is_zero() && x.abs() < T::lit(1e-28);
        let names = FUNCTIONS.iter().map(|function| function.0).chain(["normal", "exponential"]);
        let there: Vec<_> = results(&device, &inputs).collect();
        there.chunks(4).for_each(eval_together);
        for ((name, there), here) in names.zip(there).zip(results(&Device::host(), &inputs)) {
            let (there, here) = (there.to_vec().unwrap(), here.to_vec().unwrap());
            let cases = (0..here.len()).map(|k| [inputs.0[k], inputs.1[k], here[k], there[k]]);
            let wrong: Vec<_> = cases
                .filter(|case| bits(case[2]) != bits(case[3]) && !case[..3].iter().any(is_tiny))
                .collect();
            if let Some([x, y, here, there]) = wrong.last() {
                let count = wrong.len();
                faults.push(format!(
                    "{name} on {device}: {count} differ; {x:?}, {y:?} gives {there:?}, not {here:?}"
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn singles_on_devices() {
    compare_devices::<f32>();
}

#[test]
fn doubles_on_devices() {
    compare_devices::<f64>();
}

#[test]
fn functions_on_the_host() {
    let singles = hash(results(&Device::host(), &arguments::<f32>(MILLION)));
    let doubles = hash(results(&Device::host(), &arguments::<f64>(MILLION)));
    assert_eq!([singles, doubles], [14530379716080726475, 3225428619519204845]);
}

fn sums<T: Float>() -> Vec<NdArray<T>> {
    let of_shape = |shape| {
        let x = Rng::seed(5).uniform(shape, T::lit(-1.0), T::lit(3.0)).eval().unwrap();
        let along =
            |axis| [x.sum_axis(axis), x.var_axis(axis, 0.0), x.cumsum(axis), (&x * &x).mean_axis(axis)];
        [[x.sum(), x.var(0.0), x.flatten().cumsum(0), x.norm_l2()], along(0), along(1)]
    };
    [(1, 7), (3, 100), (1001, 29), (129, 4099), (200_003, 3)]
        .into_iter()
        .flat_map(of_shape)
        .flatten()
        .collect()
}

#[test]
fn sums_on_the_host() {
    assert_eq!([hash(sums::<f32>()), hash(sums::<f64>())], [13261635891815808856, 5222069394522719166]);
}
