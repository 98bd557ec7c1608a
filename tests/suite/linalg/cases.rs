//! Bad matrices, empty ones, views, batches, and the functions that are built on the decompositions.

use ndfuse::linalg::*;
use ndfuse::prelude::*;
use ndfuse::{Complex, Error, Result, Rng, checked, f16};

use crate::support::*;

#[track_caller]
fn assert_close(got: &NdArray<f32>, expected: &NdArray<f32>) {
    let got = got.to_host().unwrap();
    assert!(
        got.shape() == expected.shape() && got.is_close(expected, 2e-5, 2e-5).all().item().unwrap(),
        "{got}\nis not\n{expected}"
    );
}

#[track_caller]
fn refusal<R: std::fmt::Debug>(outcome: Result<R>) -> String {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::Linalg { .. }), "{error}");
    error.to_string()
}

#[test]
fn a_bad_matrix_is_named_and_spares_the_rest() {
    for device in devices() {
        let a = on(
            &device,
            array![
                [[4.0f32, 2.0], [2.0, 10.0]],
                [[9.0, 6.0], [6.0, 4.0]],
                [[4.0, f32::NAN], [f32::NAN, 9.0]]
            ],
        );
        assert_eq!(refusal(cholesky(&a)), "cholesky: matrix 1 is not positive definite");
        assert_eq!(refusal(cholesky(&a.flip(0))), "cholesky: matrix 0 has an element that is not finite");
        let (factor, b) = (Cholesky::new(&a).unwrap(), array![6.0, 12.0]);
        assert_eq!(factor.is_positive_definite(), array![true, false, false]);
        assert_eq!(format!("{:?}", factor.solve(&b).to_vec().unwrap()), "[1.0, 1.0, NaN, NaN, NaN, NaN]");

        let a = on(
            &device,
            array![
                [[4.0f32, 2.0], [2.0, 10.0]],
                [[2.0, 4.0], [1.0, 2.0]],
                [[1.0, f32::INFINITY], [0.0, 1.0]]
            ],
        );
        assert_eq!(refusal(solve(&a, &b)), "solve: matrix 1 is singular");
        assert_eq!(refusal(inv(&a.flip(0))), "inv: matrix 0 has an element that is not finite");
        assert_eq!(refusal(det(&a)), "det: matrix 2 has an element that is not finite");
        let lu = Lu::new(&a).unwrap();
        assert_eq!(lu.is_singular(), array![false, true, true]);
        assert_eq!(format!("{:?}", lu.solve(&b).to_vec().unwrap()), "[1.0, 1.0, NaN, NaN, NaN, NaN]");
        assert_eq!(
            refusal(solve_triangular(&a.triu(1), &b, Triangle::Upper)),
            "solve_triangular: matrix 0 is singular"
        );
        assert!(solve_triangular(&a, &b, Triangle::Lower).is_ok());
    }
}

#[test]
fn what_is_not_finite_is_refused() {
    for device in devices() {
        for (n, bad) in [(3, f32::INFINITY), (70, f32::NAN)] {
            let mut a = NdArray::<f32>::eye(n);
            a.set((n - 1, 1), bad).unwrap();
            let (a, b) = (on(&device, a), NdArray::ones(n));
            let refusals = [
                refusal(svd(&a)),
                refusal(eigh(&a)),
                refusal(lstsq(&a, &b)),
                refusal(qr(&a)),
                refusal(eig(&a)),
                refusal(expm(&a)),
                refusal(solve(&a, &b)),
                refusal(cholesky(&a)),
            ];
            assert!(
                refusals.iter().all(|text| text.ends_with(": matrix 0 has an element that is not finite")),
                "{refusals:?}"
            );
        }
    }
}

#[test]
fn wrong_shapes_name_the_call() {
    let (a, wide) = (NdArray::<f32>::eye(2), NdArray::<f32>::ones((2, 3)));
    let errors = [
        ("inv", inv(&wide).unwrap_err()),
        ("svd", svd(&array![1.0f32]).unwrap_err()),
        ("solve", solve(&a, &array![1.0, 2.0, 3.0]).unwrap_err()),
        ("solve", solve(&a.broadcast((3, 2, 2)).unwrap(), &NdArray::ones((2, 2, 1))).unwrap_err()),
        ("solve", checked(|| Ok(Lu::new(&a)?.solve(&NdArray::scalar(1.0)))).unwrap_err()),
        ("lstsq", lstsq(&wide, &array![1.0]).unwrap_err()),
        ("cond", cond(&NdArray::<f32>::zeros((0, 2))).unwrap_err()),
        ("vector_norm", vector_norm(&a, 2, 2.0).unwrap_err()),
        ("vector_norm", vector_norm(&a, 0, f64::NAN).unwrap_err()),
    ];
    errors
        .iter()
        .for_each(|(name, error)| assert!(error.to_string().starts_with(&format!("{name}: ")), "{error}"));
}

