//! Gathers and scatters: how they fuse, and how their indices are checked.

use ndarray::Axis as Ax;
use ndfuse::prelude::*;
use ndfuse::{Error, checked, concatenate, stack};

use crate::support::*;

#[test]
fn random_gathers_of_views_of_pending_work() {
    for device in devices() {
        for seed in seeds(if device.is_host() {
            200
        } else if device.is_gpu() {
            25
        } else {
            2
        }) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let shape: Vec<usize> =
                (0..rng.usize(1..4)).map(|_| [1, 2, 5, 64, 131][rng.usize(..5)]).collect();
            let (mut want, axis) = (counting(&shape), rng.usize(..shape.len()));
            let mut got = laid_out(&device, &want, rng.u8(..4));
            for _ in 0..rng.usize(1..4) {
                let len = want.shape()[axis] as i64;
                let mut indices: Vec<i64> = (0..rng.usize(1..99)).map(|_| rng.i64(-len..len)).collect();
                let shift = rng.i64(-300..300);
                got = match rng.u8(..4) {
                    0 => got.select(axis, &vector(&device, &indices)),
                    1 => (indices = (0..len).map(|i| i - shift).collect(), got.roll(axis, shift)).1,
                    2 => (indices = (0..len).rev().collect(), got.flip(axis)).1,
                    _ => {
                        let mut widths = vec![(0, 0); shape.len()];
                        widths[axis] = (3, 1);
                        let mut padded = ndarray::ArrayD::from_elem(got.pad(&widths, 0).shape(), -7);
                        padded.slice_axis_mut(Ax(axis), (3..3 + len as isize).into()).assign(&want);
                        (want, got) = (padded, got.pad(&widths, -7));
                        continue;
                    }
                };
                want = want.select(
                    Ax(axis),
                    &indices.iter().map(|i| i.rem_euclid(len) as usize).collect::<Vec<_>>(),
                ) * 3
                    + 1;
                got = got * 3 + 1;
            }
            if rng.bool() {
                (want, got) =
                    (want.mapv(i64::from).sum_axis(Ax(axis)).mapv(|sum| sum as i32), got.sum_axis(axis));
            }
            assert_matches(&got, &want, seed);
        }
    }
}

#[test]
fn index_maps_fuse_with_their_neighbours() {
    isolated(|| {
        for device in devices() {
            let x = vector(&device, &[1, 2, 3]);
            let y = (&x * 10).pad(&[(1, 0)], 5).tile(2).repeat(0, 2) + 1;
            assert_eq!(
                cost(&device, || assert_eq!(y.to_vec().unwrap()[6..12], [31, 31, 6, 6, 11, 11])).launches,
                1
            );
            let total = ((&x + 1).roll(0, 1) * &x).sum();
            assert_eq!(cost(&device, || assert_eq!(total.item().unwrap(), 17)).launches, 1);
        }
    });
}

#[test]
fn a_gather_never_overwrites_its_source() {
    for device in devices() {
        let counting = || on(&device, NdArray::from_vec((0..70_000).collect()));
        let (rolled, mut written) = (counting().roll(0, 1), counting());
        assert!(rolled.iter().unwrap().eq([69_999].into_iter().chain(0..69_999)));
        let value = written.slice(s![1..]).roll(0, 1);
        written.slice_mut(s![1..]).assign(value);
        assert!(written.iter().unwrap().eq([0, 69_999].into_iter().chain(1..69_999)));
    }
}

#[test]
fn an_index_out_of_range_fails_whatever_is_read() {
    for device in devices() {
        let x = vector(&device, &[1, 2, 3]);
        for bad in [3, -4, i64::MAX, i64::MIN] {
            let indices = vector(&device, &[0, bad]);
            let later = x.select(0, &indices).eval().and_then(|picked| (picked + 1).eval());
            for result in [later.and_then(|array| array.get(0)), x.scatter(0, &indices, 0).get(1)] {
                assert!(
                    matches!(result, Err(Error::IndexOutOfRange { index, .. }) if index == bad.into()),
                    "{result:?}"
                );
            }
        }
        // The failure outlasts more good checks than a buffer keeps open, and the device goes on working.
        let order = vector(&device, &[2, 0, 1]);
        let shuffle =
            |start: NdArray<i32>| (0..42).try_fold(start, |x, _| x.select(0, &order).eval())?.to_vec();
        assert!(shuffle(x.select(0, &(&order + 1))).is_err());
        assert_eq!(shuffle(x).unwrap(), [1, 2, 3]);
    }
}

#[test]
fn a_bad_index_fails_only_what_comes_of_it() {
    for device in devices() {
        let x = vector(&device, &[1, 2, 3]);
        let (good, bad) = (&x + 1, x.select(0, &vector(&device, &[0, 1, 99])));
        _ = ndfuse::eval(&[&good, &bad]);
        assert!(good.to_vec().is_ok() && bad.to_vec().is_err());
        let generated = NdArray::ones(2).select(0, &NdArray::range(0, 3, 1));
        assert!((&generated + x).to_vec().is_err() && generated.to_vec().is_err());
    }
}

#[test]
fn indices_outlive_a_fold_that_is_unrolled_over_them() {
    let picked = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]].select(1, &array![2, 0, 1]) * 2.0;
    assert_eq!(picked.sum_axis(0), array![18.0, 10.0, 14.0]);
    assert_eq!(picked.row(1), array![12.0, 8.0, 10.0]);
}

