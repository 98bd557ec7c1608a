//! The linear operators and preconditioners that the solvers take.

use crate::sparse::CsrMatrix;
use crate::{Element, Error, Float, NdArray, Number, Result, checked};

/// A linear map: a dense or sparse matrix, a closure, or a type of your own.
///
/// ```
/// use ndfuse::{NdArray, array, solvers::LinearOperator};
/// let double = |x: &NdArray<f64>| x * 2.0;
/// assert_eq!(double.apply(&array![1.0])?, array![[2.0]].apply(&array![1.0])?);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub trait LinearOperator<T> {
    /// The image of `x`, which may be left pending. See the [example](LinearOperator).
    ///
    /// # Errors
    /// If `x` has the wrong shape.
    fn apply(&self, x: &NdArray<T>) -> Result<NdArray<T>>;
}

impl<T: Number> LinearOperator<T> for NdArray<T> {
    fn apply(&self, x: &NdArray<T>) -> Result<NdArray<T>> {
        checked(|| Ok(self.dot(x)))
    }
}

impl<T: Number> LinearOperator<T> for CsrMatrix<T> {
    fn apply(&self, x: &NdArray<T>) -> Result<NdArray<T>> {
        checked(|| Ok(self.dot(x)))
    }
}

impl<T: Element, F: Fn(&NdArray<T>) -> NdArray<T>> LinearOperator<T> for F {
    fn apply(&self, x: &NdArray<T>) -> Result<NdArray<T>> {
        checked(|| Ok(self(x)))
    }
}

pub(super) type LinearMap<'a, T> = &'a dyn Fn(&NdArray<T>) -> Result<NdArray<T>>;

/// Applies `map` to `x`, and checks that the result has the shape of `x`.
pub(super) fn image<T: Float>(
    operation: &'static str,
    map: LinearMap<'_, T>,
    x: &NdArray<T>,
) -> Result<NdArray<T>> {
    let image = map(x)?;
    if image.shape() == x.shape() {
        Ok(image)
    } else {
        Err(Error::mismatch(operation, image.shape(), x.shape()))
    }
}

/// The preconditioner that divides by a matrix's diagonal.
///
/// ```
/// use ndfuse::array;
/// use ndfuse::solvers::{CgOptions, Jacobi, cg};
/// let a = array![[1e6, 0.0], [0.0, 1.0]];
/// let options = CgOptions::default().preconditioner(Jacobi::new(&a.diag())?);
/// assert_eq!(cg(&a, &array![1.0, 1.0], &options)?.iterations, 1);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Jacobi<T> {
    inverse: NdArray<T>,
}

impl<T: Float> Jacobi<T> {
    /// The preconditioner for a matrix with this diagonal. See the [example](Jacobi).
    ///
    /// # Errors
    /// Unless every element is above zero, as in a positive definite matrix.
    pub fn new(diagonal: &NdArray<T>) -> Result<Jacobi<T>> {
        let unfit = !diagonal.greater(T::zero());
        if unfit.any().item()? {
            let index = unfit.cast::<u8>().argmax().item()?;
            return Err(Error::argument(
                "Jacobi",
                format!("element {index} of the diagonal is not above zero"),
            ));
        }
        Ok(Jacobi { inverse: diagonal.recip().eval()? })
    }
}

impl<T: Float> LinearOperator<T> for Jacobi<T> {
    fn apply(&self, x: &NdArray<T>) -> Result<NdArray<T>> {
        checked(|| Ok(x * &self.inverse))
    }
}

impl<T: Float> std::fmt::Debug for Jacobi<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Jacobi<{}> of shape {:?}", T::DTYPE, self.inverse.shape())
    }
}
