//! Correlation and convolution, against plain loops.

use ndarray::{ArrayD, Dimension, Slice};
use ndfuse::prelude::*;
use ndfuse::{Complex, Mode, Number, checked, f16};

use crate::support::*;

/// The definition: each pair of elements adds its product at the sum of their indices.
fn convolved<T: Number>(x: &ArrayD<T>, mask: &ArrayD<T>, mode: Mode) -> ArrayD<T> {
    let mut full =
        ArrayD::zeros(x.shape().iter().zip(mask.shape()).map(|(n, m)| n + m - 1).collect::<Vec<_>>());
    for (at, &weight) in mask.indexed_iter() {
        let window = |axis: usize| Slice::from(at.slice()[axis]..at.slice()[axis] + x.shape()[axis]);
        full.slice_each_axis_mut(|axis| window(axis.axis.0))
            .zip_mut_with(x, |sum: &mut T, &x| *sum += x * weight);
    }
    let part = |n: usize, m: usize| match mode {
        Mode::Full => 0..n + m - 1,
        Mode::Same => (m - 1) / 2..(m - 1) / 2 + n,
        Mode::Valid => n.min(m) - 1..n.max(m),
    };
    full.slice_each_axis(|axis| part(x.shape()[axis.axis.0], mask.shape()[axis.axis.0]).into()).to_owned()
}

fn check<T: Number>(device: &Device, shape: &[usize], mask_shape: &[usize], mode: Mode, way: u8) {
    let (x, mask) = (small_numbers::<T>(shape, 1), small_numbers::<T>(mask_shape, 2));
    let got = laid_out(device, &x, way).convolve(&laid_out(device, &mask, 3 - way), mode);
    assert_matches(&got, &convolved(&x, &mask, mode), (T::DTYPE, shape, mask_shape, mode, way));
}

#[test]
fn every_rank_mode_and_kind_of_mask() {
    for device in devices() {
        check::<f32>(&device, &[70, 260], &[5, 4], Mode::Same, 0);
        check::<i16>(&device, &[3, 9, 11], &[2, 8, 3], Mode::Full, 1);
        for seed in seeds(40).filter(|_| is_quick(&device)) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (most, most_mask): (&[usize], &[usize]) = [
                (&[5000][..], &[100][..]),
                (&[140, 300], &[17, 20]),
                (&[5, 40, 70], &[6, 9, 4]),
                (&[6, 3], &[9, 12]),
            ][rng.usize(..4)];
            let [shape, mask] = [most, most_mask]
                .map(|most| most.iter().map(|&most| rng.usize(1..=most)).collect::<Vec<_>>());
            let fits =
                shape.iter().zip(&mask).all(|(n, m)| n >= m) || shape.iter().zip(&mask).all(|(n, m)| n <= m);
            let mode = [Mode::Same, Mode::Full, Mode::Valid][rng.usize(..2 + usize::from(fits))];
            let checks = [check::<f32>, check::<f64>, check::<i64>, check::<f16>, check::<Complex<f64>>];
            checks[seed as usize % 5](&device, &shape, &mask, mode, rng.u8(..4));
        }
    }
}

#[test]
fn correlation_follows_scipy() {
    let x = array![1, 2, 3, 4, 5];
    assert_eq!(x.correlate(&array![1, 10], Mode::Same), array![10, 21, 32, 43, 54]);
    assert_eq!(array![1, 10].correlate(&x, Mode::Valid), array![54, 43, 32, 21]);
    let i = array![Complex::new(0.0f32, 1.0)];
    assert_eq!(
        (i.correlate(&i, Mode::Full).re(), i.convolve(&i, Mode::Full).re()),
        (array![1.0], array![-1.0])
    );
    assert_eq!(NdArray::<u8>::zeros((0, 4)).correlate(&NdArray::ones((2, 2)), Mode::Same).shape(), [0, 4]);
    let endless = array![1].broadcast(1usize << 58).unwrap();
    assert_eq!(x.correlate(&endless, Mode::Same), NdArray::from_elem(5, 15));
    for (shape, mask) in [(&[3, 3][..], &[2][..]), (&[3], &[0]), (&[3, 1], &[2, 2]), (&[1; 4], &[1; 4])] {
        assert!(
            checked(|| NdArray::<u8>::ones(shape).correlate(&NdArray::ones(mask), Mode::Valid).eval())
                .is_err()
        );
    }
}

