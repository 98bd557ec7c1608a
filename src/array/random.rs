//! Random arrays, whose elements are functions of their positions.

use std::sync::Arc;

use super::element::erase;
use super::make::generated;
use super::trace::{Term, trace};
use super::{Expr, Float, Integer, NdArray, Real, stack, unreadable};
use crate::dtype::DType;
use crate::error::Error;
use crate::graph::{Action, Arg, Work};
use crate::layout::IntoShape;
use crate::op::{Op, random};

/// For a range of up to this many integers, 64 random bits keep the bias within one part in 2³².
const MAX_NARROW_RANGE: u64 = 1 << 32;

/// A source of random arrays.
///
/// Elements come from the counter-based generator Philox4x32-10, in the kernel that uses them, so a random array takes
/// no memory unless it is evaluated itself. A seed gives the same numbers on every device and at any number of threads.
/// Only on a device without correctly rounded `f32` division and square root may normal and exponential numbers differ
/// in their last bits. The generator is not for cryptography.
///
/// ```
/// let mut rng = ndfuse::Rng::seed(7);
/// let (x, y) = (rng.uniform(100_000, 0.0f32, 1.0), rng.uniform(100_000, 0.0f32, 1.0));
/// let inside = x.hypot(y).less(1.0).cast::<f32>().mean().item()?;
/// assert!((4.0 * inside - std::f32::consts::PI).abs() < 0.02);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rng {
    seed: u64,
    /// The number of arrays made so far, which is also the number of the next array's stream.
    calls: u64,
}

/// One array's endless sequence of random bits.
#[derive(Clone, Copy)]
struct RandomStream {
    number: u64,
    key: u64,
}

impl RandomStream {
    /// The 64-bit word at `index` in the stream.
    fn long(self, index: Expr<u64>) -> Expr<u64> {
        Expr::apply(Op::Philox, &[index.term(), Expr::from(self.number).term(), Expr::from(self.key).term()])
    }

    /// The 32-bit word at `index` in the stream. Each [`long`](Self::long) supplies two, the low half first.
    fn word(self, index: Expr<u64>) -> Expr<u32> {
        let (long, one) = (self.long(index >> Expr::fixed(1u64)), Expr::fixed(1u64));
        (index & one).cast::<bool>().if_else((long >> Expr::fixed(32u64)).cast::<u32>(), long.cast::<u32>())
    }

    fn two_longs(self, index: Expr<u64>) -> [Expr<u64>; 2] {
        let (first, one) = (index << Expr::fixed(1u64), Expr::fixed(1u64));
        [self.long(first), self.long(first | one)]
    }
}

/// A uniform number in `[0, 1)`, as a multiple of 2⁻²⁴.
fn fraction(bits: Expr<u32>) -> Expr<f32> {
    (bits >> Expr::fixed(8u32)).cast::<i32>().cast::<f32>() * 2f32.powi(-24)
}

/// A uniform number in `(0, 1]`. It keeps all 32 bits near zero, where its logarithm gives a distribution's tail.
fn above_zero(bits: Expr<u32>) -> Expr<f32> {
    (bits.cast::<f32>() + 0.5) * 2f32.powi(-32)
}

/// Each weight times `2^exponent`, computed in `F` and truncated to an integer.
fn scaled<T: Real, F: Float>(weights: &NdArray<T>, exponent: i32) -> NdArray<u64> {
    weights.mapv(|x| Expr::<F>::apply(Op::Scale, &[x.cast::<F>().term(), Expr::from(exponent).term()]).cast())
}

/// A uniform number in `[0, 1)`, as a multiple of 2⁻⁵³.
fn long_fraction(bits: Expr<u64>) -> Expr<f64> {
    (bits >> Expr::fixed(11u64)).cast::<i64>().cast::<f64>() * 2f64.powi(-53)
}

/// Maps `[0, 1)` to the range from `low` to `high`, even where `high - low` overflows.
fn stretch<F: Float>(fraction: Expr<F>, low: F, high: F) -> Expr<F> {
    if (high - low).is_finite() {
        return fraction * (high - low) + low;
    }
    let two = F::lit(2.0);
    stretch(fraction, low / two, high / two) * two
}

/// The largest float below `value`, which must be finite.
fn next_down<T: Float>(value: T) -> Expr<T> {
    let mut scalar = erase(if value.is_zero() { T::neg_zero() } else { value });
    scalar.parts[0] = if value > T::zero() { scalar.parts[0] - 1 } else { scalar.parts[0] + 1 };
    Expr::new(Term::Constant(scalar))
}

/// The Box–Muller transform of `size` in `(0, 1]` and `turn` in `[0, 1)`.
fn gaussian<F: Float>(size: Expr<F>, turn: Expr<F>, mean: F, std: F) -> Expr<F> {
    Expr::<F>::apply(Op::BoxMuller, &[size.term(), turn.term()]) * std + mean
}

