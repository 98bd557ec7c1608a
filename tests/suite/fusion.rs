//! Which reductions share a kernel, and what they store.

use ndarray::{ArrayD, Axis as Ax};
use ndfuse::prelude::*;
use ndfuse::{Formula, f16};

use crate::reductions::fold_lanes;
use crate::support::*;

fn random(shape: &[usize]) -> ArrayD<f32> {
    let mut rng = fastrand::Rng::with_seed(5);
    ArrayD::from_shape_simple_fn(shape, || rng.f32() * 4.0)
}

#[track_caller]
fn assert_close(actual: &NdArray<f32>, expected: &ArrayD<f64>) {
    assert_eq!(actual.shape(), expected.shape());
    for (got, want) in actual.to_vec().unwrap().into_iter().zip(expected) {
        assert!(
            (f64::from(got) - want).abs() <= 1e-5 * want.abs().max(1.0),
            "{got} is not {want} on {}",
            actual.device()
        );
    }
}

/// Evaluates `y`, and gives the number of kernels that took, which `explain` must have foretold.
fn kernels(y: &NdArray<f32>) -> u64 {
    let story = y.explain();
    let launches = cost(&y.device(), || y.eval().unwrap()).launches;
    assert!(story.starts_with(&format!("kernel 1 of {launches} ")), "{launches} kernels ran for {story}");
    launches
}

#[test]
fn reducing_and_broadcasting_along_rows_is_one_kernel() {
    isolated(|| {
        for device in devices() {
            for shape in [[500, 3], [70, 100], [3, 5000]] {
                let model = random(&shape).mapv(f64::from);
                let x = upload(&device, &random(&shape));
                let per_row = |f: &dyn Fn(&[f64]) -> f64| fold_lanes(&model, &[1], f).insert_axis(Ax(1));
                let total = per_row(&|lane| lane.iter().map(|v| v.exp()).sum());
                let mean = per_row(&|lane| lane.iter().sum::<f64>() / lane.len() as f64);
                let centred = &model - &mean;
                let spread = fold_lanes(&centred, &[1], |lane| {
                    lane.iter().map(|v| v * v).sum::<f64>() / lane.len() as f64
                });

                let top = x.max_axis(1);
                let weights = (&x - top.insert_axis(1)).exp();
                let softmax = &weights / weights.sum_axis(1).insert_axis(1);
                let layer_norm =
                    (&x - x.mean_axis(1).insert_axis(1)) / (x.var_axis(1, 0.0) + 1.0).sqrt().insert_axis(1);
                let largest = x.max_axis(1);
                let log_sum_exp = (&x - largest.insert_axis(1)).exp().sum_axis(1).ln() + largest;
                assert_eq!(
                    [&softmax, &layer_norm, &log_sum_exp].map(kernels),
                    [1; 3],
                    "{shape:?} on {device}"
                );
                assert_close(&softmax, &(model.exp() / &total));
                assert_close(&layer_norm, &(centred / (spread + 1.0).sqrt().insert_axis(Ax(1))));
                assert_close(&log_sum_exp, &total.ln().remove_axis(Ax(1)));
                assert_eq!(
                    top.explain(),
                    "nothing to run\n",
                    "a fold that is still held is stored on the way"
                );
            }
        }
    });
}

#[test]
fn reductions_of_one_input_share_a_pass() {
    isolated(|| {
        for device in devices() {
            let model = random(&[200, 64]).mapv(f64::from);
            let x = upload(&device, &random(&[200, 64]));
            let zscore = (&x - x.mean_axis(0)) / x.std_axis(0, 0.0);
            let range = (x.max_axis(0) - x.min_axis(0)).sqrt() * x.row(0);
            assert_eq!([&zscore, &range, &x.softmax(0)].map(kernels), [2, 1, 3], "{device}");
            assert_close(&zscore, &((&model - model.mean_axis(Ax(0)).unwrap()) / model.std_axis(Ax(0), 0.0)));
            assert_close(&x.softmax(0), &(model.exp() / model.exp().sum_axis(Ax(0))));

            let (mean, variance) = (x.mean_axis(1), x.var_axis(1, 1.0));
            assert_eq!(cost(&device, || eval_together([&mean, &variance])).launches, 1);
            assert_close(&variance, &model.var_axis(Ax(1), 1.0));
        }
    });
}

