//! The decompositions on an OpenCL device.
//!
//! Each is a sequence of launches on matrices that are stored by columns and changed in place. A small matrix is a
//! single panel, and each matrix of a batch then gets one team of work-items. A large matrix is factored by blocks of
//! columns, and most of its time goes into matrix products. Sizes are always arguments, so a few programs serve all
//! large matrices. Nothing is read back between launches.

mod blas;
mod block;
mod factor;
mod householder;
mod spectral;
mod spread;

use std::cell::RefCell;
use std::sync::Arc;

pub(super) use blas::solve_triangular;
pub(super) use factor::{cholesky, lu};
pub(super) use householder::{householder, reflect};
pub(super) use spectral::{MAX_JACOBI, jacobi, join_halves, tridiagonalise};

use crate::backend::opencl::{Context, KernelFile, TemplateLaunch};
use crate::device::{Backend, with_smaller_groups};
use crate::dtype::DType;
use crate::error::Result;
use crate::exec;
use crate::graph::View;

/// The local memory that is set aside for a kernel's small arrays, beside its elements.
const RESERVED_LOCAL_BYTES: usize = 1024;

/// Launches kernels for one type of elements on one device.
struct Launcher<'a> {
    context: &'a Arc<Context>,
    dtype: DType,
}

impl Launcher<'_> {
    /// Evaluates `inputs` on the device of the first, and calls `job` to queue work on them. `job` may be run several
    /// times, and must not read anything back.
    fn run<const N: usize, R>(
        inputs: [&View; N],
        job: impl Fn(&Launcher<'_>, &[View; N]) -> Result<R>,
    ) -> Result<R> {
        let (device, mut stored) = (inputs[0].node.device(), inputs.map(View::clone));
        let Backend::OpenCl(context) = &device.0 else { unreachable!("the caller has chosen by the device") };
        for view in &mut stored {
            *view = exec::ready(&exec::to_device(view, &device)?)?;
            exec::evaluate(&view.node)?.verify()?;
        }
        let (launcher, result) = (Launcher { context, dtype: inputs[0].node.dtype }, RefCell::new(None));
        let launches = || job(&launcher, &stored).map(|outcome| _ = result.replace(Some(outcome)));
        with_smaller_groups(|| device.with_room(|| context.in_one_build(launches)))?;
        Ok(result.into_inner().expect("the job has succeeded"))
    }

    /// Adds what `field.cl` needs.
    fn typed<'b>(&self, launch: TemplateLaunch<'b>) -> TemplateLaunch<'b> {
        let epsilon = if self.dtype.part() == DType::F64 { "DBL_EPSILON" } else { "FLT_EPSILON" };
        launch
            .arithmetic(self.dtype)
            .define_type("R", self.dtype.part())
            .define_text("EPSILON", epsilon)
            .never_specialised()
    }

    fn kernel<'b>(&self, file: KernelFile) -> TemplateLaunch<'b> {
        self.typed(TemplateLaunch::new(file))
    }

    /// The group size `wanted`, or the device's limit if that is lower.
    fn group(&self, wanted: usize) -> usize {
        self.context.limits.group().min(wanted)
    }

    /// How many elements a group may keep in local memory.
    fn local_room(&self) -> usize {
        (self.context.limits.usable_local_bytes() - RESERVED_LOCAL_BYTES) / self.dtype.size()
    }
}
