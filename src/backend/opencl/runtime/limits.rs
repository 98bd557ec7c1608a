//! What a device says about itself.

use std::ffi::c_void;

use ocl::core::{self as cl, DeviceId};
use ocl::ffi;

use super::group_cap;

/// What a device can do, as far as code generation cares.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub is_gpu: bool,
    /// Whether the device shares the host's memory, as CPUs and integrated GPUs do.
    pub shares_memory: bool,
    pub has_f64: bool,
    /// Whether `f32` division and square roots can be correctly rounded.
    pub exact_division: bool,
    /// Whether `fma` is an instruction, rather than emulated.
    pub has_fma: bool,
    /// Whether a work-item has only about 100 registers, as on Intel's GPUs.
    pub has_few_registers: bool,
    pub compute_units: usize,
    /// The device's largest work-group size, as a power of two of at most 1,024. Launches use [`group`](Self::group).
    pub largest_group: usize,
    /// Simulates a driver that refuses groups above this size for every kernel, without reporting the limit.
    #[cfg(test)]
    pub hidden_group: usize,
    /// Simulates a driver that does not take PTX for `sm_90a`.
    #[cfg(test)]
    pub refuses_sm_90a: bool,
    pub local_bytes: usize,
    pub argument_bytes: usize,
    pub memory_bytes: usize,
    /// The bytes of the largest buffer that the driver promises to allow.
    pub largest_buffer: usize,
    /// The major compute capability if the compiler is NVIDIA's, which takes inline PTX; else 0.
    pub nvidia_generation: usize,
    /// The one variant of each program to use, if `NDFUSE_PROGRAMS` names one.
    pub only_variant: Option<Variant>,
}

/// How closely a program is fitted to a launch. All variants give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    /// For all shapes and alignments.
    Generic,
    /// With the vector widths and tiles that suit one kind of shape. The shape itself is passed as arguments.
    Tuned,
    /// For one shape.
    Specialised,
}

impl Limits {
    /// The most work-items that a group may have in this thread's launches; a power of two.
    pub(crate) fn group(&self) -> usize {
        self.largest_group.min(group_cap::current())
    }

    /// The local memory that a group should take at most, which leaves room for other groups and for the driver.
    pub(crate) fn usable_local_bytes(&self) -> usize {
        self.local_bytes.min(40 << 10)
    }

    /// The local memory that a group can take if it has a compute unit to itself. NVIDIA's driver reports 48 KiB, but
    /// generation 9 is known to allow more.
    pub(crate) fn most_local_bytes(&self) -> usize {
        if self.nvidia_generation == 9 && self.local_bytes >= 48 << 10 {
            200 << 10
        } else {
            self.usable_local_bytes()
        }
    }

    /// Whether the driver is known to start a launch without a flush, which would only add a tenth to its cost.
    pub(crate) fn starts_at_once(&self) -> bool {
        self.nvidia_generation > 0 && cfg!(target_os = "linux")
    }

    pub(crate) fn of(device: DeviceId) -> Limits {
        let number = |request| usize::try_from(number(device, request)).unwrap_or(usize::MAX);
        const COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
        const INTEL: usize = 0x8086;
        let has = |extension| text(device, ffi::CL_DEVICE_EXTENSIONS).contains(extension);
        let floats_have = |flag| number(ffi::CL_DEVICE_SINGLE_FP_CONFIG) as u64 & flag != 0;
        let group =
            number(ffi::CL_DEVICE_MAX_WORK_GROUP_SIZE).min(number(ffi::CL_DEVICE_MAX_WORK_ITEM_SIZES));
        let (is_nvidia, memory_bytes) =
            (has("cl_nv_device_attribute_query"), number(ffi::CL_DEVICE_GLOBAL_MEM_SIZE));
        let wanted = std::env::var("NDFUSE_PROGRAMS").unwrap_or_default();
        let variants = [Variant::Generic, Variant::Tuned, Variant::Specialised];
        Limits {
            only_variant: variants
                .into_iter()
                .find(|variant| format!("{variant:?}").eq_ignore_ascii_case(&wanted)),
            is_gpu: number(ffi::CL_DEVICE_TYPE) as u64 & (ffi::CL_DEVICE_TYPE_GPU | ffi::CL_DEVICE_TYPE_CPU)
                == ffi::CL_DEVICE_TYPE_GPU,
            shares_memory: number(ffi::CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
            has_f64: has("cl_khr_fp64"),
            exact_division: floats_have(ffi::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
            has_fma: floats_have(ffi::CL_FP_FMA),
            has_few_registers: number(ffi::CL_DEVICE_VENDOR_ID) == INTEL,
            compute_units: number(ffi::CL_DEVICE_MAX_COMPUTE_UNITS).max(1),
            #[cfg(test)]
            hidden_group: usize::MAX,
            #[cfg(test)]
            refuses_sm_90a: false,
            largest_group: 1 << group.clamp(1, 1024).ilog2(),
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

pub(crate) fn text(device: DeviceId, request: u32) -> String {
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
        (
            text(device, ffi::CL_DEVICE_PROFILE) == "EMBEDDED_PROFILE"
                && !text(device, ffi::CL_DEVICE_EXTENSIONS).contains("cles_khr_int64"),
            "it has no 64-bit integers",
        ),
    ];
    obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// The bytes of the widest load or store. Buffers are padded to a multiple of it.
pub(crate) const PACK_BYTES: usize = 16;

/// OpenCL's `clGet…Info` functions.
type Getter = unsafe extern "system" fn(*mut c_void, u32, usize, *mut c_void, *mut usize) -> i32;

/// A property of an object, unless the handle is null or the driver does not answer.
///
/// # Safety
/// `handle` must be null or an object that `get` takes, and `T` plain data.
pub(crate) unsafe fn property<T: Default>(get: Getter, handle: *mut c_void, request: u32) -> Option<T> {
    let mut value = T::default();
    // SAFETY: the caller's promise; the driver writes at most the size given.
    let ask =
        || unsafe { get(handle, request, size_of::<T>(), (&raw mut value).cast(), std::ptr::null_mut()) };
    (!handle.is_null() && { ask }() == ffi::CL_SUCCESS).then_some(value)
}
