//! The Cholesky and LU factorisations, and triangular solves.

use faer::dyn_stack::StackReq;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{abs1, from_f64, mul_real, nan};
use faer::{Accum, MatMut, Par};
use num_traits::{Float, Zero};

use super::{ByColumns, FaerField, SHARED_WORK, by_field, column, for_each};
use crate::error::Result;
use crate::graph::View;
use crate::linalg::triangle::{Diagonal, Triangle};

/// Up to this many columns are eliminated one by one.
const PANEL: usize = 16;

pub(in crate::linalg) fn cholesky(a: &View) -> Result<View> {
    by_field!(a, F => {
        let mut a = ByColumns::<F>::of(a)?;
        let [batch, n, _] = a.shape;
        let scratch = |par| cholesky_in_place_scratch::<F>(n, par, Default::default());
        for_each((a.matrices_mut(), batch), n * n * n / 6, scratch, |mut a, par, stack| {
            if cholesky_in_place(a.rb_mut(), Default::default(), par, stack, Default::default()).is_err() {
                a.fill(nan());
            }
        })?;
        a.into_view()
    })
}

/// `x / pivot`. Complex operands are scaled first, because the squares in a complex division could overflow.
fn quotient<F: FaerField>(x: F, pivot: F) -> F {
    if !F::DTYPE.is_complex() {
        return x / pivot;
    }
    // The sum of the parts' magnitudes could overflow too, unless they are halved.
    let size = abs1(&(pivot * from_f64::<F>(0.5)));
    let scale = Float::recip(Float::max(size, Float::min_positive_value()));
    mul_real(&x, &scale) / mul_real(&pivot, &scale)
}

fn swap_rows<F>(mut a: MatMut<'_, F>, pivots: &[u32]) {
    for j in 0..a.ncols() {
        let column = column(a.rb_mut(), j);
        pivots.iter().enumerate().for_each(|(row, &pivot)| column.swap(row, pivot as usize));
    }
}

/// Recursive LU of a matrix that is at least as tall as it is wide, which splits the columns in half. A column with a
/// zero pivot is left as it is, whereas faer's own LU would give NaN.
fn eliminate<F: FaerField>(mut a: MatMut<'_, F>, pivots: &mut [u32], par: Par) {
    if a.ncols() <= PANEL {
        return eliminate_panel(a, pivots);
    }
    let middle = (a.ncols() / 2).next_multiple_of(PANEL / 2);
    let ((mut left, mut right), (early, late)) =
        (a.rb_mut().split_at_col_mut(middle), pivots.split_at_mut(middle));
    eliminate(left.rb_mut(), early, par);
    swap_rows(right.rb_mut(), early);
    let (corner, mut beside, below, mut rest) = a.split_at_mut(middle, middle);
    let shared = if rest.nrows() * rest.ncols() * middle < SHARED_WORK { Par::Seq } else { par };
    solve_unit_lower_triangular_in_place(corner.rb(), beside.rb_mut(), shared);
    matmul(rest.rb_mut(), Accum::Add, below.rb(), beside.rb(), -F::one(), shared);
    eliminate(rest, late, par);
    swap_rows(below, late);
    late.iter_mut().for_each(|pivot| *pivot += middle as u32);
}

fn eliminate_panel<F: FaerField>(mut a: MatMut<'_, F>, pivots: &mut [u32]) {
    for (j, chosen) in pivots[..a.ncols()].iter_mut().enumerate() {
        let (mut best, mut largest) = (j, F::Part::zero());
        for (i, x) in column(a.rb_mut(), j).iter().enumerate().skip(j) {
            if abs1(x) > largest {
                (best, largest) = (i, abs1(x));
            }
        }
        *chosen = best as u32;
        (0..a.ncols()).for_each(|k| column(a.rb_mut(), k).swap(j, best));
        let (done, mut rest) = a.rb_mut().split_at_col_mut(j + 1);
        let (&mut pivot, factors) = column(done, j)[j..].split_first_mut().expect("the matrix is tall");
        if !pivot.is_zero() {
            factors.iter_mut().for_each(|x| *x = quotient(*x, pivot));
        }
        for k in 0..rest.ncols() {
            let (&mut top, below) =
                column(rest.rb_mut(), k)[j..].split_first_mut().expect("the matrix is tall");
            below.iter_mut().zip(&*factors).for_each(|(x, &factor)| *x -= factor * top);
        }
    }
}

pub(in crate::linalg) fn lu(a: &View) -> Result<[View; 3]> {
    by_field!(a, F => {
        let mut a = ByColumns::<F>::of(a)?;
        let [batch, n, _] = a.shape;
        let (mut pivots, mut order) = (ByColumns::<u32>::zeros([batch, n, 1])?, ByColumns::<u32>::zeros([batch, n, 1])?);
        let items = a.matrices_mut().zip(pivots.elements.chunks_mut(n).zip(order.elements.chunks_mut(n)));
        for_each((items, batch), n * n * n / 3, |_| StackReq::EMPTY, |(a, (pivots, order)), par, _| {
            eliminate(a, pivots, par);
            order.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
            pivots.iter().enumerate().for_each(|(row, &pivot)| order.swap(row, pivot as usize));
        })?;
        Ok([a.into_view()?, pivots.into_view()?, order.into_view()?])
    })
}

pub(in crate::linalg) fn solve_triangular(
    t: &View,
    steps: &[(Triangle, Diagonal)],
    b: &View,
) -> Result<View> {
    by_field!(t, F => {
        // One triangle may serve the whole batch.
        let distinct = crate::NdArray::<F>::new(t.with(t.layout.narrowed(0, 0, if t.layout.strides[0] == 0 { 1 } else { t.shape()[0] })));
        let (distinct, mut x) = (distinct.swapped_axes(1, 2), ByColumns::<F>::of(b)?);
        let [batch, n, sides] = x.shape;
        let triangles = distinct.as_slice()?.chunks(n * n).cycle().map(|t| faer::MatRef::from_column_major_slice(t, n, n));
        for_each((x.matrices_mut().zip(triangles), batch), n * n * sides, |_| StackReq::EMPTY, |(mut x, t), par, _| {
            for &(triangle, diagonal) in steps {
                // Reversing the rows and columns turns an upper triangle into a lower one.
                let (t, x) = match triangle {
                    Triangle::Lower => (t, x.rb_mut()),
                    Triangle::Upper => (t.reverse_rows_and_cols(), x.rb_mut().reverse_rows_mut()),
                };
                match diagonal {
                    Diagonal::Ones => solve_unit_lower_triangular_in_place(t, x, par),
                    _ => solve_lower_triangular_in_place(t, x, par),
                }
            }
        })?;
        x.into_view()
    })
}
