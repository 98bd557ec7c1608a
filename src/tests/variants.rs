//! Generic, tuned and specialised programs.

use std::time::{Duration, Instant};

use super::masked;
use crate::backend::opencl::{LAST_VARIANT, Variant, WAITS};
use crate::prelude::*;

/// Numbers whose sums round differently in every order.
fn noise(shape: (usize, usize), device: &Device) -> NdArray<f32> {
    NdArray::from_shape_fn(shape, |(i, j)| ((i * 131 + j) as f32 * 0.37).sin()).to_device(device).unwrap()
}

#[test]
fn every_variant_gives_the_same_bits() {
    type Case = ((usize, usize), fn(&NdArray<f32>) -> NdArray<f32>);
    let cases: [Case; 8] = [
        ((3, 20_001), |x| x.sum_axis(1)),
        ((700, 52), |x| x.sum_axis(0)),
        ((50, 7), |x| x.sum_axis(1)),
        ((5, 4400), |x| x.softmax(1)),
        ((9, 300), |x| x.reduce_axis(1, 0.0, |a, b| a * 0.5 + b)),
        ((2, 3000), |x| x.var_axis(1, 0.0)),
        ((37, 301), |x| x.dot(&x.t()) + 1.0),
        ((200, 190), |x| x.t().flip(0).exp()),
    ];
    let [generic, tuned, specialised] = [Variant::Generic, Variant::Tuned, Variant::Specialised]
        .map(|only| masked(|limits| limits.only_variant = Some(only)));
    for ((generic, tuned), specialised) in generic.iter().zip(&tuned).zip(&specialised) {
        for (number, (shape, work)) in cases.into_iter().enumerate() {
            let bits =
                |device| work(&noise(shape, device)).iter().unwrap().map(f32::to_bits).collect::<Vec<_>>();
            let want = bits(generic);
            assert_eq!(LAST_VARIANT.get(), Some(Variant::Generic));
            assert!(bits(specialised) == want, "case {number} on {generic}");
            assert!(
                (number % 2 == 1 && !tuned.is_gpu()) || bits(tuned) == want,
                "case {number} on {generic}"
            );
        }
    }
}

#[test]
fn a_hot_loop_of_views_flips_broadcasts_and_maps_ends_up_on_a_specialised_program() {
    for device in masked(|limits| limits.only_variant = None) {
        let x = noise((40, 50), &device);
        let step = || (x.slice(s![..;2]).flip(1) * x.row(0)).mapv(|v| v * v + 1.0).to_vec().unwrap();
        let (want, started) = (step(), Instant::now());
        assert_eq!(LAST_VARIANT.get(), Some(Variant::Generic));
        while LAST_VARIANT.get() != Some(Variant::Specialised) {
            assert!(step() == want && started.elapsed() < Duration::from_secs(600));
        }
        assert_eq!(device.stats().programs_built + device.stats().programs_loaded, 2);
    }
}

#[test]
fn a_slice_that_grows_waits_for_no_build_after_its_first_steps() {
    for device in masked(|limits| limits.only_variant = None) {
        let x = NdArray::from_vec((0..80_000).collect::<Vec<i64>>())
            .reshape((2000, 40))
            .unwrap()
            .to_device(&device)
            .unwrap();
        let step = |rows: usize| {
            let (part, n) = (x.slice(s![..rows, 1..]), rows as i64);
            assert_eq!((part.flip(0) * 2).eval().unwrap().get([0, 0]).unwrap(), 80 * n - 78);
            assert_eq!(
                part.column(0).dot(&x.slice(s![..rows, 0]).minimum(1)).item().unwrap(),
                20 * n * (n - 1) + n - 1
            );
        };
        (1..=3).for_each(step);
        let waits = WAITS.get();
        (4..=1000).for_each(step);
        assert_eq!(WAITS.get(), waits, "{device}");
    }
}

#[test]
fn a_hot_kernel_waits_at_most_once_for_other_large_shapes_unless_it_would_stay_generic() {
    for device in masked(|limits| limits.only_variant = None) {
        let [first, second, third] = [128, 127, 70].map(|cols| noise((4096, cols), &device));
        // With 150 steps, the code is too long for the background thread.
        for (steps, variant) in [(1, Variant::Generic), (150, Variant::Tuned)] {
            let run = |x: &NdArray<f32>| {
                _ = x.mapv(|v| (0..steps).fold(v, |y, _| y * v + v)).sum_axis(1).eval().unwrap();
                LAST_VARIANT.get().unwrap()
            };
            assert_eq!(run(&first), Variant::Tuned);
            (0..256).for_each(|_| _ = run(&first));
            assert_eq!(run(&second), variant, "{device}");
            if variant == Variant::Generic {
                let waits = WAITS.get();
                assert_eq!((run(&third), WAITS.get()), (variant, waits), "{device}");
            }
        }
    }
}

#[test]
fn the_new_kernels_of_a_schedule_share_a_build() {
    for device in masked(|limits| limits.only_variant = None) {
        let x = NdArray::from_vec((1..=600).collect::<Vec<i32>>()).to_device(&device).unwrap();
        let y = (x.cumsum(0) % 7).flip(0).cumsum(0).max() + &x;
        let waits = WAITS.get();
        y.eval().unwrap();
        assert!(device.stats().launches >= 3 && WAITS.get() == waits + 1);
        assert!(device.stats().programs_built <= 1);
        assert_eq!(y.get(0).unwrap(), 1 + (1..=600).map(|k| k * (k + 1) / 2 % 7).sum::<i32>());
    }
}