#[test]
fn what_feeds_a_reduction_is_never_stored() {
    isolated(|| {
        for device in devices() {
            let (points, centres) = (random(&[8000, 16]), random(&[64, 16]).mapv(|v| 4.0 - v));
            let (p, c) = (upload(&device, &points), upload(&device, &centres));

            let distance = (&p - p.flip(0)).powi(2).sum();
            let spent = cost(&device, || distance.eval().unwrap());
            assert!(spent.launches == 2 && spent.extra_peak < 256, "{spent:?} on {device}");

            let nearest = (p.insert_axis(1) - &c).powi(2).sum_axis(2).argmin_axis(1);
            let spent = cost(&device, || nearest.eval().unwrap());
            assert_eq!((spent.launches, spent.extra_peak), (1, 8000 * 8), "{device}");
            let distances = (&points.insert_axis(Ax(1)) - &centres).powi(2);
            let distances = fold_lanes(&distances, &[2], |lane| lane.iter().sum::<f32>());
            let first_smallest =
                |lane: &[f32]| (0..64).min_by(|&a, &b| lane[a].total_cmp(&lane[b])).unwrap() as i64;
            assert_matches(&nearest, &fold_lanes(&distances, &[1], first_smallest), "nearest");
        }
    });
}

#[test]
fn a_total_feeds_further_work_without_leaving_the_device() {
    isolated(|| {
        for device in opencl_devices() {
            let mut x = vector(&device, &vec![3.0f32; 1 << 16]);
            let spent = cost(&device, || {
                (0..300).for_each(|_| x /= x.norm_l2());
                x.eval().unwrap()
            });
            assert!(spent.downloaded == 0 && spent.programs <= 12 && spent.extra_peak < 1 << 12, "{spent:?}");
            assert_eq!(x.get(7).unwrap(), 1.0 / 256.0);
        }
    });
}

#[test]
fn a_softmax_of_dot_products_takes_one_kernel_for_each() {
    isolated(|| {
        for device in devices() {
            let (keys, query) = (small_numbers::<f32>(&[4, 50, 32], 1), small_numbers::<f32>(&[32], 2));
            let weights =
                |device: &Device| (upload(device, &keys).dot(&upload(device, &query)) * 0.01).softmax(-1);
            let (got, want) = (weights(&device), weights(&Device::host()).to_vec().unwrap());
            assert_eq!(cost(&device, || got.eval().unwrap()).launches, 2, "{device}");
            assert!(got.to_vec().unwrap().iter().zip(&want).all(|(got, want)| (got - want).abs() < 1e-6));
        }
    });
}

#[test]
fn joins_fuse_with_what_uses_them() {
    for device in devices() {
        let [x, y] = [1, 2].map(|step| on(&device, NdArray::range(0, 50_000 * step, step)).eval().unwrap());
        let one_kernel = |array: NdArray<i32>| {
            (assert!(array.explain().starts_with("kernel 1 of 1")), array.to_vec().unwrap()).1
        };
        let stacked = one_kernel(ndfuse::stack(1, &[&x, &(&y + 1), &x]).unwrap() * 2);
        assert!(stacked.into_iter().eq((0..50_000).flat_map(|k| [2 * k, 4 * k + 2, 2 * k])));
        let joined = one_kernel(ndfuse::concatenate(0, &[y.flip(0), x.clone()]).unwrap() + 1);
        assert!(joined.into_iter().eq((0..50_000).rev().map(|k| 2 * k + 1).chain(1..=50_000)));
        let sums = one_kernel(ndfuse::stack(0, &[&x, &y]).unwrap().sum_axis(0));
        assert!(sums.into_iter().eq((0..50_000).map(|k| 3 * k)));
    }
}

