//! Hands source to the driver's compiler, unless the disk cache has the result.

use std::ffi::{CStr, CString};
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use ocl::core::{self as cl, ProgramBuildInfo, ProgramBuildInfoResult, ProgramInfo, ProgramInfoResult};
use ocl::ffi;
use twox_hash::XxHash3_128;

use super::disk_cache::DiskCache;
use super::hopper;
use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::snippet::relocated;
use crate::backend::opencl::runtime::limits::text;
use crate::error::{Error, Result};

/// The stack size of the thread that compiles. Only the pages that are touched take memory, so it can be generous.
const COMPILER_STACK: usize = 256 << 20;
/// This many programs from the disk cache stay loaded, since the other kernels of the same batch are soon needed too.
const MAX_LOADED: usize = 8;

impl Context {
    fn options(&self) -> &'static CStr {
        if self.limits.exact_division { c"-w -cl-fp32-correctly-rounded-divide-sqrt" } else { c"-w" }
    }

    fn link(&self, program: &cl::Program) -> i32 {
        let (device, options) = (self.device.as_raw(), self.options().as_ptr());
        // The driver is called directly, because ocl's wrapper reports success when a build fails with an empty log.
        // SAFETY: the handles are valid, and without a callback the call returns only when the build is done.
        unsafe { ffi::clBuildProgram(program.as_ptr(), 1, &device, options, None, std::ptr::null_mut()) }
    }

    fn link_binary(&self, binary: &[u8]) -> Option<cl::Program> {
        let program =
            cl::create_program_with_binary(&self.handles().ok()?.context, &[self.device], &[binary]);
        program.ok().filter(|program| self.link(program) == ffi::CL_SUCCESS)
    }

    /// A hash of all that the binary of `source` depends on.
    pub(super) fn cache_key(&self, source: &str) -> u128 {
        let versions =
            [ffi::CL_DEVICE_VERSION, ffi::CL_DRIVER_VERSION].map(|request| text(self.device, request));
        DiskCache::key(&[source, &self.options().to_string_lossy(), &self.name, &versions[0], &versions[1]])
    }

    /// Compiles `source`, or loads it from the disk cache.
    pub fn compile(&self, source: &str) -> Result<cl::Program> {
        let key = self.cache_key(source);
        self.load(key).map_or_else(|| self.build(source, &[key]), Ok)
    }

    /// The program that the disk cache has under `key`.
    pub(super) fn load(&self, key: u128) -> Option<cl::Program> {
        let (started, binary) = (Instant::now(), DiskCache::global()?.load(key)?);
        let hash = XxHash3_128::oneshot(&binary) as u64;
        if let Some((_, program)) = self.programs.loaded.lock().iter().find(|loaded| loaded.0 == hash) {
            return Some(program.clone());
        }
        let program = self.link_binary(&binary)?;
        self.counters.programs_loaded.add(1);
        log::debug!("loaded a program for {} from the disk cache in {:.1?}", self.name, started.elapsed());
        let mut loaded = self.programs.loaded.lock();
        if loaded.len() == MAX_LOADED {
            loaded.remove(0);
        }
        loaded.push((hash, program.clone()));
        Some(program)
    }

    /// Compiles `source`, and puts the result in the disk cache under each of `keys`.
    pub(super) fn build(&self, source: &str, keys: &[u128]) -> Result<cl::Program> {
        let (started, device, handles, cache) =
            (Instant::now(), self.device, self.handles()?, DiskCache::global());
        let failed = |log: String| Error::Build { device: self.name.clone(), log };
        // A random name makes the source unique. PoCL shares one folder between programs that are equal after
        // preprocessing. When asked for such a program's binary, it aborts if an equal one is running, and it may
        // include files that another process has only half written.
        let unique = |_| format!("\nenum {{ ndfuse_{:x} }};\n", RandomState::new().hash_one(keys));
        let mark = cache.map(unique).unwrap_or_default();
        let text = CString::new([source, &mark].concat())
            .map_err(|_| failed("the source contains a NUL character".into()))?;
        let program = cl::create_program_with_source(&handles.context, &[text])
            .map_err(self.failure("create a program", 0))?;
        let status = on_large_stack(|| self.link(&program));
        if status != ffi::CL_SUCCESS {
            return Err(failed(
                match cl::get_program_build_info(&program, device, ProgramBuildInfo::BuildLog) {
                    Ok(ProgramBuildInfoResult::BuildLog(log)) if !log.trim().is_empty() => {
                        relocated(&log, source)
                    }
                    _ => format!("error {status}, with an empty log"),
                },
            ));
        }
        let (program, binary) = if self.limits.nvidia_generation == 9 && source.contains(hopper::MARK) {
            let binary = binary_of(&program).and_then(|binary| hopper::activated(&binary));
            #[cfg(test)]
            let binary = binary.filter(|_| !self.limits.refuses_sm_90a);
            let program = binary.as_ref().and_then(|binary| on_large_stack(|| self.link_binary(binary)));
            (program.ok_or_else(|| failed("the driver does not build it for sm_90a".into()))?, binary)
        } else {
            let binary = cache.and_then(|_| binary_of(&program));
            (program, binary)
        };
        self.counters.programs_built.add(1);
        log::debug!("built a program for {} in {:.1?}", self.name, started.elapsed());
        log::trace!("{source}");
        if let (Some(cache), Some(binary)) = (cache, binary) {
            keys.iter().for_each(|&key| cache.store(key, &binary));
        }
        Ok(program)
    }
}

fn binary_of(program: &cl::Program) -> Option<Vec<u8>> {
    match on_large_stack(|| cl::get_program_info(program, ProgramInfo::Binaries)) {
        Ok(ProgramInfoResult::Binaries(mut binaries)) if binaries.len() == 1 => binaries.pop(),
        _ => None,
    }
}

/// Runs `compile` on a thread with a large stack. Compilers recurse along chains of operations, deeper than the
/// caller's stack may allow.
fn on_large_stack<R: Send>(compile: impl Fn() -> R + Sync) -> R {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("ndfuse-build".into()).stack_size(COMPILER_STACK);
        match builder.spawn_scoped(scope, &compile) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => compile(),
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_failed_build_carries_the_log() {
        for context in &crate::backend::opencl::discovered().devices {
            let error = context.compile("kernel void run() { no_such_name = 1; }").err().unwrap();
            assert!(
                matches!(&error, crate::Error::Build { log, .. } if log.contains("no_such_name")),
                "{error}"
            );
        }
    }
}
