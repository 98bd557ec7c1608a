//! Group labels as 16-bit or 32-bit integers, the form that reductions by label read.

use crate::array::compose::gather::{check_indices, slices_at};
use crate::array::compose::lanes::round_axis;
use crate::array::operand::{OperandRef, combine_or_raise};
use crate::array::{Element, Integer, NdArray, Number};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::{converted, dense, invoke};
use crate::graph::{Action, View};
use crate::op::{Aggregate, Op};
use crate::primitives::bins::{Bins, MAX_GROUPS};

/// Up to this many labels, checking them all costs less than the extra launches that find the one label to check.
const MAX_CHECKED_WHOLE: usize = 1 << 20;

/// Which group each of some elements belongs to.
#[derive(Clone)]
pub(crate) struct Labels {
    /// A dense vector of `u16` or `u32`, in which the value `groups` means no group.
    narrow: View,
    pub groups: usize,
    /// Carries the bounds check: any work that uses this scalar fails if a checked label is out of range.
    check: NdArray<u8>,
}

impl Labels {
    /// Labels without a bounds check: any label of `groups` or more belongs to no group. None may be negative.
    pub fn lenient<P: Integer>(
        operation: &'static str,
        labels: &NdArray<P>,
        groups: usize,
    ) -> Result<Labels> {
        if groups > MAX_GROUPS {
            return Err(Error::argument(
                operation,
                format!("{groups} groups are more than the limit of {MAX_GROUPS}"),
            ));
        }
        let bounded = labels.minimum(P::from(groups).unwrap_or(P::max_value())).flatten();
        let narrow =
            converted(&bounded.view, if groups <= u16::MAX.into() { DType::U16 } else { DType::U32 });
        Ok(Labels { narrow: dense(&narrow), groups, check: NdArray::zeros(()) })
    }

    /// Labels with a bounds check: reading a result fails unless they are all in `0..groups`.
    pub fn checked(operation: &'static str, labels: &NdArray<i64>, groups: usize) -> Result<Labels> {
        if groups == 0 && !labels.is_empty() {
            return Err(Error::argument(operation, "there are labels, but no groups"));
        }
        let (labels, lenient) =
            (labels.flatten(), Labels::lenient(operation, &labels.cast::<u64>(), groups)?);
        let suspects = match lenient.narrow.node.dtype {
            _ if labels.len() <= MAX_CHECKED_WHOLE => labels,
            // Labels out of range were narrowed to `groups`, so checking the largest narrowed one is enough.
            DType::U16 => labels.at_largest(NdArray::<u16>::new(lenient.narrow.clone()))?,
            _ => labels.at_largest(NdArray::<u32>::new(lenient.narrow.clone()))?,
        };
        Ok(Labels { check: check_indices(operation, (&[groups], 0), &suspects, 0)?, ..lenient })
    }

    fn len(&self) -> usize {
        self.narrow.layout.len()
    }

    /// How many elements each group has.
    pub fn count(&self) -> Result<NdArray<i64>> {
        let counts =
            invoke("bincount", Bins(Aggregate::Sum), &[&self.narrow], DType::I64, &[1, self.groups, 1])?;
        Ok(self.passed(&NdArray::new(counts).flatten()))
    }

    /// Combines the slices of `values` along `axis` by group. That axis has one slice for each label.
    pub fn aggregate<T: Number>(
        &self,
        operation: &'static str,
        values: &NdArray<T>,
        axis: usize,
        how: Aggregate,
    ) -> Result<NdArray<T>> {
        if const { T::DTYPE.is_half() } && how == Aggregate::Sum {
            return Ok(self.aggregate(operation, &values.cast::<f32>(), axis, how)?.cast());
        }
        if const { T::DTYPE.is_complex() } {
            let part = |op| self.bins(operation, &applied(op, T::DTYPE.part(), &[&values.view]), axis, how);
            return Ok(self.passed(&NdArray::new(applied(
                Op::Complex,
                T::DTYPE,
                &[&part(Op::Re)?, &part(Op::Im)?],
            ))));
        }
        let bins = NdArray::new(self.bins(operation, &values.view, axis, how)?);
        match how {
            // A primitive gives zeros when it has no input.
            Aggregate::Extreme(end) if self.len() == 0 => {
                let none = if T::DTYPE.is_integer() { end.opposite::<f64>() } else { f64::NAN };
                bins.filled_here(bins.shape(), T::lit(none))
            }
            _ => Ok(self.passed(&bins)),
        }
    }

    fn bins(&self, operation: &'static str, values: &View, axis: usize, how: Aggregate) -> Result<View> {
        round_axis(values, axis, |values| {
            let shape = [values.shape()[0], self.groups, values.shape()[2]];
            invoke(operation, Bins(how), &[&self.narrow, values], values.node.dtype, &shape)
        })
    }

    /// For each label, its group's slice of `results` along `axis`.
    pub fn spread<T: Element>(&self, results: &NdArray<T>, axis: usize) -> Result<NdArray<T>> {
        slices_at(&results.view, axis, &self.narrow).map(NdArray::new)
    }

    /// Makes `result` depend on the bounds check, so that reading it fails if a label is out of range.
    fn passed<T: Element>(&self, result: &NdArray<T>) -> NdArray<T> {
        result.zip_map(&self.check, |x, _| x)
    }
}

impl NdArray<i64> {
    /// The element of this vector at which `other` is largest.
    fn at_largest<P: Integer>(&self, other: NdArray<P>) -> Result<Self> {
        slices_at(&self.view, 0, &other.argmax().view).map(NdArray::new)
    }
}

/// An operation on views of one shape.
fn applied(op: Op, dtype: DType, args: &[&View]) -> View {
    let args: Vec<_> = args.iter().copied().map(OperandRef::array).collect();
    combine_or_raise(op.name(), Action::Apply(op), dtype, &args)
}
