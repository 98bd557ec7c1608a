//! Times machine-learning work, written the obvious way, on random weights. `ml.py` is the same work in PyTorch
//! and NumPy.
//!
//!     cargo bench --bench ml -- host|opencl [small] [names...]
//!
//! A line is: name, first run in ms, warm median in ms, launches of a warm run, checksum, and notes. Cases share
//! programs, so for one case's own cold start name only that case, and set `NDFUSE_CACHE_DIR=off`.

#[path = "../common/mod.rs"]
mod common;
mod gpt;
mod mlp;
mod resnet;

use std::time::Instant;

use common::{checksum, noise};
use gpt::{Gpt, Style, random_gpt};
use mlp::Mlp;
use ndfuse::prelude::*;
use ndfuse::{Float, Result, f16};
use resnet::conv_block;

/// Numbers between `-bound` and `bound`.
fn uniform(shape: &[usize], bound: f32, seed: u64) -> NdArray<f32> {
    (noise(shape, seed).cast::<f32>() * 2.0 - 1.0) * bound
}

fn integers(len: usize, end: usize, seed: u64) -> NdArray<i64> {
    (noise(&[len], seed) * end as f64).cast()
}

fn programs(device: &Device) -> u64 {
    let stats = device.stats();
    stats.programs_built + stats.programs_loaded
}

/// Times `work`, which does `per` tokens or steps, and prints the checksum that `check` then gives.
fn time<R>(
    name: &str,
    device: &Device,
    per: usize,
    mut work: impl FnMut() -> Result<R>,
    check: impl FnOnce(R) -> Result<f64>,
) -> Result<()> {
    let mut run = || -> Result<_> {
        device.finish()?;
        let (launches, known, start) = (device.stats().launches, programs(device), Instant::now());
        let result = work()?;
        let queued = start.elapsed().as_secs_f64() * 1e3;
        device.finish()?;
        let ms = start.elapsed().as_secs_f64() * 1e3;
        Ok(((ms, queued, device.stats().launches - launches, programs(device) - known), result))
    };
    let (first, result) = run()?;
    let (mut warm, start) = (vec![], Instant::now());
    while warm.len() < 3 || (warm.len() < 21 && start.elapsed().as_secs_f64() < 0.7) {
        warm.push(run()?.0);
    }
    let (late, last) = (warm.iter().map(|w| w.3).sum::<u64>(), warm[warm.len() - 1]);
    warm.sort_by(|a, b| a.0.total_cmp(&b.0));
    let median = warm[warm.len() / 2];
    println!(
        "{name:<22} {:>10.2} {:>10.3} {:>7} {:.9e}  min={:.3} each_of_{per}={:.3} returned={:.3} programs={}+{late}",
        first.0,
        median.0,
        last.2,
        check(result)?,
        warm[0].0,
        median.0 / per as f64,
        median.1,
        first.3
    );
    Ok(())
}

fn gpt_case<T: Float>(name: &str, gpt: &Gpt<T>, small: bool) -> Result<()> {
    let (length, steps) = if small { (128, 16) } else { (512, 64) };
    let prompt: Vec<i64> = (0..length).map(|i| i * 37 % 5000).collect();
    let style = if name.contains("concat") {
        Style::Concat
    } else if name.contains("bucket") {
        Style::Bucket
    } else {
        Style::Slice
    };
    let mut cache = gpt.cache(style);
    // The logits after the prompt and one more token, which unlike the best token change little with rounding.
    let check = |_| {
        let mut cache = gpt.cache(style);
        gpt.forward(&prompt, &mut cache)?;
        checksum(&gpt.forward(&[7], &mut cache)?)
    };
    if name.starts_with("prefill") {
        return time(
            name,
            &gpt.device,
            prompt.len(),
            || {
                cache.len = 0;
                gpt.forward(&prompt, &mut cache)?.argmax().item()
            },
            check,
        );
    }
    let first = gpt.forward(&prompt, &mut cache)?.argmax().item()?;
    let start = (style == Style::Concat).then(|| cache.clone());
    time(
        name,
        &gpt.device,
        steps,
        || {
            if let Some(start) = &start {
                cache = start.clone();
            }
            cache.len = prompt.len();
            let mut token = first;
            for _ in 0..steps {
                token = gpt.forward(&[token], &mut cache)?.argmax().item()?;
            }
            Ok(token)
        },
        check,
    )
}

