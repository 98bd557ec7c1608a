//! Fourier transforms, against their definition.

use std::f64::consts::TAU;

use ndfuse::fft::{fft, ifft, irfft, rfft};
use ndfuse::prelude::*;
use ndfuse::{Complex, Element, Float, Rng, checked};

use crate::support::*;

type C = Complex<f64>;

fn check<T: Float>(device: &Device, lanes: usize, len: usize, all_kinds: bool)
where
    Complex<T>: Element,
{
    let mut rng = Rng::seed(len as u64);
    let [re, im] = [(); 2].map(|()| rng.uniform((lanes, len), -1f32, 1.0).cast::<C>());
    let (z, tolerance) = ((re + im * C::I).eval().unwrap(), 30.0 * T::epsilon().to_f64().unwrap());
    let there = on(device, z.cast::<Complex<T>>());
    let spectrum = fft(&there, 1);
    for (lane, k) in
        [(0, 0), (0, 1 % len), (lanes - 1, len - 1), (lanes / 2, len / 2), (lanes - 1, len * 5 / 7)]
    {
        let turns: NdArray<C> = (0..len).map(|j| C::cis(-TAU * (j * k % len) as f64 / len as f64)).collect();
        let (got, want) =
            (spectrum.to_host().unwrap().cast::<C>()[[lane, k]], (z.row(lane) * turns).sum().item().unwrap());
        assert!(
            (got - want).norm() < tolerance * (len as f64).sqrt(),
            "{got}, not {want}, at {k} of {len} on {device}"
        );
    }
    if all_kinds {
        let gap = |a: NdArray<Complex<T>>, b: &NdArray<C>| {
            (a.to_host().unwrap().cast::<C>() - b).abs().max().item().unwrap()
        };
        let (real, half) = (there.re(), rfft(&there.re(), 1));
        assert!(gap(ifft(&spectrum, 1), &z) < tolerance, "{len}");
        assert!(gap(irfft(&half, 1, len).cast(), &z.re().cast()) < tolerance, "{len}");
        let whole = fft::<f64>(&real.to_host().unwrap().cast::<C>(), 1);
        assert!(gap(half, &whole.slice(s![.., ..=len / 2])) < tolerance * (len as f64).sqrt(), "{len}");
    }
}

#[test]
fn lengths_of_every_kind() {
    for device in devices() {
        check::<f32>(&device, 3, 60, false);
        check::<f64>(&device, 2, 19, false);
        if is_quick(&device) {
            [1, 2, 16, 1001, 4096, 4099, 30_030]
                .into_iter()
                .for_each(|len| check::<f32>(&device, 5, len, true));
            [3, 8, 169, 2187, 4096, 1 << 17].into_iter().for_each(|len| check::<f64>(&device, 3, len, false));
            [1 << 14, 1 << 19, 3 << 20].into_iter().for_each(|len| check::<f32>(&device, 1, len, false));
            check::<f64>(&device, 1, 10_007, true);
        }
    }
}

/// A signal along any other axis than the last gives what it gives as a row.
#[test]
fn signals_whose_numbers_lie_apart() {
    let shapes =
        [[2, 12, 5], [1, 1024, 129], [3, 19, 37], [2, 2000, 3], [1, 8192, 20], [2, 1, 4], [1, 4099, 2]];
    for device in devices() {
        for shape in shapes.into_iter().take(if is_quick(&device) { shapes.len() } else { 2 }) {
            let (x, len) = (Rng::seed(1).uniform(shape, -1f32, 1.0).eval().unwrap(), shape[1]);
            let rows = x.cast::<f64>().permuted_axes([0, 2, 1]).to_owned().eval().unwrap();
            let assert_near = |got: NdArray<Complex<f32>>, want: NdArray<C>| {
                let gaps = got.to_host().unwrap().cast::<C>() - want.permuted_axes([0, 2, 1]);
                assert!(
                    gaps.abs().max().item().unwrap() < 4e-6 * (len as f64).sqrt(),
                    "{shape:?} on {device}"
                );
            };
            let there = on(&device, x);
            assert_near(fft(&there.cast::<Complex<f32>>(), 1), fft(&rows.cast::<C>(), 2));
            assert_near(rfft(&there, 1), rfft(&rows, 2));
            assert_near(irfft(&rfft(&there, 1), 1, len).cast(), rows.cast());
        }
    }
}

#[test]
fn each_axis_of_a_small_volume_takes_one_launch() {
    isolated(|| {
        for device in opencl_devices() {
            let x = on(&device, Rng::seed(1).uniform((4, 6, 8), 0f32, 1.0)).eval().unwrap();
            assert_eq!(cost(&device, || rfft(&x, [0, 1, 2]).eval().unwrap()).launches, 3);
        }
    });
}

#[test]
fn nothing_to_transform() {
    let none = NdArray::<C>::zeros((0, 4));
    assert_eq!(fft(&none, 1).eval().unwrap().shape(), [0, 4]);
    assert!(checked(|| fft(&none, 0).eval()).is_err() && checked(|| irfft(&none, 1, 0).eval()).is_err());
}
