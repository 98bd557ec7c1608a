//! Non-negative matrix factorisation, by Lee and Seung's multiplicative updates.

use std::fmt;
use std::sync::Arc;

use super::{Progress, Stop, magnitude, number};
use crate::layout::check_shape;
use crate::{Error, Float, NdArray, Result, Rng};

/// Up to this binary exponent in the factors, the updates stay in range, and a scaled copy of the matrix is spared.
const MAX_UNSCALED_EXPONENT: i32 = 10;

/// How [`nmf`] runs.
///
/// ```
/// use ndfuse::{array, solvers::NmfOptions};
/// let options = NmfOptions::default()
///     .seed(3)
///     .initial_factors(&array![[1.0], [2.0]], &array![[1.0, 1.0]])
///     .tolerance(0.01)
///     .stagnation(1e-6)
///     .max_iterations(500)
///     .check_every(20)
///     .progress(|iterations, error| println!("{iterations}: {error:.4}"));
/// ```
#[derive(Clone)]
pub struct NmfOptions<T> {
    seed: u64,
    initial_factors: Option<[NdArray<T>; 2]>,
    tolerance: f64,
    stagnation: f64,
    max_iterations: usize,
    check_every: usize,
    progress: Progress,
}

impl<T: Float> Default for NmfOptions<T> {
    fn default() -> Self {
        NmfOptions {
            seed: 0,
            initial_factors: None,
            tolerance: 1e-4,
            stagnation: 1e-5,
            max_iterations: 200,
            check_every: 10,
            progress: None,
        }
    }
}

/// See [`NmfOptions`] for an example of these methods.
impl<T: Float> NmfOptions<T> {
    /// The seed of the random factors to start from: by default 0.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        NmfOptions { seed, ..self }
    }

    /// Factors to start from, instead of random ones. Their zeros stay zero.
    #[must_use]
    pub fn initial_factors(self, w: &NdArray<T>, h: &NdArray<T>) -> Self {
        NmfOptions { initial_factors: Some([w.clone(), h.clone()]), ..self }
    }

    /// Stops at this relative error: by default 10⁻⁴.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        NmfOptions { tolerance, ..self }
    }

    /// Stops when the error falls by less than this share of itself between two checks: by default 10⁻⁵. Zero
    /// turns it off.
    #[must_use]
    pub fn stagnation(self, stagnation: f64) -> Self {
        NmfOptions { stagnation, ..self }
    }

    /// The most updates of both factors: by default 200.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        NmfOptions { max_iterations, ..self }
    }

    /// How many updates to make between checks of the error: by default 10. A check costs about as much as an update.
    #[must_use]
    pub fn check_every(self, iterations: usize) -> Self {
        NmfOptions { check_every: iterations.max(1), ..self }
    }

    /// Sets a callback that is called at each check, with the iterations so far and the relative error.
    #[must_use]
    pub fn progress(self, callback: impl Fn(usize, f64) + Send + Sync + 'static) -> Self {
        NmfOptions { progress: Some(Arc::new(callback)), ..self }
    }
}

/// The result of [`nmf`], which has an example.
#[derive(Clone)]
#[non_exhaustive]
pub struct Nmf<T> {
    /// The left factor, with a column for each component.
    pub w: NdArray<T>,
    /// The right factor, with a row for each component.
    pub h: NdArray<T>,
    /// How many updates were made.
    pub iterations: usize,
    /// `‖V - W H‖ / ‖V‖`, in the Frobenius norm.
    pub relative_error: f64,
    /// Why the solver stopped.
    pub stop: Stop,
}

/// Finds factors without negative elements, of inner length `rank`, whose product is near `v`.
///
/// # Errors
/// If `v` is not a matrix, `rank` is 0, `v` or a given factor has a negative, infinite or NaN element or
/// the wrong shape, or work fails.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::solvers::{NmfOptions, nmf};
/// let factors = nmf(&array![[1.0, 2.0], [3.0, 6.0]], 1, &NmfOptions::default())?;
/// assert_eq!(format!("{:.3}", factors.w.dot(&factors.h).row(1)), "[3.000, 6.000]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn nmf<T: Float>(v: &NdArray<T>, rank: usize, options: &NmfOptions<T>) -> Result<Nmf<T>> {
    let (&[rows, cols], 1..) = (v.shape(), rank) else {
        return Err(Error::shape("nmf", v.shape(), "it takes a matrix, and a rank of at least 1"));
    };
    [[rows, rank], [rank, cols], [rank, rank]]
        .iter()
        .try_for_each(|shape| check_shape("nmf", shape).map(drop))?;
    let v = checked_elements("the matrix", v, [rows, cols])?;
    let given = match &options.initial_factors {
        Some([w, h]) => {
            Some([checked_elements("W", w, [rows, rank])?, checked_elements("H", h, [rank, cols])?])
        }
        None => None,
    };
    // The updates overflow and underflow long before the elements do, so halves are widened, and a matrix
    // far from 1 is scaled by the square of a power of two.
    let exponent = Some(magnitude(&v)?).filter(|&largest| largest > 0.0).map_or(0, libm::ilogb) / 2;
    let root = if exponent.abs() > MAX_UNSCALED_EXPONENT { libm::ldexp(1.0, exponent) } else { 1.0 };
    match size_of::<T>() {
        8 => factorise::<T, f64>(&v, rank, given, root, options),
        _ => factorise::<T, f32>(&v, rank, given, root, options),
    }
}

