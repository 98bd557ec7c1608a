//! Bytes and 16-bit numbers in rows that start anywhere, which devices move in shifted and ragged packs.

use ndarray::{ArrayD, Axis as Ax, Slice};
use ndfuse::Integer;
use ndfuse::prelude::*;
use num_traits::{AsPrimitive, WrappingAdd, WrappingSub};

use crate::reductions::fold_lanes;
use crate::support::*;

/// Checks each kind of kernel on an array that starts `margin` elements into each axis of a stored one.
fn check<T: Integer + Ord + WrappingAdd + WrappingSub>(device: &Device, shape: [usize; 2], margin: usize)
where
    u32: AsPrimitive<T>,
{
    let (mut rng, context) = (fastrand::Rng::with_seed(3), (T::DTYPE, shape, margin));
    let stored = ArrayD::from_shape_simple_fn(&shape.map(|len| len + margin)[..], || rng.u32(..).as_());
    let model = stored.slice_each_axis(|_| Slice::from(margin..)).to_owned();
    // Each use has storage of its own, so that a result may overwrite it.
    let x = || upload(device, &stored).slice(s![margin.., margin..]);
    let sum = |lane: &[T]| lane.iter().fold(T::zero(), |sum, x| sum.wrapping_add(x));

    assert_matches(&(x() + x()), &model.mapv(|x| x.wrapping_add(&x)), ("map", context));
    assert_matches(&x().t().eval().unwrap(), &model.t().to_owned(), ("transpose", context));
    assert_matches(&x().sum(), &fold_lanes(&model, &[0, 1], sum), ("sum", context));
    for axis in 0..2 {
        let context = (context, axis);
        // A larger element from past the end of a lane would win this, and a later one the next.
        let (best, last) = (
            x().argmax_axis(axis),
            x().reduce_axis(axis, T::zero(), |a, b| b.equal(T::zero()).if_else(a, b)),
        );
        let first_largest =
            |lane: &[T]| lane.iter().enumerate().rev().max_by_key(|entry| entry.1).unwrap().0 as i64;
        assert_matches(&best, &fold_lanes(&model, &[axis], first_largest), ("argmax", context));
        let last_set = |lane: &[T]| lane.iter().copied().rfind(|x| !x.is_zero()).unwrap_or(T::zero());
        assert_matches(&last, &fold_lanes(&model, &[axis], last_set), ("in order", context));

        let mut expected = model.clone();
        expected.zip_mut_with(&fold_lanes(&model, &[axis], sum).insert_axis(Ax(axis)), |x, sum| {
            *x = x.wrapping_sub(sum)
        });
        let centred = Some(x()).map(|x| &x - x.sum_axis(axis).insert_axis(axis)).unwrap();
        assert_matches(&centred, &expected, ("centre", context));

        let (mut expected, sums) = (model.clone(), x().cumsum(axis));
        expected.accumulate_axis_inplace(Ax(axis), |before, x| *x = x.wrapping_add(before));
        assert_matches(&sums, &expected, ("cumsum", context));
    }
}

#[test]
fn rows_that_start_anywhere() {
    for device in devices() {
        check::<u8>(&device, [67, 531], 0);
        let shapes = [[67, 531], [513, 65], [3, 16_383], [5, 40_001], [1025, 4097], [4099, 130], [128, 512]];
        for shape in shapes.into_iter().filter(|_| is_quick(&device) || seeds(1).end > 1) {
            for margin in [0, 1, 6] {
                check::<u8>(&device, shape, margin);
                check::<i16>(&device, shape, margin);
            }
        }
    }
}
