//! QR by Householder reflections, built on faer's matrix products.
//!
//! faer's own QR skips a column whose part below the diagonal is less than `16 m ε` of the whole column, which in a
//! tall `f32` matrix is true of every column. The reflections are stored as on a device; see `opencl::householder`.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::linalg::{temp_mat_scratch, temp_mat_zeroed};
use faer::mat::AsMatMut;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{abs, abs2, conj, mul_real};
use faer::{Accum, MatMut, MatRef, Par};
use num_traits::Float;

use super::{ByColumns, FaerField, by_field, column, for_each};
use crate::Number;
use crate::error::Result;
use crate::graph::View;
use crate::linalg::triangle::Triangle;

/// The two levels of blocking: how many reflections are applied together to the rest of the matrix, and how many to the
/// rest of such a block.
const WIDTHS: [usize; 2] = [64, 8];

fn scratch<F: FaerField>(reflections: usize, cols: usize) -> StackReq {
    let width = reflections.min(WIDTHS[0]);
    temp_mat_scratch::<F>(width, width).and(temp_mat_scratch::<F>(width, cols))
}

/// Applies the reflections whose vectors are the columns of `v` to `c`. `Triangle::Lower` applies the first reflection
/// first, and `Triangle::Upper` applies it last.
fn apply_block<F: FaerField>(
    v: MatRef<'_, F>,
    triangle: Triangle,
    c: MatMut<'_, F>,
    par: Par,
    stack: &mut MemStack,
) {
    let (mut gram, stack) = temp_mat_zeroed::<F, _, _>(v.ncols(), v.ncols(), stack);
    let (mut overlap, _) = temp_mat_zeroed::<F, _, _>(v.ncols(), c.ncols(), stack);
    let (mut gram, mut overlap) = (gram.as_mat_mut(), overlap.as_mat_mut());
    matmul(gram.rb_mut(), Accum::Replace, v.adjoint(), v, F::one(), par);
    matmul(overlap.rb_mut(), Accum::Replace, v.adjoint(), c.rb(), F::one(), par);
    (0..v.ncols()).for_each(|k| gram[(k, k)] *= F::lit(0.5));
    match triangle {
        Triangle::Lower => solve_lower_triangular_in_place(gram.rb(), overlap.rb_mut(), par),
        Triangle::Upper => solve_upper_triangular_in_place(gram.rb(), overlap.rb_mut(), par),
    }
    matmul(c, Accum::Add, v, overlap.rb(), -F::one(), par);
}

/// `Σ conj(x) y`, in eight independent sums, so that the additions can overlap.
fn overlap<F: FaerField>(x: &[F], y: &[F]) -> F {
    let ((xs, x_rest), (ys, y_rest), mut sums) = (x.as_chunks::<8>(), y.as_chunks::<8>(), [F::zero(); 8]);
    for (x, y) in xs.iter().zip(ys) {
        (0..8).for_each(|k| sums[k] += conj(&x[k]) * y[k]);
    }
    x_rest.iter().zip(y_rest).map(|(x, &y)| conj(x) * y).chain(sums).sum()
}

/// Replaces `x` by its Householder vector `v`. Returns the first element of the reflected `x`, and `2 / ‖v‖²`.
fn reflection<F: FaerField>(x: &mut [F]) -> (F, F::Part) {
    let (first, tail) = x.split_first_mut().expect("the matrix is tall");
    let (head, squares) = (std::mem::replace(first, F::one()), abs(&overlap(tail, tail)));
    // The columns have been scaled to about 1, so a tail this small is negligible.
    if squares <= Float::powi(<F::Part as Float>::epsilon(), 3) {
        tail.fill(F::zero());
        return (-head, Number::lit(2.0));
    }
    let (size, length) = (abs(&head), Float::sqrt(abs2(&head) + squares));
    let phase =
        if size < Float::min_positive_value() { F::one() } else { mul_real(&head, &Float::recip(size)) };
    let inverse = mul_real(&conj(&phase), &Float::recip(length + size));
    tail.iter_mut().for_each(|x| *x *= inverse);
    (mul_real(&-phase, &length), (length + size) / length)
}

/// Replaces the columns of `a` by their Householder vectors, and writes the reflected columns to `r`. `a` is the block
/// whose corner is diagonal element `top` of the whole matrix, and `r` is the same columns of the whole triangle.
fn factor<F: FaerField>(
    mut a: MatMut<'_, F>,
    (mut r, top): (MatMut<'_, F>, usize),
    widths: &[usize],
    par: Par,
    stack: &mut MemStack,
) {
    let width = widths.first().copied().unwrap_or(1);
    for start in (0..a.ncols()).step_by(width) {
        let len = width.min(a.ncols() - start);
        let (mut own, mut rest) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(len);
        if let [_, narrower @ ..] = widths {
            factor(own.rb_mut(), (r.rb_mut().subcols_mut(start, len), top + start), narrower, par, stack);
            if rest.ncols() > 0 {
                apply_block(own.rb(), Triangle::Lower, rest.rb_mut(), par, stack);
            }
        } else {
            let v = column(own, 0);
            let gain;
            (r[(top + start, start)], gain) = reflection(v);
            for k in 0..rest.ncols() {
                let x = column(rest.rb_mut(), k);
                let share = mul_real(&overlap(v, x), &gain);
                x.iter_mut().zip(&*v).for_each(|(x, &v)| *x -= v * share);
            }
        }
        // These rows are final, and the later vectors need zeros there.
        r.rb_mut()
            .submatrix_mut(top + start, start + len, len, rest.ncols())
            .copy_from(rest.rb().subrows(0, len));
        rest.subrows_mut(0, len).fill(F::zero());
    }
}

pub(in crate::linalg) fn householder(a: &View) -> Result<[View; 2]> {
    by_field!(a, F => {
        let mut a = ByColumns::<F>::of(a)?;
        let [batch, m, n] = a.shape;
        let mut r = ByColumns::<F>::zeros([batch, n, n])?;
        for_each((a.matrices_mut().zip(r.matrices_mut()), batch), m * n * n, |_| scratch::<F>(n, n), |(a, r), par, stack| {
            factor(a, (r, 0), &WIDTHS, par, stack)
        })?;
        Ok([a.into_view()?, r.into_view()?])
    })
}

pub(in crate::linalg) fn reflect(v: &View, c: &View, is_diagonal: bool) -> Result<View> {
    by_field!(v, F => {
        let (vectors, mut c) = (crate::NdArray::<F>::new(v.clone()).swapped_axes(1, 2), ByColumns::<F>::of(c)?);
        let ([batch, m, cols], n) = (c.shape, v.shape()[2]);
        let vectors = vectors.as_slice()?.chunks(m * n).map(|v| MatRef::from_column_major_slice(v, m, n));
        for_each((c.matrices_mut().zip(vectors), batch), m * n * cols, |_| scratch::<F>(n, cols), |(mut c, v), par, stack| {
            for start in (0..n).step_by(WIDTHS[0]).rev() {
                let (v, first) = (v.get(start.., start..n.min(start + WIDTHS[0])), if is_diagonal { start } else { 0 });
                apply_block(v, Triangle::Upper, c.rb_mut().get_mut(start.., first..), par, stack);
            }
        })?;
        c.into_view()
    })
}
