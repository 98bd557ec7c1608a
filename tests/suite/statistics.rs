//! Statistics and their kin, against what NumPy, SciPy and pandas computed; see `fixtures/make_statistics.py`.

use std::io::Cursor;

use ndfuse::io::NpzReader;
use ndfuse::prelude::*;
use ndfuse::{Complex, Element, Error, Formula, Padding, Rng, checked, f16, stack};

use crate::support::*;

fn fixture<T: Element>(device: &Device, name: &str) -> NdArray<T> {
    let mut archive = NpzReader::new(Cursor::new(include_bytes!("../fixtures/statistics.npz"))).unwrap();
    on(device, archive.by_name(name).unwrap().read_as().unwrap())
}

#[track_caller]
fn assert_is<T: Element>(name: &str, got: NdArray<T>) {
    let (device, got) = (got.device(), got.to_host().unwrap().cast::<f64>());
    let want = fixture::<f64>(&Device::host(), name);
    assert_eq!(got.shape(), want.shape(), "{name}");
    let is_close = |(a, b): (f64, f64)| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (a - b).abs() <= 1e-13 * b.abs().max(if name == "special" { 0.0 } else { 1.0 })
    };
    assert!(
        got.iter().unwrap().zip(want.iter().unwrap()).all(is_close),
        "{name} on {device}:\n{got}\n{want}"
    );
}

/// Results side by side on the host, each of which was computed where it was.
fn stacked(results: &[NdArray<f64>]) -> NdArray<f64> {
    eval_together(results);
    stack(0, &results.iter().map(|result| result.to_host().unwrap()).collect::<Vec<_>>()).unwrap()
}

#[test]
fn order() {
    for device in devices() {
        let x = fixture::<f64>(&device, "x");
        for (name, (values, indices)) in [("top_k", x.top_k(1, 9)), ("bottom_k", x.bottom_k(1, 9))] {
            assert_is(name, values);
            assert_is(&format!("{name}_indices"), indices);
        }
        assert_is("quantiles_axis", x.quantiles_axis(1, &[0.0, 0.31, 1.0]));
        assert_is("median", x.median());
        assert_is("median_axis", x.median_axis([1, 0]));
        assert_is("quantile", x.quantile(0.37));
        assert_is("quantile_axis", x.quantile_axis(0, 0.9));
    }
}

#[test]
fn masks() {
    for device in devices() {
        let m = fixture::<f64>(&device, "gaps").skip_nan();
        #[rustfmt::skip]
        assert_is("nan_axis", stacked(&[
            m.count_axis(1).cast(), m.sum_axis(1), m.mean_axis(1), m.var_axis(1, 1.0), m.std_axis(1, 0.0), m.min_axis(1),
            m.max_axis(1), m.argmin_axis(1).cast(), m.argmax_axis(1).cast(), m.median_axis(1), m.quantile_axis(1, 0.2),
        ]));
        if is_quick(&device) {
            let m = fixture::<f64>(&device, "x").masked(&fixture(&device, "mask"));
            #[rustfmt::skip]
            assert_is("masked", stacked(&[
                m.count().cast(), m.sum(), m.mean(), m.var(0.0), m.std(0.0), m.min(), m.max(), m.argmin().cast(),
                m.argmax().cast(), m.median(), m.quantile(0.2),
            ]));
        }
    }
}

#[test]
fn groups_bins_and_windows() {
    for device in devices() {
        let (x, labels, edges) =
            (fixture::<f64>(&device, "x"), fixture(&device, "labels"), fixture(&device, "edges"));
        let (groups, windows) = (x.grouped(1, &labels, 5), x.rolling(1, 37));
        assert_is(
            "grouped",
            stacked(&[groups.sum(), groups.mean(), groups.var(1.0), groups.min(), groups.max()]),
        );
        assert_is("bincount", groups.count());
        assert_is("bincount", labels.bincount(5));
        assert_is("histogram", x.histogram(&edges));
        assert_is("histogram_even", x.histogram(&(NdArray::range(-10.0, 11.0, 1.0) / 10.0)));
        assert_is("histogram_weighted", x.histogram_weighted(&edges, &(&x * &x)));
        assert_is("rolling", stacked(&[windows.sum(), windows.mean(), windows.min(), windows.max()]));
    }
}

