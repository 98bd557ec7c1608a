//! Divides a kernel among work-items, and writes it as OpenCL C.

pub(crate) mod files;
mod generic;
pub(crate) mod indexing;
pub(crate) mod key;
pub(crate) mod render;
mod render_generic;
pub(crate) mod render_reduce;
pub(crate) mod scalar;
pub(crate) mod snippet;
pub(crate) mod source;
pub(crate) mod state;
pub(crate) mod tiling_map;
pub(crate) mod tiling_reduce;
pub(crate) mod tiling_tile;

use self::key::LaunchPlan;
use super::Limits;
use crate::ir::FusedKernel;

impl LaunchPlan {
    /// Chooses a tiling for `kernel`. `padded` says that the size of every buffer is a whole number of packs.
    pub fn new(kernel: &FusedKernel, limits: &Limits, padded: bool) -> LaunchPlan {
        let choice = if kernel.reduced_rank > 0 {
            tiling_reduce::reduce(kernel, limits)
        } else {
            tiling_tile::tile(kernel, limits).unwrap_or_else(|| tiling_map::map(kernel, limits))
        };
        LaunchPlan::of(choice, false, padded)
    }
}
