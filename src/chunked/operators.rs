//! `+ - * /` between a chunked array and a scalar, an array or another chunked one.

use std::ops::{Add, Div, Mul, Sub};

use half::{bf16, f16};
use num_complex::Complex;

use super::array::Chunked;
use super::cut;
use super::stage::{ChunkStage, StageKind};
use crate::error::{Error, Result};
use crate::layout::common_shape;
use crate::{NdArray, Number};

type ArrayOperator<T> = fn(&NdArray<T>, &NdArray<T>) -> NdArray<T>;

impl<T: Number> Chunked<T> {
    /// Checks that an operand of `shape` broadcasts with this array, without adding axes or changing the number of
    /// rows.
    fn check_operand(&self, operation: &'static str, shape: &[usize]) -> Result<()> {
        let common = common_shape(operation, self.shape(), shape)?;
        let keeps_rows = common.len() == self.shape().len() && common.first() == self.shape().first();
        if keeps_rows { Ok(()) } else { Err(Error::mismatch(operation, self.shape(), shape)) }
    }

    #[track_caller]
    fn with_array(&self, operation: &'static str, array: &NdArray<T>, f: ArrayOperator<T>) -> Self {
        if let Err(error) = self.check_operand(operation, array.shape()) {
            return self.misused(error, None);
        }
        if array.ndim() < self.shape().len() || array.shape().first().is_none_or(|&rows| rows == 1) {
            return self.with_operand(array, f);
        }
        // The operand has as many rows as this array, so it is cut into chunks too.
        let whole = array.view.clone();
        let kind = StageKind::Source(Box::new(move |rows| Ok(cut(&whole, 0, &rows))));
        let stage = ChunkStage { dtype: T::DTYPE, shape: array.shape().into(), inputs: Vec::new(), kind };
        self.zip_chunks(&self.with_stage(stage), f)
    }

    #[track_caller]
    fn with_chunked(&self, operation: &'static str, other: &Self, f: ArrayOperator<T>) -> Self {
        let fits = self.check_pair(operation, other).and(self.check_operand(operation, other.shape()));
        match fits.and(other.check_operand(operation, self.shape())) {
            Ok(()) => self.zip_chunks(other, f),
            Err(error) => self.misused(error, Some(&other.stage)),
        }
    }
}

/// One operator, with the chunked operand owned or borrowed.
macro_rules! operator {
    ($Trait:ident $method:ident [$($generics:tt)*] $T:ty: $left:ty, $right:ty, |$a:ident, $b:ident| $body:expr) => {
        impl<$($generics)*> $Trait<$right> for $left {
            type Output = Chunked<$T>;

            #[inline]
            #[track_caller]
            fn $method(self, $b: $right) -> Chunked<$T> {
                let $a = self;
                $body
            }
        }
    };
}

macro_rules! operators {
    ($($Trait:ident $method:ident),*) => {$(
        operators!($Trait $method Chunked);
        operators!($Trait $method Chunked &);
    )*};
    ($Trait:ident $method:ident Chunked $($borrow:tt)?) => {
        operator!($Trait $method [T: Number] T: $($borrow)? Chunked<T>, T, |x, scalar| x.map_chunks(move |x| x.$method(scalar)));
        operators!(@arrays $Trait $method $($borrow)? Chunked<T>, NdArray<T>, Chunked<T>);
        operators!(@arrays $Trait $method $($borrow)? Chunked<T>, &NdArray<T>, &Chunked<T>);
        operators!(@scalars $Trait $method [$($borrow)?] i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>);
    };
    (@arrays $Trait:ident $method:ident $chunked:ty, $array:ty, $other:ty) => {
        operator!($Trait $method [T: Number] T: $chunked, $array, |x, y| x.with_array(stringify!($method), &y, |x, y| x.$method(y)));
        operator!($Trait $method [T: Number] T: $array, $chunked, |y, x| x.with_array(stringify!($method), &y, |x, y| y.$method(x)));
        operator!($Trait $method [T: Number] T: $chunked, $other, |x, y| x.with_chunked(stringify!($method), &y, |x, y| x.$method(y)));
    };
    (@scalars $Trait:ident $method:ident $borrow:tt $($S:ty),*) => {$(
        operators!(@scalar $Trait $method $borrow $S);
    )*};
    (@scalar $Trait:ident $method:ident [$($borrow:tt)?] $S:ty) => {
        operator!($Trait $method [] $S: $S, $($borrow)? Chunked<$S>, |scalar, x| x.map_chunks(move |x| $Trait::$method(scalar, x)));
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);
