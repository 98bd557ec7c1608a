//! Kernels that fold or scan.
//!
//! The last axes of such a kernel's domain form a *lane*, and the others number the *rows*. A value is
//! either per element or, if it is the same along a lane, per row. A fold takes the first kind to the
//! second, and what is computed from its result belongs to the next *stage*.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Access, Function, Kernel, Kind, Store, Value};
use crate::dtype::DType;
use crate::layout::Layout;

/// Lanes up to this long are always folded to a total one element after the other, so that every way of running
/// them, unrolled ones too, gives the same bits.
pub(crate) const SHORT_LANE: usize = 16;

/// The most numbers in a fold's state.
pub(crate) const MAX_PARTS: usize = 4;

pub(crate) type Parts = SmallVec<[Value; MAX_PARTS]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    /// One state per row.
    Total,
    /// For each element, the state up to and including it.
    Through,
    /// For each element, the state before it.
    Before,
}

/// Combines a state of a few plain numbers along each lane.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fold {
    pub mode: Mode,
    /// Each element as a state.
    pub inputs: Parts,
    pub identity: Parts,
    /// The state that a scan begins from.
    pub start: Parts,
    /// From the parts of two states to those of one. It is associative.
    pub combine: Arc<Function>,
    pub commutative: bool,
    /// Whether the state is a count, an origin, the mean gap to it and the sum of squared deviations,
    /// and each input one element, in the second part. The host has a quicker way to add those.
    pub is_moments: bool,
}

/// The stage by which all of `values` have been computed.
fn latest_stage(values: &[Value], timings: &[Timing]) -> usize {
    values.iter().map(|value| timings[value.index()].stage).max().unwrap_or(0)
}

impl Fold {
    /// The stage at whose end it runs.
    pub fn stage(&self, timings: &[Timing]) -> usize {
        latest_stage(&self.inputs, timings)
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.inputs.iter_mut().chain(&mut self.identity).chain(&mut self.start)
    }
}

/// When a value is computed: stage by stage, and within a stage rows before elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Timing {
    pub stage: usize,
    pub per_element: bool,
}

/// Kernels that together do the work of one with long lanes, and the buffers between them.
pub(crate) struct Split {
    /// The type and length of each buffer to add after the original kernel's.
    pub temporaries: Vec<(DType, usize)>,
    pub kernels: Vec<Kernel>,
}

impl Kernel {
    /// The number of axes before the lane's.
    pub fn row_rank(&self) -> usize {
        self.shape.len() - self.lane_rank
    }

    pub fn rows(&self) -> usize {
        self.shape[..self.row_rank()].iter().product()
    }

    pub fn lane_len(&self) -> usize {
        self.shape[self.row_rank()..].iter().product()
    }

    /// The part of a lane that is folded on its own.
    pub fn segment_len(&self) -> usize {
        self.segment.unwrap_or(self.lane_len())
    }

    pub fn segments(&self) -> usize {
        self.lane_len().div_ceil(self.segment_len())
    }

    pub fn is_per_element(&self, access: &Access) -> bool {
        access.strides[self.row_rank()..].iter().any(|&stride| stride != 0)
    }

    pub fn is_scan(&self) -> bool {
        self.code.folds.iter().any(|fold| fold.mode != Mode::Total)
    }

    pub fn is_commutative(&self) -> bool {
        self.code.folds.iter().all(|fold| fold.commutative && fold.mode == Mode::Total)
    }

    pub fn timings(&self) -> Vec<Timing> {
        let mut timings: Vec<Timing> = Vec::with_capacity(self.code.instrs.len());
        for instr in &self.code.instrs {
            timings.push(match instr.kind {
                Kind::Load(access) => {
                    Timing { stage: 0, per_element: self.is_per_element(&self.accesses[access as usize]) }
                }
                Kind::Folded { fold, .. } => {
                    let fold = &self.code.folds[usize::from(fold)];
                    Timing { stage: fold.stage(&timings) + 1, per_element: fold.mode != Mode::Total }
                }
                _ => Timing {
                    stage: latest_stage(self.code.args(instr), &timings),
                    per_element: self.code.args(instr).iter().any(|arg| timings[arg.index()].per_element),
                },
            });
        }
        timings
    }

    /// Whether elements are needed again after a fold, so that a whole lane must be at hand.
    pub fn holds_lanes(&self) -> bool {
        let is_folded_late = |(instr, timing): (&super::Instr, Timing)| {
            matches!(instr.kind, Kind::Folded { .. }) && timing.stage > 1
        };
        let stores_elements =
            self.stores.iter().any(|store| self.is_per_element(&self.accesses[store.access]));
        !self.is_scan()
            && !self.code.folds.is_empty()
            && (stores_elements || self.code.instrs.iter().zip(self.timings()).any(is_folded_late))
    }

