//! Kernels that reduce or scan.
//!
//! The last axes of such a kernel's domain are its *reduction axes*, and the others number the *rows*. A value is
//! either per element or, if it is constant along a row, per row. A reduction turns per-element values into per-row
//! ones, and what is computed from its result belongs to the next *stage*.

use smallvec::SmallVec;

use super::{Access, FusedKernel, Kind, Parts, Reduction, ReductionMode, Shortcut, Store, Value};
use crate::dtype::DType;
use crate::layout::Layout;

/// Rows up to this long are always reduced sequentially, so that every way of running them, unrolled or not, gives the
/// same bits. This does not apply to scans.
pub(crate) const SHORT_AXIS: usize = 16;

/// The stage by which all of `values` have been computed.
fn latest_stage(values: &[Value], timings: &[Timing]) -> usize {
    values.iter().map(|value| timings[value.index()].stage).max().unwrap_or(0)
}

impl Reduction {
    /// The stage at whose end it runs.
    pub fn stage(&self, timings: &[Timing]) -> usize {
        latest_stage(&self.inputs, timings)
    }
}

/// When a value is computed: stage by stage, and within a stage rows before elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Timing {
    pub stage: usize,
    pub per_element: bool,
}

/// Kernels that together do the work of one with long rows, and the buffers between them.
pub(crate) struct Split {
    /// The type and length of each buffer to add after the original kernel's.
    pub temporaries: Vec<(DType, usize)>,
    pub kernels: Vec<FusedKernel>,
}

impl FusedKernel {
    /// The number of axes that are not reduced.
    pub fn row_rank(&self) -> usize {
        self.shape.len() - self.reduced_rank
    }

    pub fn rows(&self) -> usize {
        self.shape[..self.row_rank()].iter().product()
    }

    pub fn axis_len(&self) -> usize {
        self.shape[self.row_rank()..].iter().product()
    }

    /// The length of the part of a row that is reduced on its own.
    pub fn segment_len(&self) -> usize {
        self.segment.unwrap_or(self.axis_len())
    }

    pub fn segments(&self) -> usize {
        self.axis_len().div_ceil(self.segment_len())
    }

    pub fn is_per_element(&self, access: &Access) -> bool {
        access.strides[self.row_rank()..].iter().any(|&stride| stride != 0)
    }

    pub fn is_scan(&self) -> bool {
        self.code.reductions.iter().any(|reduction| reduction.mode != ReductionMode::Total)
    }

    pub fn is_commutative(&self) -> bool {
        self.code
            .reductions
            .iter()
            .all(|reduction| reduction.commutative && reduction.mode == ReductionMode::Total)
    }

    pub fn timings(&self) -> SmallVec<[Timing; 32]> {
        let mut timings = SmallVec::<[Timing; 32]>::with_capacity(self.code.instrs.len());
        for instr in &self.code.instrs {
            timings.push(match instr.kind {
                Kind::Load(access) => {
                    Timing { stage: 0, per_element: self.is_per_element(&self.accesses[access as usize]) }
                }
                Kind::Reduced { reduction, .. } => {
                    let reduction = &self.code.reductions[usize::from(reduction)];
                    Timing {
                        stage: reduction.stage(&timings) + 1,
                        per_element: reduction.mode != ReductionMode::Total,
                    }
                }
                _ => Timing {
                    stage: latest_stage(self.code.args(instr), &timings),
                    per_element: self.code.args(instr).iter().any(|arg| timings[arg.index()].per_element),
                },
            });
        }
        timings
    }

    /// Whether a row's elements are needed again after a reduction, so that the whole row must be kept.
    pub fn holds_rows(&self) -> bool {
        let is_reduced_late = |(instr, timing): (&super::Instr, Timing)| {
            matches!(instr.kind, Kind::Reduced { .. }) && timing.stage > 1
        };
        let stores_elements =
            self.stores.iter().any(|store| self.is_per_element(&self.accesses[store.access]));
        !self.is_scan()
            && !self.code.reductions.is_empty()
            && (stores_elements
                || (self.code.reductions.len() > 1
                    && self.code.instrs.iter().zip(self.timings()).any(is_reduced_late)))
    }

