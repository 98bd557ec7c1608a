//! Times single operations for `everyday.py`, which has the cases and the peers.
//!
//!     cargo bench --bench everyday -- host top_k:f32:4x1000000:1:10
//!
//! A case is an operation, an element type, a shape, an axis and a parameter. For each it prints the median time in
//! seconds, the launches, and a checksum.

use std::time::Instant;

use ndfuse::fft::{fft, rfft};
use ndfuse::prelude::*;
use ndfuse::{Complex, Float, Mode, Number, Padding, Result, Rng, bf16, concatenate, f16, stack};

struct Case {
    operation: String,
    shape: Vec<usize>,
    axis: usize,
    parameter: usize,
    device: Device,
}

impl Case {
    /// Numbers in [0, 1), as `common.py` makes them.
    fn noise(&self, shape: &[usize], seed: u64) -> Result<NdArray<f64>> {
        let positions =
            NdArray::range(0, shape.iter().product::<usize>() as u64, 1).to_device(&self.device)?;
        let numbers = positions.mapv(|i| {
            let z = (i + (seed << 40)) * 0x9E37_79B9_7F4A_7C15;
            (((z ^ (z >> 31)) * 0xBF58_476D_1CE4_E5B9) >> 11).cast::<f64>() / 2f64.powi(53)
        });
        numbers.reshape(shape)
    }

    fn numbers<T: Float>(&self, shape: &[usize], seed: u64) -> Result<NdArray<T>> {
        self.noise(shape, seed)?.cast::<T>().eval()
    }

    fn labels(&self, len: usize, groups: usize) -> Result<NdArray<i64>> {
        (self.noise(&[len], 3)? * groups as f64).cast::<i64>().eval()
    }

    fn time<T: Number>(&self, work: impl Fn() -> Result<NdArray<T>>) -> Result<String> {
        let once = || -> Result<_> {
            let (launches, start) = (self.device.stats().launches, Instant::now());
            let result = work()?;
            // A result may be a view, as a peer's may.
            ndfuse::eval(&[&result])?;
            self.device.finish()?;
            Ok((start.elapsed().as_secs_f64(), self.device.stats().launches - launches, result))
        };
        let flat = once()?.2.flatten().cast::<Complex<f64>>().abs();
        let checksum =
            (&flat * (NdArray::range(0, flat.len() as i64, 1) % 7 + 1).cast::<f64>()).sum().item()?;
        let (mut times, mut launches) = (Vec::new(), 0);
        while times.len() < 5 || (times.len() < 200 && times.iter().sum::<f64>() < 0.15) {
            let (seconds, count, _) = once()?;
            times.push(seconds);
            launches = count;
        }
        times.sort_by(f64::total_cmp);
        Ok(format!("{} {launches} {checksum:e}", times[times.len() / 2]))
    }

