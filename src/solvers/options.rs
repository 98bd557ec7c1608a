//! The options and the result of the solvers of linear systems.

use std::fmt;
use std::sync::Arc;

use super::operator::{LinearOperator, image};
use super::{Progress, Stop, norm};
use crate::{Error, Float, NdArray, Result};

/// How [`cg`](super::cg) and the other iterative solvers run.
///
/// ```
/// use ndfuse::{array, solvers::CgOptions};
/// let options = CgOptions::default()
///     .tolerance(1e-10)
///     .inner_tolerance(1e-3)
///     .max_iterations(500)
///     .check_every(50)
///     .initial_guess(&array![1.0, 1.0])
///     .progress(|iterations, residual| println!("{iterations}: {residual:.1e}"));
/// ```
#[derive(Clone)]
pub struct CgOptions<T> {
    pub(super) tolerance: f64,
    pub(super) inner_tolerance: f64,
    pub(super) max_iterations: Option<usize>,
    pub(super) check_every: usize,
    pub(super) initial_guess: Option<NdArray<T>>,
    pub(super) preconditioner: Option<Arc<dyn LinearOperator<T> + Send + Sync>>,
    pub(super) progress: Progress,
}

/// Another name for [`CgOptions`], for the solvers that are not conjugate gradients. See [`gmres`](super::gmres) for an
/// example.
pub type KrylovOptions<T> = CgOptions<T>;

impl<T: Float> Default for CgOptions<T> {
    fn default() -> Self {
        CgOptions {
            tolerance: if size_of::<T>() == 8 { 1e-8 } else { 1e-5 },
            inner_tolerance: 1e-4,
            max_iterations: None,
            check_every: 16,
            initial_guess: None,
            preconditioner: None,
            progress: None,
        }
    }
}

/// See [`CgOptions`] for an example of these methods.
impl<T: Float> CgOptions<T> {
    /// The relative residual to reach: by default 10⁻⁸ for `f64`, and 10⁻⁵ otherwise.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        CgOptions { tolerance, ..self }
    }

    /// A round of [`mixed_precision_cg`](super::mixed_precision_cg) ends once it has shrunk the residual by this
    /// factor: by default 10⁻⁴.
    #[must_use]
    pub fn inner_tolerance(self, inner_tolerance: f64) -> Self {
        CgOptions { inner_tolerance, ..self }
    }

    /// The most iterations in all: by default ten for each unknown.
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        CgOptions { max_iterations: Some(max_iterations), ..self }
    }

    /// How many iterations are queued on a device before the host looks at the residual: by default 16. The
    /// result does not depend on it, since iterations past the end change nothing.
    #[must_use]
    pub fn check_every(self, iterations: usize) -> Self {
        CgOptions { check_every: iterations.max(1), ..self }
    }

    /// Where to start, instead of at zero.
    #[must_use]
    pub fn initial_guess(self, x: &NdArray<T>) -> Self {
        CgOptions { initial_guess: Some(x.clone()), ..self }
    }

    /// An operator near the matrix's inverse, such as [`Jacobi`](super::Jacobi). For conjugate gradients it must be
    /// symmetric and positive definite.
    #[must_use]
    pub fn preconditioner(self, preconditioner: impl LinearOperator<T> + Send + Sync + 'static) -> Self {
        CgOptions { preconditioner: Some(Arc::new(preconditioner)), ..self }
    }

    /// Sets a callback that is called at each check, with the iterations so far and an estimate of the relative
    /// residual.
    #[must_use]
    pub fn progress(self, callback: impl Fn(usize, f64) + Send + Sync + 'static) -> Self {
        CgOptions { progress: Some(Arc::new(callback)), ..self }
    }
}

impl<T: Float> CgOptions<T> {
    /// Checks the tolerance, `b` and the initial guess. Gives the norm of `b`, and the first iterate.
    pub(super) fn start(&self, operation: &'static str, b: &NdArray<T>) -> Result<(f64, NdArray<T>)> {
        let size = norm(b)?;
        self.check_tolerance(operation)?;
        match &self.initial_guess {
            _ if !size.is_finite() => Err(Error::argument(operation, "the right-hand side is not finite")),
            Some(guess) if guess.shape() != b.shape() => {
                Err(Error::mismatch(operation, guess.shape(), b.shape()))
            }
            Some(guess) if size > 0.0 => Ok((size, guess.clone())),
            _ => Ok((size, NdArray::zeros(b.shape()))),
        }
    }

    pub(super) fn check_tolerance(&self, operation: &'static str) -> Result<()> {
        let reason = || format!("the tolerance is {}, but must be at least 0", self.tolerance);
        if self.tolerance >= 0.0 { Ok(()) } else { Err(Error::argument(operation, reason())) }
    }

    /// The most iterations for this many unknowns.
    pub(super) fn limit(&self, unknowns: usize) -> usize {
        self.max_iterations.unwrap_or(unknowns.saturating_mul(10))
    }

    /// Applies the preconditioner, if there is one, to a vector of another type.
    pub(super) fn precondition<U: Float>(
        &self,
        operation: &'static str,
        r: &NdArray<U>,
    ) -> Result<NdArray<U>> {
        match &self.preconditioner {
            Some(operator) => Ok(image(operation, &|r| operator.apply(r), &r.cast::<T>())?.cast()),
            None => Ok(r.clone()),
        }
    }

    pub(super) fn report(&self, iterations: usize, residual: f64) {
        self.progress.iter().for_each(|progress| progress(iterations, residual));
    }
}

/// The result of a solver such as [`cg`](super::cg), which has an example.
#[derive(Clone)]
#[non_exhaustive]
#[must_use = "check `converged` before using `x`"]
pub struct Solution<T> {
    /// The last iterate, which is a solution only if `converged`.
    pub x: NdArray<T>,
    /// How many iterations were made.
    pub iterations: usize,
    /// `‖b - A x‖ / ‖b‖`, computed afresh from `x`.
    pub relative_residual: f64,
    /// Whether the relative residual is within the tolerance.
    pub converged: bool,
    /// Why the solver stopped.
    pub stop: Stop,
}

impl<T: Float> Solution<T> {
    pub(super) fn new(x: &NdArray<T>, iterations: usize, relative_residual: f64, stop: Stop) -> Result<Self> {
        Ok(Solution { x: x.eval()?, iterations, relative_residual, converged: stop == Stop::Tolerance, stop })
    }
}

impl<T> fmt::Debug for CgOptions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("CgOptions");
        fields
            .field("tolerance", &self.tolerance)
            .field("max_iterations", &self.max_iterations)
            .finish_non_exhaustive()
    }
}

impl<T: Float> fmt::Debug for Solution<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Solution { x, iterations, relative_residual, stop, .. } = self;
        write!(f, "Solution({stop:?} after {iterations} iterations, residual {relative_residual:e}: {x:?})")
    }
}
