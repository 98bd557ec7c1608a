//! Random arrays.

use ndfuse::prelude::*;
use ndfuse::{Element, Rng, checked, f16};

use crate::support::*;

fn elements<T: Element>(device: &Device, array: NdArray<T>) -> Vec<T> {
    on(device, array).to_vec().unwrap()
}

#[test]
fn every_device_gives_the_bits_of_philox() {
    let draw = |device: &Device| {
        let (mut rng, n) = (Rng::seed(0), 40_003);
        let (singles, doubles) = (rng.uniform(n, 0f32, 1.0), rng.uniform(n, -3f64, 1e300).slice(s![1..]));
        let (wide, order) = (rng.integers(99, i64::MIN, i64::MAX / 2), rng.permutation(1000));
        (
            elements(device, singles),
            elements(device, doubles),
            elements(device, wide),
            elements(device, order),
        )
    };
    let on_host = draw(&Device::host());
    // The published block for a key and counter of zero.
    let known =
        [0x6627e8d5u32, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8].map(|word| (word >> 8) as f32 / 16777216.0);
    assert_eq!(on_host.0[..4], known);
    opencl_devices().iter().for_each(|device| assert!(draw(device) == on_host, "{device}"));
}

/// A normal number is made from the same bits as two uniform numbers of its type.
#[test]
fn normal_numbers_are_the_box_muller_transform_of_the_bits() {
    use std::f64::consts::TAU;
    let n = 400_000;
    let fractions = Rng::seed(3).uniform(2 * n, 0f64, 1.0).to_vec().unwrap();
    let halves = Rng::seed(3).uniform(2 * n, 0f32, 1.0).to_vec().unwrap();
    let doubles = Rng::seed(3).normal(n, 0f64, 1.0).to_vec().unwrap();
    let singles = Rng::seed(3).normal(n, 0f32, 1.0).to_vec().unwrap();
    let transform = |size: f64, angle: f64| (-2.0 * size.ln()).sqrt() * angle.cos();
    for i in 0..n {
        let want = transform(1.0 - fractions[2 * i], fractions[2 * i + 1] * TAU);
        assert!((doubles[i] - want).abs() <= 4.0 * (want.abs().next_up() - want.abs()), "{i}");
        // The size has eight more bits than the uniform number, so that only gives bounds.
        let low = f64::from(halves[2 * i]);
        let angle = f64::from(halves[2 * i + 1] * TAU as f32);
        let [most, least] = [low, low + 2f64.powi(-24)].map(|size| transform(size, angle).abs());
        let slack = 4.0 * f64::from(singles[i].abs().next_up() - singles[i].abs());
        assert!((least - slack..=most + slack).contains(&singles[i].abs().into()), "{i}");
        assert_eq!(singles[i] < 0.0, angle.cos() < 0.0, "{i}");
    }
}

/// Checks the first four raw moments, each to five standard errors.
#[track_caller]
fn assert_moments(sample: impl IntoIterator<Item: Into<f64>>, expected: [f64; 4]) {
    let sample: Vec<f64> = sample.into_iter().map(Into::into).collect();
    let mean = |power| sample.iter().map(|x| x.powi(power)).sum::<f64>() / sample.len() as f64;
    for (power, want) in (1..).zip(expected) {
        let error = ((mean(2 * power) - want * want) / sample.len() as f64).sqrt();
        assert!((mean(power) - want).abs() < 5.0 * error, "moment {power} is {}, not {want}", mean(power));
    }
}

