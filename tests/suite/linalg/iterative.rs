//! A few eigenvalues of a large operator.

use ndfuse::Error;
use ndfuse::linalg::Eigh;
use ndfuse::prelude::*;
use ndfuse::solvers::{KrylovOptions, Which, eigsh};

use crate::support::*;

const SIDE: usize = 12;

/// The five-point Laplacian of a square grid, most of whose eigenvalues are double.
fn laplacian(x: &NdArray<f32>) -> NdArray<f32> {
    let grid = x.reshape((SIDE, SIDE)).unwrap().pad(&[(1, 1), (1, 1)], 0.0);
    let at = |i: usize, j: usize| grid.slice(s![i..i + SIDE, j..j + SIDE]);
    (at(1, 1) * 4.0 - at(0, 1) - at(2, 1) - at(1, 0) - at(1, 2)).flatten()
}

#[test]
fn repeated_values_are_found_at_both_ends() {
    let wave = |k: usize| 2.0 - 2.0 * ((k + 1) as f32 * std::f32::consts::PI / (SIDE + 1) as f32).cos();
    let all = NdArray::from_shape_fn((SIDE, SIDE), |(i, j)| wave(i) + wave(j)).flatten().sorted(0);
    for device in devices().into_iter().filter(is_quick) {
        let a = |x: &NdArray<f32>| laplacian(&on(&device, x.clone()));
        for (which, expected) in
            [(Which::Smallest, all.slice(s![..4])), (Which::Largest, all.slice(s![-4..]))]
        {
            let Eigh { values, vectors, .. } =
                eigsh(&a, SIDE * SIDE, 4, which, &KrylovOptions::default()).unwrap();
            assert!(values.is_close(&expected, 0.0, 1e-4).all().item().unwrap(), "{values} on {device}");
            assert!(vectors.t().dot(&vectors).is_close(NdArray::eye(4), 0.0, 1e-4).all().item().unwrap());
            let residual = |k: usize| a(&vectors.column(k)) - vectors.column(k) * values.get(k).unwrap();
            assert!((0..4).all(|k| residual(k).norm_l2().item().unwrap() < 1e-4));
            assert_eq!(vectors.device(), device);
        }
    }
}

#[test]
fn few_unknowns_take_one_step() {
    let found =
        eigsh(&array![[2.0, 1.0], [1.0, 2.0]], 2, 2, Which::Largest, &KrylovOptions::default()).unwrap();
    assert_eq!(format!("{:.9}", found.values), "[1.000000000, 3.000000000]");
}

#[test]
fn failure_is_an_error() {
    let run = |a: &dyn Fn(&NdArray<f32>) -> NdArray<f32>, k, options| {
        eigsh(&a, SIDE * SIDE, k, Which::Smallest, &options).unwrap_err()
    };
    let (usual, reason) = (KrylovOptions::default, |error| match error {
        Error::Linalg { operation: "eigsh", reason, .. } => reason,
        other => panic!("{other}"),
    });
    assert!(reason(run(&laplacian, 2, usual().max_iterations(3))).contains("iterations"));
    assert!(reason(run(&laplacian, 2, usual().tolerance(0.0))).contains("stalled"));
    assert!(reason(run(&|x| x * f32::NAN, 2, usual())).contains("not finite"));
    assert!(matches!(run(&laplacian, 145, usual()), Error::InvalidArgument { .. }));
}
