//! Plans for generic programs, which serve all shapes and alignments. They depend only on a kernel's code and rank.

use smallvec::smallvec;

use super::indexing::{Indices, Size, SizeList};
use super::key::{Division, LaunchPlan, MAX_UNROLLED_CODE, Tiling};
use super::state::StateType;
use crate::backend::opencl::Limits;
use crate::ir::FusedKernel;

/// A generic program handles at least this many axes, so that an array that shrinks to one row or one element needs no
/// new program.
const MIN_RANK: usize = 2;

impl LaunchPlan {
    /// The generic plan that gives the same bits as this one, if there is one. Scans have none.
    pub fn generic(&self, kernel: &FusedKernel, limits: &Limits) -> Option<LaunchPlan> {
        let (mut sizes, mut group) = (SizeList::default(), limits.group().min(256));
        let (tiling, groups, axes) = match &self.key.division.tiling {
            Tiling::Reduce(teams) if !kernel.is_scan() => {
                let state_bytes = |reduction| StateType::of(reduction, &kernel.code.instrs).bytes();
                let state_bytes = kernel.code.reductions.iter().map(state_bytes).max().unwrap_or(1);
                group = group.min(1 << (limits.usable_local_bytes() / state_bytes).max(1).ilog2());
                let workers = Some(if teams.team > group { teams.team / 8 } else { teams.team });
                let workers = workers.filter(|workers| (1..=group).contains(workers))?;
                let run = if teams.across { 1 } else { self.key.division.width };
                let blocks = kernel.rows().div_ceil(group / workers);
                sizes.add(Size::NamedDivisor("BLOCKS"), blocks);
                let numbers = [
                    ("ROWS", kernel.rows()),
                    ("AXIS_LEN", kernel.axis_len()),
                    ("TEAM", teams.team),
                    ("WORKERS", workers),
                    ("PACKS", teams.packs),
                    ("RUN", run),
                    ("ROUNDS", kernel.segment_len().div_ceil(teams.team * teams.packs * run)),
                    ("ACROSS", teams.across.into()),
                    ("IN_ORDER", teams.in_order.into()),
                    ("IN_TURN", teams.in_turn.into()),
                ];
                numbers.into_iter().for_each(|(name, number)| sizes.add(Size::Named(name), number));
                let (timings, per_element) = (teams.timings.clone(), teams.per_element.clone());
                let axes = smallvec![
                    (0..kernel.row_rank()).collect(),
                    (kernel.row_rank()..kernel.shape.len()).collect()
                ];
                (
                    Tiling::GenericReduce { scratch_bytes: group * state_bytes, timings, per_element },
                    blocks * kernel.segments(),
                    axes,
                )
            }
            Tiling::Map { .. } | Tiling::Tile { .. } => {
                // Several loads in flight keep memory busy, but each is another copy of the code.
                let packs = 1 << (MAX_UNROLLED_CODE / kernel.code.instrs.len()).clamp(1, 4).ilog2();
                sizes.add(Size::Named("LEN"), kernel.len());
                (
                    Tiling::Map { packs },
                    kernel.len().div_ceil(group * packs),
                    smallvec![(0..kernel.shape.len()).collect()],
                )
            }
            _ => return None,
        };
        Some(LaunchPlan::for_any_shape(Indices { kernel, axes }, tiling, sizes, [groups, group], false))
    }

    /// The plan for a tiling that loads and stores elements one at a time, and takes every stride as an argument.
    pub fn for_any_shape(
        indices: Indices<'_>,
        tiling: Tiling,
        mut sizes: SizeList,
        [groups, group]: [usize; 2],
        is_large: bool,
    ) -> LaunchPlan {
        let accesses = 0..indices.kernel.accesses.len();
        let index_exprs = accesses.map(|access| indices.generic_expr(access, MIN_RANK, &mut sizes)).collect();
        let wide = is_large || super::key::is_large(indices.kernel);
        let division = Division { tiling, group, width: 1, wide, index_exprs, sizes: sizes.names };
        LaunchPlan::with(indices.kernel, division, sizes.values, groups)
    }
}
