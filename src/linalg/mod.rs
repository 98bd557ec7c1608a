//! Dense linear algebra: solving, factors, eigenvalues and singular values. It needs the feature `linalg`.
//!
//! The functions work on the last two axes of an array, and any axes before those are a batch. They are not lazy: they
//! run at once, on the array's device. They give the same bits on every run with the same device and number of threads.
//! Only [`eig`] and [`eigvals`] always run on the host. Halves are computed as `f32`.
//!
//! A matrix that a function cannot handle, because it is singular, not positive definite or not finite, gives
//! [`Error::Linalg`](crate::Error::Linalg) with its index in the batch. [`Lu`] and [`Cholesky`] give NaN solutions for
//! such a matrix instead, so that the rest of the batch survives.
//!
//! ```
//! use ndfuse::{array, linalg};
//! let a = array![[2.0, 1.0], [1.0, 3.0]];
//! assert_eq!(linalg::solve(&a, &array![4.0, 7.0])?, array![1.0, 2.0]);
//! assert_eq!(format!("{:.3}", linalg::eigvalsh(&a)?), "[1.382, 3.618]");
//! # Ok::<(), ndfuse::Error>(())
//! ```

mod backend;
mod batch;
mod cholesky;
mod eig;
mod eigh;
mod functions;
mod host;
mod least_squares;
mod lu;
mod norms;
#[cfg(feature = "opencl")]
mod opencl;
mod parts;
mod qr;
mod svd;
mod triangle;
mod triangular;
#[cfg(feature = "opencl")]
mod tridiagonal;

pub use cholesky::{Cholesky, cholesky};
pub use eig::{Eig, eig, eigvals};
pub use eigh::{Eigh, eigh, eigvalsh};
pub use functions::{expm, matrix_power};
pub use least_squares::{LeastSquares, lstsq, matrix_rank, pinv};
pub use lu::{Lu, det, inv, slogdet, solve};
pub use norms::{Norm, cond, matrix_norm, vector_norm};
pub(crate) use qr::upper_factor;
pub use qr::{Qr, qr, qr_full};
pub use svd::{Svd, svd, svd_full, svdvals};
pub use triangle::Triangle;
pub use triangular::solve_triangular;
