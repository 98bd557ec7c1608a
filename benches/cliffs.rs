//! Plain operations at awkward shapes and types, to show that speed does not depend on lucky ones.
//!
//!     cargo bench --bench cliffs [-- WORD...]    # only the cases whose names hold all the words
//!
//! On a GPU a figure is the bandwidth reached, as a share of a copy's. On the host it is our time over ndarray's.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ndarray::{ArrayD, ArrayViewD, Axis, LinalgScalar, Slice};
use ndfuse::{Complex, Device, NdArray, Number, SliceElem, f16};

/// The least share of a copy's bandwidth on a GPU, and the most of ndarray's time on the host.
const TARGETS: (f64, f64) = (0.6, 1.0);

struct Operation<T: Number> {
    name: &'static str,
    /// How many of `x` and `y` it reads in full.
    reads: usize,
    ours: fn(&NdArray<T>, &NdArray<T>) -> NdArray<T>,
    theirs: fn(ArrayViewD<'_, T>, ArrayViewD<'_, T>) -> ArrayD<T>,
}

fn last<T>(x: &ArrayViewD<'_, T>) -> Axis {
    Axis(x.ndim() - 1)
}

#[rustfmt::skip]
fn operations<T: Number + LinalgScalar>() -> [Operation<T>; 11] {
    let operation = |name, reads, ours, theirs| Operation { name, reads, ours, theirs };
    [
        operation("map", 1, |x, _| x * x + x, |x, _| x.mapv(|v| v * v + v)),
        operation("add", 2, |x, y| x + y, |x, y| &x + &y),
        operation("add_row", 1, |x, y| x + y.index_axis(0, 0), |x, y| &x + &y.index_axis(Axis(0), 0)),
        operation("add_col", 1, |x, y| x + y.index_axis(-1, 0).insert_axis(-1), |x, y| &x + &y.slice_axis(last(&y), (..1).into())),
        operation("flip", 1, |x, _| x.flip(-1), |x, _| x.slice_axis(last(&x), Slice::new(0, None, -1)).as_standard_layout().into_owned()),
        operation("transpose", 1, |x, _| x.t(), |x, _| x.t().as_standard_layout().into_owned()),
        operation("sum", 1, |x, _| x.sum(), |x, _| ndarray::arr0(x.sum()).into_dyn()),
        operation("sum_last", 1, |x, _| x.sum_axis(-1), |x, _| x.sum_axis(last(&x))),
        operation("sum_first", 1, |x, _| x.sum_axis(0), |x, _| x.sum_axis(Axis(0))),
        operation("centre", 1, |x, _| x - x.sum_axis(-1).insert_axis(-1), |x, _| &x - &x.sum_axis(last(&x)).insert_axis(last(&x))),
        operation("cumsum", 1, |x, _| x.cumsum(-1), |x, _| {
            let mut sums = x.to_owned();
            sums.accumulate_axis_inplace(last(&x), |&before, sum| *sum += before);
            sums
        }),
    ]
}

/// The median time of a call, once warm.
fn seconds<R>(mut call: impl FnMut() -> R) -> f64 {
    let mut timed = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(call())));
        start.elapsed() / calls
    };
    timed(1);
    let once = timed(1).max(Duration::from_nanos(100));
    let calls = (Duration::from_micros(500).div_duration_f64(once) as u32).max(1);
    let mut samples: Vec<Duration> =
        (0..if once.as_millis() < 20 { 21 } else { 3 }).map(|_| timed(calls)).collect();
    samples.sort();
    samples[samples.len() / 2].as_secs_f64()
}

struct Survey {
    device: Device,
    words: Vec<String>,
    /// Bytes per second.
    copy_speed: f64,
    misses: usize,
}

impl Survey {
    fn time<T: Number>(&self, work: impl Fn() -> NdArray<T>) -> f64 {
        seconds(|| (work().eval().unwrap(), self.device.finish().unwrap()))
    }

