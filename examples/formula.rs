//! Applies a formula to .npy files.
//!
//!     cargo run --release --example formula -- 'sqrt(x**2 + y**2)' x=a.npy y=b.npy result.npy
//!
//! Inputs are read as f64, or as complex numbers if any file holds those.

use std::error::Error;
use std::fs::File;
use std::process::ExitCode;

use ndfuse::io::NpyReader;
use ndfuse::prelude::*;
use ndfuse::{Complex, DType, Element, Formula};

fn apply<T: Element>(formula: &Formula, files: &[(&str, &str)], output: &str) -> ndfuse::Result<()> {
    let device = Device::try_best()?;
    let load = |&(_, path): &(&str, &str)| NdArray::<T>::load_npy_as(path)?.to_device(&device);
    let arrays = files.iter().map(load).collect::<ndfuse::Result<Vec<_>>>()?;
    let inputs: Vec<_> = files.iter().map(|file| file.0).zip(&arrays).collect();
    let result = formula.apply(&inputs)?;
    result.save_npy(output)?;
    println!("{result:.4}\nsaved {output}: {:?} of {}, computed on {device}", result.shape(), T::DTYPE);
    Ok(())
}

fn run(args: &[String]) -> Result<(), Box<dyn Error>> {
    const USAGE: &str = "usage: formula FORMULA NAME=INPUT.npy... OUTPUT.npy";
    let [text, inputs @ .., output] = args else { return Err(USAGE.into()) };
    let files: Option<Vec<_>> = inputs.iter().map(|input| input.split_once('=')).collect();
    let files = files.filter(|_| !output.contains('=')).ok_or(USAGE)?;
    let dtype = |path| Some(NpyReader::new(File::open(path).ok()?).ok()?.dtype());
    let is_complex =
        files.iter().any(|file| matches!(dtype(file.1), Some(DType::ComplexF32 | DType::ComplexF64)));
    let apply = if is_complex { apply::<Complex<f64>> } else { apply::<f64> };
    Ok(apply(&Formula::parse(text)?, &files, output)?)
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let Err(error) = run(&args) else { return ExitCode::SUCCESS };
    if let Some(ndfuse::Error::Formula { column, .. }) = error.downcast_ref() {
        eprintln!("{}\n{:>column$}", args[0], "^");
    }
    eprintln!("{error}");
    ExitCode::FAILURE
}