#[test]
fn padding_is_stored_only_if_it_is_read_many_times() {
    let x = NdArray::<f32>::ones((300, 300)).eval().unwrap();
    assert!((x.pad(&[(1, 1)], 0.0) * 2.0).explain().starts_with("kernel 1 of 1"));
    let sums = x.pad(&[(1, 1)], 0.0).windows((3, 3)).sum_axis([2, 3]);
    assert!(sums.explain().starts_with("kernel 1 of 2"));
    assert_eq!((sums[[0, 0]], sums[[0, 1]], sums[[1, 1]]), (4.0, 6.0, 9.0));
}

#[test]
fn a_mask_is_searched_once_until_it_changes() {
    isolated(|| {
        for device in devices() {
            let x = on(&device, NdArray::range(0, 9, 1));
            let mut mask = x.greater(6);
            assert_eq!(x.filter(&mask).unwrap().to_vec().unwrap(), [7, 8]);
            assert_eq!(cost(&device, || x.filter(&mask).unwrap()).launches, 0);
            mask.set(0, true).unwrap();
            assert_eq!(x.filter(&mask).unwrap().to_vec().unwrap(), [0, 7, 8]);
            mask.slice_mut(s![8..]).fill(false);
            assert_eq!(x.filter(&mask).unwrap().to_vec().unwrap(), [0, 7]);
            mask &= x.less(3);
            assert_eq!(x.filter(&mask).unwrap().to_vec().unwrap(), [0]);
        }
    });
}

#[test]
fn a_kernel_that_reduces_also_stores_a_sum_that_would_keep_its_terms_alive() {
    isolated(|| {
        for device in devices() {
            let (a, model) = (random(&[70, 100]), random(&[70, 100]).mapv(|v| 3.0 * f64::from(v)));
            let top = fold_lanes(&model, &[1], |lane| lane.iter().copied().fold(0.0, f64::max));
            let x = upload(&device, &a) * 2.0 + upload(&device, &a);
            let below = &x - x.max_axis(1).insert_axis(1);
            assert_eq!(kernels(&below), 1);
            assert_eq!(cost(&device, || x.eval().unwrap()).launches, 0, "{device}");
            assert_close(&below, &(&model - top.insert_axis(Ax(1))));
            assert_close(&x, &model);
        }
    });
}

#[test]
fn a_reduction_of_which_a_kernel_needs_only_the_start_is_not_stored_by_it() {
    for device in devices() {
        let long = on(&device, NdArray::from_shape_fn((1000, 500), |_| 1));
        // The first length plans a schedule that stores the totals, which the others must not use.
        for len in [1000, 100, 1] {
            // The elements differ each time, or a buffer from the pool could hold the right ones by chance.
            let totals = on(&device, NdArray::from_shape_fn((1000, 3), |(i, _)| i as i32 + len)).sum_axis(1);
            let both = totals.slice(s![..len]) + long.slice(s![..len]).sum_axis(1);
            assert!(both.iter().unwrap().eq((0..len).map(|i| 3 * (i + len) + 500)), "{len} on {device}");
            assert!(totals.iter().unwrap().eq((0..1000).map(|i| 3 * (i + len))), "{len} on {device}");
        }
    }
}

/// One output of a draft has no reader left once the prerequisites of that draft are stored.
#[test]
fn a_kernel_drops_an_output_that_nothing_needs_any_more() {
    let formula = |text, a: &NdArray<f16>, b: &NdArray<f16>| {
        Formula::parse(text).unwrap().apply::<f16>(&[("a", a), ("b", b)]).unwrap()
    };
    for device in devices() {
        let x = on(&device, NdArray::<f16>::ones((5, 3, 100, 2))).eval().unwrap();
        let pairs = formula("where(abs(a) < 3, rint(a) + 0, b)", &x, &x).rolling(1, 2).sum();
        let totals = pairs.sum_axis(1).insert_axis(1).broadcast(pairs.shape()).unwrap();
        let rolled = formula("is_nan(a) + is_finite(b)", &totals, &pairs).roll(0, 4);
        for (array, expected) in [(rolled, 1.0), (totals, 4.0), (pairs, 2.0)] {
            assert_eq!(array.to_vec().unwrap(), [f16::from_f32(expected); 2000]);
        }
    }
}
