//! Decides how work-items divide a kernel.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Limits;
use super::indexing::{Indices, Packing, Packs, Route, Size, SizeList, Sizes, magic};
use super::schedule_lanes::{Teams, lanes};
use super::schedule_tile::{ROW, tile};
use super::template::Template;
use crate::kernel::{Access, Call, Fold, Instr, Kernel, Store};

/// The widest access there is.
pub(super) const PACK_BYTES: usize = 16;
/// Below this many elements the launch is all that takes time, and the plainest program does.
pub(super) const MIN_PACKED: usize = 1 << 15;
/// Longer code is bound by arithmetic, and repeating it per element only slows the compiler.
pub(super) const MAX_UNROLLED_CODE: usize = 160;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Tiling {
    /// See `map.cl`.
    Map { packs: usize },
    /// See `tile.cl`.
    Tile { rows: usize, cols: usize, height: usize },
    /// See `lanes.cl`.
    Lanes(Teams),
    /// A kernel written by hand, which emits its results to the code.
    Template(Template),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Schedule {
    pub tiling: Tiling,
    /// Work-items per group.
    pub group: usize,
    /// Elements per pack.
    pub width: usize,
    /// Whether indices need 64 bits.
    pub wide: bool,
    pub routes: Vec<Route>,
    pub sizes: Vec<Size>,
}

/// A scheduled kernel without its shape, offsets and scalars.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    pub instrs: Vec<Instr>,
    pub stores: SmallVec<[Store; 2]>,
    pub folds: Vec<Fold>,
    pub calls: Vec<Call>,
    pub schedule: Schedule,
}

impl Recipe {
    /// The places in the launch of the buffers that the program takes.
    pub fn buffers(&self) -> impl Iterator<Item = usize> + use<> {
        let mut buffers: SmallVec<[usize; 8]> =
            self.schedule.routes.iter().filter_map(|route| route.buffer).collect();
        buffers.sort_unstable();
        buffers.dedup();
        buffers.into_iter()
    }

    pub fn template(&self) -> Option<&Template> {
        if let Tiling::Template(template) = &self.schedule.tiling { Some(template) } else { None }
    }

    /// Whether so many words must be passed in a buffer, because arguments have no room for them.
    pub fn spills(&self, words: usize, limits: &Limits) -> bool {
        8 * (self.template().map_or(0, |template| template.buffers.len()) + self.buffers().count() + words)
            > limits.argument_bytes.min(4096)
    }
}

pub(super) struct Plan {
    pub recipe: Arc<Recipe>,
    pub sizes: Sizes,
    pub groups: usize,
    /// A template's own arguments.
    pub values: Vec<u64>,
}

/// What each family of schedules decides.
pub(super) struct Choice<'a> {
    pub tiling: Tiling,
    pub group: usize,
    pub width: usize,
    pub indices: Indices<'a>,
    /// Of each access.
    pub packs: SmallVec<[Packs; 4]>,
    pub sizes: SizeList,
    pub groups: usize,
}

impl Plan {
    /// `padded` says that every buffer ends with a whole pack.
    pub fn new(kernel: &Kernel, limits: &Limits, padded: bool) -> Plan {
        let choice = if kernel.lane_rank > 0 {
            lanes(kernel, limits)
        } else {
            tile(kernel, limits).unwrap_or_else(|| map(kernel, limits))
        };
        Plan::of(choice, false, padded)
    }

    /// The plan for a choice, with 64-bit indices if it `is_large` or its accesses need them.
    pub fn of(choice: Choice<'_>, is_large: bool, padded: bool) -> Plan {
        let Choice { tiling, group, width, indices, packs, mut sizes, groups } = choice;
        let kernel = indices.kernel;
        let routes = packs
            .iter()
            .enumerate()
            .map(|(access, &packs)| indices.route(access, packs, padded, &mut sizes))
            .collect();
        let furthest = kernel.accesses.iter().map(|access| kernel.layout(access).span().1).max().unwrap_or(0);
        let is_large = is_large || needs_wide_indices(furthest.max(kernel.len()));
        // A stencil is short of instructions, and only 64-bit offsets fold into its loads.
        let wide = is_large
            || (matches!(tiling, Tiling::Tile { .. }) && packs.iter().all(|packs| packs.along != ROW));
        let schedule = Schedule { tiling, group, width, wide, routes, sizes: sizes.names };
        let (instrs, stores) = (kernel.code.instrs.to_vec(), kernel.stores.clone());
        let recipe = Arc::new(Recipe {
            instrs,
            stores,
            folds: kernel.code.folds.clone(),
            calls: kernel.code.calls.clone(),
            schedule,
        });
        Plan { recipe, sizes: sizes.values, groups, values: Vec::new() }
    }

