//! Keeps the outcome of a driver's check in the disk cache.

use super::disk_cache::DiskCache;
use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::source::GENERATED;

impl Context {
    /// Changes with the device, its driver's version, and the kernels that were checked.
    fn verdict_key(&self) -> u128 {
        self.cache_key(&format!("verdict {} {:x}", env!("CARGO_PKG_VERSION"), DiskCache::key(&GENERATED)))
    }

    /// What an earlier process found.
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