#[test]
fn a_nan_or_an_infinity_reaches_only_the_results_that_it_touches() {
    let cases: [(&[usize], &[usize], Mode); 7] = [
        (&[2], &[5], Mode::Valid),
        (&[300], &[7], Mode::Full),
        (&[4, 30], &[9, 5], Mode::Same),
        (&[5], &[300], Mode::Same),
        (&[5], &[300], Mode::Full),
        (&[40, 70], &[5, 5], Mode::Same),
        (&[3, 4, 9], &[2, 6, 3], Mode::Full),
    ];
    for device in devices() {
        for &(shape, mask_shape, mode) in &cases[..if is_quick(&device) { 7 } else { 3 }] {
            for (bad, is_in_mask) in [(f32::NAN, true), (f32::INFINITY, true), (f32::NAN, false)] {
                let [mut x, mut mask] = [shape, mask_shape].map(|shape| small_numbers::<f32>(shape, 1) + 3.0);
                *if is_in_mask { &mut mask } else { &mut x }.iter_mut().nth(1).unwrap() = bad;
                let got = upload(&device, &x).convolve(&upload(&device, &mask), mode);
                let marked = |x: f32| if x.is_nan() { -1.0 } else { x };
                let want = convolved(&x, &mask, mode).mapv(marked);
                assert_matches(
                    &got.mapv_host(marked).unwrap(),
                    &want,
                    (&device, shape, mask_shape, mode, bad),
                );
            }
        }
    }
}

#[test]
fn the_shorter_operand_is_the_mask() {
    let (taps, samples) = (NdArray::<f32>::ones(5), NdArray::ones(100_000));
    for mode in [Mode::Full, Mode::Valid] {
        assert_eq!(taps.convolve(&samples, mode).explain(), samples.convolve(&taps, mode).explain());
    }
}

/// A sample of the results must be the direct sums, to within rounding or as the same infinity or NaN.
fn check_large_mask<T: Number>(
    device: &Device,
    shape: [usize; 2],
    mask_shape: [usize; 2],
    spoilt: &[(usize, f64)],
) {
    let (mut x, mask) = (small_numbers::<T>(&shape, 1), small_numbers::<T>(&mask_shape, 2));
    spoilt.iter().for_each(|&(at, value)| x.as_slice_mut().unwrap()[at] = T::lit(value));
    let got = upload(device, &x)
        .convolve(&upload(device, &mask), Mode::Same)
        .cast::<Complex<f64>>()
        .to_vec()
        .unwrap();
    let [x, mask] =
        [x, mask].map(|array| upload(&Device::host(), &array).cast::<Complex<f64>>().to_vec().unwrap());
    let edges = spoilt.iter().flat_map(|&(at, _)| {
        (0..3).flat_map(move |k| [at - mask_shape[1] / 2 - 1 + k, at + mask_shape[1] / 2 - 1 + k])
    });
    for at in (0..got.len()).step_by(got.len() / 97).chain([got.len() - 1]).chain(edges) {
        let term = |(tap, weight): (usize, &Complex<f64>)| {
            let (index, tap) = ([at / shape[1], at % shape[1]], [tap / mask_shape[1], tap % mask_shape[1]]);
            let [row, col] = [0, 1]
                .map(|k| (index[k] + (mask_shape[k] - 1) / 2).checked_sub(tap[k]).filter(|&i| i < shape[k]));
            Some(x[row? * shape[1] + col?] * weight)
        };
        let (got, want) = (got[at], mask.iter().enumerate().filter_map(term).sum::<Complex<f64>>());
        let tolerance = if T::lit(0.5) == T::zero() { 0.0 } else { 1e-3 };
        let is_right = (got - want).norm() <= tolerance
            || got.re == want.re && want.re.is_infinite()
            || got.is_nan() && want.re.is_nan();
        assert!(is_right, "{got} is not {want} at {at} of {} {shape:?} on {device}", T::DTYPE);
    }
}

#[test]
fn large_masks() {
    for device in devices() {
        check_large_mask::<f32>(
            &device,
            [1, 90_000],
            [1, 1001],
            &[(20_000, f64::NAN), (70_000, f64::INFINITY)],
        );
        if is_quick(&device) {
            check_large_mask::<f64>(&device, [3, 9000], [1, 4000], &[]);
            check_large_mask::<f32>(&device, [300, 250], [50, 61], &[]);
            check_large_mask::<Complex<f32>>(&device, [50_000, 1], [1500, 1], &[]);
            check_large_mask::<i32>(&device, [1, 90_000], [1, 1001], &[]);
        }
    }
}
