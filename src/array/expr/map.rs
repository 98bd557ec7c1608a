//! Closures applied to every element.

use std::ops::Range;
use std::sync::Arc;

use crate::array::operand::{OperandRef, combine_or_raise};
use crate::array::trace::{Term, trace};
use crate::array::{Element, Expr, NdArray, Operand};
use crate::backend::host::runtime::parallel::{self, Shared, piece};
use crate::backend::host::uninitialised_vec;
use crate::dtype::DType;
use crate::error::{Result, unchecked};
use crate::graph::{Action, View};

/// A closure may take much longer for some elements than for others, so each thread gets many tasks.
const TASKS_PER_THREAD: usize = 64;

/// The parameters of a traced closure that have not been handed out yet.
pub struct Parameters<'a>(std::slice::Iter<'a, Term>);

mod sealed {
    pub trait Zip {}
}

/// The other inputs of [`zip_map`](NdArray::zip_map): an array, a borrowed array, or a tuple of up to
/// eight, with any element types.
///
/// ```
/// # use ndfuse::prelude::*;
/// let (mask, fill) = (array![true, false], array![8, 9]);
/// assert_eq!(array![1, 2].zip_map((&mask, &fill), |x, (m, f)| m.if_else(x, f)), array![1, 9]);
/// ```
pub trait Zip: sealed::Zip {
    /// What the closure receives: an [`Expr`] for an array, a tuple of them for a tuple.
    type Exprs;

    #[doc(hidden)]
    fn collect<'a>(&'a self, arguments: &mut Vec<OperandRef<'a>>);

    #[doc(hidden)]
    fn exprs(parameters: &mut Parameters<'_>) -> Self::Exprs;
}

macro_rules! zip_arrays {
    ($($ty:ty),*) => {$(
        impl<T: Element> sealed::Zip for $ty {}
        impl<T: Element> Zip for $ty {
            type Exprs = Expr<T>;

            fn collect<'a>(&'a self, arguments: &mut Vec<OperandRef<'a>>) {
                arguments.push(Operand::<T>::argument(self));
            }

            fn exprs(parameters: &mut Parameters<'_>) -> Expr<T> {
                Expr::new(*parameters.0.next().expect("a parameter for each array"))
            }
        }
    )*};
}

zip_arrays!(NdArray<T>, &NdArray<T>);

macro_rules! zip_tuples {
    ($(($($Z:ident $k:tt),+))*) => {$(
        impl<$($Z: Zip),+> sealed::Zip for ($($Z,)+) {}
        impl<$($Z: Zip),+> Zip for ($($Z,)+) {
            type Exprs = ($($Z::Exprs,)+);

            fn collect<'a>(&'a self, arguments: &mut Vec<OperandRef<'a>>) {
                $(self.$k.collect(arguments);)+
            }

            fn exprs(parameters: &mut Parameters<'_>) -> Self::Exprs {
                ($($Z::exprs(parameters),)+)
            }
        }
    )*};
}

zip_tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

#[track_caller]
fn map_traced(
    operation: &'static str,
    dtype: DType,
    args: &[OperandRef<'_>],
    body: &dyn Fn(&[Term]) -> Term,
) -> View {
    let parameters: Vec<DType> = args.iter().filter_map(|arg| Some(arg.view()?.node.dtype)).collect();
    let function = trace(&parameters, None, &|terms| vec![body(terms)]);
    combine_or_raise(operation, Action::Call(Arc::new(function), 0), dtype, args)
}

#[track_caller]
fn map<Z: Zip, U: Element>(
    operation: &'static str,
    inputs: Z,
    f: impl Fn(Z::Exprs) -> Expr<U>,
) -> NdArray<U> {
    let mut args = Vec::new();
    inputs.collect(&mut args);
    NdArray::new(map_traced(operation, U::DTYPE, &args, &|terms| {
        f(Z::exprs(&mut Parameters(terms.iter()))).term
    }))
}

/// Traces `f` now, and returns a function that applies the traced code to an array as `mapv` would.
pub(crate) fn recorded<T: Element, U: Element, F: Fn(Expr<T>) -> Expr<U>>(f: F) -> Box<ArrayFunction<T, U>> {
    let function = Arc::new(trace(&[T::DTYPE], None, &|terms| vec![f(Expr::new(terms[0])).term()]));
    Box::new(move |x| {
        let call = Action::Call(Arc::clone(&function), 0);
        NdArray::new(combine_or_raise("mapv", call, U::DTYPE, &[OperandRef::array(&x.view)]))
    })
}

type ArrayFunction<T, U> = dyn Fn(&NdArray<T>) -> NdArray<U> + Send + Sync;

impl<T: Element> NdArray<T> {
    /// Applies `f` to every element. `f` is called once, with an [`Expr`], and what it does is fused.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// assert_eq!(array![0.0, 0.75].mapv(|x| (1.0f64 + x * x).sqrt()), array![1.0, 1.25]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn mapv<U: Element>(&self, f: impl Fn(Expr<T>) -> Expr<U>) -> NdArray<U> {
        map("mapv", self, f)
    }

    /// Like [`mapv`](Self::mapv), over this array and [`others`](Zip) broadcast together.
    ///
    /// # Panics
    /// If the shapes do not broadcast.
    ///
    /// ```
    /// # use ndfuse::prelude::*;
    /// let counts = array![[1u8], [2]];
    /// let y = array![0.5f32, 1.0].zip_map(&counts, |x, n| x * n.cast::<f32>());
    /// assert_eq!(y, array![[0.5, 1.0], [1.0, 2.0]]);
    /// ```
    #[must_use]
    #[track_caller]
    pub fn zip_map<Z: Zip, U: Element>(
        &self,
        others: Z,
        f: impl Fn(Expr<T>, Z::Exprs) -> Expr<U>,
    ) -> NdArray<U> {
        map("zip_map", (self, others), |(x, others)| f(x, others))
    }

    /// Applies any Rust function to every element, now, on all the host's cores. The result is on the host, wherever
    /// this array is. A [`checked`](crate::checked) around the call does not catch errors inside `f`.
    ///
    /// # Errors
    /// If evaluating this array fails, or memory runs out.
    ///
    /// ```
    /// let digits = ndfuse::array![7, 1234].mapv_host(|n| n.to_string().len() as u8)?;
    /// assert_eq!(digits.to_vec()?, [1, 4]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn mapv_host<U: Element>(&self, f: impl Fn(T) -> U + Sync) -> Result<NdArray<U>> {
        self.with_elements(|elements| {
            let mut results = uninitialised_vec::<U>(elements.len())?;
            let (len, output) = (elements.len(), Shared(results.as_mut_ptr()));
            let step = len.div_ceil(TASKS_PER_THREAD * parallel::threads()).max(1);
            let run = |range: Range<usize>| {
                let start = output.at(range.start);
                for (index, &x) in elements[range].iter().enumerate() {
                    // SAFETY: the vector has room for all results, and tasks have disjoint ranges.
                    unsafe { start.add(index).write(f(x)) };
                }
            };
            // `checked` covers only the calling thread. Any thread may get an element, so it is suspended here, and
            // misuse in `f` always panics.
            parallel::share(len.div_ceil(step), &|tasks| {
                unchecked(|| tasks.for_each(|task| run(piece(task, step, len))))
            });
            // SAFETY: the tasks have written every result.
            unsafe { results.set_len(len) };
            NdArray::from_shape_vec(self.shape(), results)
        })
    }
}
