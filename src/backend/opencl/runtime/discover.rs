//! Finds the devices of every platform, once.

use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};

use ocl::core::{self as cl, DeviceId, PlatformId};
use ocl::ffi;

use super::context::Context;
use super::limits::{Limits, obstacle, text};

#[derive(Default)]
pub(crate) struct Discovery {
    pub devices: Vec<Arc<Context>>,
    /// Messages that say why a platform or a device is missing or was skipped.
    pub notes: Vec<String>,
}

/// The devices of every platform. They are listed only once, because drivers lose devices when their first listings run
/// concurrently.
pub(crate) fn discovered() -> &'static Discovery {
    static DISCOVERY: LazyLock<Discovery> = LazyLock::new(discover);
    &DISCOVERY
}

fn discover() -> Discovery {
    let mut found = Discovery::default();
    let platforms = keeping_driver_list(platforms);
    if platforms.is_empty() {
        found.notes.push(why_no_platform());
    }
    for platform in platforms {
        let devices = devices_of(platform);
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

/// Runs `load`, and then restores `OCL_ICD_FILENAMES`. Some loaders split that variable in place, after which child
/// processes would see only its first driver.
fn keeping_driver_list<R>(load: impl FnOnce() -> R) -> R {
    #[cfg(unix)]
    // SAFETY: the variable's memory stays valid unless another thread changes the environment, which is itself unsafe
    // while other threads run. Only bytes that the loader overwrote are written.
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
    let status = unsafe { ffi::clGetPlatformIDs(0, null_mut(), &mut count) };
    // The count is checked first, because ocl's listing retries for ten seconds when there is no driver.
    if status != ffi::CL_SUCCESS || count == 0 {
        Vec::new()
    } else {
        cl::get_platform_ids().unwrap_or_default()
    }
}

/// Lists a platform's devices directly. ocl's listing fails if `OCL_DEFAULT_DEVICE_TYPE` is not valid, even when it is
/// given a type.
fn devices_of(platform: PlatformId) -> Vec<DeviceId> {
    let (platform, all, mut count) = (platform.as_ptr(), ffi::CL_DEVICE_TYPE_ALL, 0);
    // SAFETY: the platform is live, each call is told the true size of its array, and the handles are used only if the
    // call succeeded.
    unsafe {
        ffi::clGetDeviceIDs(platform, all, 0, null_mut(), &mut count);
        let mut devices = vec![null_mut(); count as usize];
        if count == 0
            || ffi::clGetDeviceIDs(platform, all, count, devices.as_mut_ptr(), null_mut()) != ffi::CL_SUCCESS
        {
            return Vec::new();
        }
        devices.into_iter().map(|device| DeviceId::from_raw(device)).collect()
    }
}

fn why_no_platform() -> String {
    #[cfg(forward_opencl)]
    if let Some(absence) = crate::backend::opencl::loader::absence() {
        return absence;
    }
    "the OpenCL loader found no driver (a GPU's comes with its graphics driver)".into()
}
