//! What back ends run: straight-line code applied at every index of a domain.

mod code;
mod complex;
#[cfg(feature = "opencl")]
mod math;
mod pairs;
mod peel;
mod reduction;
mod rewrite;

use smallvec::SmallVec;

pub(crate) use code::{
    Call, Code, Function, Instr, Kind, MAX_PARTS, Parts, Reduction, ReductionMode, Shortcut, Snippet, Value,
};
#[cfg(feature = "opencl")]
pub(crate) use math::MathFunction;
pub(crate) use reduction::{SHORT_AXIS, Split, Timing};

use crate::dtype::DType;
use crate::layout::{Dims, Layout, Strides};
use crate::op::Op;

/// A walk through one buffer as the index runs over the kernel's domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    /// The buffer's index among those of the launch; `None` if the position itself is the value wanted.
    pub buffer: Option<usize>,
    pub dtype: DType,
    pub offset: usize,
    pub strides: Strides,
    /// The stride from one segment to the next, in a kernel whose rows are cut into segments.
    pub segment_stride: isize,
    /// Whether the code gives the position, which may be anywhere in the buffer. The strides are then 0.
    pub is_gathered: bool,
}

impl Access {
    #[inline]
    pub fn new(buffer: Option<usize>, dtype: DType, offset: usize, strides: Strides) -> Access {
        Access { buffer, dtype, offset, strides, segment_stride: 0, is_gathered: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    pub access: usize,
    pub value: Value,
}

/// One fused pass over memory.
///
/// Each buffer of a launch is either read or written. An output may share its memory with an input if each index reads
/// only the element that it then writes. The store to that output comes last.
#[derive(Clone, Debug, Default)]
pub(crate) struct FusedKernel {
    /// The domain. No axis has length 0 or 1.
    pub shape: Dims,
    /// How many of the last axes are reduction axes; see `reduction`.
    pub reduced_rank: usize,
    /// If set, rows are cut into segments of this length, which are reduced or scanned separately.
    pub segment: Option<usize>,
    pub accesses: SmallVec<[Access; 4]>,
    pub code: Code,
    pub stores: SmallVec<[Store; 2]>,
}

impl FusedKernel {
    /// Copies from buffer 0 to buffer 1, through layouts of one shape that is not empty.
    pub fn copy(dtype: DType, from: &Layout, to: &Layout) -> FusedKernel {
        FusedKernel::convert([dtype; 2], from, to)
    }

    /// Like [`copy`](Self::copy), but casts from the first type to the second.
    pub fn convert(dtypes: [DType; 2], from: &Layout, to: &Layout) -> FusedKernel {
        let mut kernel = FusedKernel { shape: from.shape.clone(), ..FusedKernel::default() };
        for (buffer, layout) in [from, to].into_iter().enumerate() {
            let (offset, strides) = (layout.offset, layout.strides.clone());
            kernel.accesses.push(Access::new(Some(buffer), dtypes[buffer], offset, strides));
        }
        let value = kernel.code.push(dtypes[0], Kind::Load(0));
        let value = kernel.code.apply(Op::Cast, dtypes[1], &[value]);
        kernel.stores.push(Store { access: 1, value });
        kernel.simplify();
        kernel
    }

    /// Stores a primitive's result, of more than one element, in buffer 0.
    #[cfg(feature = "opencl")]
    pub fn keeping_result(dtype: DType, len: usize) -> FusedKernel {
        let mut kernel = FusedKernel { shape: smallvec::smallvec![len], ..FusedKernel::default() };
        kernel.accesses.push(Access::new(Some(0), dtype, 0, smallvec::smallvec![1]));
        let value = kernel.code.primitive_result(dtype);
        kernel.stores.push(Store { access: 0, value });
        kernel
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn layout(&self, access: &Access) -> Layout {
        Layout { shape: self.shape.clone(), strides: access.strides.clone(), offset: access.offset }
    }

    /// The highest position that an access reaches.
    #[inline]
    pub fn furthest(&self, access: &Access) -> usize {
        let reach = |(len, stride): (&usize, &isize)| (len - 1) * (*stride).max(0) as usize;
        access.offset + self.shape.iter().zip(&access.strides).map(reach).sum::<usize>()
    }

    pub fn is_stored(&self, access: usize) -> bool {
        self.stores.iter().any(|store| store.access == access)
    }

    /// Whether any value has `f64` parts.
    #[cfg(feature = "opencl")]
    pub fn uses_f64(&self) -> bool {
        let combiners = self.code.reductions.iter().flat_map(|reduction| &reduction.combine.code.instrs);
        self.code.instrs.iter().chain(combiners).any(|instr| instr.dtype.part() == DType::F64)
    }

    /// Drops what the rewriting of operations and the inlining of functions have left unused.
    pub fn remove_dead_code(&mut self) {
        if self.code.may_have_dead_code() {
            self.remove_unused();
        }
    }

    /// Drops unused code, and rearranges the domain into the fewest axes that go through memory in order.
    #[inline]
    pub fn simplify(&mut self) {
        self.remove_dead_code();
        let output = self.stores[self.stores.len() - 1].access;
        if self.shape.len() == 1
            && self.reduced_rank == 0
            && self.shape[0] > 1
            && self.accesses[output].strides[0] > 0
        {
            return;
        }
        if self.code.reductions.is_empty() {
            // Any reduction axes were for a reduction whose result a closure ignored, and which has gone as dead code.
            let unused = if self.is_per_element(&self.accesses[output]) {
                0..0
            } else {
                self.row_rank()..self.shape.len()
            };
            self.shape[unused].fill(1);
            self.reduced_rank = 0;
        }
        let row_rank = self.row_rank();
        let guide = self.main_access().filter(|_| !self.is_per_element(&self.accesses[output])).cloned();
        let guide = guide
            .filter(|main| !main.strides[..row_rank].contains(&0))
            .unwrap_or_else(|| self.accesses[output].clone());
        let rows = self.in_memory_order(0..row_rank, &guide.strides);
        let axis_len = match self.main_access() {
            Some(main) if self.is_commutative() && self.axis_len() > SHORT_AXIS => {
                self.in_memory_order(row_rank..self.shape.len(), &main.strides.clone())
            }
            _ => (row_rank..self.shape.len()).collect(),
        };
        let (rows, axis_len) = (self.merged(&rows), self.merged(&axis_len));
        (self.shape, self.reduced_rank) =
            (rows.iter().chain(&axis_len).map(|axis| axis.0).collect(), axis_len.len());
        for access in &mut self.accesses {
            access.strides = rows.iter().chain(&axis_len).map(|axis| access.strides[axis.1]).collect();
        }
    }

    /// Drops the code and the accesses that no store depends on.
    fn remove_unused(&mut self) {
        self.code.keep_only(self.stores.iter_mut().map(|store| &mut store.value).collect());
        let old = std::mem::take(&mut self.accesses);
        let mut keep = |access: usize| {
            self.accesses.push(old[access].clone());
            self.accesses.len() - 1
        };
        for instr in &mut self.code.instrs {
            if let Kind::Load(access) | Kind::Gather(access, _) = &mut instr.kind {
                *access = keep(*access as usize) as u32;
            }
        }
        self.stores.iter_mut().for_each(|store| store.access = keep(store.access));
    }

    /// Orders `axes` by decreasing stride, after reversing those whose stride is negative.
    fn in_memory_order(&mut self, axes: std::ops::Range<usize>, strides: &[isize]) -> Dims {
        let mut order: Dims = axes.filter(|&axis| self.shape[axis] > 1).collect();
        order.iter().filter(|&&axis| strides[axis] < 0).for_each(|&axis| self.reverse(axis));
        order.sort_by_key(|&axis| if strides[axis] == 0 { isize::MIN } else { -strides[axis].abs() });
        order
    }

    fn reverse(&mut self, axis: usize) {
        for access in &mut self.accesses {
            let stride = &mut access.strides[axis];
            access.offset = access.offset.wrapping_add_signed(*stride * (self.shape[axis] - 1) as isize);
            *stride = -*stride;
        }
    }

    /// Merges neighbouring axes of `order` that every access walks as one. Gives each merged axis as its length and its
    /// innermost original axis.
    fn merged(&self, order: &[usize]) -> SmallVec<[(usize, usize); 4]> {
        let mut merged: SmallVec<[(usize, usize); 4]> = SmallVec::new();
        for &axis in order {
            let len = self.shape[axis];
            let continues = |outer: usize| {
                self.accesses
                    .iter()
                    .all(|a| a.strides[axis].checked_mul(len as isize) == Some(a.strides[outer]))
            };
            match merged.last_mut() {
                Some(outer) if continues(outer.1) => *outer = (outer.0 * len, axis),
                _ => merged.push((len, axis)),
            }
        }
        merged
    }

    /// The outer axis with the smallest stride, if `access` has a larger stride along the last axis, as a transpose
    /// does. Such an access should be read in tiles.
    pub fn crossing_axis(&self, access: &Access) -> Option<usize> {
        let (last, outer) = access.strides.split_last()?;
        let moving =
            outer.iter().map(|stride| stride.unsigned_abs()).enumerate().filter(|&(_, step)| step > 0);
        let (axis, step) = moving.min_by_key(|&(_, step)| step)?;
        (access.buffer.is_some() && step < last.unsigned_abs()).then_some(axis)
    }
}