    /// The program's arguments other than buffers: offsets, scalars, and sizes if it is generic.
    pub fn words(&self, kernel: &Kernel, specialised: bool) -> SmallVec<[u64; 16]> {
        let offsets = kernel.accesses.iter().map(|access| access.offset as u64);
        let mut words: SmallVec<[u64; 16]> = offsets.chain(kernel.code.scalars.iter().copied()).collect();
        words.extend(kernel.code.folds.iter().flat_map(|fold| fold.combine.code.scalars.iter().copied()));
        let schedule = &self.recipe.schedule;
        for (name, &size) in schedule.sizes.iter().zip(&self.sizes).filter(|_| !specialised) {
            words.push(size as u64);
            if name.is_divisor() && !schedule.wide {
                words.push(magic(size as u64));
            }
        }
        words.extend_from_slice(&self.values);
        words
    }
}

/// The margin leaves room for work-items past the end.
pub(super) fn needs_wide_indices(elements: usize) -> bool {
    elements >= (1 << 31) - (1 << 24)
}

/// The most elements per pack that no moving access needs more than one instruction for.
pub(super) fn widest_pack(kernel: &Kernel) -> usize {
    let moves = |access: &&Access| {
        access.buffer.is_some()
            && if kernel.lane_rank > 0 {
                kernel.is_per_element(access)
            } else {
                access.strides.iter().any(|&stride| stride != 0)
            }
    };
    PACK_BYTES
        / kernel.accesses.iter().filter(moves).map(|access| access.dtype.size()).max().unwrap_or(PACK_BYTES)
}

/// Whether an access walks a long run of near neighbours that packs of `width` would read piecemeal.
pub(super) fn is_misaligned(indices: &Indices<'_>, number: usize, along: usize, width: usize) -> bool {
    let access = &indices.kernel.accesses[number];
    let run = indices.axes[along].last().map_or(1, |&axis| indices.kernel.shape[axis]);
    let packing = indices.moves(number, Packs::whole(along, width), true);
    let is_packed = matches!(packing, Packing::Dense | Packing::Reversed | Packing::Shifted);
    access.buffer.is_some()
        && (1..=16).contains(&indices.step(access, along).abs())
        && run >= 32
        && !is_packed
}

/// Whether `kernel` moves so few bytes per element that ragged packs pay, and may compute from what they hold
/// past their ends, which a gather may not.
pub(super) fn suits_ragged_packs(kernel: &Kernel) -> bool {
    widest_pack(kernel) > PACK_BYTES / 4
        && kernel.len() >= MIN_PACKED
        && !kernel.accesses.iter().any(|access| access.is_gathered)
}

fn map<'a>(kernel: &'a Kernel, limits: &Limits) -> Choice<'a> {
    let indices = Indices { kernel, axes: smallvec![(0..kernel.shape.len()).collect()] };
    let widest = widest_pack(kernel);
    let gathers = kernel.accesses.iter().any(|access| access.is_gathered);
    // Single bytes take so many instructions that packing the others pays, unless the stores are single.
    let spoils_packs = |index: usize| {
        is_misaligned(&indices, index, 0, widest) && (widest < PACK_BYTES || kernel.is_stored(index))
    };
    let (width, packs) = if kernel.len() < MIN_PACKED || kernel.code.instrs.len() > MAX_UNROLLED_CODE {
        (1, 1)
    } else if gathers {
        // A gather waits for its position first, so it takes more of them to keep memory busy.
        (widest, (16 / widest).clamp(2, 4))
    } else if (0..kernel.accesses.len()).any(spoils_packs) {
        // Neighbouring work-items then take neighbouring elements, which the hardware joins up.
        (1, widest.clamp(2, 8))
    } else {
        (widest, 1)
    };
    let group = limits.group.min(if gathers { 128 } else { 256 });
    let mut sizes = SizeList::default();
    sizes.add(Size::Named("LEN"), kernel.len());
    let (tiling, groups) = (Tiling::Map { packs }, kernel.len().div_ceil(group * packs * width));
    let packs = smallvec![Packs::whole(0, width); kernel.accesses.len()];
    Choice { tiling, group, width, indices, packs, sizes, groups }
}
