//! Launch plans, which say how work-items divide a kernel, and the keys under which programs are memoized.

use std::sync::Arc;

use smallvec::SmallVec;

use super::files::Template;
use super::indexing::{IndexExpr, Indices, Packing, Packs, Size, SizeList, Sizes, magic};
use crate::backend::opencl::Limits;
use crate::backend::opencl::runtime::limits::PACK_BYTES;
use crate::ir::{Access, Call, FusedKernel, Instr, Reduction, Store, Timing};

/// The flat indices of a tiled kernel.
pub(crate) const BATCH: usize = 0;
pub(crate) const ROW: usize = 1;
pub(super) const COL: usize = 2;

/// Below this many elements the launch overhead dominates, so the simplest program is fast enough.
pub(super) const MIN_PACKED: usize = 1 << 15;
/// Code with more instructions than this is compute-bound, so unrolling it over several elements only slows the
/// compiler.
pub(super) const MAX_UNROLLED_CODE: usize = 160;
/// Elements up to this far apart share cache lines, so it matters which work-item reads which.
const MAX_NEAR_STEP: isize = 16;
/// A shorter run of elements is less than one warp's reads, so coalescing does not depend on how it is divided.
const MIN_LONG_RUN: usize = 32;

/// How teams of work-items divide a reduction; `reduce.cl` explains each field.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Teams {
    pub across: bool,
    pub ragged: bool,
    pub cut: bool,
    pub sweeps: bool,
    pub even: bool,
    pub in_order: bool,
    pub in_turn: bool,
    pub one_round: bool,
    pub ahead: usize,
    pub team: usize,
    pub packs: usize,
    pub scratch_bytes: usize,
    /// When each value is computed.
    pub timings: Vec<Timing>,
    /// For each access, whether it moves along a row rather than staying the same for the whole row.
    pub per_element: Vec<bool>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Tiling {
    /// See `map.cl`.
    Map { packs: usize },
    /// See `tile.cl`.
    Tile { rows: usize, cols: usize, height: usize },
    /// See `reduce.cl`.
    Reduce(Teams),
    /// See `reduce_generic.cl`. `timings` and `per_element` are as in [`Teams`].
    GenericReduce { scratch_bytes: usize, timings: Vec<Timing>, per_element: Vec<bool> },
    /// A hand-written kernel. The fused code, if there is any, is its epilogue.
    Template(Template),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Division {
    pub tiling: Tiling,
    /// Work-items per group.
    pub group: usize,
    /// Elements per pack.
    pub width: usize,
    /// Whether indices need 64 bits.
    pub wide: bool,
    pub index_exprs: Vec<IndexExpr>,
    pub sizes: Vec<Size>,
}

/// A fused kernel and its division among work-items, without the shape, offsets and scalars.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProgramKey {
    pub instrs: Vec<Instr>,
    pub stores: SmallVec<[Store; 2]>,
    pub reductions: Vec<Reduction>,
    pub calls: Vec<Call>,
    pub division: Division,
}

impl ProgramKey {
    /// The buffers that the program takes, as ascending indices into the launch's list of buffers.
    pub fn buffers(&self) -> impl Iterator<Item = usize> + use<> {
        let mut buffers: SmallVec<[usize; 8]> =
            self.division.index_exprs.iter().filter_map(|index_expr| index_expr.buffer).collect();
        buffers.sort_unstable();
        buffers.dedup();
        buffers.into_iter()
    }

    pub fn template(&self) -> Option<&Template> {
        if let Tiling::Template(template) = &self.division.tiling { Some(template) } else { None }
    }

    /// Whether `words` 64-bit arguments exceed the device's limit on arguments, and so must be passed in a buffer.
    pub fn spills(&self, words: usize, limits: &Limits) -> bool {
        8 * (self.template().map_or(0, |template| template.buffers.len()) + self.buffers().count() + words)
            > limits.argument_bytes.min(4096)
    }
}

pub(crate) struct LaunchPlan {
    pub key: Arc<ProgramKey>,
    pub sizes: Sizes,
    pub groups: usize,
    /// The arguments that [`Template::values`] names.
    pub values: Vec<u64>,
}

/// What a tiling decides for a kernel. A [`LaunchPlan`] is made from it.
pub(crate) struct Choice<'a> {
    pub tiling: Tiling,
    pub group: usize,
    pub width: usize,
    pub indices: Indices<'a>,
    /// How each access is cut into packs.
    pub packs: SmallVec<[Packs; 4]>,
    pub sizes: SizeList,
    pub groups: usize,
}