fn convert<T: Float, F: Float>(value: T) -> F {
    F::lit(value.to_f64().expect("a float fits f64"))
}

impl Rng {
    /// A generator whose arrays depend only on `seed` and on how many it has made before. See the
    /// [example](Rng).
    #[must_use]
    pub fn seed(seed: u64) -> Rng {
        Rng { seed, calls: 0 }
    }

    #[track_caller]
    fn generate<T: super::Element>(
        &mut self,
        operation: &'static str,
        shape: &[usize],
        problem: Option<String>,
        element: impl Fn(RandomStream, Expr<u64>) -> Expr<T>,
    ) -> NdArray<T> {
        let stream = RandomStream { number: self.calls, key: self.seed };
        self.calls = self.calls.wrapping_add(1);
        let view = match problem {
            Some(reason) => Err(Error::argument(operation, reason)),
            None => {
                // The position is a `u64` from the start. With no cast in between, a compiler can see that neighbouring
                // elements share a Philox block.
                let function =
                    trace(&[DType::U64], None, &|terms| vec![element(stream, Expr::new(terms[0])).term()]);
                let work = Work::new(Action::Call(Arc::new(function), 0), [Arg::Position(DType::U64, None)]);
                generated(operation, T::DTYPE, shape, work)
            }
        };
        NdArray::or_raise(view, &[])
    }

