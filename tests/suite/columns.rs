//! Work down the columns of tall tables, of which the host takes several rows at a time.

use ndarray::{ArrayD, Axis as Ax};
use ndfuse::prelude::*;

use crate::chains::Twin;
use crate::reductions::fold_lanes;
use crate::support::*;

/// Tables whose heights leave rows over at every number of rows that are taken together: dense, and as a slice.
fn tables() -> impl Iterator<Item = (NdArray<i32>, ArrayD<i32>)> {
    let shapes = [2, 3, 5, 8, 12, 31, 64, 100, 512, 513]
        .into_iter()
        .flat_map(|cols| [33, 1023, 4097, 200_003 / cols, 65_537].map(|rows| [rows, cols]));
    shapes.filter(|[rows, cols]| rows * cols < 600_000).flat_map(|shape| {
        let Twin { array, model } = Twin::random(&mut fastrand::Rng::with_seed(1), &Device::host(), &shape);
        let (array, model) = ((array % 10).eval().unwrap(), model.mapv(|x| x % 10));
        let part = (array.slice(s![1.., 1..]), model.slice(ndarray::s![1.., 1..]).into_dyn().to_owned());
        [(upload(&Device::host(), &model), model), part]
    })
}

#[test]
fn sums_with_a_value_for_each_column_and_each_row() {
    for (x, model) in tables() {
        let (centres, weights) = (x.row(0).eval().unwrap(), x.slice(s![.., ..1]));
        let terms = (&model - &model.index_axis(Ax(0), 0)) * model.slice(ndarray::s![.., ..1]);
        let expected = terms.sum_axis(Ax(0)) + model.index_axis(Ax(0), 0);
        assert_matches(&(((&x - &centres) * weights).sum_axis(0) + centres), &expected, x.shape());
    }
}

#[test]
fn moments_and_the_first_extreme() {
    for (x, model) in tables() {
        let variance = |lane: &[i32]| {
            let mean = lane.iter().map(|&x| f64::from(x)).sum::<f64>() / lane.len() as f64;
            lane.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / lane.len() as f64
        };
        let expected = upload(&Device::host(), &fold_lanes(&model, &[0], variance));
        for x in [x.cast::<f64>(), x.cast::<f64>().eval().unwrap()] {
            assert!(
                x.var_axis(0, 0.0).is_close(&expected, 1e-10, 1e-10).all().item().unwrap(),
                "{:?}",
                x.shape()
            );
        }
        let first_least = |lane: &[i32]| (0..lane.len()).min_by_key(|&row| lane[row]).unwrap() as i64;
        assert_matches(&x.argmin_axis(0), &fold_lanes(&model, &[0], first_least), x.shape());
    }
}

#[test]
fn running_sums_alone_and_fused() {
    for (x, model) in tables() {
        let running = |mut terms: ArrayD<i32>| {
            terms.accumulate_axis_inplace(Ax(0), |&above, sum| *sum += above);
            terms
        };
        let first = model.index_axis(Ax(0), 0);
        assert_matches(&x.cumsum(0), &running(model.clone()), x.shape());
        let fused = (&x - x.row(0)).cumsum(0) * x.row(0) + &x;
        assert_matches(&fused, &(running(&model - &first) * &first + &model), x.shape());
        // Nothing else holds this copy, so the sums overwrite it.
        let in_place = x.cast::<f32>().eval().unwrap().cumsum(0);
        assert_matches(&in_place, &running(model.clone()).mapv(|sum| sum as f32), x.shape());
        let equal_rows = x.row(0).broadcast(x.shape()).unwrap().cumsum(0);
        assert_matches(&equal_rows, &running(first.broadcast(model.shape()).unwrap().to_owned()), x.shape());
    }
}
