//! Decides how teams of work-items divide reductions and scans; see `reduce.cl`.
//!
//! Everything that affects the order of combining depends on the code, shape, strides and device, and
//! never on offsets or on whether the program is specialised.

use smallvec::smallvec;

use super::indexing::{Indices, Packs, Size, SizeList};
use super::key::{Choice, Teams, Tiling, suits_ragged_packs, widest_pack};
use super::state::StateType;
use crate::backend::opencl::Limits;
use crate::backend::opencl::runtime::limits::PACK_BYTES;
use crate::ir::{FusedKernel, SHORT_AXIS};

/// Elements per member and round: enough loads in flight to keep memory busy.
const BATCH: usize = 16;
/// The most instructions in one unrolled round.
const MAX_UNROLLED_CODE: usize = 512;
/// The most elements of a row that a member keeps in registers.
const MAX_HELD: usize = 32;
/// Stores are slow unless a team writes this many neighbours at once.
const MIN_STORED_RUN: usize = 8;
/// Along a shorter axis, too many packs would be ragged ones.
const MIN_RAGGED: usize = 64;
/// A member combines its rounds one after the other, so their number bounds the rounding error.
const MAX_ROUNDS: usize = 64;
/// Running up to this many rounds is quicker than cutting the rows into segments, which takes a second launch.
const FEW_ROUNDS: usize = 8;
/// Up to this many elements take about as long to read as a kernel takes to launch.
const SMALL: usize = 1 << 22;
/// From this size on, so few teams fit on a compute unit that memory would idle while they combine their states. Such
/// teams prefetch.
const MIN_PREFETCHING_TEAM: usize = 512;
/// With at least this many teams side by side, a group still uses all of each cache line that it fetches.
const MIN_TEAMS_ACROSS: usize = 4;

/// The sizes of a reduction's groups, teams and packs; see `reduce.cl`.
struct Shape {
    across: bool,
    /// The length of the axis that packs run along.
    run: usize,
    group: usize,
    team: usize,
    width: usize,
    packs: usize,
}

/// The longest row that a group can keep in registers, whatever its reductions' states.
pub(crate) fn longest_held_row(limits: &Limits) -> usize {
    limits.group().min(1 << (limits.local_bytes / 32).max(1).ilog2()) * MAX_HELD
}

