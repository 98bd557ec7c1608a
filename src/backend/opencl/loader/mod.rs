//! Stands in for the system's OpenCL loader, so that a program links without one and starts without one.
//!
//! Each function of the API is defined here under its own name, and passes its call on to the real loader, which is
//! opened on first use. Without a loader, calls fail as they do without a driver. These definitions serve the whole
//! program, so they include the functions that ndfuse never calls.

mod entry_points;

use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::Library;

/// The names that the loader goes by, the usual one first.
const NAMES: &[&str] = if cfg!(windows) { &["OpenCL.dll"] } else { &["libOpenCL.so.1", "libOpenCL.so"] };

static LOADER: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: opening the loader runs no more of its code than linking it would.
    NAMES.iter().find_map(|name| unsafe { Library::new(*name) }.ok())
});

/// A message about the missing loader, or `None` if it is installed.
pub(super) fn absence() -> Option<String> {
    let source = if cfg!(windows) {
        "it comes with the graphics driver"
    } else {
        "on Debian and Ubuntu: ocl-icd-libopencl1"
    };
    LOADER.is_none().then(|| format!("the OpenCL loader, {}, is not installed ({source})", NAMES[0]))
}

/// The address of the real function called `name`, or null. It is remembered in `known`.
#[inline(never)]
fn find(known: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    let mut address = known.load(Ordering::Acquire);
    if address.is_null()
        && let Some(loader) = &*LOADER
    {
        // SAFETY: any symbol can be taken as an address.
        address = unsafe { loader.get::<*mut c_void>(name) }.map_or(address, |symbol| *symbol);
        known.store(address, Ordering::Release);
    }
    address
}
