//! Arrays large enough for the packed, tiled and parallel paths, in every element size.
// In ndarray's slices `1..-1` is not empty.
#![allow(clippy::reversed_empty_ranges)]

use ndarray::{ArrayD, Axis as Ax, s as ns};
use ndfuse::prelude::*;
use ndfuse::{Complex, Number, f16};

use crate::support::*;

/// Reads one array through every kind of view, several to a kernel.
fn check<T: Number>(rows: usize, cols: usize) {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut random = |shape: &[usize]| ArrayD::from_shape_simple_fn(shape, || T::lit(rng.u8(..50).into()));
    let (x, y, wide, flat) =
        (random(&[rows, cols]), random(&[cols, rows]), random(&[rows + 2, 2 * cols]), random(&[rows * cols]));
    for device in devices() {
        let (a, b, w, f) =
            (upload(&device, &x), upload(&device, &y), upload(&device, &wide), upload(&device, &flat));
        let context = |name| (name, T::DTYPE, rows, cols);
        let column = x.slice(ns![.., ..1]);
        let expected = &x.slice(ns![.., ..;-1]) + &x.slice(ns![..;-1, ..]) + x.index_axis(Ax(0), 1) + column;
        assert_matches(
            &(a.flip(1) + a.flip(0) + a.row(1) + a.slice(s![.., ..1])),
            &expected,
            context("flips"),
        );

        let expected = &wide.slice(ns![1..-1, 1..=cols]) + &wide.slice(ns![2.., ..;-2]);
        assert_matches(
            &(w.slice(s![1..-1, 1..=cols]) + w.slice(s![2.., ..;-2])),
            &expected.into_dyn(),
            context("slices"),
        );

        let expected = &x + &y.t() + y.slice(ns![..;-1, ..;-1]).t();
        assert_matches(&(&a + b.t() + b.flip(0).flip(1).t()), &expected, context("transposes"));

        let expected = &flat + &flat.slice(ns![..;-1]);
        assert_matches(&(&f + f.flip(0)), &expected, context("flat"));
    }
}

pub fn check_all_sizes() {
    for (rows, cols) in [(208, 720), (211, 709)] {
        check::<u8>(rows, cols);
        check::<f16>(rows, cols);
        check::<f32>(rows, cols);
        check::<i64>(rows, cols);
        check::<Complex<f64>>(rows, cols);
    }
}

#[test]
fn aligned_and_prime_shapes() {
    check_all_sizes();
}

#[test]
fn skinny_shapes() {
    for (rows, cols) in [(50_001, 3), (3, 50_001), (2000, 20)] {
        check::<i32>(rows, cols);
    }
}

#[test]
fn permutations_of_four_axes() {
    let x = counting(&[5, 64, 20, 32]);
    for device in devices() {
        let a = upload(&device, &x);
        for axes in [[0, 2, 3, 1], [3, 2, 1, 0], [1, 0, 2, 3], [0, 3, 1, 2], [2, 3, 0, 1]] {
            assert_matches(&a.permuted_axes(axes).eval().unwrap(), &x.clone().permuted_axes(&axes[..]), axes);
        }
    }
}

#[test]
fn tiles_over_several_short_axes() {
    for device in devices() {
        let shapes: [&[usize]; 4] =
            [&[6, 7, 5, 9, 4, 5], &[99, 121, 3], &[2, 50, 4, 100], &[3, 8, 8, 8, 8, 4]];
        for shape in shapes.into_iter().take(if is_quick(&device) { 4 } else { 2 }) {
            let (model, last) = (counting(shape), shape.len() - 1);
            let (x, planes): (_, Vec<usize>) =
                (upload(&device, &model), [last].into_iter().chain(0..last).collect());
            assert_matches(
                &(x.t() + x.t().flip(1)),
                &(&model.t() + &model.t().slice_axis(ndarray::Axis(1), ndarray::Slice::new(0, None, -1))),
                shape,
            );
            assert_matches(&x.permuted_axes(&planes[..]), &model.permuted_axes(planes), shape);
        }
    }
}

#[test]
fn later_shapes_share_a_generic_program_that_is_right() {
    for device in devices() {
        for (rows, cols) in (0..14).map(|k| (200 + 4 * k, 180 + 8 * k)).chain([(255, 257), (3, 5), (7, 2)]) {
            let x = counting(&[rows, cols]).mapv(|v| v as u32);
            let a = upload(&device, &x);
            assert_matches(&a.t().eval().unwrap(), &x.t().to_owned(), (rows, cols));
            assert_matches(
                &a.flip(1).eval().unwrap(),
                &x.slice(ns![.., ..;-1]).into_dyn().to_owned(),
                (rows, cols),
            );
        }
    }
}

#[test]
fn stencils_read_neighbouring_rows() {
    for device in devices() {
        for shape in [[2, 67, 1030], [1, 64, 1026]] {
            let x = counting(&shape);
            let a = upload(&device, &x);
            let expected = &x.slice(ns![.., ..-2, 1..-1]) * 3 + &x.slice(ns![.., 2.., 1..-1]) * 5
                - x.slice(ns![.., 1..-1, 2..]);
            assert_matches(
                &(a.slice(s![.., ..-2, 1..-1]) * 3 + a.slice(s![.., 2.., 1..-1]) * 5
                    - a.slice(s![.., 1..-1, 2..])),
                &expected.into_dyn(),
                shape,
            );
        }
    }
}

