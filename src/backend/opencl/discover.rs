//! Finds the devices of every platform, once.

use std::sync::{Arc, LazyLock};

use ocl::core::{self as cl, DeviceId, PlatformId};
use ocl::ffi;

use super::Context;

/// What a device can do, as far as code generation cares.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub is_gpu: bool,
    /// Whether it shares the host's memory, as CPUs and integrated GPUs do.
    pub shares_memory: bool,
    pub has_f64: bool,
    /// Whether `f32` division and square roots can be correctly rounded.
    pub exact_division: bool,
    /// Whether `fma` is an instruction, rather than emulated.
    pub has_fma: bool,
    pub compute_units: usize,
    /// Work-items per group; a power of two.
    pub group: usize,
    pub local_bytes: usize,
    pub argument_bytes: usize,
    pub memory_bytes: usize,
    /// The bytes of the largest buffer that the driver promises to allow.
    pub largest_buffer: usize,
    /// The major compute capability if the compiler is NVIDIA's, which takes inline PTX; else 0.
    pub nvidia_generation: usize,
}

impl Limits {
    /// The local memory that a group should take at most, which leaves room for other groups and for the driver.
    pub(super) fn usable_local_bytes(&self) -> usize {
        self.local_bytes.min(40 << 10)
    }

    pub(super) fn of(device: DeviceId) -> Limits {
        let number = |request| usize::try_from(number(device, request)).unwrap_or(usize::MAX);
        const COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
        let has = |extension| text(device, ffi::CL_DEVICE_EXTENSIONS).contains(extension);
        let floats_have = |flag| number(ffi::CL_DEVICE_SINGLE_FP_CONFIG) as u64 & flag != 0;
        let group =
            number(ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE).min(number(ffi::CL_DEVICE_MAX_WORK_ITEM_SIZES));
        let (is_nvidia, memory_bytes) =
            (has("cl_nv_device_attribute_query"), number(ffi::CL_DEVICE_GLOBAL_MEM_SIZE));
        Limits {
            is_gpu: number(ffi::CL_DEVICE_TYPE) as u64 & (ffi::CL_DEVICE_TYPE_GPU | ffi::CL_DEVICE_TYPE_CPU)
                == ffi::CL_DEVICE_TYPE_GPU,
            shares_memory: number(ffi::CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
            has_f64: has("cl_khr_fp64"),
            exact_division: floats_have(ffi::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
            has_fma: floats_have(ffi::CL_FP_FMA),
            compute_units: number(ffi::CL_DEVICE_MAX_COMPUTE_UNITS).max(1),
            group: 1 << group.clamp(1, 1024).ilog2(),
            local_bytes: number(ffi::CL_DEVICE_LOCAL_MEM_SIZE),
            argument_bytes: number(ffi::CL_DEVICE_MAX_PARAMETER_SIZE),
            nvidia_generation: if is_nvidia { number(COMPUTE_CAPABILITY_MAJOR_NV) } else { 0 },
            memory_bytes,
            // NVIDIA's driver reports a quarter of its memory, but allows all of it.
            largest_buffer: if is_nvidia { memory_bytes } else { number(ffi::CL_DEVICE_MAX_MEM_ALLOC_SIZE) },
        }
    }
}

/// A numeric property, or the first of a list of them; 0 if the driver does not answer.
fn number(device: DeviceId, request: u32) -> u64 {
    match cl::get_device_info_raw(device, request).unwrap_or_default().as_slice() {
        bytes @ [_, _, _, _] => bytemuck::pod_read_unaligned::<u32>(bytes).into(),
        bytes if bytes.len() == 8 => bytemuck::pod_read_unaligned(bytes),
        bytes => bytes
            .get(..size_of::<usize>())
            .map_or(0, |first| bytemuck::pod_read_unaligned::<usize>(first) as u64),
    }
}

pub(super) fn text(device: DeviceId, request: u32) -> String {
    let bytes = cl::get_device_info_raw(device, request).unwrap_or_default();
    String::from_utf8_lossy(&bytes).trim_matches(|c: char| c == '\0' || c.is_whitespace()).to_owned()
}

/// Why a device cannot run our programs, if it cannot.
pub(super) fn obstacle(device: DeviceId) -> Option<&'static str> {
    let version = text(device, ffi::CL_DEVICE_VERSION);
    let obstacles = [
        (number(device, ffi::CL_DEVICE_AVAILABLE) == 0, "it is not available"),
        (number(device, ffi::CL_DEVICE_COMPILER_AVAILABLE) == 0, "it has no compiler"),
        (
            version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1"),
            "it is older than OpenCL 1.2",
        ),
        (
            (number(device, ffi::CL_DEVICE_ENDIAN_LITTLE) != 0) != cfg!(target_endian = "little"),
            "its byte order differs",
        ),
    ];
    obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

#[derive(Default)]
pub(crate) struct Discovery {
    pub devices: Vec<Arc<Context>>,
    /// Why something that might have been a device is not one.
    pub notes: Vec<String>,
}

/// Drivers lose devices when their first listings run concurrently, so there is only one.
pub(crate) fn discovered() -> &'static Discovery {
    static DISCOVERY: LazyLock<Discovery> = LazyLock::new(discover);
    &DISCOVERY
}

fn discover() -> Discovery {
    let mut found = Discovery::default();
    let platforms = keeping_driver_list(platforms);
    if platforms.is_empty() {
        found.notes.push(why_no_platform().into());
    }
    for platform in platforms {
        let devices = cl::get_device_ids(platform, Some(cl::DeviceType::ALL), None).unwrap_or_default();
        if devices.is_empty() {
            let name =
                cl::get_platform_info(platform, cl::PlatformInfo::Name).map(String::from).unwrap_or_default();
            found.notes.push(format!("the OpenCL driver {name:?} lists no device"));
        }
        for device in devices {
            match obstacle(device) {
                None => found.devices.push(Context::new(device, Limits::of(device))),
                Some(reason) => {
                    found.notes.push(format!("{} is skipped: {reason}", text(device, ffi::CL_DEVICE_NAME)))
                }
            }
        }
    }
    found.devices.iter().for_each(|device| log::debug!("found {}: {:?}", device.name, device.limits));
    found.notes.iter().for_each(|note| log::debug!("{note}"));
    found
}

/// Some loaders split `OCL_ICD_FILENAMES` in place, after which child processes see only its first
/// driver. This joins it up again.
fn keeping_driver_list<R>(load: impl FnOnce() -> R) -> R {
    #[cfg(unix)]
    // SAFETY: the variable's memory stays where it is, since changing the environment while other
    // threads run is the changer's fault; only bytes that the loader overwrote are written.
    unsafe {
        let list = libc::getenv(c"OCL_ICD_FILENAMES".as_ptr());
        if !list.is_null() {
            let before = std::ffi::CStr::from_ptr(list).to_owned();
            let loaded = load();
            let separators = before
                .to_bytes()
                .iter()
                .enumerate()
                .filter(|&(at, &byte)| byte == b':' && *list.add(at) == 0);
            separators.for_each(|(at, &byte)| *list.add(at) = byte as _);
            return loaded;
        }
    }
    load()
}

fn platforms() -> Vec<PlatformId> {
    let mut count = 0;
    // SAFETY: with no room for entries, the call writes only the count.
    let status = unsafe { ffi::clGetPlatformIDs(0, std::ptr::null_mut(), &mut count) };
    // ocl's own listing retries for ten seconds when there is no driver.
    if status != ffi::CL_SUCCESS || count == 0 {
        Vec::new()
    } else {
        cl::get_platform_ids().unwrap_or_default()
    }
}

fn why_no_platform() -> &'static str {
    #[cfg(target_os = "linux")]
    {
        // SAFETY: the names are C strings, and with RTLD_NOLOAD no library's code runs.
        let is_open = |name: &std::ffi::CStr| unsafe {
            !libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_null()
        };
        if !is_open(c"libOpenCL.so.1") && !is_open(c"libOpenCL.so") {
            return "the OpenCL loader, libOpenCL.so.1, is not installed (on Debian and Ubuntu: ocl-icd-libopencl1)";
        }
    }
    "the OpenCL loader found no driver (a GPU's comes with its graphics driver)"
}