    /// Of the per-element accesses to buffers, the one that reaches the most distinct elements.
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

    /// Whether neighbouring rows, rather than neighbours in one row, should be handled together.
    pub fn runs_across(&self) -> bool {
        let (Some(last_row_axis), Some(main)) = (self.row_rank().checked_sub(1), self.main_access()) else {
            return false;
        };
        let (across, along) =
            (main.strides[last_row_axis].unsigned_abs(), main.strides[self.shape.len() - 1].unsigned_abs());
        // Overlapping windows have neighbours both ways, and then the longer axis makes the better vectors.
        let is_longer =
            across == along && along > 0 && self.shape[last_row_axis] > self.shape[self.shape.len() - 1];
        (across < along && (across > 0 || along > 1)) || is_longer
    }

    /// Cuts rows into segments. The first kernel reduces each segment, and the second combines those partial states. A
    /// scan has a third, which scans each segment from its carry. `buffers` is the number of buffers that this kernel
    /// is run with.
    pub fn split(&self, segment: usize, buffers: usize) -> Split {
        let segments = self.axis_len().div_ceil(segment);
        let mut shape = self.shape[..self.row_rank()].to_vec();
        // The partial states are laid out in the order in which the next kernel reads them.
        let layout = if self.runs_across() {
            shape.insert(0, segments);
            Layout::standard(&shape).pick((1..shape.len()).chain([0]))
        } else {
            shape.push(segments);
            Layout::standard(&shape)
        };
        let dtypes: Vec<DType> = self
            .code
            .reductions
            .iter()
            .flat_map(|reduction| &reduction.inputs)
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

        let mut first = FusedKernel { segment: Some(segment), ..self.clone() };
        first.store_states(ReductionMode::Total, partials.clone(), per_segment);
        let mut second = FusedKernel { shape: layout.shape.clone(), reduced_rank: 1, ..self.clone() };
        for access in &mut second.accesses {
            access.strides.truncate(self.row_rank());
            access.strides.push(0);
        }
        second
            .code
            .reductions
            .iter_mut()
            .for_each(|reduction| _ = reduction.shortcut.take_if(|kind| *kind == Shortcut::Moments));
        second.load_states(|reduction| &mut reduction.inputs, partials, per_partial);
        let mut kernels = vec![first, second];
        if self.is_scan() {
            kernels[1].store_states(ReductionMode::Exclusive, carries.clone(), per_partial);
            kernels.push(FusedKernel { segment: Some(segment), ..self.clone() });
            kernels[2].load_states(|reduction| &mut reduction.start, carries, per_segment);
        }
        kernels.iter_mut().for_each(FusedKernel::remove_unused);
        let temporaries =
            dtypes.repeat(kernels.len() - 1).into_iter().map(|dtype| (dtype, layout.len())).collect();
        Split { temporaries, kernels }
    }

    /// Replaces the kernel's stores by stores of the reductions' states, with a buffer for each part.
    fn store_states(
        &mut self,
        mode: ReductionMode,
        mut buffers: impl Iterator<Item = usize>,
        access: impl Fn(usize, DType) -> Access,
    ) {
        self.stores.clear();
        for reduction in 0..self.code.reductions.len() {
            self.code.reductions[reduction].mode = mode;
            for value in self.code.reduced(reduction) {
                self.accesses.push(access(buffers.next().expect("endless"), self.code.dtype(value)));
                self.stores.push(Store { access: self.accesses.len() - 1, value });
            }
        }
    }

    /// Replaces the field that `state` selects in each reduction by loads, with a buffer for each part.
    fn load_states(
        &mut self,
        state: fn(&mut Reduction) -> &mut Parts,
        mut buffers: impl Iterator<Item = usize>,
        access: impl Fn(usize, DType) -> Access,
    ) {
        for reduction in 0..self.code.reductions.len() {
            for part in 0..self.code.reductions[reduction].inputs.len() {
                let dtype = self.code.dtype(self.code.reductions[reduction].inputs[part]);
                self.accesses.push(access(buffers.next().expect("endless"), dtype));
                state(&mut self.code.reductions[reduction])[part] =
                    self.code.push(dtype, Kind::Load(self.accesses.len() as u32 - 1));
            }
        }
    }
}