impl LaunchPlan {
    /// The plan for a choice, with 64-bit indices if it `is_large` or its accesses need them.
    pub fn of(choice: Choice<'_>, is_large: bool, padded: bool) -> LaunchPlan {
        let Choice { tiling, group, width, indices, packs, mut sizes, groups } = choice;
        let kernel = indices.kernel;
        let index_exprs = packs
            .iter()
            .enumerate()
            .map(|(access, &packs)| indices.index_expr(access, packs, padded, &mut sizes))
            .collect();
        let is_large = is_large || self::is_large(kernel);
        // A stencil is limited by its instruction count, and only 64-bit offsets fold into its load instructions.
        let wide = is_large
            || (matches!(tiling, Tiling::Tile { .. }) && packs.iter().all(|packs| packs.along != ROW));
        let division = Division { tiling, group, width, wide, index_exprs, sizes: sizes.names };
        LaunchPlan::with(kernel, division, sizes.values, groups)
    }

    pub(super) fn with(kernel: &FusedKernel, division: Division, sizes: Sizes, groups: usize) -> LaunchPlan {
        let (instrs, stores) = (kernel.code.instrs.to_vec(), kernel.stores.clone());
        let key = Arc::new(ProgramKey {
            instrs,
            stores,
            reductions: kernel.code.reductions.clone(),
            calls: kernel.code.calls.clone(),
            division,
        });
        LaunchPlan { key, sizes, groups, values: Vec::new() }
    }

    /// The program's arguments other than buffers: offsets, scalars, sizes unless it is `specialised`, and a template's
    /// values.
    pub fn words(&self, kernel: &FusedKernel, specialised: bool) -> SmallVec<[u64; 16]> {
        let offsets = kernel.accesses.iter().map(|access| access.offset as u64);
        let mut words: SmallVec<[u64; 16]> = offsets.chain(kernel.code.scalars.iter().copied()).collect();
        words.extend(
            kernel
                .code
                .reductions
                .iter()
                .flat_map(|reduction| reduction.combine.code.scalars.iter().copied()),
        );
        let division = &self.key.division;
        for (name, &size) in division.sizes.iter().zip(&self.sizes).filter(|_| !specialised) {
            words.push(size as u64);
            if name.is_divisor() && !division.wide {
                words.push(magic(size as u64));
            }
        }
        words.extend_from_slice(&self.values);
        words
    }
}

/// Whether a kernel's indices or positions need 64 bits.
pub(super) fn is_large(kernel: &FusedKernel) -> bool {
    needs_wide_indices(
        kernel.accesses.iter().map(|access| kernel.furthest(access)).fold(kernel.len(), usize::max),
    )
}

/// Whether indexing this many elements needs 64 bits. The margin below 2³¹ leaves room for work-items past the end.
pub(crate) fn needs_wide_indices(elements: usize) -> bool {
    elements >= (1 << 31) - (1 << 24)
}

/// The number of elements per pack at which the widest element type fills one 16-byte load or store. An access that
/// stays on one element, or in a reduction on one element per row, is not counted.
pub(crate) fn widest_pack(kernel: &FusedKernel) -> usize {
    let moves = |access: &&Access| {
        access.buffer.is_some()
            && if kernel.reduced_rank > 0 {
                kernel.is_per_element(access)
            } else {
                access.strides.iter().any(|&stride| stride != 0)
            }
    };
    PACK_BYTES
        / kernel.accesses.iter().filter(moves).map(|access| access.dtype.size()).max().unwrap_or(PACK_BYTES)
}

/// Whether an access walks a long run of nearby elements but cannot move them as whole packs. With `width` elements per
/// work-item, its reads would then coalesce badly.
pub(super) fn is_misaligned(indices: &Indices<'_>, number: usize, along: usize, width: usize) -> bool {
    let access = &indices.kernel.accesses[number];
    let run = indices.axes[along].last().map_or(1, |&axis| indices.kernel.shape[axis]);
    let packing = indices.moves(number, Packs::whole(along, width), true);
    let is_packed = matches!(packing, Packing::Dense | Packing::Reversed | Packing::Shifted);
    access.buffer.is_some()
        && (1..=MAX_NEAR_STEP).contains(&indices.step(access, along).abs())
        && run >= MIN_LONG_RUN
        && !is_packed
}

/// Whether `kernel` should use ragged packs, which may reach past the end of an axis. They pay only for narrow
/// elements. A gather rules them out, because it would take positions from whatever lies past the end.
pub(super) fn suits_ragged_packs(kernel: &FusedKernel) -> bool {
    widest_pack(kernel) > PACK_BYTES / 4
        && kernel.len() >= MIN_PACKED
        && !kernel.accesses.iter().any(|access| access.is_gathered)
}
