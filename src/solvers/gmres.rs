//! Saad and Schultz's generalised minimal residuals.

use super::restarts::{self, Correction, Round};
use super::{KrylovOptions, LinearOperator, Solution};
use crate::{Error, Float, NdArray, Result, concatenate, s};

/// Solves `A x = b` for any square `A`. `b` may have any shape that `A` preserves. Each iteration takes one product and
/// stores one more basis vector. After `restart` iterations the method starts afresh; 30 is usual. The residual never
/// grows, but it may stall if `restart` is too small. The host waits for a device at each iteration.
///
/// Failing to converge is not an error: the [`Solution`] says so, and why.
///
/// # Errors
/// If `restart` is 0, `A` or the initial guess does not suit the shape of `b`, `b` is not finite, or work fails.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::solvers::{KrylovOptions, gmres};
/// let options = KrylovOptions::default().tolerance(1e-12);
/// let solution = gmres(&array![[0.0, 1.0], [-1.0, 0.0]], &array![2.0, -1.0], 30, &options)?;
/// assert!(solution.converged && solution.iterations == 2);
/// assert_eq!(format!("{:.6}", solution.x), "[1.000000, 2.000000]");
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn gmres<T: Float>(
    a: &(impl LinearOperator<T> + ?Sized),
    b: &NdArray<T>,
    restart: usize,
    options: &KrylovOptions<T>,
) -> Result<Solution<T>> {
    if restart == 0 {
        return Err(Error::argument("gmres", "restart is 0, but must be at least 1"));
    }
    restarts::solve("gmres", a, b, options, |round| cycle(round, restart.min(b.len())))
}

/// The small least-squares problem in the Krylov basis so far, kept triangular by Givens rotations.
#[derive(Default)]
struct Projection {
    columns: Vec<Vec<f64>>,
    /// The cosine and the sine of each rotation.
    rotations: Vec<[f64; 2]>,
    /// The rotated right-hand side. The magnitude of its last element is the residual's norm.
    side: Vec<f64>,
}

impl Projection {
    /// Adds a column of the Hessenberg matrix, unless it is not finite or depends on the others to within `epsilon`.
    fn add(&mut self, mut column: Vec<f64>, epsilon: f64) -> bool {
        let (j, size) = (self.columns.len(), column.iter().copied().fold(0.0, libm::hypot));
        for (k, &[cos, sin]) in self.rotations.iter().enumerate() {
            (column[k], column[k + 1]) =
                (cos * column[k] + sin * column[k + 1], cos * column[k + 1] - sin * column[k]);
        }
        let pivot = libm::hypot(column[j], column[j + 1]);
        let is_sound = pivot > epsilon * size;
        if is_sound {
            let [cos, sin] = [column[j] / pivot, column[j + 1] / pivot];
            column[j] = pivot;
            self.side.push(-sin * self.side[j]);
            self.side[j] *= cos;
            self.rotations.push([cos, sin]);
            self.columns.push(column);
        }
        is_sound
    }

    fn left(&self) -> f64 {
        self.side[self.columns.len()].abs()
    }

    fn weights(mut self) -> Vec<f64> {
        self.side.pop();
        for (j, column) in self.columns.iter().enumerate().rev() {
            self.side[j] /= column[j];
            (0..j).for_each(|i| self.side[i] -= column[i] * self.side[j]);
        }
        self.side
    }
}

fn cycle<T: Float>(round: Round<'_, T>, restart: usize) -> Result<Correction<T>> {
    let Round { a, precondition, residual, goal, most, report } = round;
    let (shape, most, epsilon) =
        (residual.shape(), most.min(restart), T::epsilon().to_f64().expect("a float fits f64"));
    let mut basis = NdArray::zeros((most, residual.len())).to_device(&residual.device())?;
    let (mut next, mut projection) =
        (residual.flatten(), Projection { side: vec![1.0], ..Projection::default() });
    let (mut iterations, mut broke_down) = (0, false);
    while iterations < most && !broke_down && projection.left() > goal {
        basis.set_slice(s![iterations], &next);
        iterations += 1;
        let (known, mut w) =
            (basis.slice(s![..iterations]), a(&precondition(&next.reshape(shape)?)?)?.flatten().eval()?);
        // Classical Gram-Schmidt takes only two matrix-vector products, and done twice it is as accurate as any other
        // method.
        let mut overlaps = NdArray::zeros(iterations);
        for _ in 0..2 {
            let part = known.dot(&w).eval()?;
            (w, overlaps) = ((w - part.dot(&known)).eval()?, overlaps + part);
        }
        let length = w.norm_l2().eval()?;
        let column = concatenate(0, &[overlaps, length.flatten()])?.to_vec()?;
        broke_down =
            !projection.add(column.iter().map(|x| x.to_f64().expect("a float fits f64")).collect(), epsilon);
        report(iterations, projection.left());
        next = (w / length).eval()?;
    }
    let weights: Vec<T> = projection.weights().into_iter().map(T::lit).collect();
    let x = NdArray::from_vec(weights.clone()).dot(&basis.slice(s![..weights.len()]));
    Ok(Correction { x: precondition(&x.reshape(shape)?)?, iterations, broke_down })
}