/// Works in `U`, on factors divided by `root`.
fn factorise<T: Float, U: Float>(
    v: &NdArray<T>,
    rank: usize,
    given: Option<[NdArray<T>; 2]>,
    root: f64,
    options: &NmfOptions<T>,
) -> Result<Nmf<T>> {
    let shrunk = |array: &NdArray<T>| array.cast::<U>() / U::lit(root);
    let v = &match (v as &dyn std::any::Any).downcast_ref::<NdArray<U>>() {
        Some(v) if root == 1.0 => v.clone(),
        _ => (shrunk(v) / U::lit(root)).eval()?,
    };
    let size = number(&v.norm_l2())?;
    let [mut w, mut h] = match given {
        Some(factors) => factors.each_ref().map(shrunk),
        None => {
            // The range is chosen so that the elements of `W H` have the matrix's mean on average.
            let mean = if size > 0.0 { number(&v.mean())? } else { 0.0 };
            let (mut rng, high) = (Rng::seed(options.seed), U::lit(2.0 * (mean / rank as f64).sqrt()));
            [[v.nrows(), rank], [rank, v.ncols()]].map(|shape| rng.uniform(shape, U::zero(), high))
        }
    };
    (w, h) = (w.to_device(&v.device())?.eval()?, h.to_device(&v.device())?.eval()?);

    let (mut iterations, mut previous) = (0, f64::INFINITY);
    loop {
        for _ in 0..options.check_every.min(options.max_iterations - iterations) {
            let updated = rescaled(&h, w.t().dot(v), w.t().dot(&w).dot(&h));
            h = updated.eval()?;
            let updated = rescaled(&w, v.dot(&h.t()), w.dot(&h.dot(&h.t())));
            w = updated.eval()?;
            iterations += 1;
        }
        let gaps = v - w.dot(&h);
        let distance = number(&gaps.norm_l2())?;
        let relative_error = if distance == 0.0 { 0.0 } else { distance / size };
        options.progress.iter().for_each(|progress| progress(iterations, relative_error));
        let stop = match () {
            _ if relative_error <= options.tolerance => Stop::Tolerance,
            _ if !distance.is_finite() => Stop::Breakdown,
            _ if options.stagnation > 0.0 && relative_error > previous * (1.0 - options.stagnation) => {
                Stop::Stagnation
            }
            _ if iterations == options.max_iterations => Stop::IterationLimit,
            _ => {
                previous = relative_error;
                continue;
            }
        };
        let [w, h] = [w, h].map(|factor| (factor * U::lit(root)).cast::<T>());
        return Ok(Nmf { w: w.eval()?, h: h.eval()?, iterations, relative_error, stop });
    }
}

fn rescaled<T: Float>(factor: &NdArray<T>, numerator: NdArray<T>, denominator: NdArray<T>) -> NdArray<T> {
    factor.zip_map((numerator, denominator), |x, (up, down)| {
        down.equal(T::zero()).if_else(T::zero(), x / down * up)
    })
}

/// Evaluates `array`, and checks that it has this shape and only finite elements that are not negative.
fn checked_elements<T: Float>(name: &str, array: &NdArray<T>, shape: [usize; 2]) -> Result<NdArray<T>> {
    if array.shape() != shape {
        return Err(Error::shape("nmf", array.shape(), format!("{name} must have shape {shape:?}")));
    }
    crate::eval(&[array])?;
    let unfit = || !(array.greater_equal(T::zero()) & array.is_finite());
    if unfit().any().item()? {
        let position = unfit().cast::<u8>().argmax().item()? as usize;
        let index = [position / shape[1], position % shape[1]];
        let reason =
            format!("{name} has {} at {index:?}, but must be finite and not negative", array.get(index)?);
        return Err(Error::argument("nmf", reason));
    }
    Ok(array.clone())
}

impl<T> fmt::Debug for NmfOptions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("NmfOptions");
        fields
            .field("tolerance", &self.tolerance)
            .field("max_iterations", &self.max_iterations)
            .finish_non_exhaustive()
    }
}

impl<T: Float> fmt::Debug for Nmf<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Nmf { w, h, iterations, relative_error, stop } = self;
        write!(f, "Nmf({stop:?} after {iterations} iterations, error {relative_error:e}: {w:?}, {h:?})")
    }
}
