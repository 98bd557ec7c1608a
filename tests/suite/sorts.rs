//! Sorting, against the standard library's stable sort.

use ndfuse::prelude::*;
use ndfuse::{Real, bf16, f16};

use crate::support::*;

/// Sorts random bits, a third of them repeats, zeros of both signs and the like.
fn check<T: Real + bytemuck::Pod>(device: &Device, lanes: usize, len: usize, both: bool) {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    let mut element = || match rng.usize(..21) {
        k @ ..7 => T::lit([0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN][k]),
        _ => bytemuck::pod_read_unaligned(&rng.u64(..).to_ne_bytes()[..size_of::<T>()]),
    };
    let elements: Vec<T> = (0..lanes * len).map(|_| element()).collect();
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let order = |lane: &[T]| {
        let mut order: Vec<i64> = (0..len as i64).collect();
        let compare = |a: T, b: T| a.partial_cmp(&b).unwrap_or(is_nan(a).cmp(&is_nan(b)));
        order.sort_by(|&a, &b| compare(lane[a as usize], lane[b as usize]));
        order
    };
    let want: Vec<i64> = elements.chunks(len).flat_map(order).collect();
    let (x, case) = (
        on(device, NdArray::from_shape_vec((lanes, len), elements.clone()).unwrap()),
        (T::DTYPE, lanes, len),
    );
    assert!(x.argsort(1).to_vec().unwrap() == want, "{case:?} on {device}");
    for (at, got) in
        if both { x.t().sorted(0).t().to_vec().unwrap() } else { Vec::new() }.into_iter().enumerate()
    {
        let want = elements[at / len * len + want[at] as usize];
        assert!(
            bytemuck::bytes_of(&got) == bytemuck::bytes_of(&want) || (is_nan(got) && is_nan(want)),
            "{case:?} at {at}"
        );
    }
}

#[test]
fn every_length_of_lane() {
    for device in devices() {
        check::<f32>(&device, 3, 200, is_quick(&device));
        check::<i16>(&device, 2, 9001, is_quick(&device));
        let shapes =
            [(1000, 1), (999, 7), (70, 96), (70, 97), (5, 3840), (700, 3841), (1, 131_073), (2, 2_000_003)];
        shapes
            .into_iter()
            .filter(|_| is_quick(&device))
            .for_each(|(lanes, len)| check::<f32>(&device, lanes, len, true));
    }
}

#[test]
fn every_type() {
    for device in devices().into_iter().filter(is_quick) {
        let checks =
            [check::<u8>, check::<i8>, check::<u32>, check::<i64>, check::<f16>, check::<bf16>, check::<f64>];
        checks
            .iter()
            .zip([140_000, 50, 1025].iter().cycle())
            .for_each(|(check, &len)| check(&device, 2, len, true));
        let falling = on(&device, NdArray::range(1024, -1, -1));
        assert!(falling.argsort(0).iter().unwrap().eq((0..=1024).rev()));
        assert!(on(&device, NdArray::<u64>::ones(200_000)).argsort(0).iter().unwrap().eq(0..200_000));
    }
}
