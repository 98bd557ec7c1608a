//! The decompositions on the host, by way of faer.
//!
//! faer calls rayon's `join`, which is not allowed during an evaluation, so these functions run on stored elements. A
//! large matrix uses all the threads, and the matrices of a batch are divided among them.

mod factor;
mod householder;
mod spectral;

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::traits::ComplexField;
use faer::{MatMut, MatRef, Par};
use parking_lot::Mutex;

pub(super) use factor::{cholesky, lu, solve_triangular};
pub(super) use householder::{householder, reflect};
pub(super) use spectral::{eig, eigh, svd};

use crate::backend::host::runtime::parallel;
use crate::error::{Error, Result};
use crate::graph::View;
use crate::{Device, Element, Inexact, NdArray};

/// The types that faer works in.
trait FaerField: Inexact + ComplexField<Real = <Self as Inexact>::Part> {}

impl<T: Inexact + ComplexField<Real = <T as Inexact>::Part>> FaerField for T {}

/// Evaluates `$body` with `$F` as the element type of `$view`.
macro_rules! by_field {
    ($view:expr, $F:ident => $body:expr) => {
        $crate::dtype::by_dtype!($view.node.dtype, $F => $body; [F32 f32, F64 f64,
            ComplexF32 num_complex::Complex<f32>, ComplexF64 num_complex::Complex<f64>])
    };
}
use by_field;

/// About how many multiplications are worth handing to another thread.
const TASK_WORK: usize = 1 << 17;
/// The fixed cost of one matrix, counted in multiplications. It bounds how many tiny matrices a task takes.
const MATRIX_OVERHEAD: usize = 256;
/// From this many multiplications on, a single matrix is worth several threads.
const SHARED_WORK: usize = 1 << 21;

/// A batch of matrices, each stored by columns.
struct ByColumns<T> {
    elements: Vec<T>,
    shape: [usize; 3],
}

impl<T: Element> ByColumns<T> {
    fn of(view: &View) -> Result<Self> {
        let array = NdArray::<T>::new(view.clone()).to_device(&Device::host())?;
        let shape = array.shape().try_into().expect("three axes");
        Ok(ByColumns { elements: array.swapped_axes(1, 2).as_standard_layout().into_vec()?, shape })
    }

    fn zeros(shape: [usize; 3]) -> Result<Self> {
        let len = shape.iter().fold(1, |len: usize, &side| len.saturating_mul(side));
        Ok(ByColumns { elements: crate::backend::host::filled_vec(len, T::default())?, shape })
    }

    fn matrices(&self) -> impl Iterator<Item = MatRef<'_, T>> + Send {
        let [_, rows, cols] = self.shape;
        self.elements
            .chunks(rows * cols)
            .map(move |elements| MatRef::from_column_major_slice(elements, rows, cols))
    }

    /// Iterates over the matrices. The iterator never ends if they have no elements.
    fn matrices_mut(&mut self) -> impl Iterator<Item = MatMut<'_, T>> + Send {
        let ([_, rows, cols], mut rest) = (self.shape, &mut self.elements[..]);
        std::iter::from_fn(move || {
            Some(MatMut::from_column_major_slice_mut(rest.split_off_mut(..rows * cols)?, rows, cols))
        })
    }

    fn into_view(self) -> Result<View> {
        let [batch, rows, cols] = self.shape;
        Ok(NdArray::from_shape_vec((batch, cols, rows), self.elements)?.swapped_axes(1, 2).view)
    }
}

/// Calls `job` for each of the `count` items, which take about `work` multiplications each.
fn for_each<I: Send>(
    (items, count): (impl Iterator<Item = I> + Send, usize),
    work: usize,
    scratch: impl Fn(Par) -> StackReq,
    job: impl Fn(I, Par, &mut MemStack) + Sync,
) -> Result<()> {
    let threads = parallel::threads();
    let is_shared = count < threads && work >= SHARED_WORK;
    let par = if is_shared { Par::rayon(threads) } else { Par::Seq };
    let per_task = if is_shared { count } else { TASK_WORK.div_ceil(work + MATRIX_OVERHEAD) };
    let (items, scratch) = (Mutex::new(items), scratch(par));
    parallel::try_share(count.div_ceil(per_task), &|tasks| {
        let refused = |_| Error::out_of_memory(crate::backend::host::NAME, scratch.size_bytes() as u128);
        let mut memory = MemBuffer::try_new(scratch).map_err(refused)?;
        for _ in tasks {
            let own: Vec<I> = items.lock().by_ref().take(per_task).collect();
            let run = || own.into_iter().for_each(|item| job(item, par, MemStack::new(&mut memory)));
            // From outside rayon's pool, each of faer's many joins would put this thread to sleep and wake it.
            if is_shared { rayon::scope(|_| run()) } else { run() }
        }
        Ok(())
    })
}

/// Column `j`, of a matrix that is stored by columns.
fn column<F>(matrix: MatMut<'_, F>, j: usize) -> &mut [F] {
    matrix.col_mut(j).try_as_col_major_mut().expect("stored by columns").as_slice_mut()
}
