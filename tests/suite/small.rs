//! One small case for each of the host's ways to run work: few enough elements for `scripts/miri`.

use ndfuse::prelude::*;
use ndfuse::{Complex, Mode, concatenate, f16};

const ROWS: usize = 35;
const COLS: usize = 37;

fn element(i: usize, j: usize) -> f32 {
    ((i * 7 + j * 3) % 11) as f32
}

fn matrix() -> NdArray<f32> {
    NdArray::from_shape_fn((ROWS, COLS), |(i, j)| element(i, j))
}

#[track_caller]
fn check(got: NdArray<f32>, want: impl Fn(usize, usize) -> f32) {
    let cols = got.shape()[got.ndim() - 1];
    for (at, got) in got.iter().unwrap().enumerate() {
        assert_eq!(got, want(at / cols, at % cols), "at {at}");
    }
}

#[test]
fn maps_over_views() {
    let x = matrix();
    check((&x * 2.0 + x.flip(1)).sqrt(), |i, j| (element(i, j) * 2.0 + element(i, COLS - 1 - j)).sqrt());
    check(x.t().mapv(|v| v - 1.0), |i, j| element(j, i) - 1.0);
    check(x.slice(s![1..;2, ..;3]) + x.slice(s![0, ..;3]), |i, j| {
        element(1 + 2 * i, 3 * j) + element(0, 3 * j)
    });
    check(x.row(2).cast::<f16>().cast::<u8>().cast(), |_, j| element(2, j));
    let z = x.row(1).cast::<Complex<f32>>();
    check((&z * &z).re(), |_, j| element(1, j).powi(2));
}

#[test]
fn reductions_and_scans() {
    let x = matrix();
    let row = |i, len| (0..len).map(|j| element(i, j)).sum::<f32>();
    check(x.sum_axis(1), |_, i| row(i, COLS));
    check(x.sum_axis(0), |_, j| (0..ROWS).map(|i| element(i, j)).sum());
    check(&x - x.max_axis(1).insert_axis(1), |i, j| element(i, j) - 10.0);
    check(x.slice(s![..3]).cumsum(1), |i, j| row(i, j + 1));
    check(x.slice(s![..2]).argmax_axis(1).cast(), |_, i| [7.0, 1.0][i]);
}

#[test]
fn writes_in_place_and_on_copies() {
    let mut x = matrix();
    let (before, head) = (x.clone(), x.slice(s![..-1]));
    x.slice_mut(s![1..]).assign(head);
    x *= 2.0;
    x.set([0, 0], 5.0).unwrap();
    x.slice_mut(s![.., 1]).fill(3.0);
    let want = |i: usize, j| match (i, j) {
        (0, 0) => 5.0,
        (_, 1) => 3.0,
        _ => 2.0 * element(i.saturating_sub(1), j),
    };
    check(x, want);
    check(before.clone(), element);
    assert_eq!((before + 1.0).into_vec().unwrap()[1], 4.0);
}

#[test]
fn products_sorts_and_indices() {
    let x = matrix().slice(s![..4, ..5]);
    check(x.dot(&x.t()), |i, j| (0..5).map(|k| element(i, k) * element(j, k)).sum());
    assert_eq!(x.row(0).sorted(0), array![0.0, 1.0, 3.0, 6.0, 9.0]);
    assert_eq!(x.row(0).filter(&x.row(0).greater(2.0)).unwrap(), array![3.0, 6.0, 9.0]);
    assert_eq!(x.row(0).scatter_add(0, &array![0, 0], 1.0).select(0, &array![0, -1]), array![2.0, 1.0]);
    assert_eq!(x.row(0).convolve(&array![1.0, 1.0], Mode::Valid), array![3.0, 9.0, 15.0, 10.0]);
    check(concatenate(0, &[&x, &x]).unwrap(), |i, j| element(i % 4, j));
}

#[test]
fn threads_share_pending_work() {
    let x = matrix();
    let shared = x.mapv(|v| v + 1.0);
    std::thread::scope(|scope| {
        for factor in [1.0, 2.0] {
            let own = &shared * factor;
            scope.spawn(move || check(own, |i, j| (element(i, j) + 1.0) * factor));
        }
        check(shared, |i, j| element(i, j) + 1.0);
    });
    check(x, element);
}

#[test]
fn selections_groups_and_windows() {
    let x = matrix();
    let row = |i: usize| (0..COLS).map(move |j| element(i, j));
    check(x.slice(s![..2]).top_k(1, 3).0, |_, _| 10.0);
    check(x.slice(s![..2]).quantile_axis(1, 1.0), |_, _| 10.0);
    check(x.slice(s![..3]).argmax_axis(1).cast(), |_, i| row(i).position(|x| x == 10.0).unwrap() as f32);
    let labels = NdArray::range(0, ROWS as i64, 1) % 2;
    check(x.grouped(0, &labels, 2).sum(), |group, j| (group..ROWS).step_by(2).map(|i| element(i, j)).sum());
    check(x.rolling(0, 33).sum(), |i, j| (i..i + 33).map(|i| element(i, j)).sum());
    check(x.row(0).filter(&x.row(0).equal(3.0)).unwrap(), |_, _| 3.0);
}