#[test]
fn empty_matrices_and_batches() {
    for device in devices() {
        let zeros = |shape: &[usize]| on(&device, NdArray::<f32>::zeros(shape));
        assert_eq!(det(&zeros(&[2, 0, 0])).unwrap(), array![1.0, 1.0]);
        assert_eq!(solve(&zeros(&[0, 0]), &zeros(&[0, 3])).unwrap().shape(), [0, 3]);
        assert_eq!(inv(&zeros(&[0, 4, 4])).unwrap().shape(), [0, 4, 4]);
        assert_eq!(qr_full(&zeros(&[4, 0])).unwrap().q, NdArray::eye(4));
        assert_eq!(lstsq(&zeros(&[0, 2]), &zeros(&[0])).unwrap().x, array![0.0, 0.0]);
        for shape in [&[4, 0][..], &[0, 4], &[0, 0], &[0, 3, 5]] {
            let (a, [batch @ .., m, n]) = (zeros(shape), shape) else { unreachable!() };
            let with = |rest: &[usize]| [batch, rest].concat();
            let (k, Qr { q, r, .. }, Svd { u, s, vt, .. }) = (*m.min(n), qr(&a).unwrap(), svd(&a).unwrap());
            assert_eq!([q.shape(), r.shape()], [with(&[*m, k]), with(&[k, *n])]);
            assert_eq!([u.shape(), s.shape(), vt.shape()], [with(&[*m, k]), with(&[k]), with(&[k, *n])]);
            assert_eq!(svd_full(&a).unwrap().vt.shape(), with(&[*n, *n]));
            assert_eq!(pinv(&a).unwrap().shape(), with(&[*n, *m]));
            assert_eq!((matrix_rank(&a).unwrap().sum().item().unwrap(), u.device()), (0, device.clone()));
        }
        for a in [zeros(&[0, 0]), zeros(&[0, 3, 3])] {
            let shapes = [
                eigh(&a).unwrap().vectors,
                cholesky(&a).unwrap(),
                expm(&a).unwrap(),
                eig(&a).unwrap().vectors.re(),
            ];
            assert!(shapes.iter().all(|result| result.shape() == a.shape()));
        }
    }
}

#[test]
fn zeros_and_lost_rank() {
    for device in devices() {
        let a = on(
            &device,
            array![
                [[0.0f32, 3.0, 1.0], [0.0, 5.0, 2.0], [0.0, 7.0, 4.0]],
                [[0.0, 2.0, 0.0], [3.0, 0.0, 0.0], [0.0, 0.0, 5.0]]
            ],
        );
        assert_eq!(det(&a).unwrap(), array![0.0, -30.0]);
        let (signs, logs) = slogdet(&a).unwrap();
        assert_eq!((signs, logs.get(0).unwrap()), (array![0.0, -1.0], f32::NEG_INFINITY));

        for [m, n] in [[3, 2], [70, 66]] {
            let Svd { u, s, vt, .. } = svd(&on(&device, NdArray::<f32>::zeros((m, n)))).unwrap();
            assert_eq!(s, NdArray::zeros(n));
            assert_close(&u.t().dot(&u), &NdArray::eye(n));
            assert_close(&vt.dot(&vt.t()), &NdArray::eye(n));
        }
        let a = on(&device, array![[1.0f32, 2.0], [2.0, 4.0], [3.0, 6.0]]);
        let fit = lstsq(&a, &array![5.0, 10.0, 15.0]).unwrap();
        assert_close(&fit.x, &array![1.0, 2.0]);
        assert_eq!((fit.rank.item().unwrap(), matrix_rank(&a).unwrap().item().unwrap()), (1, 1));
        assert_close(&pinv(&a).unwrap(), &(a.t().to_host().unwrap() / 70.0));
        assert_eq!(cond(&(a * 0.0)).unwrap().item().unwrap(), f32::INFINITY);
    }
}

#[test]
fn views_and_broadcast_batches() {
    for device in devices() {
        let a = on(&device, array![[2.0f32, 1.0], [4.0, 3.0]]);
        assert_eq!(solve(&a.t(), &array![10.0, 7.0]).unwrap(), array![1.0, 2.0]);
        let b = Rng::seed(1).uniform::<f32>((3, 1, 2, 4), -1.0, 1.0).eval().unwrap();
        let two = ndfuse::stack(0, &[a.flip(0), a.flip(1) * 2.0]).unwrap();
        for a in [a.clone(), two] {
            let x = solve(&a, &b).unwrap();
            assert_eq!(x.device(), device);
            assert_close(&a.dot(&x), &b.broadcast(x.shape()).unwrap());
            assert_close(&lstsq(&a, &b).unwrap().x, &x.to_host().unwrap());
        }
        assert_eq!(solve(&a.to_host().unwrap(), &on(&device, b)).unwrap().device(), device);
    }
}

#[test]
fn a_complex_eigenvector_is_not_conjugated() {
    for device in devices() {
        let [two, i] = [Complex::new(2.0, 0.0), Complex::<f64>::I];
        let Eigh { values, vectors, .. } =
            eigh(&on(&device, array![[two, 3.0 * i], [-3.0 * i, two]])).unwrap();
        assert_close(&values.cast(), &array![-1.0, 5.0]);
        assert!((vectors.get((1, 0)).unwrap() / vectors.get((0, 0)).unwrap() - i).norm() < 1e-14);
    }
}

