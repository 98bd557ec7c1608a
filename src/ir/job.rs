//! Work that is not a function of each index, and so has kernels written by hand.

use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::{Dims, Layout};

/// The most entries, and the most rows, in one block of a sparse matrix.
pub(crate) const SPARSE_BLOCK: usize = 1000;

/// The most elements in a sorted row.
pub(crate) const MAX_SORTED: usize = u32::MAX as usize;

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
    ///
    /// A row of more than [`SPARSE_BLOCK`] entries is a block by itself, and is not added up. Its result is
    /// row `start / SPARSE_BLOCK` of a sixth input, which is whole, or zero if there is none.
    SparseProduct,
    /// One `u64`, which is zero or the bits of an index that is out of range. The result means nothing, but
    /// whatever is computed from it fails in that case.
    Check(Bounds),
    /// A dense `[outer, len, inner]`, unsigned indices below `len`, and values `[outer, indices, inner]`.
    Scatter { adds: bool },
    /// A whole, unsigned running count of some elements, whose positions are the result.
    Compact,
    /// Dense rows. The result has their elements, or their indices.
    Sort { indices: bool },
    /// A dense, sorted vector and dense values.
    Search { right: bool },
    /// Dense rows, to be transformed as ones of `len`. With real numbers on one side, the other has the first
    /// half of the spectrum.
    #[cfg(feature = "fft")]
    Fft { len: usize, inverse: bool },
}

/// The axis that indices were meant for.
#[derive(Clone, Debug)]
pub(crate) struct Bounds {
    pub operation: &'static str,
    pub shape: Vec<usize>,
    pub axis: usize,
}

impl Bounds {
    /// The outcome of an [`Algorithm::Check`].
    pub fn judge(&self, status: u64) -> Result<()> {
        let (Bounds { operation, shape, axis }, index) = (self.clone(), status.cast_signed().into());
        if status == 0 { Ok(()) } else { Err(Error::IndexOutOfRange { operation, index, axis, shape }) }
    }
}

/// What it takes to order elements by their bits; see `order.cl`.
pub(crate) struct Order {
    pub sign: u64,
    pub infinite: u64,
}

impl Order {
    pub fn of(dtype: DType) -> Order {
        let infinite = match dtype {
            DType::F16 => 0x7C00,
            DType::BF16 => 0x7F80,
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
            _ => 0,
        };
        Order { sign: u64::from(dtype.is_signed() || infinite > 0) << (8 * dtype.size() - 1), infinite }
    }
}

impl Algorithm {
    pub fn name(&self) -> &'static str {
        match self {
            Algorithm::Product => "matrix product",
            Algorithm::Correlate { .. } => "correlation",
            Algorithm::SparseProduct => "sparse product",
            Algorithm::Check(_) => "check of indices",
            Algorithm::Scatter { .. } => "scatter",
            Algorithm::Compact => "compaction",
            Algorithm::Sort { .. } => "sort",
            Algorithm::Search { .. } => "search",
            #[cfg(feature = "fft")]
            Algorithm::Fft { .. } => "Fourier transform",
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
        let only_compares = matches!(self.algorithm, Algorithm::Sort { .. } | Algorithm::Search { .. });
        !only_compares && self.inputs.iter().any(|input| input.dtype.part() == DType::F64)
    }
}