#[test]
fn rank_32() {
    let shape: Vec<usize> = (0..32).map(|axis| 1 + usize::from(axis % 3 == 0)).collect();
    let x = counting(&shape);
    for device in devices() {
        let a = upload(&device, &x);
        assert_matches(&(a.t() * 2), &(&x.t() * 2), "rank 32");
    }
}

#[test]
fn a_closure_with_more_constants_than_arguments_hold() {
    for device in devices() {
        let y = vector(&device, &[1i64, 2]).mapv(|x| (0..600).fold(x, |sum, k| sum * 3 + k));
        assert_eq!(
            y.to_vec().unwrap(),
            [1i64, 2].map(|x| (0..600).fold(x, |sum: i64, k| sum.wrapping_mul(3).wrapping_add(k)))
        );
    }
}

#[test]
#[ignore = "it needs tens of gigabytes"]
fn indices_past_32_bits() {
    const LEN: usize = (1 << 32) + 6;
    let quick: Vec<Device> = devices().into_iter().filter(is_quick).collect();
    assert!(!quick.is_empty(), "it takes the host or a GPU");
    for device in quick {
        let mut x = on(&device, NdArray::<u8>::zeros(LEN));
        x.slice_mut(s![-1]).fill(1);
        assert_eq!(x.argmax().item().unwrap(), LEN as i64 - 1);
        assert_eq!(x.slice(s![-(1i64 << 31) - 6..]).argmax().item().unwrap(), 2_147_483_653);
        assert_eq!((x.flip(0) + 1).eval().unwrap().slice(s![..2]), array![2, 1]);
        assert_eq!(x.select(0, &array![-1, 5, LEN as i64 - 1]), array![1, 0, 1]);
        assert_eq!(x.roll(0, -2).eval().unwrap().slice(s![-4..]), array![0, 1, 0, 0]);
        assert_eq!(x.cumsum(0).slice(s![-2..]), array![0, 1]);
        assert_eq!(
            x.slice(s![6..])
                .reshape((1 << 16, 1 << 16))
                .unwrap()
                .t()
                .eval()
                .unwrap()
                .get([65_535, 65_535])
                .unwrap(),
            1
        );
        assert_eq!(x.slice(s![7..]).to_owned().eval().unwrap().get(LEN - 8).unwrap(), 1);
    }
}

/// Around the lengths at which the host changes from one block to several, and from copies to reading in place.
#[test]
fn small_trees_over_views_and_repeated_rows() {
    let host = Device::host();
    for [rows, cols] in [
        [1, 1],
        [7, 9],
        [8, 64],
        [19, 27],
        [64, 32],
        [41, 50],
        [100, 100],
        [128, 128],
        [5501, 3],
        [333, 100],
        [90, 401],
    ] {
        let model = counting(&[rows, cols]);
        let (x, row) = (|| upload(&host, &model), model.index_axis(ndarray::Axis(0), rows - 1));
        let (mut flipped, context) = (model.view(), (rows, cols));
        flipped.invert_axis(ndarray::Axis(1));
        assert_matches(&(x() * 3 - x().row(rows - 1)), &(&model * 3 - &row), context);
        assert_matches(
            &(x() + x().flip(1) * x().column(0).insert_axis(1)),
            &(&model + &flipped * &model.slice(ndarray::s![.., ..1])),
            context,
        );
        assert_matches(&(x().t() - 1), &(&model.t() - 1), context);
        assert_matches(
            &(x() * x().row(rows - 1).signum()).max_axis(1),
            &(&model * &row.mapv(i32::signum)).fold_axis(ndarray::Axis(1), 0, |a, b| *a.max(b)),
            context,
        );
    }
}

/// Some processors write results of 32 MiB and more straight to memory, in whole cache lines.
#[test]
fn results_too_large_for_the_cache() {
    let (host, model) = (Device::host(), counting(&[2051, 4099]));
    let x = upload(&host, &model);
    let flipped = model.slice(ns![.., ..;-1]).into_dyn();
    let both = [&x + x.flip(1), &x * 3];
    eval_together(&both);
    assert_matches(&both[0], &(&model + &flipped), "flip");
    assert_matches(&both[1], &(&model * 3), "second result");
    let last = model.slice(ns![.., -1..]).into_dyn();
    assert_matches(&(&x - x.max_axis(1).insert_axis(1)), &(&model - &last), "after a fold");
    let repeated = (x.slice(s![.., -1..]) + 0).broadcast(x.shape()).unwrap().eval().unwrap();
    assert_matches(&repeated, &last.broadcast(x.shape()).unwrap().to_owned(), "repeated");

    let (mut written, mut expected) = ((&x + 0).eval().unwrap(), model.clone());
    written.slice_mut(s![.., 1..-1]).assign(x.slice(s![.., 2..]));
    expected.slice_mut(ns![.., 1..-1]).assign(&model.slice(ns![.., 2..]));
    assert_matches(&written, &expected, "between columns that stay");
}