#[test]
fn distributions_have_their_moments_and_ranges() {
    let (n, flat, bell) = (200_000, [1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 5.0], [1.0, 5.0, 13.0, 73.0]);
    for device in devices() {
        let mut rng = Rng::seed(5);
        assert_moments(elements(&device, rng.uniform(n, 0f32, 1.0)), flat);
        assert_moments(elements(&device, rng.normal(n, 1f32, 2.0)), bell);
        assert_moments(elements(&device, rng.normal(n, 1f64, 2.0)), bell);
        assert_moments(elements(&device, rng.integers(n, -1i8, 3)), [0.5, 1.5, 2.0, 4.5]);
    }
    let mut rng = Rng::seed(6);
    assert_moments(rng.uniform(n, 0f64, 1.0).to_vec().unwrap(), flat);
    assert_moments((rng.uniform(n, f32::MIN, f32::MAX) / f32::MAX).abs().to_vec().unwrap(), flat);
    // A 64-bit fraction of this range would give multiples of 3 twice their share.
    assert_moments(
        (rng.integers(n, 0, 3u64 << 62) % 3).equal(0).cast::<u8>().to_vec().unwrap(),
        [1.0 / 3.0; 4],
    );
    let halves = rng.uniform(n, -f16::ONE, f16::ONE);
    assert!(halves.max().item().unwrap() < f16::ONE && halves.min().item().unwrap() >= -f16::ONE);
    assert_eq!(rng.uniform(99, 1.0f32, 1.0f32.next_up()).max().item().unwrap(), 1.0);
    let (a, b) = (rng.normal(n, 0.0f64, 1.0), rng.normal(n, 0.0, 1.0));
    assert!((&a * b).mean().item().unwrap().abs() < 0.01);
    assert!((a.slice(s![1..]) * a.slice(s![..-1])).mean().item().unwrap().abs() < 0.01);
}

#[test]
fn permutations_are_whole_and_even() {
    let mut rng = Rng::seed(7);
    for n in [0, 1, 2, 255, 256, 257, 70_001] {
        let mut order = rng.permutation(n).to_vec().unwrap();
        assert!(n < 255 || !order.is_sorted());
        order.sort_unstable();
        assert!(order.into_iter().eq(0..n as i64));
    }
    let mut counts = std::collections::HashMap::new();
    (0..4800).for_each(|_| *counts.entry(rng.permutation(4).to_vec().unwrap()).or_insert(0.0) += 1.0);
    let chi_squared: f64 = counts.values().map(|count: &f64| (count - 200.0).powi(2) / 200.0).sum();
    assert!(counts.len() == 24 && chi_squared < 50.0, "{chi_squared}");
}

#[test]
fn a_monte_carlo_sum_stores_no_array() {
    isolated(|| {
        for device in devices() {
            let mut rng = Rng::seed(8);
            let [x, y] = [(); 2].map(|()| on(&device, rng.uniform(4_000_001, 0f32, 1.0)));
            let share = (&x * &x + &y * &y).less(1.0).cast::<f32>().mean();
            let cost =
                cost(&device, || assert!((4.0 * share.item().unwrap() - std::f32::consts::PI).abs() < 0.005));
            assert!(cost.extra_peak < 1 << 16 && cost.uploaded == 0, "{cost:?}");
        }
    });
}

#[test]
fn bad_parameters_are_named() {
    let message = |draw: fn(&mut Rng) -> NdArray<f32>| {
        checked(|| draw(&mut Rng::seed(0)).eval()).unwrap_err().to_string()
    };
    assert!(message(|rng| rng.uniform(1, 2.0, f32::NAN)).starts_with("uniform: 2 to NaN"));
    assert!(message(|rng| rng.normal(1, 0.0, -1.0)).contains("std -1"));
    assert!(message(|rng| rng.integers(1, 3, 3).cast()).contains("no integer from 3 up to 3"));
    assert!(message(|rng| rng.permutation(usize::MAX).cast()).contains("overflows"));
}

/// Neighbours share the work on a block of bits, and elements far apart do not.
#[test]
fn elements_do_not_depend_on_which_others_are_drawn() {
    fn check<T: Element + PartialEq>(draw: impl Fn() -> NdArray<T>) {
        let all = draw().to_vec().unwrap();
        for (first, step) in [(0, 5), (1, 1), (2, 1), (0, 2)] {
            let some = draw().slice(s![first..;step]).to_vec().unwrap();
            assert!(some.iter().eq(all[first..].iter().step_by(step)), "{first}..;{step}");
        }
    }
    check(|| Rng::seed(4).uniform(3000, 0f32, 1.0));
    check(|| Rng::seed(4).uniform(3000, 0f64, 1.0));
}