impl Shape {
    fn new(kernel: &FusedKernel, limits: &Limits) -> Shape {
        let (rows, axis_len, holds) = (kernel.rows(), kernel.axis_len(), kernel.holds_rows());
        let across = kernel.runs_across() && !holds;
        let axes = if across { 0..kernel.row_rank() } else { kernel.row_rank()..kernel.shape.len() };
        let run = kernel.shape[axes.end - 1];
        // Longer code is unrolled over fewer elements. Only per-element work counts, here and for the width, so that
        // the last kernel of a split scan gets the same `Shape` that its segments were cut for.
        let code = kernel.timings().iter().filter(|timing| timing.per_element).count().max(1);
        let (dividing, widest) = (1 << run.trailing_zeros(), widest_pack(kernel));
        let is_dense =
            |access| !kernel.is_per_element(access) || matches!(access.strides[axes.end - 1], 0 | 1);
        // Packs that divide the axis may be narrower than a word, which wastes bandwidth. Ragged packs are then used
        // instead.
        let goes_ragged = dividing < widest / 4
            && run >= MIN_RAGGED
            && axes.len() == 1
            && suits_ragged_packs(kernel)
            && kernel.accesses.iter().all(is_dense);
        // Ragged packs must be shifted, which adds a cost per pack and per round, so both are made larger.
        let (most, batch) = match (goes_ragged, across, kernel.is_scan()) {
            (true, false, true) => (widest, 4 * widest),
            (true, true, false) => (widest / 2, 2 * widest),
            (_, true, _) => (widest.min(4), BATCH),
            _ => (widest, BATCH),
        };
        let budget = (1 << (MAX_UNROLLED_CODE / code).max(1).ilog2()).min(batch);
        let mut width = most.min(budget).min(if goes_ragged { most } else { dividing });
        let mut group =
            limits.group().min(if budget < BATCH || holds || kernel.is_scan() { 256 } else { 512 });
        loop {
            let (held, step) = if across { (width, 1) } else { (1, width) };
            let axis_packs = axis_len.div_ceil(step).next_power_of_two();
            let mut packs = (budget / width).min(axis_packs);
            if (holds || kernel.is_scan()) && !across && axis_len > SHORT_AXIS {
                packs = packs.min((axis_packs * width / MIN_STORED_RUN).max(1));
            }
            let mut team = if axis_len <= SHORT_AXIS { 1 } else { (axis_packs / packs).min(group) };
            if across {
                // Neighbouring teams read neighbouring memory, so many small teams are best unless rows are few.
                let row_packs = rows.div_ceil(held).next_power_of_two();
                let has_rows_enough = rows / held >= limits.compute_units * 4 * group
                    && axis_len <= MAX_ROUNDS * packs
                    && !kernel.is_scan();
                team = if has_rows_enough { 1 } else { team.min((group / row_packs.min(32)).max(1)) };
                // Larger teams mean fewer neighbouring rows per group, but may save a second launch.
                let for_one_launch = axis_packs / (packs * FEW_ROUNDS);
                if kernel.len() <= SMALL && !kernel.is_scan() && for_one_launch <= group / MIN_TEAMS_ACROSS {
                    team = team.max(for_one_launch);
                }
            }
            if holds {
                let most = longest_held_row(limits) / MAX_HELD;
                team = if axis_len <= SHORT_AXIS {
                    1
                } else {
                    (axis_packs / packs).min(512).max(axis_packs * width / MAX_HELD).min(most)
                };
                (packs, group) = (axis_packs / team, group.min(most).max(team));
            }
            let shape = Shape { across, run, group, team, width, packs };
            if shape.scratch_bytes(kernel) <= limits.usable_local_bytes() || group == 1 {
                return shape;
            }
            *if across && width > 1 { &mut width } else { &mut group } /= 2;
        }
    }

    fn held(&self) -> usize {
        if self.across { self.width } else { 1 }
    }

    fn is_ragged(&self) -> bool {
        !self.run.is_multiple_of(self.width)
    }

    /// Elements of one row per round.
    fn span(&self) -> usize {
        self.team * self.packs * self.width / self.held()
    }

    /// Groups per segment.
    fn blocks(&self, kernel: &FusedKernel) -> usize {
        kernel.rows().div_ceil(self.group / self.team * self.held())
    }

    fn scratch_bytes(&self, kernel: &FusedKernel) -> usize {
        let state_bytes = |reduction| StateType::of(reduction, &kernel.code.instrs).bytes();
        let states = match self.team {
            _ if kernel.is_scan() => self.packs * (self.group + 1) + 2 * self.group,
            1 => 0,
            _ => self.group,
        };
        let shifts_stores = self.is_ragged() && (kernel.is_scan() || kernel.holds_rows());
        (states * self.held() * kernel.code.reductions.iter().map(state_bytes).max().unwrap_or(0))
            .max(if shifts_stores { self.group * PACK_BYTES } else { 0 })
    }
}