#[test]
fn the_rest() {
    for device in devices() {
        let [x, gaps, xp, wide] = ["x", "gaps", "xp", "wide"].map(|name| fixture::<f64>(&device, name));
        assert_is("cov", x.index_axis(2, 0).cov(1.0));
        assert_is("cov_of_columns", x.index_axis(0, 0).t().cov(0.0));
        assert_is("corrcoef", x.index_axis(2, 1).corrcoef());
        assert_is("logsumexp", (&x * 300.0).logsumexp(1));
        assert_is("log_softmax", (&x * 300.0).log_softmax(0));
        assert_is("interp", gaps.interp(&xp, &x.slice(s![0, ..9, 0])));
        assert_is("gradient", x.gradient(1, 0.3));
        assert_is("trapezoid", x.trapezoid(1, 0.3));
        let paddings = [Padding::Edge, Padding::Reflect, Padding::Symmetric, Padding::Wrap];
        assert_is(
            "pad_with",
            stacked(&paddings.map(|how| x.slice(s![.., ..4]).pad_with(&[(7, 2), (1, 3), (0, 5)], how))),
        );
        assert_is("cross", x.slice(s![.., ..5]).t().cross(&x.slice(s![.., 9, 0])));
        assert_is("kron", x.slice(s![.., ..2]).kron(&x.slice(s![0, ..3])));
        assert_is("is_close", wide.insert_axis(1).is_close(&wide, 0.5, 0.3));
        let wide = wide.slice(s![1..]);
        let gamma = Formula::parse("gammaln(x + 0.25)").unwrap().apply(&[("x", &wide)]).unwrap();
        assert_is("special", stacked(&[wide.sigmoid(), wide.mapv(|x| x.erfc()), gamma]));
    }
}

#[test]
fn edge_cases() {
    const INF: f64 = f64::INFINITY;
    for device in devices().into_iter().filter(is_quick) {
        let v = |elements: &[f64]| vector(&device, elements);
        let is_nan = |array: NdArray<f64>| !array.is_empty() && array.iter().unwrap().all(f64::is_nan);
        assert_eq!(v(&[2.0, INF, 7.0]).median().item().unwrap(), 7.0);
        assert_eq!(
            v(&[-INF, INF, 1.0, INF]).quantiles_axis(0, &[0.0, 0.1, 0.5, 0.9]),
            array![-INF, -INF, INF, INF]
        );
        assert_eq!(v(&[f64::MAX, f64::MIN]).median().item().unwrap(), 0.0);
        assert!(is_nan(v(&[1.0, 2.0, f64::NAN]).quantile(0.0)) && is_nan(v(&[]).median()));
        let edges = on(&device, NdArray::linspace(0.1, 0.8, 8));
        assert_eq!(edges.histogram(&edges), array![1, 1, 1, 1, 1, 1, 2]);
        assert_eq!(v(&[-INF, 0.0, INF, f64::NAN]).histogram(&array![-INF, 0.0, INF]), array![1, 2]);
        assert_eq!(v(&[f64::NAN, -INF]).skip_nan().argmax().item().unwrap(), 1);
        assert!(is_nan(v(&[f64::NAN, 1.0, 2.0]).masked(&array![true, true, false]).median()));
        assert_eq!(v(&[-INF, -INF, INF, 0.0]).reshape((2, 2)).unwrap().logsumexp(1), array![-INF, INF]);
        assert_eq!(v(&[]).logsumexp(0).item().unwrap(), -INF);
        assert_eq!(
            (
                v(&[1e9 + 1.0, 1e9 + 3.0]).cov(0.0).item().unwrap(),
                v(&[3.0]).trapezoid(0, 1.0).item().unwrap()
            ),
            (1.0, 0.0)
        );
        assert!(is_nan(v(&[0.1; 7]).corrcoef()));
        assert_eq!(v(&[0.0, 9.0]).interp(&array![1.0], &array![5.0]), array![5.0, 5.0]);
        assert_eq!(v(&[0.0]).interp(&array![-1e20, 1.0], &array![INF, 0.0]), array![INF]);
        assert_eq!(v(&[0.0]).interp(&array![-1e308, 1e308], &array![0.0, 2.0]), array![1.0]);
        assert_eq!(
            vector(&device, &[f32::NEG_INFINITY, 1.0]).quantile(1.0 - 1e-12).item().unwrap(),
            f32::NEG_INFINITY
        );
        assert!(is_nan(v(&[]).cov(-1.0)));
        assert_eq!(v(&[1.0, 4.0]).gradient(0, 1.0), array![3.0, 3.0]);

        for none in [v(&[1.0, 2.0]).masked(&NdArray::scalar(false)), v(&[]).skip_nan()] {
            assert_eq!(
                [none.count(), none.argmin(), none.argmax(), none.sum().cast()].map(|n| n.item().unwrap()),
                [0, -1, -1, 0]
            );
            assert!(
                [none.mean(), none.var(0.0), none.std(-1.0), none.min(), none.max(), none.median()]
                    .into_iter()
                    .all(is_nan)
            );
        }
        let none = vector(&device, &[5i8]).masked(&array![false]);
        assert_eq!((none.min().item().unwrap(), none.max().item().unwrap()), (127, -128));
        let no_labels = vector::<i64>(&device, &[]);
        let (floats, integers) =
            (v(&[]).grouped(0, &no_labels, 2), no_labels.cast::<i8>().grouped(0, &no_labels, 1));
        assert!([floats.mean(), floats.var(0.0), floats.min(), floats.max()].into_iter().all(is_nan));
        assert_eq!(
            (floats.sum(), floats.count(), integers.min(), integers.max()),
            (array![0.0, 0.0], array![0, 0], array![127], array![-128])
        );
        assert_eq!(v(&[]).histogram(&array![0.0, 1.0]), array![0]);
        assert_eq!(v(&[1.0; 40]).top_k(0, 0).1.shape(), [0]);
        assert_eq!(
            on(&device, NdArray::<f32>::zeros((0, 40))).rolling(1, 33).max().to_vec().unwrap(),
            [0f32; 0]
        );

        // Halves are added up in `f32`, and complex numbers part by part.
        let (ones, zeros) = (on(&device, NdArray::<f16>::ones(70_000)), NdArray::zeros(70_000));
        let means = [
            ones.skip_nan().mean(),
            ones.grouped(0, &zeros, 1).mean(),
            ones.rolling(0, 70_000).mean(),
            ones.median(),
        ];
        assert_eq!(means.map(|mean| mean.item().unwrap()), [f16::ONE; 4]);
        let z = vector(&device, &[Complex::new(1.0f32, 2.0); 20]);
        let means = [
            z.grouped(0, &NdArray::zeros(20), 1).mean(),
            z.rolling(0, 20).mean(),
            z.masked(&array![true]).mean(),
        ];
        assert!(means.iter().all(|mean| mean.is_close(Complex::new(1.0, 2.0), 1e-7, 0.0).item().unwrap()));
    }
}

