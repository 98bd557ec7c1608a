//! The largest elements and quantiles of lanes of every length, against a sort.

use ndfuse::prelude::*;
use ndfuse::{Real, f16};

use crate::support::*;

/// Random bits; three values; a rising row; or a falling one.
fn elements<T: Real + bytemuck::Pod>(kind: usize, count: usize) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    let element = |at: usize| match kind % 4 {
        0 => bytemuck::pod_read_unaligned(&rng.u64(..).to_ne_bytes()[..size_of::<T>()]),
        1 => T::lit([-0.0, 0.0, 1.0][rng.usize(..3)]),
        2 => T::lit(at as f64),
        _ => T::lit((count - at) as f64),
    };
    (0..count).map(element).collect()
}

fn check_extremes<T: Real + bytemuck::Pod>(device: &Device, [lanes, len, k]: [usize; 3], kind: usize) {
    let elements = elements::<T>(kind, lanes * len);
    let x = on(device, NdArray::from_shape_vec((lanes, len), elements.clone()).unwrap());
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    for (is_top, (values, indices)) in [(true, x.top_k(1, k)), (false, x.bottom_k(1, k))] {
        let best = |lane: &[T]| {
            let mut order: Vec<usize> = (0..len).collect();
            let compare = |a: T, b: T| a.partial_cmp(&b).unwrap_or(is_nan(a).cmp(&is_nan(b)));
            order
                .sort_by(|&a, &b| if is_top { compare(lane[b], lane[a]) } else { compare(lane[a], lane[b]) });
            order[..k].iter().map(|&at| (lane[at], at as i64)).collect::<Vec<_>>()
        };
        let (want_values, want): (Vec<T>, Vec<i64>) = elements.chunks(len).flat_map(best).unzip();
        let case = (T::DTYPE, lanes, len, k, kind, is_top);
        assert!(indices.to_vec().unwrap() == want, "{case:?} on {device}");
        assert!(
            bytemuck::cast_slice::<T, u8>(&values.to_vec().unwrap())
                == bytemuck::cast_slice::<T, u8>(&want_values),
            "{case:?}"
        );
    }
}

#[test]
fn extremes() {
    for device in devices() {
        check_extremes::<f32>(&device, [3, 700, 20], 0);
        check_extremes::<i16>(&device, [1, 70_001, 300], 1);
        let shapes = [
            [50, 7, 3],
            [9, 33, 1],
            [300, 100, 49],
            [2, 100, 100],
            [4, 50_257, 50],
            [600, 3000, 5],
            [2, 400_000, 70_000],
            [1, 1_000_003, 9],
        ];
        for (shape, kind) in shapes
            .into_iter()
            .flat_map(|shape| (0..4).map(move |kind| (shape, kind)))
            .filter(|_| is_quick(&device))
        {
            check_extremes::<f32>(&device, shape, kind);
        }
        if is_quick(&device) {
            [check_extremes::<u8>, check_extremes::<i64>, check_extremes::<f16>, check_extremes::<f64>]
                .iter()
                .for_each(|check| check(&device, [2, 140_000, 1000], 0));
        }
    }
}

fn check_quantiles(device: &Device, [lanes, len]: [usize; 2], kind: usize, qs: &[f64]) {
    // Numbers of one size are apart by whole ulps, so halfway between two is exact in `f64`.
    let tame = |x: f32| {
        if x.is_finite() && x != 0.0 { f32::from_bits(x.to_bits() & 0x83FF_FFFF | 0x3C00_0000) } else { 0.0 }
    };
    let elements: Vec<f32> =
        elements::<f32>(kind, lanes * len).into_iter().map(|x| if kind == 0 { tame(x) } else { x }).collect();
    let x = on(device, NdArray::from_shape_vec((lanes, len), elements.clone()).unwrap());
    let got = [
        x.quantiles_axis(1, qs).to_host().unwrap().cast(),
        x.cast::<f64>().t().quantiles_axis(0, qs).to_host().unwrap(),
    ];
    for (index, lane) in elements.chunks(len).enumerate() {
        let mut lane = lane.to_vec();
        lane.sort_by(f32::total_cmp);
        for (which, q) in qs.iter().enumerate() {
            let place = q * (len - 1) as f64;
            let [below, above] = [place.floor(), place.ceil()].map(|rank| f64::from(lane[rank as usize]));
            let want = below + (above - below) * place.fract();
            for (got, tolerance) in got.iter().zip([2e-7, 1e-15]) {
                let allowed = if below == above { 0.0 } else { tolerance * below.abs().max(above.abs()) };
                assert!(
                    (got[[which, index]] - want).abs() <= allowed,
                    "{q} of {lanes} x {len}, kind {kind}, on {device}"
                );
            }
        }
    }
}

#[test]
fn quantiles() {
    for device in devices() {
        check_quantiles(&device, [3, 700], 0, &[0.5, 1.0]);
        check_quantiles(&device, [1, 70_001], 0, &[0.123]);
        let shapes = [[50, 1], [40, 32], [300, 33], [5, 4096], [3, 50_257], [2, 300_000]];
        for (shape, kind) in shapes
            .into_iter()
            .flat_map(|shape| (0..4).map(move |kind| (shape, kind)))
            .filter(|_| is_quick(&device))
        {
            check_quantiles(&device, shape, kind, &[0.0, 0.001, 0.5, 0.75, 1.0]);
        }
        if is_quick(&device) {
            check_quantiles(&device, [2, 5000], 0, &std::array::from_fn::<_, 21, _>(|k| k as f64 / 20.0));
        }
    }
}

#[test]
fn a_sample_that_misleads_changes_nothing() {
    // The host samples one in each 16 of 4,096 elements. Here those are all far above the rest.
    let is_sampled = |at: usize| at % 16 == ((at as u32 / 16).wrapping_mul(0x9E37_79B9) >> 28) as usize;
    let mut elements: Vec<f32> =
        (0..4096).map(|at| if is_sampled(at) { 1e6 } else { 0.0 } + at as f32).collect();
    let median = NdArray::from_vec(elements.clone()).median().item().unwrap();
    elements.sort_by(f32::total_cmp);
    assert_eq!(median, (elements[2047] + elements[2048]) / 2.0);
}
