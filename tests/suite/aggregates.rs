//! Reductions by label and by window, in every regime, against plain loops.

use ndarray::{ArrayD, Axis as Ax};
use ndfuse::prelude::*;
use ndfuse::{Float, Real, f16};

use crate::support::*;

fn random_labels(len: usize, groups: usize) -> Vec<i64> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    // Half go to one group, and the last group stays empty.
    (0..len).map(|_| if rng.bool() { 0 } else { rng.usize(..groups - 1) as i64 }).collect()
}

/// A sum, a least and a greatest element, as numbers that hold all that [`small_numbers`] come to.
fn fold(numbers: impl Iterator<Item = f64>) -> [f64; 3] {
    numbers.fold([0.0, f64::INFINITY, f64::NEG_INFINITY], |[sum, least, most], x| {
        [sum + x, least.min(x), most.max(x)]
    })
}

#[track_caller]
fn assert_folds<T: Real>(
    got: [NdArray<T>; 3],
    x: &ArrayD<T>,
    axis: usize,
    folds: impl Fn(Vec<f64>) -> Vec<[f64; 3]>,
) {
    let lanes = x
        .lanes(Ax(axis))
        .into_iter()
        .flat_map(|lane| folds(lane.iter().map(|x| x.to_f64().unwrap()).collect()));
    let want: Vec<[f64; 3]> = lanes.collect();
    for (which, got) in got.iter().enumerate() {
        let expected = |want: f64| match want {
            // Sums of integers wrap.
            _ if which == 0 && size_of::<T>() == 1 => T::lit((want as i64 as i8).into()),
            _ if want.is_infinite() && T::lit(0.5) != T::zero() => T::lit(f64::NAN),
            _ => T::lit(want),
        };
        let elements = got.to_host().unwrap().moveaxis(axis, -1).to_vec().unwrap();
        let is_same = |(got, want): (&T, &[f64; 3])| {
            format!("{got}") == "NaN" && format!("{}", expected(want[which])) == "NaN"
        };
        let wrong =
            elements.iter().zip(&want).position(|pair| *pair.0 != expected(pair.1[which]) && !is_same(pair));
        assert!(
            elements.len() == want.len() && wrong.is_none(),
            "{which} of {} {:?} at {wrong:?} on {}",
            T::DTYPE,
            x.shape(),
            got.device()
        );
    }
}

fn check_groups<T: Real>(device: &Device, shape: &[usize], axis: usize, groups: usize, way: u8) {
    let (x, labels) = (small_numbers::<T>(shape, 1), random_labels(shape[axis], groups));
    let mut members = vec![Vec::new(); groups];
    labels.iter().enumerate().for_each(|(at, &label)| members[label as usize].push(at));
    let grouped = laid_out(device, &x, way).grouped(axis, &vector(device, &labels), groups);
    assert!(grouped.count().iter().unwrap().eq(members.iter().map(|members| members.len() as i64)));
    assert_folds([grouped.sum(), grouped.min(), grouped.max()], &x, axis, |lane| {
        members.iter().map(|members| fold(members.iter().map(|&at| lane[at]))).collect()
    });
}

#[test]
fn groups_of_every_number_and_shape() {
    for device in devices() {
        check_groups::<f32>(&device, &[3, 900, 5], 1, 7, 1);
        check_groups::<i64>(&device, &[30_000], 0, 70_000, 0);
        check_groups::<f32>(&device, &[30_000], 0, 7000, 0);
        let cases: [(&[usize], _, _); 7] = [
            (&[1], 0, 2),
            (&[300_000], 0, 3),
            (&[300_000], 0, 2048),
            (&[2_000_000], 0, 5000),
            (&[2000, 700], 0, 9),
            (&[9000, 6], 1, 4),
            (&[40, 3000, 3], 1, 50),
        ];
        for (number, (shape, axis, groups)) in cases.into_iter().enumerate().filter(|_| is_quick(&device)) {
            check_groups::<f32>(&device, shape, axis, groups, number as u8 % 4);
            [check_groups::<f64>, check_groups::<i8>, check_groups::<f16>, check_groups::<i32>][number % 4](
                &device, shape, axis, groups, 0,
            );
        }
    }
}

/// Each group has numbers of a size of its own, from the smallest subnormal to near overflow, with both signs.
fn check_accuracy<T: Float>(device: &Device, exponents: &[i32]) {
    let (mut rng, groups) = (fastrand::Rng::with_seed(1), exponents.len());
    let digits: Vec<i64> =
        (0..groups * 4000).map(|_| rng.i64(-(1 << 23)..1 << 23) << rng.u32(..28)).collect();
    let scaled = |digits: i128, group: usize| T::lit(libm::ldexp(digits as f64, exponents[group]));
    let x: Vec<T> =
        digits.iter().enumerate().map(|(at, &digits)| scaled(digits.into(), at % groups)).collect();
    let labels = NdArray::range(0, x.len() as i64, 1) % groups as i64;
    let got = vector(device, &x).grouped(0, &labels, groups).sum().to_vec().unwrap();
    for (group, got) in got.into_iter().enumerate() {
        let want =
            scaled(digits[group..].iter().step_by(groups).map(|&digits| i128::from(digits)).sum(), group);
        assert!(
            got == want || (got - want).abs() <= want.abs() * T::epsilon(),
            "{got:?} is not {want:?} on {device}"
        );
    }
}