    fn run<T: Float>(&self) -> Result<String> {
        let (shape, axis, p) = (&self.shape[..], self.axis, self.parameter);
        let (x, y) = (self.numbers::<T>(shape, 1)?, || self.numbers::<T>(shape, 2));
        let with_gaps = || x.less(T::lit(0.125)).if_else(T::nan(), &x).eval();
        let edges = |power: i32| {
            NdArray::linspace(0.0f64, 1.0, p + 1).powi(power).cast::<T>().to_device(&self.device)?.eval()
        };
        let z = || (x.cast::<Complex<f32>>() + y()?.cast::<Complex<f32>>() * Complex::I).eval();
        let (two, all_axes) = (T::lit(2.0), Vec::from_iter(0..shape.len()));
        match &self.operation[..] {
            "copy" => self.time(|| Ok(&x + T::one())),
            "convolve" => {
                let mask = self.numbers(&vec![p; shape.len()], 2)?;
                self.time(|| Ok(x.convolve(&mask, Mode::Same)))
            }
            "scatter" => {
                let (places, values) =
                    (NdArray::range(0, p as i64, 1) * (shape[0] / p) as i64, self.numbers(&[p], 2)?);
                let places = places.to_device(&self.device)?.eval()?;
                self.time(|| Ok(x.scatter(0, &places, &values)))
            }
            "scatter_add" | "scatter_add_ordered" | "bincount" | "group_sum" | "group_mean" | "group_max" => {
                let labels = self.labels(shape[axis], p)?;
                match &self.operation[..] {
                    "scatter_add" | "scatter_add_ordered" => {
                        self.time(|| Ok(NdArray::zeros(p).scatter_add(0, &labels, &x)))
                    }
                    "bincount" => self.time(|| Ok(labels.bincount(p))),
                    "group_sum" => self.time(|| Ok(x.grouped(axis, &labels, p).sum())),
                    "group_mean" => self.time(|| Ok(x.grouped(axis, &labels, p).mean())),
                    _ => self.time(|| Ok(x.grouped(axis, &labels, p).max())),
                }
            }
            "histogram" => edges(1).and_then(|edges| self.time(|| Ok(x.histogram(&edges)))),
            "histogram_uneven" => edges(2).and_then(|edges| self.time(|| Ok(x.histogram(&edges)))),
            "stack" => y().and_then(|y| self.time(|| Ok(stack(axis, &[&x, &y, &x])? * two))),
            "concatenate" => y().and_then(|y| self.time(|| Ok(concatenate(axis, &[&x, &y])? * two))),
            "join" => y().and_then(|y| self.time(|| concatenate(axis, &[&x, &y]))),
            "filter" => self.time(|| x.filter(&x.less(T::lit(1.0 / p as f64)))),
            "top_k" => self.time(|| {
                let (values, indices) = x.top_k(axis, p);
                ndfuse::eval(&[&values, &indices]).map(|()| values)
            }),
            "median" => self.time(|| Ok(x.median_axis(axis))),
            "nanmedian" => with_gaps().and_then(|x| self.time(|| Ok(x.skip_nan().median_axis(axis)))),
            "nanmean" => with_gaps().and_then(|x| self.time(|| Ok(x.skip_nan().mean_axis(axis)))),
            "nanstd" => with_gaps().and_then(|x| self.time(|| Ok(x.skip_nan().std_axis(axis, 0.0)))),
            "rolling_mean" => self.time(|| Ok(x.rolling(axis, p).mean())),
            "rolling_max" => self.time(|| Ok(x.rolling(axis, p).max())),
            "rows_dot" => {
                let (rows, matrix) =
                    (self.numbers::<T>(&[p, shape[axis]], 2)?, if axis == 0 { x } else { x.t() });
                self.time(|| Ok(rows.dot(&matrix)))
            }
            "argmax" => self.time(|| Ok(x.argmax_axis(axis))),
            "complex_abs" => z().and_then(|z| self.time(|| Ok(z.abs()))),
            "gemm" => {
                // The parameter's two bits say which operands are transposed.
                let [a, b] = [(x.clone(), 1), (y()?, 2)].map(|(x, bit)| if p & bit == 0 { x } else { x.t() });
                self.time(|| Ok(a.dot(&b)))
            }
            "linear" => {
                let (weights, bias) = (self.numbers::<T>(&[shape[1], p], 2)?, self.numbers::<T>(&[p], 3)?);
                self.time(|| Ok((x.dot(&weights) + &bias).maximum(T::zero())))
            }
            "sort" => self.time(|| Ok(x.sorted(axis))),
            "argsort" => self.time(|| Ok(x.argsort(axis))),
            "unique" => self.time(|| x.unique()),
            "fft" => z().and_then(|z| self.time(|| Ok(fft(&z, &all_axes[..])))),
            "rfft" => x.cast::<f32>().eval().and_then(|x| self.time(|| Ok(rfft(&x, &all_axes[..])))),
            "normal" => self.time(|| Rng::seed(1).normal(shape, T::zero(), T::one()).to_device(&self.device)),
            "nearest" => {
                let centres = self.numbers::<T>(&[p, shape[1]], 2)?;
                self.time(|| Ok((x.insert_axis(1) - &centres).powi(2).sum_axis(2).argmin_axis(1)))
            }
            "pad_max" | "pad_max_stored" | "pad_dot" | "pad_dot_stored" => {
                let weights = self.numbers::<T>(&[p, p, 8], 2)?;
                self.time(|| {
                    let padded = x.pad(&[(p / 2, p / 2)], T::zero());
                    let windows = if self.operation.ends_with("stored") { padded.eval()? } else { padded }
                        .windows((p, p));
                    Ok(if self.operation.contains("max") {
                        windows.max_axis([2, 3])
                    } else {
                        windows.tensordot(&weights, [2, 3], [0, 1])
                    })
                })
            }
            "pad_reflect" => self.time(|| Ok(x.pad_with(&[(p, p)], Padding::Reflect))),
            "layer_norm" => {
                let (scale, shift) = (self.numbers::<T>(&shape[1..], 2)?, self.numbers::<T>(&shape[1..], 3)?);
                self.time(|| {
                    let deviation = (x.var_axis(1, 0.0) + T::lit(1e-5)).sqrt().insert_axis(1);
                    Ok((&x - x.mean_axis(1).insert_axis(1)) / deviation * &scale + &shift)
                })
            }
            "distances" => self.time(|| Ok((x.insert_axis(1) - &x).powi(2).sum_axis(2).sqrt())),
            "gram" => self.time(|| Ok(x.t().dot(&x))),
            "cov" => self.time(|| Ok(if axis == 0 { x.t() } else { x.clone() }.cov(1.0))),
            "logsumexp" => self.time(|| Ok(x.logsumexp(axis))),
            "gradient" => self.time(|| Ok(x.gradient(axis, two))),
            "interp" => {
                let (xp, fp) = (edges(2)?, self.numbers(&[p + 1], 2)?);
                self.time(|| Ok(x.interp(&xp, &fp)))
            }
            "sigmoid" => self.time(|| Ok(x.sigmoid())),
            "erfc" => self.time(|| Ok(x.erfc())),
            other => panic!("no operation is called {other}"),
        }
    }
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let device = Device::find(&arguments.next().unwrap_or("host".into()))?;
    for text in arguments {
        let [operation, dtype, shape, axis, parameter] = text.split(':').collect::<Vec<_>>()[..] else {
            panic!("{text} does not have five fields")
        };
        let number = |text: &str| text.parse::<usize>().expect("a whole number");
        let (operation, shape) = (operation.to_owned(), shape.split('x').map(number).collect());
        let case = Case {
            operation,
            shape,
            axis: number(axis),
            parameter: number(parameter),
            device: device.clone(),
        };
        let line = match dtype {
            "f16" => case.run::<f16>(),
            "bf16" => case.run::<bf16>(),
            "f32" => case.run::<f32>(),
            "f64" => case.run::<f64>(),
            other => panic!("no element type is called {other}"),
        };
        println!("{text} {}", line?);
        device.release_cached_memory();
    }
    Ok(())
}
