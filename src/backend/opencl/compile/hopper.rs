//! Turns on the instructions that only NVIDIA's generation 9 (Hopper) has.
//!
//! They need the target `sm_90a`, and the driver compiles OpenCL C for plain `sm_90`. But its binaries are PTX text. So
//! a kernel writes those instructions as comments, which are uncommented in the binary, and that is built in its turn.
//! If that or the launch fails, the device does without them from then on.

use std::sync::atomic::Ordering::Relaxed;

use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::key::ProgramKey;
use crate::error::Error;

/// What such a comment starts with.
pub(super) const MARK: &str = "//sm_90a ";

/// The binary with its marked instructions turned on, or `None` if it is not the PTX that is expected. Running such a
/// binary as it is would leave those instructions out.
pub(super) fn activated(binary: &[u8]) -> Option<Vec<u8>> {
    let ptx = str::from_utf8(binary).ok().filter(|ptx| ptx.contains(MARK))?;
    let (head, tail) = ptx.split_once(".target sm_90")?;
    Some(format!("{head}.target sm_90a{}", tail.trim_start_matches('a').replace(MARK, "")).into_bytes())
}

impl Context {
    /// Whether kernels may have such instructions.
    pub(crate) fn has_sm_90a(&self) -> bool {
        self.limits.nvidia_generation == 9 && !self.programs.has_sm_90a_failed.load(Relaxed)
    }

    /// Gives those instructions up if they may be why the program of `key` failed.
    pub(crate) fn suspect_sm_90a(&self, key: &ProgramKey, error: &Error) {
        let is_marked = key.template().is_some_and(|template| template.file.source.contains(MARK));
        if is_marked
            && matches!(error, Error::Build { .. } | Error::Driver { .. })
            && !self.programs.has_sm_90a_failed.swap(true, Relaxed)
        {
            log::warn!("products of halves will be slower, since the wgmma instructions failed: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::activated;

    #[test]
    fn only_marked_ptx_for_generation_9_is_accepted() {
        let ptx = b".target sm_90, texmode_independent\n// kept\n//sm_90a wgmma;";
        assert_eq!(activated(ptx).unwrap(), b".target sm_90a, texmode_independent\n// kept\nwgmma;");
        for other in [&b".target sm_90\nret;"[..], b".target sm_100\n//sm_90a wgmma;", b"\x7fELF\xff"] {
            assert_eq!(activated(other), None);
        }
    }
}
