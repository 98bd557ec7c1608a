//! Conjugate gradients and non-negative factorisation.

use std::sync::{Arc, Mutex};

use ndfuse::Rng;
use ndfuse::prelude::*;
use ndfuse::solvers::{CgOptions, Jacobi, NmfOptions, Stop, cg, mixed_precision_cg, nmf};
use ndfuse::sparse::CsrMatrix;

use crate::support::*;

const N: usize = 60;

/// A chain of springs, some of them stiff, and the right-hand side that makes every unknown 1.
fn springs(device: &Device) -> (CsrMatrix<f64>, NdArray<f64>) {
    let ground = (0..N).map(|i| (i, i, 2.0 + (i % 7 * 30) as f64));
    let links = (1..N).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]);
    let a = CsrMatrix::from_triplets((N, N), &ground.chain(links).collect::<Vec<_>>()).unwrap();
    (a.to_device(device).unwrap(), on(device, a.dot(&NdArray::ones(N))))
}

fn distance_from_ones(x: &NdArray<f64>) -> f64 {
    x.to_vec().unwrap().iter().map(|x| (x - 1.0).abs()).fold(0.0, f64::max)
}

#[test]
fn conjugate_gradients_converge_on_every_device() {
    for device in devices() {
        let ((a, b), options) = (springs(&device), CgOptions::default().tolerance(1e-13));
        let plain = cg(&a, &b, &options).unwrap();
        assert!(
            plain.converged && plain.relative_residual <= 1e-13 && distance_from_ones(&plain.x) < 1e-10,
            "{plain:?}"
        );
        assert_eq!(plain.x.device(), device);
        let watched = cg(&a, &b, &options.clone().check_every(1)).unwrap();
        assert_eq!(
            (watched.iterations, watched.x.to_vec().unwrap()),
            (plain.iterations, plain.x.to_vec().unwrap())
        );
        if is_quick(&device) {
            let scaled =
                cg(&a, &b, &options.clone().preconditioner(Jacobi::new(&a.diag()).unwrap())).unwrap();
            assert!(scaled.converged && scaled.iterations < plain.iterations, "{scaled:?}");
            let mixed = mixed_precision_cg(&a, &a.cast::<f32>(), &b, &options).unwrap();
            assert!(mixed.converged && distance_from_ones(&mixed.x) < 1e-10, "{mixed:?}");
        }
    }
}

#[test]
fn mixed_precision_survives_a_condition_number_of_millions() {
    let (n, options) = (4000, CgOptions::default());
    let entries =
        (0..n).map(|i| (i, i, 2.0)).chain((1..n).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]));
    let a = CsrMatrix::from_triplets((n, n), &entries.collect::<Vec<_>>()).unwrap();
    let b = ndfuse::Rng::seed(1).uniform(n, 0.0, 1.0).eval().unwrap();
    let mixed = mixed_precision_cg(&a, &a.cast::<f32>(), &b, &options).unwrap();
    assert!(mixed.converged && mixed.iterations < 3 * n, "{mixed:?}");
}

#[test]
fn scalars_stay_on_the_device_between_checks() {
    isolated(|| {
        for device in opencl_devices() {
            let (a, b) = springs(&device);
            let run = |steps| {
                cost(&device, || {
                    cg(&a, &b, &CgOptions::default().check_every(100).max_iterations(steps)).unwrap()
                })
            };
            let (short, long) = (run(2), run(6));
            // A device without `f64` hands this work to the host.
            assert_eq!(short.downloaded == long.downloaded, device.stats().host_fallbacks == 0);
        }
    });
}