#[test]
fn scatters_keep_the_order_of_their_indices() {
    let mut rng = fastrand::Rng::with_seed(1);
    for device in devices() {
        for (bins, count, width) in [(7, 9000, 3), (300, 20_000, 1), (70_000, 9000, 1), (7, 9000, 33)]
            .into_iter()
            .take(if is_quick(&device) { 4 } else { 1 })
        {
            let indices: Vec<i64> = (0..count).map(|_| rng.i64(0..bins as i64)).collect();
            let values: Vec<f32> = (0..count * width).map(|_| rng.f32()).collect();
            let (mut last, mut sums) = (vec![0.5; bins * width], vec![0.5; bins * width]);
            for (at, &value) in values.iter().enumerate() {
                let place = indices[at / width] as usize * width + at % width;
                (last[place], sums[place]) = (value, sums[place] + value);
            }
            let mut tenths = vec![0.0f32; bins];
            indices.iter().for_each(|&index| tenths[index as usize] += 0.1);
            let (base, indices) = (NdArray::from_elem((bins, width), 0.5), vector(&device, &indices));
            let values = NdArray::from_shape_vec((count, width), values).unwrap();
            assert!(base.scatter(0, &indices, &values).to_vec().unwrap() == last);
            assert!(base.scatter_add(0, &indices, &values).to_vec().unwrap() == sums);
            assert!(NdArray::zeros(bins).scatter_add(0, &indices, 0.1).to_vec().unwrap() == tenths);
            // One at a time, ones stop counting at 2²⁴.
            let counted = NdArray::from_elem(bins, 16_777_150f32).scatter_add(0, &indices, 1.0);
            let want = indices.bincount(bins).minimum(66).cast::<f32>() + 16_777_150.0;
            assert!(counted == want);
        }
    }
}

#[test]
fn long_filters_and_many_parts() {
    for device in devices().into_iter().filter(is_quick) {
        let x = on(&device, NdArray::range(0, 300_000, 1));
        let kept = x.filter(&((&x % 7).equal(3) & x.less(200_000))).unwrap();
        assert!(kept.iter().unwrap().eq((3..200_000).step_by(7)));
        let rows = x.slice(s![..3000]).reshape((300, 10)).unwrap();
        assert!(stack(1, &rows.unstack(0)).unwrap() == rows.t());
    }
}

#[test]
fn empty_and_wrong_shapes() {
    let (none, m) = (NdArray::<i64>::zeros(0), array![[1, 2], [3, 4]]);
    assert_eq!(m.select(1, &none).eval().unwrap().shape(), [2, 0]);
    assert_eq!((m.scatter(0, &none, 1), none.pad(&[(1, 1)], 5)), (m.clone(), array![5, 5]));
    let empties = [
        none.roll(0, 1),
        none.sorted(0),
        none.unique().unwrap(),
        none.repeat(0, 3),
        none.tile(2),
        none.diff(2, 0),
    ];
    assert!(empties.iter().all(|array| array == &none) && none.nonzero().unwrap() == [none.clone()]);
    assert_eq!((m.filter(&m.less(0)).unwrap().len(), none.searchsorted(&array![1])), (0, array![0]));
    assert!(
        concatenate(0, &[&m, &array![[1]]]).is_err()
            && stack(3, &[&m]).is_err()
            && m.filter(&array![true]).is_err()
    );
    type Call = fn(&NdArray<i32>) -> NdArray<i32>;
    let wrong: [Call; 6] = [
        |m| m.slice(s![..0]).select(0, &array![0]),
        |m| m.take_along_axis(0, &array![0]),
        |m| m.pad(&[(usize::MAX, 1)], 0),
        |m| m.repeat(0, usize::MAX),
        |m| m.tile([usize::MAX; 2]),
        |m| m.scatter(0, &array![0], array![1, 2, 3]),
    ];
    wrong.iter().for_each(|call| assert!(checked(|| call(&m).eval()).is_err()));
}

/// The host cuts such kernels into pieces, each of which reads a plain view.
#[test]
fn large_padding_rolls_and_joins() {
    use ndfuse::Padding;
    let (rows, cols) = (190i64, 201i64);
    for device in devices() {
        let stored = upload(&device, &counting(&[cols as usize, rows as usize]));
        let (x, at) = (stored.t().flip(0), |i: i64, j: i64| (j * rows + rows - 1 - i) as i32);
        let check = |got: NdArray<i32>, want: &dyn Fn(i64, i64) -> i32| {
            let width = got.ncols() as i64;
            assert!(
                (got * 2).iter().unwrap().zip(0..).all(|(got, k)| got == 2 * want(k / width, k % width)),
                "on {device}"
            );
        };
        let is_inside = |i, j| (0..rows).contains(&i) && (0..cols).contains(&j);
        check(x.pad(&[(1, 70), (3, 0)], -1), &|i, j| {
            if is_inside(i - 1, j - 3) { at(i - 1, j - 3) } else { -1 }
        });
        check(x.roll(0, 5).roll(1, -1), &|i, j| at((i - 5).rem_euclid(rows), (j + 1) % cols));
        check(x.pad_with(&[(2, 4)], Padding::Edge), &|i, j| {
            at((i - 2).clamp(0, rows - 1), (j - 2).clamp(0, cols - 1))
        });
        let mirrored = |i: i64, len: i64| len - 1 - (len - 1 - i.abs()).abs();
        check(x.pad_with(&[(9, 1)], Padding::Reflect), &|i, j| {
            at(mirrored(i - 9, rows), mirrored(j - 9, cols))
        });
        let joined = ndfuse::concatenate(1, &[x.slice(s![.., ..1]), x.clone(), x.flip(1)]).unwrap();
        check(joined, &|i, j| at(i, if j <= cols { (j - 1).max(0) } else { 2 * cols - j }));
    }
}
