//! Correlations with large masks, by Fourier transforms of overlapping blocks.

use num_complex::Complex;

use super::gather::coordinate;
use super::transform::complex;
use crate::array::operand::OperandRef;
use crate::array::{Element, Float, NdArray, Number};
use crate::dtype::DType;
use crate::error::Result;
use crate::exec::converted;
use crate::graph::View;
use crate::layout::{Dims, Layout};
use crate::op::Op;

/// The cost of the transforms, in direct products, per element and per level (the base-2 logarithm of the block size).
const PRODUCTS_PER_LEVEL: usize = 20;
/// Fewer direct products than this take less time than the transforms' launches.
const MIN_PRODUCTS: usize = 1 << 26;
/// The arrays for more products than this fit in no memory, and the sizes of their blocks could overflow.
const MAX_PRODUCTS: usize = usize::MAX / 16;
/// A block is at least this many times as long as the mask, so that most of it gives results.
const MIN_BLOCK_RATIO: usize = 3;

/// How one axis is cut into overlapping blocks.
#[derive(Clone, Copy)]
struct Blocks {
    count: usize,
    len: usize,
    /// How many results each block gives, which is also the distance between the starts of blocks.
    step: usize,
}

impl Blocks {
    fn new(results: usize, taps: usize) -> Blocks {
        let len =
            if taps == 1 { 1 } else { (MIN_BLOCK_RATIO * taps).min(results + taps - 1).next_power_of_two() };
        Blocks { count: results.div_ceil(len - taps + 1), len, step: len - taps + 1 }
    }
}

/// An estimate by transforms of what [`Correlate`](crate::primitives::correlate::Correlate) gives for floats, or `None`
/// if the direct sums are quicker. A block that contains an infinity or a NaN gives no finite result.
pub(super) fn estimate(x: &View, mask: &View, before: [usize; 3], shape: [usize; 3]) -> Result<Option<View>> {
    let products = shape.iter().fold(mask.layout.len(), |products, &len| products.saturating_mul(len));
    if x.node.dtype.is_integer() || !(MIN_PRODUCTS..MAX_PRODUCTS).contains(&products) {
        return Ok(None);
    }
    let axes = [0, 1, 2].map(|axis| Blocks::new(shape[axis], mask.shape()[axis]));
    let levels: usize = axes.iter().map(|axis| axis.len.ilog2() as usize).sum();
    let cost = axes
        .iter()
        .fold(PRODUCTS_PER_LEVEL * levels, |cost, axis| cost.saturating_mul(axis.count * axis.len));
    match x.node.dtype.part() {
        _ if levels == 0 || cost >= products => Ok(None),
        DType::F64 => by_blocks::<f64>(x, mask, before, shape, axes).map(Some),
        _ => by_blocks::<f32>(x, mask, before, shape, axes).map(Some),
    }
}

fn by_blocks<F: Float>(
    x: &View,
    mask: &View,
    before: [usize; 3],
    shape: [usize; 3],
    mut axes: [Blocks; 3],
) -> Result<View>
where
    Complex<F>: Number,
{
    let mask = NdArray::<Complex<F>>::new(converted(mask, Complex::<F>::DTYPE));
    if x.node.dtype.is_complex() {
        let blocks = cut(&NdArray::<Complex<F>>::new(x.clone()), before, axes);
        return join(&filtered(&blocks, &mask)?, shape, axes);
    }
    // Two real blocks share one transform, as the real and imaginary parts. They do not mix, since the mask is real.
    let paired = (0..3).max_by_key(|&axis| axes[axis].count).expect("there are axes");
    axes[paired].count = axes[paired].count.next_multiple_of(2);
    let blocks = cut(&NdArray::<F>::new(converted(x, F::DTYPE)), before, axes);
    let pairs = blocks.in_shape(
        &[&blocks.shape()[..paired], &[axes[paired].count / 2, 2], &blocks.shape()[paired + 1..]].concat(),
    );
    let parts = [0, 1].map(|part| pairs.index_axis(paired + 1, part).view);
    let results = filtered(&NdArray::apply(Op::Complex, &parts.each_ref().map(OperandRef::array)), &mask)?;
    let is_first = coordinate::<u32>(&[2, 1, 1, 1, 1, 1][..6 - paired], 0).equal(0);
    let unpaired =
        results.insert_axis(paired + 1).zip_map(is_first, |z, is_first| is_first.if_else(z.re(), z.im()));
    let counts = axes.map(|axis| axis.count);
    join(&unpaired.in_shape(&[&counts[..], &results.shape()[3..]].concat()), shape, axes)
}

/// The overlapping blocks of the padded input: three axes for which block it is, and three within it.
fn cut<T: Number>(x: &NdArray<T>, before: [usize; 3], axes: [Blocks; 3]) -> NdArray<T> {
    let after = |axis: usize| {
        let Blocks { count, len, step } = axes[axis];
        ((count - 1) * step + len).saturating_sub(before[axis] + x.shape()[axis])
    };
    let padded = x.pad(&[0, 1, 2].map(|axis| (before[axis], after(axis))), T::zero()).view;
    let strided = || axes.iter().zip(padded.layout.strides.iter().copied());
    let starts = strided().map(|(axis, stride)| (axis.count, axis.step as isize * stride));
    let within = strided().map(|(axis, stride)| (axis.len, stride));
    NdArray::new(padded.with(Layout::from_axes(starts.chain(within), padded.layout.offset)))
}

/// Correlates each block with the mask, and keeps the results whose inputs all lie inside the block.
fn filtered<C: Number>(blocks: &NdArray<C>, mask: &NdArray<C>) -> Result<NdArray<C>> {
    let (lens, taps) = (&blocks.shape()[3..], mask.shape());
    let transform = |array: &NdArray<C>, inverse: bool| {
        let long: Dims = (array.ndim() - 3..array.ndim()).filter(|&axis| array.shape()[axis] > 1).collect();
        complex("correlate", &array.view, &long, inverse).map(NdArray::<C>::new)
    };
    let reversed =
        mask.flip(0).flip(1).flip(2).pad(&[0, 1, 2].map(|axis| (0, lens[axis] - taps[axis])), C::zero());
    let circular = transform(&(transform(blocks, false)? * transform(&reversed, false)?), true)?;
    Ok((0..3)
        .fold(circular, |valid, axis| valid.narrowed(3 + axis, taps[axis] - 1, lens[axis] - taps[axis] + 1)))
}

/// Puts the blocks' results side by side, and cuts them to `shape`.
fn join<T: Number>(results: &NdArray<T>, shape: [usize; 3], axes: [Blocks; 3]) -> Result<View> {
    let joined = results
        .permuted_axes([0, 3, 1, 4, 2, 5])
        .reshape(axes.map(|axis| axis.count * axis.step))?
        .to_owned();
    Ok((0..3).fold(joined, |joined, axis| joined.narrowed(axis, 0, shape[axis])).view)
}
