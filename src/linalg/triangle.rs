//! Which part of a matrix a triangular solve reads.

/// A half of a square matrix, with its diagonal. See [`solve_triangular`](super::solve_triangular) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
}

/// What a triangle's diagonal is taken to be.
#[derive(Clone, Copy)]
pub(super) enum Diagonal {
    Stored,
    Ones,
    /// Half of what is stored. Only the blocked Householder update on a device uses this.
    #[cfg(feature = "opencl")]
    Halved,
}
