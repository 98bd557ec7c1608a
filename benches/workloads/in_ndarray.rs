//! The host's workloads in ndarray, twice: with its operators, and as its experts write them.
//!
//! The expert's version has a fixed rank, makes no large temporary, fills an existing array, and uses all of rayon's
//! threads, as ndfuse does.

use std::cell::LazyCell;
use std::hint::black_box;

use ndarray::Zip;
use ndarray::linalg::general_mat_mul;
use ndarray::parallel::prelude::*;
use ndarray::prelude::*;

use crate::elementwise::gelu;
use crate::harness::{Bench, Inputs, Matrix};

/// A transposed operand is read in tiles that stay in the first cache.
const TILE: (usize, usize) = (32, 32);

/// Times both versions, after checking that they agree.
fn time<D: Dimension>(
    bench: &mut Bench,
    workload: &str,
    operators: impl Fn() -> Array<f32, D>,
    expert: impl Fn(&mut Array<f32, D>),
) {
    let mut output = LazyCell::new(|| {
        let expected = operators();
        let mut output = Array::zeros(expected.raw_dim());
        expert(&mut output);
        // ndarray's own sum of a whole matrix keeps few digits.
        let tolerance = 0.01 * expected.fold(0.0, |largest, v| v.abs().max(largest));
        assert!(Zip::from(&output).and(&expected).all(|a, b| (a - b).abs() <= tolerance), "{workload}");
        output
    });
    bench.custom(workload, "ndarray", |bencher| {
        LazyCell::force(&output);
        bencher.iter(&operators);
    });
    bench.custom(workload, "ndarray.Zip", |bencher| {
        let output = &mut *output;
        bencher.iter(|| expert(black_box(output)));
    });
}

pub fn run(bench: &mut Bench, inputs: &Inputs) {
    maps(bench, inputs);
    views(bench, inputs);
    reductions(bench, inputs);

    let [a, b] = [8, 9].map(|seed| Matrix::new(&bench.device, (inputs.side / 4, inputs.side / 4), seed));
    time(
        bench,
        "gemm_f32",
        || a.host().dot(b.host()),
        |out| {
            let (a, b) = (a.host(), b.host());
            let bands = out.axis_chunks_iter_mut(Axis(0), share(a)).into_par_iter();
            bands
                .zip(a.axis_chunks_iter(Axis(0), share(a)))
                .for_each(|(mut out, a)| general_mat_mul(1.0, &a, b, 0.0, &mut out));
        },
    );
}

fn maps(bench: &mut Bench, Inputs { x, .. }: &Inputs) {
    fn map(bench: &mut Bench, workload: &str, x: &Matrix, f: impl Fn(f32) -> f32 + Sync) {
        let expert = |out: &mut Array2<f32>| Zip::from(out).and(x.host()).par_for_each(|out, &v| *out = f(v));
        time(bench, workload, || x.host().mapv(&f), expert);
    }
    map(bench, "copy", x, |v| v + 1.0);
    map(bench, "map", x, |v| (1.0 - v * v).sqrt());
    map(bench, "gelu", x, gelu);

    // Threads would only slow this one down.
    let [a, b] = [4, 5].map(|seed| Matrix::new(&bench.device, (1, 1024), seed).host().row(0).to_owned());
    time(
        bench,
        "small",
        || &a * &b + 2.0 * &a - b.sqrt(),
        |out| {
            Zip::from(out).and(&a).and(&b).for_each(|out, a, b| *out = a * b + 2.0 * a - b.sqrt());
        },
    );
}