/// Answers prompts of ever new lengths, and prints the time for each. One that waits for a build stands out.
fn prompts_case(gpt: &Gpt<f32>) -> Result<()> {
    for length in [512, 500, 300, 97, 24, 7, 130, 777, 61, 1000] {
        let (mut cache, start) = (gpt.cache(Style::Slice), Instant::now());
        let mut tokens: Vec<i64> = (0..length).map(|i| i * 37 % 5000).collect();
        for _ in 0..16 {
            tokens = vec![gpt.forward(&tokens, &mut cache)?.argmax().item()?];
        }
        println!("# 16 tokens after a prompt of {length}: {:.0} ms", start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(())
}

/// Ten steps a run. `lazy` reads only each step's loss, as the manual suggests; the others also evaluate the state.
fn mlp_case(name: &str, device: &Device) -> Result<()> {
    let (batch, sizes) =
        if name.contains("tiny") { (64, [64, 128, 128, 10]) } else { (256, [784, 1024, 1024, 10]) };
    let x = uniform(&[batch, sizes[0]], 1.0, 1).to_device(device)?.eval()?;
    let labels = integers(batch, 10, 2).to_device(device)?.eval()?;
    let mut mlp = Mlp::new(&sizes, device)?;
    time(
        name,
        device,
        10,
        || {
            let mut last = 0.0;
            for _ in 0..10 {
                let loss = mlp.step(&x, &labels);
                if !name.contains("lazy") {
                    mlp.eval()?;
                }
                last = loss.item()?;
            }
            Ok(last)
        },
        |loss| Ok(loss.into()),
    )
}

fn conv_case<T: Float>(name: &str, device: &Device, small: bool) -> Result<()> {
    let (n, nhwc, mut seeds) = (if small { 4 } else { 32 }, name.contains("nhwc"), 1..);
    let mut make = |shape: &[usize], bound: f32| {
        uniform(shape, bound, seeds.next().unwrap()).to_device(device)?.cast::<T>().eval()
    };
    let x = make(&if nhwc { [n, 56, 56, 64] } else { [n, 64, 56, 56] }, 1.0)?;
    let w = (0..2)
        .map(|_| make(&if nhwc { [3, 3, 64, 64] } else { [64, 64, 3, 3] }, 0.1))
        .collect::<Result<Vec<_>>>()?;
    let norm =
        (0..4).map(|_| make(if nhwc { &[64] } else { &[64, 1, 1] }, 1.0)).collect::<Result<Vec<_>>>()?;
    time(name, device, n, || conv_block(&x, &w, &norm, nhwc)?.eval(), |y| checksum(&y))
}

/// The 50 largest of each of 64 rows of logits; and sums by key, of 2²⁴ values in 1,000 groups.
fn table_case(name: &str, device: &Device, small: bool) -> Result<()> {
    if name == "topk" {
        let x = uniform(&[if small { 8 } else { 64 }, 50257], 1.0, 1).to_device(device)?.eval()?;
        return time(
            name,
            device,
            1,
            || (-&x).argsort(1).slice(s![.., ..50]).eval(),
            |best| checksum(&x.take_along_axis(1, &best)),
        );
    }
    let n = if small { 1 << 20 } else { 1 << 24 };
    let x = uniform(&[n], 1.0, 1).to_device(device)?.eval()?;
    let keys = integers(n, 1000, 2).to_device(device)?.eval()?;
    time(name, device, 1, || NdArray::zeros(1000).scatter_add(0, &keys, &x).eval(), |sums| checksum(&sums))
}

/// The block's max pool alone; `stored` evaluates the padded array first.
fn pool_case(name: &str, device: &Device, small: bool) -> Result<()> {
    let x = uniform(&[if small { 4 } else { 32 }, 56, 56, 64], 1.0, 1).to_device(device)?.eval()?;
    time(
        name,
        device,
        1,
        || {
            let padded = x.pad(&[(0, 0), (1, 1), (1, 1), (0, 0)], f32::NEG_INFINITY);
            let padded = if name.ends_with("stored") { padded.eval()? } else { padded };
            padded
                .windows((1, 3, 3, 1))
                .slice(s![.., ..;2, ..;2, .., .., .., .., ..])
                .max_axis([4, 5, 6, 7])
                .eval()
        },
        |y| checksum(&y),
    )
}

const CASES: [&str; 17] = [
    "prefill",
    "decode_slice",
    "mlp",
    "conv_nhwc",
    "decode_bucket",
    "pool",
    "pool_stored",
    "topk",
    "groupby",
    "conv_nchw",
    "prefill_f16",
    "decode_bucket_f16",
    "conv_nhwc_f16",
    "decode_concat",
    "mlp_lazy",
    "mlp_tiny",
    "prompts",
];

fn main() -> Result<()> {
    let args = common::arguments();
    let device = Device::find(args.first().map_or("host", String::as_str))?;
    let small = args.iter().any(|a| a == "small");
    let named: Vec<&str> = args.iter().skip(1).map(String::as_str).filter(|a| *a != "small").collect();
    println!("# {}\n# name, first ms, warm median ms, launches, checksum", device.name());
    let (mut single, mut half, start) = (None, None, Instant::now());
    for &name in if named.is_empty() { &CASES[..] } else { &named[..] } {
        let is_half = name.ends_with("f16");
        let result = match name.split('_').next().unwrap() {
            "prefill" | "decode" if is_half => {
                if half.is_none() {
                    half = Some(random_gpt::<f16>(&device, small)?);
                }
                gpt_case(name, half.as_ref().unwrap(), small)
            }
            "prefill" | "decode" => {
                if single.is_none() {
                    single = Some(random_gpt::<f32>(&device, small)?);
                }
                gpt_case(name, single.as_ref().unwrap(), small)
            }
            "prompts" => prompts_case(&random_gpt(&device, small)?),
            "mlp" => mlp_case(name, &device),
            "conv" if is_half => conv_case::<f16>(name, &device, small),
            "conv" => conv_case::<f32>(name, &device, small),
            "pool" => pool_case(name, &device, small),
            "topk" | "groupby" => table_case(name, &device, small),
            _ => panic!("the cases are {CASES:?}"),
        };
        if let Err(error) = result {
            println!("{name:<22} failed: {error}");
        }
    }
    println!("# {:.1} s and {} programs in all", start.elapsed().as_secs_f64(), programs(&device));
    Ok(())
}
