//! Work that is not a function of each index, and so has kernels written by hand.

use crate::dtype::DType;
use crate::layout::{Dims, Layout};

/// The most entries, and the most rows, in one block of a sparse matrix.
pub(crate) const SPARSE_BLOCK: usize = 1000;

/// Each says what its inputs are. None of them is empty, nor is the result.
#[derive(Clone, Debug)]
pub(crate) enum Algorithm {
    /// Matrices `[batch, m, k]` and `[batch, k, n]`.
    Product,
    /// An input and a mask, of three axes each. The element of the result at `i` starts from the input's
    /// at `i - before`, and the input is zero outside its bounds.
    Correlate { before: [usize; 3] },
    /// A sparse matrix and a dense one. The former is four whole arrays: where each block of rows starts,
    /// where each row's entries start (both with an end after the last), their columns and their values.
    SparseProduct,
}

impl Algorithm {
    pub fn name(&self) -> &'static str {
        match self {
            Algorithm::Product => "matrix product",
            Algorithm::Correlate { .. } => "correlation",
            Algorithm::SparseProduct => "sparse product",
        }
    }

    /// Whether it adds up products. Halves are then added as `f32`, and on a device the kernel can go on
    /// to do elementwise work with each sum.
    pub fn is_linear(&self) -> bool {
        matches!(self, Algorithm::Product | Algorithm::Correlate { .. } | Algorithm::SparseProduct)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub dtype: DType,
    pub layout: Layout,
}

/// An algorithm on views of buffers, which gives a row-major result.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub algorithm: Algorithm,
    pub inputs: Vec<Input>,
    pub dtype: DType,
    pub shape: Dims,
}

impl Job {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[cfg(feature = "opencl")]
    pub fn uses_f64(&self) -> bool {
        self.inputs.iter().any(|input| input.dtype.part() == DType::F64)
    }
}