fn views(bench: &mut Bench, Inputs { side, x, y, r }: &Inputs) {
    let flipped = || x.host().slice(s![.., ..;-1]);
    time(
        bench,
        "flip",
        || flipped().as_standard_layout().into_owned(),
        |out| {
            Zip::from(out).and(flipped()).par_for_each(|out, &v| *out = v);
        },
    );

    time(
        bench,
        "transpose",
        || x.host().t().as_standard_layout().into_owned(),
        |out| {
            Zip::from(out.exact_chunks_mut(TILE))
                .and(x.host().t().exact_chunks(TILE))
                .par_for_each(|mut out, x| out.assign(&x));
        },
    );

    let blocks = || x.host().view().into_shape_with_order((256, 64, side / 128, side / 128)).unwrap();
    let permuted = || blocks().permuted_axes([0, 2, 3, 1]);
    time(
        bench,
        "permute",
        || permuted().as_standard_layout().into_owned(),
        |out| {
            Zip::from(out.outer_iter_mut())
                .and(permuted().outer_iter())
                .par_for_each(|mut out, x| out.assign(&x));
        },
    );

    let upside_down = || x.host().slice(s![..;-1, ..]);
    time(
        bench,
        "views",
        || &upside_down() * &r.host().row(0) + y.host().t(),
        |out| {
            let (x, r, y) = (upside_down(), r.host().broadcast((*side, *side)).unwrap(), y.host().t());
            Zip::from(out.exact_chunks_mut(TILE))
                .and(x.exact_chunks(TILE))
                .and(r.exact_chunks(TILE))
                .and(y.exact_chunks(TILE))
                .par_for_each(|out, x, r, y| azip!((out in out, x in x, r in r, y in y) *out = x * r + y));
        },
    );

    let inner = side - 2;
    let neighbours =
        || [(0, 1), (2, 1), (1, 0), (1, 2)].map(|(i, j)| x.host().slice(s![i..i + inner, j..j + inner]));
    let average = || {
        let [a, b, c, d] = neighbours();
        0.25 * (&a + &b + c + d)
    };
    time(bench, "stencil", average, |out| {
        let [a, b, c, d] = neighbours();
        par_azip!((out in out, a in a, b in b, c in c, d in d) *out = 0.25 * (a + b + c + d));
    });
}

fn reductions(bench: &mut Bench, Inputs { side, x, y, .. }: &Inputs) {
    time(
        bench,
        "sum",
        || arr0(x.host().sum()),
        |out| {
            out.fill(x.host().outer_iter().into_par_iter().map(|row| row.sum()).sum());
        },
    );

    time(
        bench,
        "sum_rows",
        || x.host().sum_axis(Axis(1)),
        |out| {
            Zip::from(out).and(x.host().rows()).par_for_each(|out, row| *out = row.sum());
        },
    );

    time(
        bench,
        "sum_cols",
        || x.host().sum_axis(Axis(0)),
        |out| {
            *out = add_rows(x.host(), |sums, row| *sums += &row);
        },
    );

    time(
        bench,
        "distance",
        || arr0((x.host() - y.host()).powi(2).sum()),
        |out| {
            // A fold of floats does not vectorise, and `dot` does.
            let rows = x.host().outer_iter().into_par_iter().zip(y.host().outer_iter());
            out.fill(rows.map(|(x, y)| &x - &y).map(|difference| difference.dot(&difference)).sum());
        },
    );

    let softmax = || {
        let largest = x.host().fold_axis(Axis(1), f32::MIN, |a, b| a.max(*b));
        let weights = (x.host() - largest.insert_axis(Axis(1))).exp();
        &weights / weights.sum_axis(Axis(1)).insert_axis(Axis(1))
    };
    time(bench, "softmax", softmax, |out| {
        Zip::from(out.rows_mut()).and(x.host().rows()).par_for_each(|mut out, row| {
            let largest = row.fold(f32::MIN, |a, b| a.max(*b));
            out.zip_mut_with(&row, |out, v| *out = (v - largest).exp());
            out *= out.sum().recip();
        });
    });

    let zscore = || (x.host() - x.host().mean_axis(Axis(0)).unwrap()) / x.host().std_axis(Axis(0), 0.0);
    time(bench, "zscore", zscore, |out| {
        let mean = add_rows(x.host(), |sums, row| *sums += &row) / *side as f32;
        let squares = add_rows(
            x.host(),
            |sums, row| azip!((sum in sums, v in row, m in &mean) *sum += (v - m).powi(2)),
        );
        let std = (squares / *side as f32).sqrt();
        Zip::from(out.rows_mut()).and(x.host().rows()).par_for_each(|out, row| {
            azip!((out in out, v in row, m in &mean, s in &std) *out = (v - m) / s);
        });
    });
}

/// The number of rows for each thread.
fn share(x: &Array2<f32>) -> usize {
    x.nrows().div_ceil(rayon::current_num_threads())
}

/// The total of what `add` makes of each row, with a running total for each thread.
fn add_rows(x: &Array2<f32>, add: impl Fn(&mut Array1<f32>, ArrayView1<'_, f32>) + Sync) -> Array1<f32> {
    let totals = x.axis_chunks_iter(Axis(0), share(x)).into_par_iter().map(|band| {
        let mut sums = Array1::zeros(x.ncols());
        band.outer_iter().for_each(|row| add(&mut sums, row));
        sums
    });
    totals.reduce_with(|a, b| a + b).unwrap()
}
