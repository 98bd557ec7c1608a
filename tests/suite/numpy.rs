//! Indexing, sets, transforms and .npz archives, against what NumPy computed; see `fixtures/make.py`.

use std::io::Cursor;

use ndfuse::fft::{fft, fftshift, ifft, irfft, rfft};
use ndfuse::io::{NpzReader, NpzWriter};
use ndfuse::prelude::*;
use ndfuse::{Complex, Element, Float, Mode, bf16, concatenate, f16, meshgrid, stack};

use crate::support::*;

type C = Complex<f64>;

fn fixture<T: Element>(name: &str) -> NdArray<T> {
    let mut archive = NpzReader::new(Cursor::new(include_bytes!("../fixtures/numpy.npz"))).unwrap();
    archive.by_name(name).unwrap().read_as().unwrap()
}

#[track_caller]
fn assert_is<T: Element>(name: &str, got: NdArray<T>) {
    let (device, got, want) = (got.device(), got.to_host().unwrap().cast::<C>(), fixture::<C>(name));
    assert_eq!(got.shape(), want.shape(), "{name}");
    let is_close =
        |(a, b): (C, C)| a == b || (a.is_nan() && b.is_nan()) || (a - b).norm() <= 1e-13 * b.norm().max(1.0);
    assert!(
        got.iter().unwrap().zip(want.iter().unwrap()).all(is_close),
        "{name} on {device}:\n{got}\n{want}"
    );
}

#[test]
fn indexing() {
    for device in devices() {
        let (x, picks) = (on(&device, fixture::<f64>("x")), on(&device, fixture::<i64>("picks")));
        assert_is("select", x.flip(0).select(1, &picks));
        assert_is("scatter_add", x.scatter_add(1, &picks, x.slice(s![.., ..2, NewAxis])));
        assert_is("filter", x.filter(&x.index_axis(2, 0).greater(0.0)).unwrap());
        assert_is("pad", x.t().pad(&[(1, 0), (0, 0), (2, 3)], 9.0));
        assert_is("roll", x.flip(1).roll(1, -7));
        if is_quick(&device) {
            assert_is("take_along_axis", x.take_along_axis(1, &x.slice(s![..1]).argsort(1)));
            assert_is("scatter", x.scatter(1, &picks, x.slice(s![.., ..2, NewAxis])));
            assert_is("nonzero", stack(0, &x.nonzero().unwrap()).unwrap());
            assert_is("repeat", x.repeat(1, 3));
            assert_is("tile", x.index_axis(0, 0).tile((2, 1, 3)));
            assert_is(
                "concatenate",
                concatenate(1, &[x.clone(), x.slice(s![.., ..0]), x.slice(s![.., 1..]) * 2.0]).unwrap(),
            );
        }
    }
}

#[test]
fn order_and_sets() {
    for device in devices() {
        let (x, odd) = (on(&device, fixture::<f64>("x")), on(&device, fixture::<f32>("odd")));
        let (sorted, signs) =
            (odd.sorted(0), |array: NdArray<f32>| array.to_host().unwrap().slice(s![..8]).is_sign_negative());
        assert_eq!(signs(sorted.clone()), signs(fixture("sorted")));
        let sides = [sorted.searchsorted(&odd), sorted.searchsorted_right(&odd)]
            .map(|places| places.to_host().unwrap());
        assert_is("searchsorted", stack(0, &sides).unwrap());
        assert_is("sorted", sorted);
        if is_quick(&device) {
            assert_is("argsort", odd.argsort(0));
            let ((values, first), counts) = (x.unique_indices().unwrap(), x.unique_counts().unwrap().1);
            assert_is("unique", stack(0, &[values, first.cast(), counts.cast()]).unwrap());
            assert_is("unique_inverse", x.unique_inverse().unwrap().1);
            assert_is("unique_odd", odd.abs().unique().unwrap());
            assert_is("isin", odd.isin(&array![0.0, 2.0, f32::NAN]));
        }
    }
}

#[test]
fn the_rest_of_the_array_standard() {
    for device in devices() {
        let (x, odd, z) = (
            on(&device, fixture::<f64>("x")),
            on(&device, fixture::<f64>("odd")),
            on(&device, fixture::<C>("z")),
        );
        assert_is("logaddexp", (odd.insert_axis(1) * 400.0).logaddexp(&odd));
        let bits = |array: NdArray<f64>| {
            array.iter().unwrap().map(|x| (!x.is_nan()).then(|| x.to_bits())).collect::<Vec<_>>()
        };
        assert_eq!(bits(odd.insert_axis(1).nextafter(&odd)), bits(fixture("nextafter")));
        if is_quick(&device) {
            assert_is("triangles", x.tril(1) + 10.0 * x.triu(-2));
            assert_is("diff", x.diff(2, 1));
            let vectors = [x.slice(s![0, 0]), x.slice(s![0, .., 0]), x.slice(s![.., 0, 0])];
            assert_is("meshgrid", stack(0, &meshgrid(&vectors).unwrap()).unwrap());
            assert_is("tensordot", x.tensordot(&x.t(), [2, 0], [0, 2]));
            assert_is("vecdot", z.vecdot(&z.row(0)));
            assert_is("correlate", z.correlate(&z.slice(s![..2, ..4]), Mode::Same));
            assert_is("fftshift", fftshift(&x, [0, 1, 2]));
        }
    }
}

