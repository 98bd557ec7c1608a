//! Reads a CSV file for `tables.py`, and prints the seconds that it took, the peak of memory and a checksum.
//!
//!     cargo bench --features csv --bench tables -- FILE [COLUMN..]

#[allow(dead_code)]
mod common;

use std::time::Instant;

use ndfuse::NdArray;
use ndfuse::io::{CsvOptions, read_csv};

/// The most memory that the process has had, in kB. Only Linux tells.
fn peak() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

fn main() -> ndfuse::Result<()> {
    let args = common::arguments();
    let Some((path, columns)) = args.split_first() else { return Ok(()) };
    let columns: Vec<&str> = columns.iter().map(String::as_str).collect();
    let started = Instant::now();
    let values = match columns[..] {
        [] => NdArray::<f64>::load_csv(path)?,
        _ => read_csv(std::fs::File::open(path)?, &CsvOptions::default().columns(&columns))?.values,
    };
    println!("{} {} {}", started.elapsed().as_secs_f64(), peak().unwrap_or(0), common::checksum(&values)?);
    Ok(())
}
