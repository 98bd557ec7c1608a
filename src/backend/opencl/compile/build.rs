//! Hands source to the driver's compiler, unless the disk cache has the result.

use std::ffi::CString;
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use ocl::core::{self as cl, ProgramBuildInfo, ProgramBuildInfoResult, ProgramInfo, ProgramInfoResult};
use ocl::ffi;

use super::disk_cache::DiskCache;
use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::snippet::relocated;
use crate::backend::opencl::runtime::limits::text;
use crate::error::{Error, Result};

const COMPILER_STACK: usize = 256 << 20;

impl Context {
    /// Compiles `source`, or loads it from the disk cache.
    pub fn compile(&self, source: &str) -> Result<cl::Program> {
        let (started, device, handles) = (Instant::now(), self.device, self.handles()?);
        let options =
            if self.limits.exact_division { c"-w -cl-fp32-correctly-rounded-divide-sqrt" } else { c"-w" };
        let link = |program: &cl::Program| {
            // SAFETY: the handles are valid, and without a callback the call returns when it is done.
            // ocl's wrapper reports success when a build fails with an empty log.
            unsafe {
                ffi::clBuildProgram(
                    program.as_ptr(),
                    1,
                    &device.as_raw(),
                    options.as_ptr(),
                    None,
                    std::ptr::null_mut(),
                )
            }
        };

        let cache = DiskCache::global().map(|cache| {
            let versions =
                [ffi::CL_DEVICE_VERSION, ffi::CL_DRIVER_VERSION].map(|request| text(device, request));
            (
                cache,
                DiskCache::key(&[source, &options.to_string_lossy(), &self.name, &versions[0], &versions[1]]),
            )
        });
        if let Some(binary) = cache.and_then(|(cache, key)| cache.load(key))
            && let Ok(program) = cl::create_program_with_binary(&handles.context, &[device], &[&binary])
            && link(&program) == ffi::CL_SUCCESS
        {
            self.counters.programs_loaded.add(1);
            log::debug!(
                "loaded a program for {} from the disk cache in {:.1?}",
                self.name,
                started.elapsed()
            );
            return Ok(program);
        }

        let failed = |log: String| Error::Build { device: self.name.clone(), log };
        // PoCL shares one folder between programs that are equal after preprocessing. Asked for the binary of
        // one, it aborts if another is running, and packs up files that another process has half written.
        let unique = |(_, key)| format!("\nenum {{ ndfuse_{:x} }};\n", RandomState::new().hash_one(key));
        let mark = cache.map(unique).unwrap_or_default();
        let text = CString::new([source, &mark].concat())
            .map_err(|_| failed("the source contains a NUL character".into()))?;
        let program = cl::create_program_with_source(&handles.context, &[text])
            .map_err(self.failure("create a program", 0))?;
        let status = on_large_stack(|| link(&program));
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
        self.counters.programs_built.add(1);
        log::debug!("built a program for {} in {:.1?}", self.name, started.elapsed());
        log::trace!("{source}");
        if let Some((cache, key)) = cache
            && let Ok(ProgramInfoResult::Binaries(binaries)) =
                on_large_stack(|| cl::get_program_info(&program, ProgramInfo::Binaries))
            && let [binary] = &binaries[..]
        {
            cache.store(key, binary);
        }
        Ok(program)
    }
}

/// Compilers recurse along chains of operations, deeper than the caller's stack may allow.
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