#[test]
fn halves_are_computed_as_singles() {
    let a = Rng::seed(2).uniform::<f16>((2, 9, 9), -f16::ONE, f16::ONE).eval().unwrap();
    assert_eq!(inv(&a).unwrap(), inv(&a.cast::<f32>()).unwrap().cast());
    assert_eq!(svdvals(&a).unwrap(), svdvals(&a.cast::<f32>()).unwrap().cast());
    assert_eq!(eigvals(&a).unwrap(), eigvals(&a.cast::<f32>()).unwrap());
}

#[test]
fn only_a_result_that_is_out_of_range_overflows() {
    for device in devices() {
        let diagonal = |elements: &[f32]| NdArray::from_diag(&vector(&device, elements));
        assert_eq!(det(&diagonal(&[1e30, 1e30, 0.0])).unwrap().item().unwrap(), 0.0);
        assert_close(&det(&diagonal(&[1e30, 1e30, 1e-30, 1e-30])).unwrap(), &NdArray::scalar(1.0));
        // It is 2¹²⁸ times each element.
        let norm = vector_norm(&vector(&device, &[2f32.powi(-64); 4]), 0, 1.0 / 64.0).unwrap();
        assert_close(&(norm / 2f32.powi(64)), &NdArray::scalar(1.0));
    }
    let [huge, zero, one] =
        [(1e308, 1e308), (0.0, 0.0), (1.0, 0.0)].map(|(re, im)| ndfuse::Complex::new(re, im));
    let found = det(&array![[huge, zero], [one, one]]).unwrap().item().unwrap();
    assert!(f64::hypot(found.re / 1e308 - 1.0, found.im / 1e308 - 1.0) < 1e-14, "{found}");
}

#[test]
fn powers_exponentials_and_norms() {
    for device in devices() {
        let a = on(&device, array![[1.0f32, 1.0], [1.0, 0.0]]);
        assert_eq!(matrix_power(&a, 0).unwrap(), NdArray::eye(2));
        assert_eq!(matrix_power(&a, -5).unwrap(), array![[-3.0, 5.0], [5.0, -8.0]]);

        // Each matrix is scaled for itself.
        let angles = array![0.0f32, 1e-3, 2.0, 40.0].reshape((4, 1, 1)).unwrap();
        let turn = array![[0.0, -1.0], [1.0, 0.0]];
        let expected = angles.cos() * NdArray::eye(2) + angles.sin() * &turn;
        assert_close(&expm(&on(&device, &angles * turn)).unwrap(), &expected);

        let a = on(&device, array![[3.0f32, 0.0], [4.0, -5.0]]);
        let norms = [Norm::Frobenius, Norm::Nuclear, Norm::One, Norm::Two, Norm::Infinity]
            .map(|norm| matrix_norm(&a, norm).unwrap());
        assert_close(&ndfuse::stack(0, &norms).unwrap(), &array![50.0, 80.0, 49.0, 45.0, 81.0].sqrt());
        assert_close(&cond(&a).unwrap(), &NdArray::scalar(3.0));
        let norms = [0.0, 1.0, 2.0, 3.0, -1.0, f64::INFINITY, f64::NEG_INFINITY]
            .map(|p| vector_norm(&(&a * 1e30), 0, p).unwrap());
        let expected = array![
            [2e-30, 1e-30],
            [7.0, 5.0],
            [5.0, 5.0],
            [91f32.cbrt(), 5.0],
            [12.0 / 7.0, 0.0],
            [4.0, 5.0],
            [3.0, 0.0]
        ];
        assert_close(&(ndfuse::stack(0, &norms).unwrap() / 1e30), &expected);
    }
}

#[test]
fn a_larger_matrix_needs_no_more_programs_and_no_more_waits() {
    if !is_child() {
        // Which elementwise programs get specialised does depend on the size.
        return drop(passed(spawn_self(&[("NDFUSE_PROGRAMS", "generic")])));
    }
    for device in opencl_devices() {
        let run = |n: usize| {
            let a = on(&device, Rng::seed(3).normal::<f32>((n, n), 0.0, 1.0).eval().unwrap());
            let (mut results, before) = (Vec::new(), device.stats());
            results.extend([solve(&a, &a.column(0)).unwrap(), qr(&a).unwrap().q, eigh(&a).unwrap().vectors]);
            let after = device.stats();
            (
                after.programs_built - before.programs_built,
                after.bytes_downloaded - before.bytes_downloaded,
                results,
            )
        };
        let [first, second, again] = [192, 384, 384].map(run);
        assert!(
            second.0 <= first.0 / 4 && again.0 == 0,
            "{} programs, and then {}, on {device}",
            first.0,
            second.0
        );
        assert!(first.1 == second.1 && first.1 <= 3 * 24, "{} bytes read, and then {}", first.1, second.1);
        assert!(second.2 == again.2);
    }
}