    /// Prints a row of figures for arrays of `shape`, which start `margin` elements into each axis of stored ones.
    fn row<T: Number + LinalgScalar>(&mut self, name: &str, shape: &[usize], margin: usize) {
        let is_chosen = |case: &str| self.words.iter().all(|word| format!("{name} {case}").contains(word));
        if !operations::<T>().iter().any(|operation| is_chosen(operation.name)) {
            return;
        }
        // Mostly zeros, so that sums are exact in every type and order.
        let stored: Vec<usize> = shape.iter().map(|len| len + margin).collect();
        let [x, y] = [1, 2].map(|seed| {
            let rarity = stored.iter().product::<usize>() as i32 / 200 + 2;
            let ones = ndfuse::Rng::seed(seed).integers(&stored[..], 0, rarity).equal(0).cast::<T>();
            ones.to_device(&self.device).unwrap().eval().unwrap()
        });
        let inner = |x: &NdArray<T>| x.slice(&vec![SliceElem::from(margin..); shape.len()]);
        let plain = [&x, &y].map(|x| ArrayD::from_shape_vec(&stored[..], x.to_vec().unwrap()).unwrap());
        let [plain_x, plain_y] = plain.each_ref().map(|x| x.slice_each_axis(|_| (margin..).into()));
        let (x, y) = (inner(&x), inner(&y));

        print!("| {name} |");
        for Operation { name: case, reads, ours, theirs } in operations::<T>() {
            if !is_chosen(case) {
                print!(" |");
                continue;
            }
            let result = ours(&x, &y).eval().unwrap();
            let (figure, is_met) = if self.device.is_host() {
                let theirs = || theirs(plain_x.view(), plain_y.view());
                assert!(result.iter().unwrap().eq(theirs()), "{name} {case} is wrong");
                let ratio = self.time(|| ours(&x, &y)) / seconds(theirs);
                (ratio, ratio <= TARGETS.1)
            } else {
                let expected =
                    ours(&x.to_host().unwrap(), &y.to_host().unwrap()).to_device(&self.device).unwrap();
                assert!(result.equal(&expected).all().item().unwrap(), "{name} {case} is wrong");
                let bytes = (reads * x.len() + result.len()) * size_of::<T>();
                let share = bytes as f64 / self.time(|| ours(&x, &y)) / self.copy_speed;
                (share, share >= TARGETS.0)
            };
            print!(" {0}{figure:.2}{0} |", if is_met { "" } else { "**" });
            self.misses += usize::from(!is_met);
        }
        println!();
    }
}

fn main() {
    let (device, words) =
        (Device::try_best().unwrap(), std::env::args().skip(1).filter(|word| word != "--bench"));
    let mut survey = Survey { device, words: words.collect(), copy_speed: 0.0, misses: 0 };
    let (n, prime, rank_6) = match survey.device.is_host() {
        true => (2048, 2039, [12, 13, 11, 14, 12, 13]),
        false => (8192, 8191, [20, 21, 19, 22, 20, 19]),
    };
    let x = NdArray::<f32>::ones((n, n)).to_device(&survey.device).unwrap().eval().unwrap();
    survey.copy_speed = 8.0 * x.len() as f64 / survey.time(|| &x + 1.0);
    println!("{}; a copy moves {:.0} GB/s\n", survey.device, survey.copy_speed / 1e9);
    let names = operations::<f32>().map(|operation| format!(" `{}` |", operation.name));
    println!("| Arrays |{}\n|---|{}", names.concat(), "---|".repeat(names.len()));

    survey.row::<f32>("square", &[n, n], 0);
    survey.row::<f32>("prime sides", &[prime, prime], 0);
    survey.row::<f32>("unaligned slice", &[n, n], 1);
    survey.row::<f32>("last axis of 3", &[n * n / 3, 3], 0);
    survey.row::<f32>("last axis of 20", &[n * n / 20, 20], 0);
    survey.row::<f32>("rank 6", &rank_6, 0);
    survey.row::<u8>("u8", &[2 * n, 2 * n], 0);
    survey.row::<u8>("u8, odd sides", &[2 * n - 1, 2 * n - 1], 0);
    survey.row::<u8>("u8, unaligned slice", &[2 * n, 2 * n], 1);
    survey.row::<f16>("f16", &[2 * n, n], 0);
    survey.row::<f16>("f16, odd sides", &[2 * n - 1, n - 1], 0);
    survey.row::<f64>("f64", &[n / 2, n], 0);
    survey.row::<Complex<f32>>("complex", &[n / 2, n], 0);
    // Smaller arrays do not fill a GPU.
    for (power, shape) in
        [(3, [25, 40]), (4, [100, 100]), (5, [250, 400]), (6, [1000, 1000]), (7, [2500, 4000])]
    {
        if survey.device.is_host() {
            survey.row::<f32>(&format!("10^{power} elements"), &shape, 0);
        }
    }
    println!("\n{} miss their target, and are in bold", survey.misses);
}
