//! Eigenvalues and singular values of square matrices. Those of a matrix for which faer does not converge are NaN.

use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::reborrow::ReborrowMut;
use faer::traits::math_utils::nan;
use faer::{MatMut, MatRef, Par, Spec};
use num_complex::Complex;

use super::{ByColumns, by_field, for_each};
use crate::Element;
use crate::error::Result;
use crate::graph::View;

/// A decomposition of an `n × n` matrix takes about `WORK * n³` multiplications.
const WORK: usize = 8;

/// Allocates the matrices for the vectors, with no columns unless the vectors are wanted.
fn vectors<T: Element>([batch, n, _]: [usize; 3], are_wanted: bool) -> Result<ByColumns<T>> {
    ByColumns::zeros([batch, n, if are_wanted { n } else { 0 }])
}

fn if_wanted<T>(vectors: MatMut<'_, T>) -> Option<MatMut<'_, T>> {
    (vectors.ncols() > 0).then_some(vectors)
}

fn choice(are_wanted: bool) -> ComputeEigenvectors {
    if are_wanted { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

/// Returns the eigenvalues, as a column of the same element type as `a`, and the eigenvectors.
pub(in crate::linalg) fn eigh(a: &View, with_vectors: bool) -> Result<[View; 2]> {
    by_field!(a, F => {
        let a = ByColumns::<F>::of(a)?;
        let [batch, n, _] = a.shape;
        let (mut values, mut vectors) = (ByColumns::<F>::zeros([batch, n, 1])?, vectors::<F>(a.shape, with_vectors)?);
        let scratch = |par| evd::self_adjoint_evd_scratch::<F>(n, choice(with_vectors), par, Default::default());
        let items = a.matrices().zip(values.matrices_mut().zip(vectors.matrices_mut()));
        for_each((items, batch), WORK * n * n * n, scratch, |(a, (mut values, vectors)), par, stack| {
            let diagonal = values.rb_mut().col_mut(0).as_diagonal_mut();
            if evd::self_adjoint_evd(a, diagonal, if_wanted(vectors), par, stack, Default::default()).is_err() {
                values.fill(nan());
            }
        })?;
        Ok([values.into_view()?, vectors.into_view()?])
    })
}

/// Returns the singular values, as a column of the same element type as `a`, and the left and right vectors.
pub(in crate::linalg) fn svd(a: &View, with_vectors: bool) -> Result<[View; 3]> {
    by_field!(a, F => {
        let a = ByColumns::<F>::of(a)?;
        let [batch, n, _] = a.shape;
        let mut values = ByColumns::<F>::zeros([batch, n, 1])?;
        let (mut u, mut v) = (vectors::<F>(a.shape, with_vectors)?, vectors::<F>(a.shape, with_vectors)?);
        let wanted = if with_vectors { ComputeSvdVectors::Full } else { ComputeSvdVectors::No };
        let scratch = |par| svd::svd_scratch::<F>(n, n, wanted, wanted, par, Default::default());
        let items = a.matrices().zip(values.matrices_mut().zip(u.matrices_mut().zip(v.matrices_mut())));
        for_each((items, batch), WORK * n * n * n, scratch, |(a, (mut values, (u, v))), par, stack| {
            let diagonal = values.rb_mut().col_mut(0).as_diagonal_mut();
            if svd::svd(a, diagonal, if_wanted(u), if_wanted(v), par, stack, Default::default()).is_err() {
                values.fill(nan());
            }
        })?;
        Ok([values.into_view()?, u.into_view()?, v.into_view()?])
    })
}

/// Returns the complex eigenvalues as a column, and the eigenvectors, which are not normalised. `a` must be `f64` or
/// `Complex<f64>`.
pub(in crate::linalg) fn eig(a: &View, with_vectors: bool) -> Result<[View; 2]> {
    if a.node.dtype.is_complex() { eig_of_complex(a, with_vectors) } else { eig_of_real(a, with_vectors) }
}

fn eig_of_complex(a: &View, with_vectors: bool) -> Result<[View; 2]> {
    let a = ByColumns::<Complex<f64>>::of(a)?;
    let [batch, n, _] = a.shape;
    let (mut values, mut vectors) = (ByColumns::zeros([batch, n, 1])?, vectors(a.shape, with_vectors)?);
    // faer's blocked iteration is a hundred times less accurate for some complex matrices.
    let mut params = Spec::<evd::EvdParams, Complex<f64>>::default();
    params.schur.blocking_threshold = usize::MAX;
    let scratch = |par| evd::evd_scratch(n, choice(false), choice(with_vectors), par, params);
    let items = a.matrices().zip(values.matrices_mut().zip(vectors.matrices_mut()));
    for_each((items, batch), WORK * n * n * n, scratch, |(a, (mut values, vectors)), par, stack| {
        let diagonal = values.rb_mut().col_mut(0).as_diagonal_mut();
        if evd::evd_cplx(a, diagonal, None, if_wanted(vectors), par, stack, params).is_err() {
            values.fill(nan());
        }
    })?;
    Ok([values.into_view()?, vectors.into_view()?])
}

/// Real arithmetic is quicker, and gives real values and conjugate pairs exactly as such.
fn eig_of_real(a: &View, with_vectors: bool) -> Result<[View; 2]> {
    let a = ByColumns::<f64>::of(a)?;
    let [batch, n, _] = a.shape;
    let (mut parts, mut packed) =
        (ByColumns::<f64>::zeros([batch, n, 2])?, vectors::<f64>(a.shape, with_vectors)?);
    let (mut values, mut vectors) = (ByColumns::zeros([batch, n, 1])?, vectors(a.shape, with_vectors)?);
    let scratch =
        |par: Par| evd::evd_scratch::<f64>(n, choice(false), choice(with_vectors), par, Default::default());
    let real = a.matrices().zip(parts.matrices_mut().zip(packed.matrices_mut()));
    let items = real.zip(values.matrices_mut().zip(vectors.matrices_mut()));
    for_each(
        (items, batch),
        WORK * n * n * n,
        scratch,
        |((a, (mut parts, mut packed)), (values, vectors)), par, stack| {
            let (re, im) = parts.rb_mut().two_cols_mut(0, 1);
            let (re, im) = (re.as_diagonal_mut(), im.as_diagonal_mut());
            if evd::evd_real(a, re, im, None, if_wanted(packed.rb_mut()), par, stack, Default::default())
                .is_err()
            {
                parts.fill(nan());
            }
            unpack(parts.as_ref(), packed.as_ref(), values, vectors);
        },
    )?;
    Ok([values.into_view()?, vectors.into_view()?])
}

/// Converts faer's real output to complex values and vectors. For a conjugate pair, two adjacent columns of `packed`
/// hold the real and the imaginary part of the first vector.
fn unpack(
    parts: MatRef<'_, f64>,
    packed: MatRef<'_, f64>,
    mut values: MatMut<'_, Complex<f64>>,
    mut vectors: MatMut<'_, Complex<f64>>,
) {
    let (n, mut j) = (parts.nrows(), 0);
    while j < n {
        let is_pair = parts[(j, 1)] != 0.0 && j + 1 < n;
        let last = j + usize::from(is_pair);
        let value = Complex::new(parts[(j, 0)], parts[(j, 1)]);
        (values[(last, 0)], values[(j, 0)]) = (value.conj(), value);
        for i in 0..packed.ncols() {
            let element = Complex::new(packed[(i, j)], if is_pair { packed[(i, last)] } else { 0.0 });
            (vectors[(i, last)], vectors[(i, j)]) = (element.conj(), element);
        }
        j = last + 1;
    }
}