/// The length of the segments that `kernel`'s rows should be cut into, if they should.
pub(crate) fn segment(kernel: &FusedKernel, limits: &Limits) -> Option<usize> {
    let shape = Shape::new(kernel, limits);
    let rounds = kernel.axis_len().div_ceil(shape.span());
    if kernel.is_scan() {
        // A scan that is cut reads its input twice, so it is left whole if it fills the device that way.
        let fills_device = rounds <= MAX_ROUNDS && shape.blocks(kernel) >= 4 * limits.compute_units;
        return (rounds > 1 && !fills_device).then_some(shape.span());
    }
    // A few long segments leave the least work for the next kernel. But with several inputs fewer groups are resident
    // at once, and many short segments then fill the device more evenly.
    let inputs = kernel
        .accesses
        .iter()
        .filter(|access| access.buffer.is_some() && kernel.is_per_element(access))
        .count();
    let (blocks, wanted) = (shape.blocks(kernel), limits.compute_units * if inputs > 1 { 64 } else { 8 });
    let is_enough = rounds <= FEW_ROUNDS
        || (rounds <= MAX_ROUNDS && blocks >= 4 * limits.compute_units)
        || kernel.axis_len() <= SHORT_AXIS;
    let per_segment = (rounds * blocks / wanted).next_power_of_two().clamp(2, MAX_ROUNDS);
    (!is_enough).then_some(per_segment * shape.span())
}

/// The flat indices of a reduction or scan.
const ROW: usize = 0;
const POSITION: usize = 1;

pub(crate) fn reduce<'a>(kernel: &'a FusedKernel, limits: &Limits) -> Choice<'a> {
    let mut shape = Shape::new(kernel, limits);
    // The first pass of a split scan must reduce the same segments that the last pass scans, so the span shrinks until
    // it divides their length.
    while kernel.segment.is_some_and(|segment| !segment.is_multiple_of(shape.span())) {
        *if shape.packs > 1 {
            &mut shape.packs
        } else if shape.team > 1 {
            &mut shape.team
        } else {
            &mut shape.width
        } /= 2;
    }
    let (rounds, blocks) = (kernel.segment_len().div_ceil(shape.span()), shape.blocks(kernel));
    let one_round = kernel.is_scan() || kernel.holds_rows() || rounds == 1;
    assert!(
        !kernel.holds_rows() || (rounds == 1 && shape.packs * shape.width <= 2 * MAX_HELD),
        "a row does not fit its team"
    );
    assert!(!kernel.is_scan() || rounds == 1 || kernel.segments() == 1, "a scan is either cut or swept");
    let mut sizes = SizeList::default();
    sizes.add(Size::Named("ROWS"), kernel.rows());
    sizes.add(Size::Named("AXIS_LEN"), kernel.axis_len());
    sizes.add(Size::NamedDivisor("BLOCKS"), blocks);
    if !one_round {
        sizes.add(Size::Named("ROUNDS"), rounds);
    }
    let teams = Teams {
        across: shape.across,
        ragged: shape.is_ragged(),
        cut: kernel.segments() > 1,
        sweeps: kernel.is_scan() && rounds > 1,
        even: kernel.axis_len().is_multiple_of(rounds * shape.span()),
        in_order: !kernel.is_commutative() && !kernel.is_scan(),
        in_turn: kernel.axis_len() <= SHORT_AXIS,
        one_round,
        ahead: if kernel.holds_rows() && shape.team >= MIN_PREFETCHING_TEAM && limits.nvidia_generation > 0 {
            limits.compute_units / 2
        } else {
            0
        },
        team: shape.team,
        packs: shape.packs,
        scratch_bytes: shape.scratch_bytes(kernel),
        timings: kernel.timings().into_vec(),
        per_element: kernel.accesses.iter().map(|access| kernel.is_per_element(access)).collect(),
    };
    let axes = smallvec![(0..kernel.row_rank()).collect(), (kernel.row_rank()..kernel.shape.len()).collect()];
    let along = if shape.across { ROW } else { POSITION };
    let packs =
        smallvec![Packs { along, width: shape.width, is_ragged: teams.ragged }; kernel.accesses.len()];
    let (indices, groups) = (Indices { kernel, axes }, blocks * kernel.segments());
    Choice {
        tiling: Tiling::Reduce(teams),
        group: shape.group,
        width: shape.width,
        indices,
        packs,
        sizes,
        groups,
    }
}
