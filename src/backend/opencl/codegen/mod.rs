//! Divides a kernel among work-items, and writes it as OpenCL C.

pub(crate) mod files;
pub(crate) mod indexing;
pub(crate) mod key;
pub(crate) mod render;
pub(crate) mod render_reduce;
pub(crate) mod scalar;
pub(crate) mod snippet;
pub(crate) mod source;
pub(crate) mod state;
pub(crate) mod tiling_map;
pub(crate) mod tiling_reduce;
pub(crate) mod tiling_tile;

use self::key::Plan;
use super::Limits;
use crate::ir::Kernel;

impl Plan {
    /// `padded` says that every buffer ends with a whole pack.
    pub fn new(kernel: &Kernel, limits: &Limits, padded: bool) -> Plan {
        let choice = if kernel.lane_rank > 0 {
            tiling_reduce::lanes(kernel, limits)
        } else {
            tiling_tile::tile(kernel, limits).unwrap_or_else(|| tiling_map::map(kernel, limits))
        };
        Plan::of(choice, false, padded)
    }
}
