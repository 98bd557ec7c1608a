//! Matrix products.

mod block;
mod dots;
#[cfg(feature = "gemm")]
mod gemm;
mod host;
#[cfg(feature = "opencl")]
mod opencl;
#[cfg(feature = "opencl")]
pub(crate) mod operand;
#[cfg(feature = "opencl")]
pub(crate) mod tiling;
mod weighted;

use super::ring::by_ring;
#[cfg(feature = "opencl")]
use crate::device::OpenClCall;
use crate::device::{HostCall, Primitive};
use crate::dtype::DType;
use crate::error::Result;

pub(crate) use self::dots::MIN_DOT_LEN;

/// The most axes of an input that make up its batch, its rows or its columns.
pub(crate) const MAX_NESTED: usize = 4;

/// The product of matrices `[batch, m, k]` and `[batch, k, n]`.
pub(crate) struct Matmul {
    /// For each input, how many of its axes make up each of the three. Only a device can take more than one.
    pub ranks: [[usize; 3]; 2],
}

impl Primitive for Matmul {
    fn name(&self) -> &'static str {
        "matrix product"
    }

    fn adds_up(&self) -> bool {
        true
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        assert_eq!(self.ranks, [[1; 3]; 2]);
        // SAFETY: the caller's promise.
        unsafe {
            match call.dtype() {
                DType::F32 if dots::suits(call) => dots::run::<f32>(call, inputs, outputs[0].cast()),
                DType::F64 if dots::suits(call) => dots::run::<f64>(call, inputs, outputs[0].cast()),
                DType::F32 if weighted::suits(call) => weighted::run::<f32>(call, inputs, outputs[0].cast())?,
                DType::F64 if weighted::suits(call) => weighted::run::<f64>(call, inputs, outputs[0].cast())?,
                dtype => by_ring!(dtype, T => host::run::<T>(call, inputs, outputs[0].cast()))?,
            }
        }
        Ok(())
    }

    #[cfg(feature = "opencl")]
    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { opencl::run(context, call, self.ranks, inputs, outputs) }
    }
}