#[test]
fn every_half_has_its_neighbours() {
    fn check<T: Float>(from_bits: fn(u16) -> T, infinite: u16) {
        let rising = (0..=infinite).rev().map(|bits| bits | 0x8000).chain(1..=infinite).map(from_bits);
        let all: NdArray<T> = rising.collect();
        assert!(all.slice(s![..-1]).nextafter(T::infinity()) == all.slice(s![1..]));
        assert!(all.slice(s![1..]).nextafter(T::neg_infinity()) == all.slice(s![..-1]));
        assert!(all.nextafter(&all) == all && all.nextafter(T::nan()).is_nan().all().item().unwrap());
    }
    check(f16::from_bits, 0x7C00);
    check(bf16::from_bits, 0x7F80);
}

#[test]
fn fourier_transforms() {
    for device in devices() {
        let z = on(&device, fixture::<C>("z"));
        assert_is("irfft_cut", irfft(&z, 0, 8));
        if is_quick(&device) {
            assert_is("fft", fft(&z, [0, 1]));
            assert_is("ifft", ifft(&z, 0));
            assert_is("rfft", rfft(&z.re(), [1, 0]));
            assert_is("irfft_filled", irfft(&z, [0, 1], 38));
        }
    }
}

#[test]
fn archives_from_numpy_and_from_us() {
    let mut plain = NpzReader::new(Cursor::new(include_bytes!("../fixtures/plain.npz"))).unwrap();
    assert_eq!(plain.names(), ["w"]);
    for name in ["w", "w.npy"] {
        assert_eq!(plain.by_name(name).unwrap().read::<i16>().unwrap(), array![[1, 2, 3], [4, 5, 6]]);
    }
    assert!(plain.by_name("v").unwrap_err().to_string().contains("\"v\" among [\"w\"]"));

    let mut writer = NpzWriter::new_compressed(Cursor::new(Vec::new()));
    writer.add_array("größe/0", &NdArray::<f32>::ones(100_000)).unwrap();
    assert!(
        writer.add_array("größe/0", &array![1]).is_err()
            && writer.add_array("bad", &array![1].select(0, &array![1])).is_err()
    );
    writer.add_array("empty", &NdArray::<u8>::zeros((0, 2))).unwrap();
    let bytes = writer.finish().unwrap();
    assert!(bytes.get_ref().len() < 4000);
    let mut reader = NpzReader::new(bytes).unwrap();
    assert_eq!(reader.names(), ["größe/0", "empty"]);
    assert_eq!(reader.by_name("größe/0").unwrap().read::<f32>().unwrap(), NdArray::ones(100_000));
    assert_eq!(reader.by_name("empty").unwrap().read::<u8>().unwrap().shape(), [0, 2]);
}

#[test]
fn damaged_archives_are_refused() {
    let read = |bytes: &[u8]| NpzReader::new(Cursor::new(bytes))?.by_name("w")?.read_as::<i16>();
    let good = include_bytes!("../fixtures/plain.npz");
    for at in 0..good.len() {
        let mut bytes = good.to_vec();
        bytes[at] ^= 0x11;
        assert!(read(&bytes).map_or(true, |array| array == array![[1, 2, 3], [4, 5, 6]]), "byte {at}");
        assert!(read(&good[..at]).is_err());
    }

    // A member whose stated size covers one array, but which goes on inflating.
    let (mut npy, mut zip) = (Vec::new(), zip::ZipWriter::new(Cursor::new(Vec::new())));
    array![1i16].write_npy(&mut npy).unwrap();
    zip.start_file("w.npy", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut zip, &[&npy[..], &[0; 1 << 16]].concat()).unwrap();
    let mut bomb = zip.finish().unwrap().into_inner();
    assert!(read(&bomb).unwrap_err().to_string().contains("takes 2 bytes"));
    let directory = bomb.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    [22, directory + 24]
        .into_iter()
        .for_each(|at| bomb[at..at + 4].copy_from_slice(&(npy.len() as u32).to_le_bytes()));
    assert!(read(&bomb).is_err());
}
