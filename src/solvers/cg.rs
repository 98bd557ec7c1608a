//! Conjugate gradients.

use super::operator::{LinearMap, LinearOperator, image};
use super::options::{CgOptions, Solution};
use super::{Stop, magnitude, norm, number};
use crate::{Error, Float, NdArray, Result, eval};

/// Solves `A x = b` for a symmetric positive definite `A`. `b` may have any shape that `A` preserves.
///
/// Failing to converge is not an error: the [`Solution`] says so, and why.
///
/// # Errors
/// If `A` or the initial guess does not suit the shape of `b`, `b` is not finite, or work fails.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::solvers::{CgOptions, cg};
/// let solution = cg(&array![[4.0, 1.0], [1.0, 3.0]], &array![6.0, 7.0], &CgOptions::default())?;
/// assert!(solution.converged && solution.iterations == 2);
/// assert_eq!(format!("{:.6}", solution.x), "[1.000000, 2.000000]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn cg<T: Float>(
    a: &(impl LinearOperator<T> + ?Sized),
    b: &NdArray<T>,
    options: &CgOptions<T>,
) -> Result<Solution<T>> {
    if const { T::DTYPE.is_half() } {
        // The sums would overflow a half.
        let widened = |x: &NdArray<f32>| Ok(a.apply(&x.cast())?.cast());
        return refine::<T, f32, f32>("cg", &|x| a.apply(x), &widened, b, options, 0.0);
    }
    refine::<T, T, T>("cg", &|x| a.apply(x), &|x| a.apply(x), b, options, 0.0)
}

/// Like [`cg`], to the accuracy of `f64`, but iterating in `f32`, which moves less memory.
///
/// Each round works on the `f64` residual in `f32`, until it has shrunk by the
/// [inner tolerance](CgOptions::inner_tolerance) or for 128 iterations. That converges while the condition
/// number is below about 10⁷; otherwise the solver may not, and says so.
///
/// # Errors
/// As for [`cg`].
///
/// ```
/// use ndfuse::array;
/// use ndfuse::solvers::{CgOptions, mixed_precision_cg};
/// let (a, options) = (array![[4.0, 1.0], [1.0, 3.0]], CgOptions::default().tolerance(1e-14));
/// assert!(mixed_precision_cg(&a, &a.cast::<f32>(), &array![1.0, 2.0], &options)?.converged);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn mixed_precision_cg(
    a: &(impl LinearOperator<f64> + ?Sized),
    a_f32: &(impl LinearOperator<f32> + ?Sized),
    b: &NdArray<f64>,
    options: &CgOptions<f64>,
) -> Result<Solution<f64>> {
    let (a, a_f32) = (|x: &NdArray<f64>| a.apply(x), |x: &NdArray<f32>| a_f32.apply(x));
    refine::<f64, f32, f64>("mixed_precision_cg", &a, &a_f32, b, options, options.inner_tolerance)
}

/// The most iterations in a narrower type before the true residual is recomputed, since the recurrence's estimate of it
/// drifts.
const NARROW_ROUND: usize = 128;
/// The estimate has drifted if it differs from the true residual by more than this share of that residual's norm.
const MAX_DRIFT: f64 = 0.5;
/// The solver has stagnated if more than this share of the residual is left from one restart to the next.
const STALLED: f64 = 0.99;

