//! A first look at a table: missing values, quantiles, groups, a histogram and correlations.
//!
//!     cargo run --release --example analyse [table.npy [key column [column to plot]]]
//!
//! The file has a row for each observation, and NaN for a missing value. Rows are grouped by the key column, which is
//! the first unless another is given. Without a file, the table is made up: a kind, a height and a weight.

mod common;

use std::error::Error;
use std::process::ExitCode;

use ndfuse::prelude::*;
use ndfuse::{Rng, stack};

const BINS: usize = 12;
/// With more distinct keys than this, the key column is unlikely to hold categories.
const MAX_GROUPS: usize = 32;

fn made_up() -> ndfuse::Result<NdArray<f64>> {
    let (rows, mut rng) = (1_000_000, Rng::seed(1));
    let kind = rng.choice(rows, &array![5, 3, 2]).cast::<f64>();
    let height = rng.normal(rows, 160.0, 7.0) + &kind * 9.0;
    let weight = &height * 0.9 - 85.0 + rng.normal(rows, 0.0, 6.0);
    stack(1, &[kind, height, rng.bernoulli(rows, 0.05).if_else(f64::NAN, weight)])?.eval()
}

fn describe_columns(table: &NdArray<f64>) -> ndfuse::Result<()> {
    let known = table.skip_nan();
    println!("missing: {}", table.is_nan().count_nonzero_axis(0).to_host()?);
    println!("mean:    {:.3}\nstd:     {:.3}", known.mean_axis(0), known.std_axis(0, 1.0));
    for q in [0.0, 0.25, 0.5, 0.75, 1.0] {
        println!("{:3}%:    {:.3}", 100.0 * q, known.quantile_axis(0, q));
    }
    Ok(())
}

fn compare_groups(complete: &NdArray<f64>, key: usize) -> ndfuse::Result<()> {
    let (keys, labels) = complete.column(key).unique_inverse()?;
    if keys.len() > MAX_GROUPS {
        println!("\ncolumn {key} has {} different values, which are too many to group by", keys.len());
        return Ok(());
    }
    let groups = complete.grouped(0, &labels, keys.len());
    let (counts, means) = (groups.count(), groups.mean().to_host()?);
    println!("\nmeans by column {key}:");
    for group in 0..keys.len() {
        println!("{:>8} ({} rows): {:.3}", keys[group], counts[group], means.row(group));
    }
    Ok(())
}

fn plot(column: &NdArray<f64>) -> ndfuse::Result<()> {
    let edges = NdArray::linspace(column.min().item()?, column.max().item()?, BINS + 1);
    let counts = column.histogram(&edges);
    let most = counts.max().item()?;
    for (edge, count) in edges.iter()?.zip(counts.iter()?) {
        println!("{edge:>10.3} {count:>9} {}", "#".repeat((50 * count / most) as usize));
    }
    Ok(())
}

fn analyse(table: &NdArray<f64>, key: usize, plotted: Option<usize>) -> Result<(), Box<dyn Error>> {
    let (&[rows, columns @ 1..=usize::MAX], device) = (table.shape(), Device::try_best()?) else {
        return Err(format!("the table must have rows and columns, not shape {:?}", table.shape()).into());
    };
    let plotted = plotted.unwrap_or(columns - 1);
    if key.max(plotted) >= columns {
        return Err(format!("there is no column {}: the table has {columns}", key.max(plotted)).into());
    }
    let table = table.to_device(&device)?;
    println!("{rows} rows and {columns} columns, on {device}");
    describe_columns(&table)?;

    let complete = table.filter(&table.is_finite().all_axis(1))?.eval()?;
    println!("\n{} rows are complete", complete.nrows());
    if !complete.is_empty() {
        compare_groups(&complete, key)?;
        println!("\ncolumn {plotted}:");
        plot(&complete.column(plotted))?;
        println!("\ncorrelations:\n{:.2}", complete.t().corrcoef());
    }
    Ok(())
}

fn main() -> ExitCode {
    let run = || {
        let mut args = std::env::args().skip(1);
        let table = args.next().map_or_else(made_up, NdArray::load_npy_as)?;
        let mut column = || {
            args.next()
                .map(|text| text.parse().map_err(|_| format!("{text} is not the number of a column")))
                .transpose()
        };
        let (key, plotted) = (column()?.unwrap_or(0), column()?);
        ndfuse::checked(|| analyse(&table, key, plotted))
    };
    common::report(run())
}
