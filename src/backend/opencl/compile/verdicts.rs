//! Keeps the outcome of a driver's check in the disk cache.

use super::disk_cache::DiskCache;
use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::source::GENERATED;

impl Context {
    /// The cache key of the verdict. It changes with the device, its driver, the crate's version and the files that
    /// kernels are generated from.
    fn verdict_key(&self) -> u128 {
        self.cache_key(&format!("verdict {} {:x}", env!("CARGO_PKG_VERSION"), DiskCache::key(&GENERATED)))
    }

    /// The verdict that an earlier process stored, if any.
    pub fn stored_verdict(&self) -> Option<Result<(), String>> {
        let fault = String::from_utf8(DiskCache::global()?.load(self.verdict_key())?).ok()?;
        Some(if fault.is_empty() { Ok(()) } else { Err(fault) })
    }

    pub fn store_verdict(&self, verdict: &Result<(), String>) {
        if let Some(cache) = DiskCache::global() {
            cache.store(self.verdict_key(), verdict.as_ref().err().map_or(&[], String::as_bytes));
        }
    }
}