/// Iterative refinement: corrects `x` by solves in `U` until the true residual is small enough. The iteration only
/// estimates the residual, so even in one precision a second round may be needed. `W` is the wider of `T` and `U`.
fn refine<T: Float, U: Float, W: Float>(
    operation: &'static str,
    a: LinearMap<'_, T>,
    inner: LinearMap<'_, U>,
    b: &NdArray<T>,
    options: &CgOptions<T>,
    inner_tolerance: f64,
) -> Result<Solution<T>> {
    let (tolerance, (size, mut x)) = (options.tolerance, options.start(operation, b)?);
    if !(0.0..1.0).contains(&inner_tolerance) {
        return Err(Error::argument(
            operation,
            format!("the inner tolerance is {inner_tolerance}, but must lie in 0..1"),
        ));
    }
    let inner = |x: &NdArray<U>| image(operation, inner, x);
    let (precondition, limit) = (|r: &NdArray<U>| options.precondition(operation, r), options.limit(b.len()));
    let (mut iterations, mut previous, mut broke_down) = (0, f64::INFINITY, false);
    let round = if size_of::<U>() < size_of::<T>() { NARROW_ROUND } else { usize::MAX };
    // The last round's estimate of the residual, its search direction, and the scale of both.
    let mut last: Option<([NdArray<U>; 2], f64)> = None;
    loop {
        let residual = (b - image(operation, a, &x)?).eval()?;
        let left = norm(&residual)?;
        let relative_residual = if left == 0.0 { 0.0 } else { left / size };
        // A restart loses the conjugacy of the search directions, so it is done only when the estimate has drifted.
        if let Some(([estimate, _], scale)) = &last
            && norm(&(&residual - estimate.cast::<T>() * T::lit(*scale)))? > MAX_DRIFT * left
        {
            last = None;
        }
        let stop = match () {
            _ if relative_residual <= tolerance => Some(Stop::Tolerance),
            _ if broke_down || !left.is_finite() => Some(Stop::Breakdown),
            _ if iterations >= limit => Some(Stop::IterationLimit),
            _ => (last.is_none() && left > STALLED * previous).then_some(Stop::Stagnation),
        };
        if let Some(stop) = stop {
            return Solution::new(&x.to_device(&residual.device())?, iterations, relative_residual, stop);
        }

        let scale = magnitude(&residual)?;
        let goal = (tolerance / relative_residual).max(inner_tolerance);
        let mut state =
            Iteration::<U, W>::new((residual / T::lit(scale)).cast(), &inner, &precondition, goal)?;
        match last.take() {
            Some(([_, direction], earlier)) => state.resume(direction * U::lit(earlier / scale))?,
            None if iterations > 0 => previous = left,
            None => {}
        }
        let most = round.min(limit - iterations);
        let check_every = if state.r.device().is_host() { 1 } else { options.check_every };
        let (mut done, mut is_running) = (0, true);
        while is_running && done < most {
            (0..check_every.min(most - done)).try_for_each(|_| state.step())?;
            (done, is_running) = (state.count.item()? as usize, state.is_running.item()?);
            if let Some(progress) = &options.progress {
                progress(iterations + done, number(&state.squares)?.sqrt() * scale / size);
            }
        }
        // A goal that rounds to the starting residual is met even if the first step fails.
        broke_down = done == 0 || (!is_running && !state.squares.less_equal(&state.goal).item()?);
        x = (x.cast::<W>() + state.x * W::lit(scale)).cast();
        (x, iterations) = (x.eval()?, iterations + done);
        last = Some(([state.r, state.p], scale));
    }
}

/// One run of conjugate gradients from zero. Its scalars stay on the device, and steps that are queued after it has
/// stopped change nothing.
struct Iteration<'a, T, W> {
    a: LinearMap<'a, T>,
    precondition: LinearMap<'a, T>,
    /// Rounding `x` is the main cause of drift between the true residual and `r`, so it may have a wider type.
    x: NdArray<W>,
    r: NdArray<T>,
    p: NdArray<T>,
    /// `squares` is `r · r`, `rho` is the product of `r` with the preconditioned `r`, and `goal` is the value of
    /// `squares` to stop at.
    squares: NdArray<T>,
    rho: NdArray<T>,
    goal: NdArray<T>,
    count: NdArray<u64>,
    is_running: NdArray<bool>,
}

impl<'a, T: Float, W: Float> Iteration<'a, T, W> {
    /// Starts a run that is to shrink the residual `r` by `factor`.
    fn new(r: NdArray<T>, a: LinearMap<'a, T>, precondition: LinearMap<'a, T>, factor: f64) -> Result<Self> {
        let r = r.eval()?;
        let p = precondition(&r)?.eval()?;
        let (squares, rho) = ((&r * &r).sum(), (&r * &p).sum());
        // The goal has a floor, below which the estimate of the residual means nothing and would underflow in the end.
        let goal = (&squares * T::lit(factor * factor).max(T::epsilon().powi(3))).eval()?;
        let (x, count, is_running) = (NdArray::zeros(r.shape()), NdArray::scalar(0), NdArray::scalar(true));
        Ok(Iteration { a, precondition, x, r, p, squares, rho, goal, count, is_running })
    }

    /// Continues with an earlier round's search direction, corrected so that its product with the new residual is
    /// `rho`.
    fn resume(&mut self, direction: NdArray<T>) -> Result<()> {
        let lacking = (&self.r * (&self.p - &direction)).sum() / &self.rho;
        self.p = (direction + lacking * &self.p).eval()?;
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        let image = (self.a)(&self.p)?.eval()?;
        let curvature = (&self.p * &image).sum();
        let is_sound = |value: &NdArray<T>| value.greater(T::zero()) & value.is_finite();
        let moves = &self.is_running & is_sound(&curvature) & is_sound(&self.rho);
        let alpha = &self.rho / curvature;
        self.count += moves.cast::<u64>();
        eval(&[&moves, &alpha, &self.count])?;

        self.r = moves.if_else(&self.r - &alpha * image, &self.r);
        self.r.eval()?;
        let z = (self.precondition)(&self.r)?;
        let rho = (&self.r * &z).sum();
        self.squares = (&self.r * &self.r).sum();
        self.is_running = &moves & self.squares.greater(&self.goal);
        let beta = &rho / std::mem::replace(&mut self.rho, rho.clone());
        eval(&[&self.squares, &self.rho, &beta, &self.is_running])?;

        self.x = moves.if_else(&self.x + alpha.cast::<W>() * self.p.cast::<W>(), &self.x);
        self.p = moves.if_else(z + beta * &self.p, &self.p);
        eval(&[&self.x, &self.p])
    }
}
