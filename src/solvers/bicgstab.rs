//! Van der Vorst's stabilised biconjugate gradients.

use super::restarts::{self, Correction, Round};
use super::{KrylovOptions, LinearOperator, Solution, number};
use crate::{Float, NdArray, Result, eval};

/// Solves `A x = b` for any square `A`, with two products for each iteration and a few vectors of storage. `b` may have
/// any shape that `A` preserves. Where this method breaks down or stalls, [`gmres`](super::gmres) may still converge.
///
/// Failing to converge is not an error: the [`Solution`] says so, and why.
///
/// # Errors
/// If `A` or the initial guess does not suit the shape of `b`, `b` is not finite, or work fails.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::solvers::{KrylovOptions, bicgstab};
/// let solution = bicgstab(&array![[4.0, 1.0], [2.0, 3.0]], &array![6.0, 8.0], &KrylovOptions::default())?;
/// assert!(solution.converged);
/// assert_eq!(format!("{:.6}", solution.x), "[1.000000, 2.000000]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn bicgstab<T: Float>(
    a: &(impl LinearOperator<T> + ?Sized),
    b: &NdArray<T>,
    options: &KrylovOptions<T>,
) -> Result<Solution<T>> {
    restarts::solve("bicgstab", a, b, options, |round| iterate(round, options.check_every))
}

/// One round of BiCGSTAB. Its scalars stay on the device, and iterations that are queued after it has stopped change
/// nothing.
fn iterate<T: Float>(round: Round<'_, T>, check_every: usize) -> Result<Correction<T>> {
    let Round { a, precondition, residual: shadow, goal, most, report } = round;
    let (dot, goal) = (|x: &NdArray<T>, y: &NdArray<T>| (x * y).sum(), T::lit(goal * goal));
    let is_sound = |divisor: &NdArray<T>| divisor.is_finite() & divisor.not_equal(T::zero());
    let (mut x, mut r, mut p) = (NdArray::zeros(shadow.shape()), shadow.clone(), shadow.clone());
    let (mut rho, mut count, mut is_running) = (dot(&r, &r), NdArray::scalar(0u64), NdArray::scalar(true));
    let (check_every, mut squares) = (if r.device().is_host() { 1 } else { check_every }, rho.clone());
    for step in 1..=most {
        let along_p = precondition(&p)?.eval()?;
        let v = a(&along_p)?.eval()?;
        let alpha = &rho / dot(&shadow, &v);
        let moves = &is_running & is_sound(&alpha);
        count += moves.cast::<u64>();
        eval(&[&alpha, &moves, &count])?;

        let s = (&r - &alpha * &v).eval()?;
        let along_s = precondition(&s)?.eval()?;
        let t = a(&along_s)?.eval()?;
        // If the first half of the step has left a zero residual, this is 0 / 0, and `omega` is set to 0.
        let omega = dot(&t, &s) / dot(&t, &t);
        let omega = omega.is_finite().if_else(&omega, T::zero()).eval()?;
        x = moves.if_else(&x + &alpha * along_p + &omega * along_s, &x);
        r = moves.if_else(s - &omega * t, &r);
        eval(&[&x, &r])?;

        let next_rho = dot(&shadow, &r);
        let beta = &next_rho / rho * alpha / &omega;
        (rho, squares) = (next_rho, dot(&r, &r));
        is_running = moves & is_sound(&beta) & squares.greater(goal);
        eval(&[&rho, &beta, &squares, &is_running])?;
        p = (&r + beta * (p - omega * v)).eval()?;
        if step % check_every == 0 || step == most {
            report(count.item()? as usize, number(&squares)?.sqrt());
            if !is_running.item()? {
                break;
            }
        }
    }
    let broke_down = !is_running.item()? && !squares.less_equal(goal).item()?;
    Ok(Correction { x, iterations: count.item()? as usize, broke_down })
}
