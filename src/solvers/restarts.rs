//! The outer loop of GMRES and BiCGSTAB, which only estimate their residual. It restarts them from the true one.

use super::operator::{LinearMap, LinearOperator, image};
use super::options::{KrylovOptions, Solution};
use super::{Stop, Summed, norm};
use crate::{Float, NdArray, Number, Result};

/// The input for one run of a method, which starts from zero with a residual of norm 1.
pub(super) struct Round<'a, T> {
    pub a: LinearMap<'a, T>,
    pub precondition: LinearMap<'a, T>,
    pub residual: NdArray<T>,
    /// The norm to bring the residual down to, and the most iterations for that.
    pub goal: f64,
    pub most: usize,
    /// A callback that is given the round's iterations so far, and the residual's norm.
    pub report: &'a dyn Fn(usize, f64),
}

/// What a round has found.
pub(super) struct Correction<T> {
    pub x: NdArray<T>,
    pub iterations: usize,
    pub broke_down: bool,
}

/// A round that leaves more than this share of the residual has made no progress.
const STALLED: f64 = 0.9999;

/// Corrects `x` by rounds of `method`, and judges only by the true residual. A correction that does not lower it is
/// discarded.
pub(super) fn solve<T: Float>(
    operation: &'static str,
    a: &(impl LinearOperator<T> + ?Sized),
    b: &NdArray<T>,
    options: &KrylovOptions<T>,
    method: impl Fn(Round<'_, Summed<T>>) -> Result<Correction<Summed<T>>>,
) -> Result<Solution<T>> {
    let ((size, mut x), limit) = (options.start(operation, b)?, options.limit(b.len()));
    let residual_of = |x: &NdArray<T>| {
        let residual = (b - image(operation, &|x| a.apply(x), x)?).eval()?;
        norm(&residual).map(|left| (residual, left))
    };
    let ((mut residual, mut left), mut iterations, mut halt) = (residual_of(&x)?, 0, None);
    loop {
        let relative = if left == 0.0 { 0.0 } else { left / size };
        let stop = match () {
            _ if relative <= options.tolerance => Some(Stop::Tolerance),
            _ if !left.is_finite() => Some(Stop::Breakdown),
            _ if iterations >= limit && halt != Some(Stop::Breakdown) => Some(Stop::IterationLimit),
            _ => halt,
        };
        if let Some(stop) = stop {
            return Solution::new(&x.to_device(&residual.device())?, iterations, relative, stop);
        }
        let correction = method(Round {
            a: &|x| Ok(image(operation, &|x| a.apply(x), &x.cast())?.cast()),
            precondition: &|r| options.precondition(operation, r),
            residual: (residual.cast::<Summed<T>>() / Summed::<T>::lit(left)).eval()?,
            // Below the machine epsilon, the estimate of the residual means nothing.
            goal: (options.tolerance / relative).max(T::epsilon().to_f64().expect("a float fits f64")),
            most: limit - iterations,
            report: &|done, length| options.report(iterations + done, length * relative),
        })?;
        let corrected = (x.cast::<Summed<T>>() + correction.x * Summed::<T>::lit(left)).cast().eval()?;
        let (new_residual, new_left) = residual_of(&corrected)?;
        iterations += correction.iterations;
        // A breakdown after some progress does not stop the solver, since the next round starts from another residual.
        if !(0.0..STALLED * left).contains(&new_left) {
            halt = Some(if correction.broke_down || !new_left.is_finite() {
                Stop::Breakdown
            } else {
                Stop::Stagnation
            });
        }
        if new_left < left {
            (x, residual, left) = (corrected, new_residual, new_left);
        }
    }
}
