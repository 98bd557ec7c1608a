//! The decompositions, on matrices with chosen spectra, judged by scaled residuals as LAPACK's tests are.

mod cases;
mod iterative;
mod matrices;
mod residuals;