#[test]
fn wrong_arguments_are_named() {
    fn refusal<T: Element>(work: impl FnOnce() -> NdArray<T>) -> String {
        checked(|| work().to_vec()).unwrap_err().to_string()
    }
    let (x, mut rng) = (array![1.0, 2.0, 3.0], Rng::seed(1));
    let cases = [
        (refusal(|| x.top_k(0, 4).1), "top_k: k is 4, but axis 0 has only 3"),
        (refusal(|| x.bottom_k(1, 1).0), "bottom_k: axis 1"),
        (refusal(|| x.quantile(1.5)), "quantile: q is 1.5"),
        (refusal(|| x.quantiles_axis(0, &[0.5, f64::NAN])), "quantiles_axis: q is NaN"),
        (refusal(|| x.skip_nan().quantile_axis(0, -0.1)), "quantile_axis: q is -0.1"),
        (refusal(|| x.skip_nan().mean_axis(2)), "mean_axis: axis 2"),
        (refusal(|| x.masked(&array![true, false]).argmax()), "masked: shapes [2] and [3]"),
        (refusal(|| x.rolling(0, 0).sum()), "rolling: the width is 0, but must be from 1 to 3"),
        (refusal(|| x.rolling(0, 4).mean()), "rolling: the width is 4"),
        (refusal(|| x.rolling(3, 1).max()), "rolling: axis 3"),
        (refusal(|| x.grouped(0, &array![0, 1], 2).var(0.0)), "grouped: the labels must be a vector of 3"),
        (refusal(|| x.grouped(0, &array![0, 0, 0], 0).count()), "grouped: there are labels, but no groups"),
        (refusal(|| array![1].bincount(1 << 40)), "bincount: 1099511627776 groups are more than the limit"),
        (
            refusal(|| x.histogram(&array![0.0, 2.0, 1.0])),
            "histogram: the edges must rise, but edge 1 is 2 and the next 1",
        ),
        (refusal(|| x.histogram(&array![0.0, f64::NAN])), "histogram: the edges must rise"),
        (refusal(|| x.histogram(&array![0.0])), "histogram: the edges must be a vector of at least two"),
        (refusal(|| x.histogram_weighted(&x, &array![1.0, 2.0])), "histogram_weighted: shapes [2] and [3]"),
        (refusal(|| x.interp(&x.flip(0), &x)), "interp: xp must be in rising order"),
        (refusal(|| x.interp(&x, &array![1.0])), "interp: shapes [3] and [1]"),
        (refusal(|| array![1.0].gradient(0, 1.0)), "gradient: axis 0 must have at least two"),
        (refusal(|| x.slice(s![..0]).pad_with(&[(1, 0)], Padding::Edge)), "pad_with: axis 0 has no element"),
        (refusal(|| x.cross(&array![1.0, 2.0])), "cross: the last axis must have three"),
        (
            refusal(|| NdArray::<f32>::zeros((1, 1, 1)).corrcoef()),
            "corrcoef: the array must have one or two axes",
        ),
        (refusal(|| x.is_close(1.0, -1.0, 0.0)), "is_close: rtol is -1"),
        (refusal(|| rng.choice(2, &array![1.0, -1.0])), "choice: the weights are from -1 to 1"),
        (refusal(|| rng.choice(2, &array![0, 0])), "choice: the weights are from 0 to 0"),
        (refusal(|| rng.choice(2, &array![f32::NAN])), "choice: the weights are from NaN"),
        (refusal(|| rng.exponential(2, 0.0)), "exponential: the rate 0"),
        (refusal(|| rng.bernoulli(2, 1.5)), "bernoulli: p is 1.5"),
    ];
    for (message, start) in cases {
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn a_label_without_a_group_is_an_error() {
    for device in devices() {
        for (len, groups, bad) in [(9, 3, -1), (1_100_000, 3, 65_536), (1_100_000, 70_000, -(1 << 32))] {
            let mut labels = vec![1; len];
            labels[len - 2] = bad;
            let labels = vector(&device, &labels);
            let outcomes =
                [labels.bincount(groups).to_vec(), labels.grouped(0, &labels, groups).max().to_vec()];
            for outcome in outcomes {
                assert!(
                    matches!(outcome, Err(Error::IndexOutOfRange { index, .. }) if index == bad.into()),
                    "{bad} on {device}"
                );
            }
        }
    }
}

#[test]
fn distributions() {
    let draw = |device: &Device| {
        let mut rng = Rng::seed(5);
        let weights = vector(device, &[0.0, 1e-30f32, 0.0, 3e-30, 4e-30, 0.0]);
        let flips =
            [0.0, 0.3, 1.0].map(|p| on(device, rng.bernoulli(80_000, p)).count_nonzero().item().unwrap());
        (rng.choice((2, 40_000), &weights).bincount(6).to_vec().unwrap(), flips)
    };
    // Each count is within five standard deviations, which is at most 710.
    let (counts, flips) = draw(&Device::host());
    for (got, share) in counts.iter().chain(&flips).zip([0.0, 0.125, 0.0, 0.375, 0.5, 0.0, 0.0, 0.3, 1.0f64])
    {
        assert!(
            (*got as f64 - 80_000.0 * share).abs() <= 5.0 * (80_000.0 * share * (1.0 - share)).sqrt(),
            "{counts:?} {flips:?}"
        );
    }
    for device in devices() {
        assert_eq!(draw(&device), (counts.clone(), flips));
        let waits = [
            Rng::seed(6).exponential::<f32>(80_000, 2.0).cast(),
            Rng::seed(6).exponential::<f64>(80_000, 2.0),
        ];
        for waits in waits {
            let mut waits = on(&device, waits).to_vec().unwrap();
            waits.sort_by(f64::total_cmp);
            // Kolmogorov's distance from the true distribution, which chance exceeds once in a thousand times.
            let gap =
                |(rank, wait): (usize, &f64)| (1.0 - (-2.0 * wait).exp() - rank as f64 / 80_000.0).abs();
            assert!(
                waits[0].is_sign_positive()
                    && waits.iter().enumerate().map(gap).all(|gap| gap < 1.95 / 80_000f64.sqrt())
            );
        }
    }
}
