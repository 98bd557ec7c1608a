//! The operators, for arrays, borrowed arrays, expressions and scalars on either side.

use std::ops::*;

use half::{bf16, f16};
use num_complex::Complex;

use crate::array::{Bitwise, Element, Expr, Float, Integer, NdArray, Number, Operand, Real, SliceMut};
use crate::op::Op;

/// One `impl` of a binary operator. `$L`, `$R` and `$O` are the element types of its sides and result.
macro_rules! binary {
    ($op:ident $Trait:ident $method:ident [$($generics:tt)*] [$($bounds:tt)*] $left:ty: $L:ty, $right:ty: $R:ty => NdArray<$O:ty>) => {
        impl<$($generics)*> $Trait<$right> for $left where $($bounds)* {
            type Output = NdArray<$O>;

            #[inline]
            #[track_caller]
            fn $method(self, right: $right) -> NdArray<$O> {
                NdArray::apply(Op::$op, &[Operand::<$L>::argument(&self), Operand::<$R>::argument(&right)])
            }
        }
    };
    ($op:ident $Trait:ident $method:ident [$($generics:tt)*] [$($bounds:tt)*] $left:ty: $L:ty, $right:ty: $R:ty => Expr<$O:ty>) => {
        impl<$($generics)*> $Trait<$right> for $left where $($bounds)* {
            type Output = Expr<$O>;

            #[inline]
            #[track_caller]
            fn $method(self, right: $right) -> Expr<$O> {
                Expr::apply(Op::$op, &[Expr::<$L>::from(self).term(), Expr::<$R>::from(right).term()])
            }
        }
    };
}

/// The assigning form of an operator, with `$right`, of element type `$R`, on its right.
macro_rules! assign {
    ($op:ident $Trait:ident $method:ident [$($generics:tt)*] [$($bounds:tt)*] $target:ty, $right:ty: $R:ty) => {
        impl<$($generics)*> $Trait<$right> for $target where $($bounds)* {
            #[inline]
            #[track_caller]
            fn $method(&mut self, right: $right) {
                self.update(stringify!($method), Op::$op, Operand::<$R>::argument(&right));
                self.run_if_small(right);
            }
        }
    };
}

/// All `impl`s of an operator with an array or expression of `$E` on the left, and elements of `$R` on the right.
macro_rules! array_on_left {
    ($op:ident $Trait:ident $method:ident $Assign:ident $assign:ident $generics:tt $bounds:tt $E:ty, $R:ty: $($right:ty),+; $($expr:ty),+) => {
        $(
            binary!($op $Trait $method $generics $bounds NdArray<$E>: $E, $right: $R => NdArray<$E>);
            binary!($op $Trait $method $generics $bounds &NdArray<$E>: $E, $right: $R => NdArray<$E>);
            assign!($op $Assign $assign $generics $bounds NdArray<$E>, $right: $R);
            assign!($op $Assign $assign $generics $bounds SliceMut<'_, $E>, $right: $R);
        )+
        $(
            binary!($op $Trait $method $generics $bounds Expr<$E>: $E, $expr: $R => Expr<$E>);
            array_on_left!(@expr $method $Assign $assign $generics $bounds $E, $expr);
        )+
    };
    (@expr $method:ident $Assign:ident $assign:ident [$($generics:tt)*] [$($bounds:tt)*] $E:ty, $right:ty) => {
        impl<$($generics)*> $Assign<$right> for Expr<$E> where $($bounds)* {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, right: $right) {
                *self = self.$method(right);
            }
        }
    };
}

/// The `impl`s with a scalar on the left. The orphan rule forbids a generic one, so each scalar type gets its own.
macro_rules! scalar_on_left {
    ($op:ident $Trait:ident $method:ident: $($S:ty),+) => { $(scalar_on_left!($op $Trait $method: $S => $S);)+ };
    ($op:ident $Trait:ident $method:ident: $S:ty => $E:ty) => {
        binary!($op $Trait $method [] [] $S: $S, NdArray<$E>: $E => NdArray<$E>);
        binary!($op $Trait $method [] [] $S: $S, &NdArray<$E>: $E => NdArray<$E>);
        binary!($op $Trait $method [] [] $S: $S, Expr<$E>: $E => Expr<$E>);
    };
}

macro_rules! operators {
    ($Bound:ident $scalars:tt: $($op:ident $Trait:ident $method:ident $Assign:ident $assign:ident),+) => {$(
        array_on_left!($op $Trait $method $Assign $assign [T: $Bound] [] T, T: T, NdArray<T>, &NdArray<T>; T, Expr<T>);
        operators!(@scalars $op $Trait $method $scalars);
    )+};
    (@scalars $op:ident $Trait:ident $method:ident [$($S:ty),*]) => {
        scalar_on_left!($op $Trait $method: i8, i16, i32, i64, u8, u16, u32, u64 $(, $S)*);
    };
}

macro_rules! arithmetic {
    ($($op:ident $method:ident $Assign:ident $assign:ident),+) => {$(
        operators!(Number [f16, bf16, f32, f64, Complex<f32>, Complex<f64>]: $op $op $method $Assign $assign);
        array_on_left!($op $op $method $Assign $assign [T: Float] [Complex<T>: Element] Complex<T>, T: T; T);
        scalar_on_left!($op $op $method: f32 => Complex<f32>);
        scalar_on_left!($op $op $method: f64 => Complex<f64>);
    )+};
}

arithmetic!(Add add AddAssign add_assign, Sub sub SubAssign sub_assign, Mul mul MulAssign mul_assign, Div div DivAssign div_assign);
operators!(Real [f16, bf16, f32, f64]: Rem Rem rem RemAssign rem_assign);
operators!(Integer []: Shl Shl shl ShlAssign shl_assign, Shr Shr shr ShrAssign shr_assign);
operators!(Bitwise [bool]:
    And BitAnd bitand BitAndAssign bitand_assign, Or BitOr bitor BitOrAssign bitor_assign, Xor BitXor bitxor BitXorAssign bitxor_assign);

macro_rules! unary {
    ($($Trait:ident $method:ident: $Bound:ident),*) => {$(
        impl<T: $Bound> $Trait for &NdArray<T> {
            type Output = NdArray<T>;

            fn $method(self) -> NdArray<T> {
                NdArray::apply(Op::$Trait, &[Operand::<T>::argument(self)])
            }
        }

        impl<T: $Bound> $Trait for NdArray<T> {
            type Output = NdArray<T>;

            fn $method(self) -> NdArray<T> {
                $Trait::$method(&self)
            }
        }

        impl<T: $Bound> $Trait for Expr<T> {
            type Output = Expr<T>;

            #[track_caller]
            fn $method(self) -> Expr<T> {
                Expr::apply(Op::$Trait, &[self.term()])
            }
        }
    )*};
}

unary!(Neg neg: Number, Not not: Bitwise);