    /// The access in memory that reaches the most distinct elements, of those per element.
    pub fn main_access(&self) -> Option<&Access> {
        let distinct = |access: &&Access| {
            self.shape
                .iter()
                .zip(&access.strides)
                .filter(|axis| *axis.1 != 0)
                .map(|axis| axis.0)
                .product::<usize>()
        };
        self.accesses
            .iter()
            .filter(|access| access.buffer.is_some() && self.is_per_element(access))
            .rev()
            .max_by_key(distinct)
    }

    /// Whether neighbouring rows, rather than neighbours in a lane, should be handled together.
    pub fn runs_across(&self) -> bool {
        let (Some(last_row_axis), Some(main)) = (self.row_rank().checked_sub(1), self.main_access()) else {
            return false;
        };
        let (across, along) =
            (main.strides[last_row_axis].unsigned_abs(), main.strides[self.shape.len() - 1].unsigned_abs());
        across < along && (across > 0 || along > 1)
    }

    /// Cuts lanes into segments: one kernel folds each, and the others work from those partial states.
    /// `buffers` is the number that this kernel is run with.
    pub fn split(&self, segment: usize, buffers: usize) -> Split {
        let segments = self.lane_len().div_ceil(segment);
        let mut shape = self.shape[..self.row_rank()].to_vec();
        // Partial states lie the way that the next kernel will want to read them.
        let layout = if self.runs_across() {
            shape.insert(0, segments);
            Layout::standard(&shape).pick((1..shape.len()).chain([0]))
        } else {
            shape.push(segments);
            Layout::standard(&shape)
        };
        let dtypes: Vec<DType> = self
            .code
            .folds
            .iter()
            .flat_map(|fold| &fold.inputs)
            .map(|&input| self.code.dtype(input))
            .collect();
        let (partials, carries) = (buffers.., buffers + dtypes.len()..);
        let (row_strides, step) = (&layout.strides[..self.row_rank()], layout.strides[self.row_rank()]);
        let per_segment = |buffer, dtype| Access {
            segment_stride: step,
            ..Access::new(
                Some(buffer),
                dtype,
                0,
                row_strides.iter().copied().chain(self.shape[self.row_rank()..].iter().map(|_| 0)).collect(),
            )
        };
        let per_partial = |buffer, dtype| Access::new(Some(buffer), dtype, 0, layout.strides.clone());

        let mut first = Kernel { segment: Some(segment), ..self.clone() };
        first.store_states(Mode::Total, partials.clone(), per_segment);
        let mut second = Kernel { shape: layout.shape.clone(), lane_rank: 1, ..self.clone() };
        for access in &mut second.accesses {
            access.strides.truncate(self.row_rank());
            access.strides.push(0);
        }
        second.code.folds.iter_mut().for_each(|fold| fold.is_moments = false);
        second.load_states(|fold| &mut fold.inputs, partials, per_partial);
        let mut kernels = vec![first, second];
        if self.is_scan() {
            kernels[1].store_states(Mode::Before, carries.clone(), per_partial);
            kernels.push(Kernel { segment: Some(segment), ..self.clone() });
            kernels[2].load_states(|fold| &mut fold.start, carries, per_segment);
        }
        kernels.iter_mut().for_each(Kernel::remove_unused);
        let temporaries =
            dtypes.repeat(kernels.len() - 1).into_iter().map(|dtype| (dtype, layout.len())).collect();
        Split { temporaries, kernels }
    }

    /// Replaces the stores by ones of the folds' states, a buffer for each part.
    fn store_states(
        &mut self,
        mode: Mode,
        mut buffers: impl Iterator<Item = usize>,
        access: impl Fn(usize, DType) -> Access,
    ) {
        self.stores.clear();
        for fold in 0..self.code.folds.len() {
            self.code.folds[fold].mode = mode;
            for value in self.code.folded(fold) {
                self.accesses.push(access(buffers.next().expect("endless"), self.code.dtype(value)));
                self.stores.push(Store { access: self.accesses.len() - 1, value });
            }
        }
    }

    /// Replaces one of each fold's states by loads, a buffer for each part.
    fn load_states(
        &mut self,
        state: fn(&mut Fold) -> &mut Parts,
        mut buffers: impl Iterator<Item = usize>,
        access: impl Fn(usize, DType) -> Access,
    ) {
        for fold in 0..self.code.folds.len() {
            for part in 0..self.code.folds[fold].inputs.len() {
                let dtype = self.code.dtype(self.code.folds[fold].inputs[part]);
                self.accesses.push(access(buffers.next().expect("endless"), dtype));
                state(&mut self.code.folds[fold])[part] =
                    self.code.push(dtype, Kind::Load(self.accesses.len() as u32 - 1));
            }
        }
    }
}
