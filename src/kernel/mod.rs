//! What back ends run: straight-line code applied at every index of a domain.

mod code;
mod complex;

use smallvec::SmallVec;

pub(crate) use code::{Code, Function, Instr, Kind, Value};

use crate::dtype::DType;
use crate::layout::{Dims, Layout, Strides};

/// A walk through one buffer as the index runs over the kernel's domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    /// The buffer's place in the launch; `None` if the position itself is the value wanted.
    pub buffer: Option<usize>,
    pub dtype: DType,
    pub offset: usize,
    pub strides: Strides,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    pub access: usize,
    pub value: Value,
}

/// One fused pass over memory.
///
/// A buffer is either read or written, but two places in a launch may hold the same memory if every
/// index reads only what it then writes itself. That store comes last.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kernel {
    /// The domain. No axis has length 0 or 1.
    pub shape: Dims,
    pub accesses: SmallVec<[Access; 4]>,
    pub code: Code,
    pub stores: SmallVec<[Store; 2]>,
}

impl Kernel {
    /// Copies from buffer 0 to buffer 1, through layouts of one shape that is not empty.
    pub fn copy(dtype: DType, from: &Layout, to: &Layout) -> Kernel {
        let mut kernel = Kernel { shape: from.shape.clone(), ..Kernel::default() };
        for (buffer, layout) in [from, to].into_iter().enumerate() {
            let (offset, strides) = (layout.offset, layout.strides.clone());
            kernel.accesses.push(Access { buffer: Some(buffer), dtype, offset, strides });
        }
        let value = kernel.code.push(dtype, Kind::Load(0));
        kernel.stores.push(Store { access: 1, value });
        kernel.simplify();
        kernel
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn layout(&self, access: &Access) -> Layout {
        Layout { shape: self.shape.clone(), strides: access.strides.clone(), offset: access.offset }
    }

    pub fn is_stored(&self, access: usize) -> bool {
        self.stores.iter().any(|store| store.access == access)
    }

    /// Whether any value has `f64` parts.
    pub fn uses_f64(&self) -> bool {
        self.code.instrs.iter().any(|instr| instr.dtype.part() == DType::F64)
    }

    /// Drops unused code, and rearranges the domain into the fewest axes that write memory in order.
    #[inline]
    pub fn simplify(&mut self) {
        if self.code.may_have_dead_code() {
            self.code.keep_only(self.stores.iter_mut().map(|store| &mut store.value).collect());
        }
        let output = self.stores[self.stores.len() - 1].access;
        if self.shape.len() == 1 && self.shape[0] > 1 && self.accesses[output].strides[0] > 0 {
            return;
        }
        let mut order: Dims = (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1).collect();
        for &axis in &order {
            if self.accesses[output].strides[axis] < 0 {
                self.reverse(axis);
            }
        }
        order.sort_by_key(|&axis| -self.accesses[output].strides[axis]);
        self.rearrange(&order);
    }

    fn reverse(&mut self, axis: usize) {
        for access in &mut self.accesses {
            let stride = &mut access.strides[axis];
            access.offset = access.offset.wrapping_add_signed(*stride * (self.shape[axis] - 1) as isize);
            *stride = -*stride;
        }
    }

    /// Takes the axes in `order`, merging neighbours that every access walks as one.
    fn rearrange(&mut self, order: &[usize]) {
        let (mut shape, mut kept) = (Dims::new(), Dims::new());
        for &axis in order {
            let len = self.shape[axis];
            let continues = |&outer: &usize| {
                self.accesses.iter().all(|a| a.strides[axis].checked_mul(len as isize) == Some(a.strides[outer]))
            };
            let outer_len = kept.last().is_some_and(continues).then(|| kept.pop().and(shape.pop())).flatten();
            shape.push(len * outer_len.unwrap_or(1));
            kept.push(axis);
        }
        self.shape = shape;
        for access in &mut self.accesses {
            access.strides = kept.iter().map(|&axis| access.strides[axis]).collect();
        }
    }

    /// The axis along which `access` should be read in tiles, because it crosses the last one.
    pub fn crossing_axis(&self, access: &Access) -> Option<usize> {
        let (last, outer) = access.strides.split_last()?;
        let moving = outer.iter().map(|stride| stride.unsigned_abs()).enumerate().filter(|&(_, step)| step > 0);
        let (axis, step) = moving.min_by_key(|&(_, step)| step)?;
        (access.buffer.is_some() && step < last.unsigned_abs()).then_some(axis)
    }
}