#[test]
fn conjugate_gradients_report_what_happened() {
    let ((a, b), options) = (springs(&Device::host()), CgOptions::default);
    let zero = cg(&a, &NdArray::zeros(N), &options().initial_guess(&b)).unwrap();
    assert!(zero.converged && zero.iterations == 0 && zero.x == NdArray::zeros(N));
    assert_eq!(cg(&a.to_dense(), &b, &options().initial_guess(&NdArray::ones(N))).unwrap().iterations, 0);
    for scale in [1e-300, 1e300] {
        assert!(distance_from_ones(&(cg(&a, &(&b * scale), &options()).unwrap().x / scale)) < 1e-5);
    }

    let same = |x: &NdArray<ndfuse::f16>| x.clone();
    assert!(cg(&same, &NdArray::ones(70_000), &CgOptions::default()).unwrap().converged);

    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let short =
        cg(&a, &b, &options().max_iterations(3).progress(move |count, _| log.lock().unwrap().push(count)))
            .unwrap();
    assert_eq!(
        (short.converged, short.stop, &seen.lock().unwrap()[..]),
        (false, Stop::IterationLimit, &[1, 2, 3][..])
    );

    let negated = cg(&|x: &NdArray<f64>| -a.dot(x), &b, &options()).unwrap();
    assert_eq!((negated.converged, negated.stop, negated.relative_residual), (false, Stop::Breakdown, 1.0));
    assert_eq!(cg(&|x: &NdArray<f64>| x * f64::NAN, &b, &options()).unwrap().stop, Stop::Breakdown);
    let barely = CgOptions::default().tolerance(0.999_999_99);
    assert_eq!(
        cg(&array![[1f32, 0.0], [0.0, -1.0]], &array![1.0, 1.0], &barely).unwrap().stop,
        Stop::Breakdown
    );
    let beyond =
        cg(&a.cast::<f32>(), &b.sqrt().cast(), &CgOptions::default().tolerance(1e-12).max_iterations(9999))
            .unwrap();
    assert_eq!((beyond.converged, beyond.stop), (false, Stop::Stagnation));

    assert!(cg(&a, &array![1.0], &options()).is_err() && cg(&a, &(&b * f64::NAN), &options()).is_err());
    assert!(Jacobi::new(&array![1.0, 0.0]).unwrap_err().to_string().contains("element 1"));
}

#[test]
fn one_update_follows_the_formula() {
    let (v, w, h) =
        (array![[1.0, 2.0], [3.0, 4.0]], array![[1.0, 0.0], [1.0, 0.0]], array![[1.0, 1.0], [1.0, 1.0]]);
    for device in devices().into_iter().filter(is_quick) {
        let result =
            nmf(&on(&device, v.clone()), 2, &NmfOptions::default().initial_factors(&w, &h).max_iterations(1))
                .unwrap();
        // The second component has only zero denominators.
        assert_eq!(result.h.to_vec().unwrap(), [2.0, 3.0, 0.0, 0.0]);
        assert!((result.w * 13.0 - array![[8.0, 0.0], [18.0, 0.0]]).abs().max().item().unwrap() < 1e-12);
        assert_eq!((result.iterations, result.stop), (1, Stop::IterationLimit));
    }
}

#[test]
fn factorisation_finds_a_low_rank_matrix_and_stops() {
    let mut rng = Rng::seed(1);
    let v = rng.uniform((24, 3), 0.0f32, 1.0).dot(&rng.uniform((3, 20), 0.0, 1.0)).eval().unwrap();
    let options = NmfOptions::default().max_iterations(3000).check_every(50);
    for device in devices() {
        let found = nmf(&on(&device, v.clone()), 3, &options.clone().tolerance(0.01)).unwrap();
        let (w, h) = (found.w.to_host().unwrap(), found.h.to_host().unwrap());
        let error = ((w.dot(&h) - &v).norm_l2() / v.norm_l2()).item().unwrap();
        assert!(found.stop == Stop::Tolerance && found.iterations % 50 == 0 && error < 0.0101, "{found:?}");
        assert!((f64::from(error) - found.relative_error).abs() < 1e-5 && w.min().item().unwrap() >= 0.0);
    }
    assert_eq!(nmf(&v, 1, &options).unwrap().stop, Stop::Stagnation);
    assert_eq!(nmf(&(&v * 0.0), 2, &options).unwrap().relative_error, 0.0);
    for scale in [1e-32, 1e30] {
        let found = nmf(&(&v * scale), 3, &options.clone().tolerance(0.01)).unwrap();
        assert!(((found.w.dot(&found.h) / scale - &v).norm_l2() / v.norm_l2()).item().unwrap() < 0.0101);
    }
    assert!(nmf(&NdArray::<f32>::zeros((0, 0)), 1 << 40, &options).is_err());
    for bad in [-1.0, f32::NAN] {
        assert!(nmf(&array![[1.0, bad]], 1, &options).unwrap_err().to_string().contains("at [0, 1]"));
    }
    assert!(nmf(&v, 0, &options).is_err() && nmf(&v, 2, &options.initial_factors(&v, &v)).is_err());
}