    /// Uniformly distributed numbers from `low` up to `high`. `high` itself never occurs unless it equals `low`.
    ///
    /// # Panics
    /// If a bound is not finite, `high` is below `low`, or the shape is past the limits.
    ///
    /// ```
    /// let x = ndfuse::Rng::seed(1).uniform::<f32>((20, 30), -1.0, 1.0);
    /// assert!(x.abs().max().item()? <= 1.0);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn uniform<T: Float>(&mut self, shape: impl IntoShape, low: T, high: T) -> NdArray<T> {
        let is_range = low.is_finite() && high.is_finite() && low <= high;
        let problem = (!is_range).then(|| format!("{low} to {high} is not a finite, rising range"));
        self.generate("uniform", &shape.dims(), problem, |stream, i| {
            let value: Expr<T> = match T::DTYPE {
                DType::F64 => stretch(long_fraction(stream.long(i)), convert(low), convert(high)).cast(),
                _ => stretch(fraction(stream.word(i)), convert(low), convert(high)).cast(),
            };
            // Rounding may have reached the bound.
            value.minimum(if low < high { next_down(high) } else { high.into() })
        })
    }

    /// Normally distributed numbers.
    ///
    /// # Panics
    /// If `mean` or `std` is not finite, `std` is negative, or the shape is past the limits.
    ///
    /// ```
    /// let x = ndfuse::Rng::seed(1).normal::<f64>(10_000, 5.0, 2.0);
    /// assert!((x.std(0.0).item()? - 2.0).abs() < 0.05);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn normal<T: Float>(&mut self, shape: impl IntoShape, mean: T, std: T) -> NdArray<T> {
        let is_valid = mean.is_finite() && std.is_finite() && std >= T::zero();
        let problem =
            (!is_valid).then(|| format!("the mean {mean} and std {std} must be finite, and std at least 0"));
        self.generate("normal", &shape.dims(), problem, |stream, i| {
            if T::DTYPE == DType::F64 {
                let [size, turn] = stream.two_longs(i).map(long_fraction);
                return gaussian(1.0 - size, turn, convert(mean), convert(std)).cast();
            }
            let bits = stream.long(i);
            let size = above_zero(bits.cast());
            gaussian(size, fraction((bits >> Expr::fixed(32u64)).cast()), convert(mean), convert(std)).cast()
        })
    }

    /// Integers from `low` up to but not including `high`, equally likely to within one part in 2³².
    ///
    /// # Panics
    /// Unless `low < high`, or if the shape is past the limits.
    ///
    /// ```
    /// let dice = ndfuse::Rng::seed(1).integers::<u8>(1000, 1, 7);
    /// assert_eq!((dice.min().item()?, dice.max().item()?), (1, 6));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn integers<T: Integer>(&mut self, shape: impl IntoShape, low: T, high: T) -> NdArray<T> {
        let problem = (low >= high).then(|| format!("there is no integer from {low} up to {high}"));
        let [first, end] = [low, high].map(|bound| bound.to_i128().expect("an integer fits i128"));
        self.generate("integers", &shape.dims(), problem, |stream, i| {
            let count = (end - first) as u64;
            let scaled =
                |bits: Expr<u64>| Expr::<u64>::apply(Op::MulHigh, &[bits.term(), Expr::from(count).term()]);
            if count <= MAX_NARROW_RANGE {
                return scaled(stream.long(i)).cast::<T>() + low;
            }
            // A wider range needs a 128-bit fraction to keep the bias as small.
            let [coarse, fine] = stream.two_longs(i);
            let rest = coarse * count;
            (scaled(coarse) + (rest + scaled(fine)).less(rest).cast::<u64>()).cast::<T>() + low
        })
    }

    /// Exponentially distributed numbers, whose mean is `1 / rate`.
    ///
    /// # Panics
    /// Unless `rate` is finite and above 0, or if the shape is past the limits.
    ///
    /// ```
    /// let waits = ndfuse::Rng::seed(1).exponential::<f64>(10_000, 4.0);
    /// assert!((waits.mean().item()? - 0.25).abs() < 0.01);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn exponential<T: Float>(&mut self, shape: impl IntoShape, rate: T) -> NdArray<T> {
        let problem = (!rate.is_finite() || rate <= T::zero())
            .then(|| format!("the rate {rate} must be finite and above 0"));
        self.generate("exponential", &shape.dims(), problem, |stream, i| match T::DTYPE {
            DType::F64 => ((1.0 - long_fraction(stream.long(i))).ln().abs() / convert::<T, f64>(rate)).cast(),
            _ => (above_zero(stream.word(i)).ln().abs() / convert::<T, f32>(rate)).cast(),
        })
    }

    /// Elements that are each true with probability `p`.
    ///
    /// # Panics
    /// Unless `p` is from 0 to 1, or if the shape is past the limits.
    ///
    /// ```
    /// let kept = ndfuse::Rng::seed(1).bernoulli(10_000, 0.9);
    /// assert!((8900..9100).contains(&kept.count_nonzero().item()?));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn bernoulli(&mut self, shape: impl IntoShape, p: f64) -> NdArray<bool> {
        let problem = (!(0.0..=1.0).contains(&p)).then(|| format!("p is {p}, but must be from 0 to 1"));
        self.generate("bernoulli", &shape.dims(), problem, |stream, i| {
            (stream.long(i) >> Expr::fixed(1u64)).less((p * 2f64.powi(63)) as u64)
        })
    }

    /// Indices into `weights`, each drawn with a probability in proportion to its weight. The weights need not add up
    /// to 1, and an index of weight 0 is never drawn. The weights are computed now, to check them, and the result is on
    /// their device.
    ///
    /// # Panics
    /// Unless `weights` is a vector of finite numbers, none below 0 and some above; or if the shape is past the limits.
    ///
    /// ```
    /// let draws = ndfuse::Rng::seed(1).choice(10_000, &ndfuse::array![1.0, 0.0, 3.0]).bincount(3).to_vec()?;
    /// assert!(draws[1] == 0 && (7350..7650).contains(&draws[2]));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    #[doc(alias = "multinomial", alias = "categorical")]
    pub fn choice<T: Real>(&mut self, shape: impl IntoShape, weights: &NdArray<T>) -> NdArray<i64> {
        let bits = self.generate("choice", &shape.dims(), None, RandomStream::long);
        weights.compose("choice", &[&bits.view], || {
            let (1, len @ 1..) = (weights.ndim(), weights.len()) else {
                return Err(Error::shape(
                    "choice",
                    weights.shape(),
                    "the weights must be a vector of at least one",
                ));
            };
            let [least, most] = match stack(0, &[weights.min(), weights.max()])?.to_vec() {
                Ok(ends) => [0, 1].map(|end| ends[end].to_f64().expect("a real number fits f64")),
                Err(error) => return Ok(NdArray::new(unreadable(error, DType::I64, bits.shape()))),
            };
            if !(least >= 0.0 && most > 0.0 && most.is_finite()) {
                let reason = format!(
                    "the weights are from {least} to {most}, but must be finite, none below 0 and some above"
                );
                return Err(Error::argument("choice", reason));
            }
            // The weights are scaled to integers, so that their running sum is exact and does not move at a weight of
            // 0.
            let exponent = 62 - len.ilog2() as i32 - libm::frexp(most).1;
            let shares = if T::DTYPE == DType::F64 {
                scaled::<T, f64>(weights, exponent)
            } else {
                scaled::<T, f32>(weights, exponent)
            };
            let ends = shares.cumsum(0);
            let places = bits.zip_map(ends.index_axis(0, len - 1), |bits, total| {
                Expr::<u64>::apply(Op::MulHigh, &[bits.term(), total.term()])
            });
            Ok(ends.searchsorted_right(&places))
        })
    }

    /// The numbers from 0 to `n - 1` in a random order.
    ///
    /// # Panics
    /// If `n` overflows `isize`.
    ///
    /// ```
    /// let mut order = ndfuse::Rng::seed(1).permutation(5).to_vec()?;
    /// order.sort();
    /// assert_eq!(order, [0, 1, 2, 3, 4]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn permutation(&mut self, n: usize) -> NdArray<i64> {
        self.generate("permutation", &[n], None, |RandomStream { number, key }, i| {
            let [n, key] = [n as u64, random::philox(0, number, key)].map(|value| Expr::from(value).term());
            Expr::<u64>::apply(Op::Shuffle, &[i.term(), n, key]).cast()
        })
    }
}