#[test]
fn sums_are_accurate_within_each_group() {
    const INF: f32 = f32::INFINITY;
    for device in devices() {
        check_accuracy::<f32>(&device, &[-149, -140, -60, 0, 65, 76]);
        check_accuracy::<f64>(&device, &[-1074, -1040, 0, 950]);
        let x = vector(&device, &[1.0, INF, -INF, 2.0, INF, -INF, f32::NAN, 3.0, 1e-45, 3e-45, 7.0, -7.0]);
        let sums = x.grouped(0, &(NdArray::range(0, 12, 1) / 2), 6).sum();
        assert_eq!(format!("{:?}", sums.to_vec().unwrap()), "[inf, -inf, NaN, NaN, 4e-45, 0.0]");
        if is_quick(&device) {
            let (tenths, zeros) = (on(&device, NdArray::from_elem(1 << 23, 0.1f32)), NdArray::zeros(1 << 23));
            assert_eq!(tenths.grouped(0, &zeros, 1).sum().item().unwrap(), 0.1 * (1 << 23) as f32);
            assert_eq!(
                vector(&device, &[1e8f32 + 8.0, 1e8, 1e8, 1e8])
                    .grouped(0, &array![0, 0, 0, 0], 1)
                    .var(0.0)
                    .item()
                    .unwrap(),
                12.0
            );
        }
    }
}

#[test]
fn sums_have_the_same_bits_at_any_number_of_threads() {
    let x = ndfuse::Rng::seed(1).normal::<f64>(1 << 20, 0.0, 1e5).powi(3).eval().unwrap();
    let labels = ndfuse::Rng::seed(2).integers(1 << 20, 0, 50).eval().unwrap();
    for device in devices().into_iter().filter(is_quick) {
        let sums = [1, 2, 7].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| on(&device, x.clone()).grouped(0, &labels, 50).sum().to_vec().unwrap())
        });
        assert!(sums[0] == sums[1] && sums[0] == sums[2]);
    }
}

#[test]
fn the_edges_decide_the_bin() {
    for device in devices() {
        let ranges =
            [(0.1, 0.8, 7), (-3.0, 1e3, 5000), (1e6, 1e6 + 10.0, 100), (-3e38, 3e38, 9), (0.0, 1e-35, 4)];
        for (first, last, bins) in ranges.into_iter().take(if is_quick(&device) { 5 } else { 1 }) {
            let edges: Vec<f32> = (0..=bins)
                .map(|k| (first + (last - first) * f64::from(k) / f64::from(bins)) as f32)
                .collect();
            let near = edges.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]);
            let x: Vec<f32> = near.chain([f32::NAN, f32::INFINITY]).filter(|x| !x.is_subnormal()).collect();
            let mut want = vec![0; bins as usize];
            for x in x.iter().filter(|&x| (edges[0]..=edges[bins as usize]).contains(x)) {
                want[edges[..bins as usize].partition_point(|edge| edge <= x) - 1] += 1;
            }
            assert!(
                vector(&device, &x).histogram(&NdArray::from_vec(edges)).to_vec().unwrap() == want,
                "{first} on {device}"
            );
        }
        if is_quick(&device) {
            let (bytes, squares) =
                (on(&device, NdArray::range(0, 1 << 21, 1)).cast::<u8>(), NdArray::range(0, 16u8, 1).pow(2));
            assert_eq!(bytes.bincount(256), NdArray::from_elem(256, 8192));
            assert_eq!(bytes.histogram(&array![0, 100, 200]), array![100, 101] * 8192);
            assert_eq!(
                bytes.histogram(&squares),
                (squares.diff(1, 0).cast::<i64>() + squares.slice(s![1..]).equal(225).cast::<i64>()) * 8192
            );
        }
    }
}

fn check_windows<T: Real>(device: &Device, shape: &[usize], axis: usize, width: usize, way: u8) {
    // Rare spikes, so that a wide window's extremes depend on where it starts and ends.
    let (mut x, mut rng) = (small_numbers::<T>(shape, 1), fastrand::Rng::with_seed(2));
    x.iter_mut().for_each(|x| *x = if rng.usize(..width) == 0 { T::lit(rng.i8(-99..99).into()) } else { *x });
    let windows = laid_out(device, &x, way).rolling(axis, width);
    assert_folds([windows.sum(), windows.min(), windows.max()], &x, axis, |lane| {
        lane.windows(width).map(|window| fold(window.iter().copied())).collect()
    });
}

#[test]
fn windows_of_every_width() {
    for device in devices() {
        check_windows::<f32>(&device, &[2, 900, 3], 1, 300, 0);
        for (number, width) in [1, 2, 15, 16, 17, 31, 32, 33, 100, 271, 272, 999, 5000]
            .into_iter()
            .enumerate()
            .filter(|_| is_quick(&device))
        {
            check_windows::<f32>(&device, &[width + 2100], 0, width, number as u8 % 4);
            let (shape, axis) = [(vec![5, width], 1), (vec![width + 17, 37], 0), (vec![3, width + 40, 5], 1)]
                [number % 3]
                .clone();
            [check_windows::<f64>, check_windows::<i8>, check_windows::<f16>, check_windows::<i64>]
                [number % 4](&device, &shape, axis, width, 1);
        }
    }
}

#[test]
fn an_element_affects_only_its_own_windows() {
    for device in devices() {
        let mut x = vec![0.25f32; 3000];
        (x[1000], x[2000]) = (1e30, f32::NAN);
        let windows = vector(&device, &x).rolling(0, 600);
        for (at, (sum, least)) in windows.sum().iter().unwrap().zip(windows.min().iter().unwrap()).enumerate()
        {
            match at {
                401..=1000 => assert_eq!((sum, least), (1e30, 0.25)),
                1401..=2000 => assert!(sum.is_nan() && least.is_nan()),
                _ => assert_eq!((sum, least), (150.0, 0.25), "{at} on {device}"),
            }
        }
    }
}
