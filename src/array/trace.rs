//! [`Expr`], and the tracing that turns a closure over it into code.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::Element;
use super::element::erase;
use crate::dtype::{DType, Scalar};
use crate::ir::{Code, Function, Kind, Value};
use crate::op::Op;

/// One element inside a closure given to [`mapv`](crate::NdArray::mapv) or its relatives.
///
/// The closure is called once, and what it does with its `Expr`s is recorded and becomes part of a
/// kernel. An `Expr` has no value to branch on: compare, and use [`if_else`](Expr::if_else).
/// Rust loops unroll, and captured numbers become the kernel's arguments.
///
/// # Panics
/// Using an `Expr` outside its closure panics, except for a constant made by `Expr::from`.
///
/// ```
/// # use ndfuse::prelude::*;
/// fn leaky_relu(x: Expr<f32>) -> Expr<f32> {
///     x.less(0.0).if_else(0.25 * x, x)
/// }
/// assert_eq!(array![-2.0, 3.0].mapv(leaky_relu), array![-0.5, 3.0]);
/// ```
#[derive(Clone, Copy)]
pub struct Expr<T> {
    pub(super) term: Term,
    element: PhantomData<*const T>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Term {
    Constant(Scalar),
    /// A constant that is part of the program rather than an argument.
    Fixed(Scalar),
    Traced {
        trace: u64,
        value: Value,
    },
}

impl<T: Element> From<T> for Expr<T> {
    fn from(value: T) -> Expr<T> {
        Expr::new(Term::Constant(erase(value)))
    }
}

impl<T: Element> fmt::Debug for Expr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr<{}>", T::DTYPE)
    }
}

impl<T: Element> Expr<T> {
    pub(crate) fn new(term: Term) -> Expr<T> {
        Expr { term, element: PhantomData }
    }

    #[track_caller]
    pub(crate) fn apply(op: Op, args: &[Term]) -> Expr<T> {
        Expr::new(record(op, T::DTYPE, args))
    }

    /// A constant that goes into the program text, so that a compiler can fold it. `T` must not be half or complex.
    pub(crate) fn fixed(value: T) -> Expr<T> {
        Expr::new(Term::Fixed(erase(value)))
    }

    pub(crate) fn term(self) -> Term {
        self.term
    }
}

struct Trace {
    id: u64,
    code: Code,
    /// A half type that is carried as `f32` throughout, as accumulators are.
    widened: Option<DType>,
}

impl Trace {
    fn dtype(&self, dtype: DType) -> DType {
        if self.widened == Some(dtype) { dtype.widened() } else { dtype }
    }

    fn value(&mut self, term: Term) -> Option<Value> {
        match term {
            Term::Traced { trace, value } => (trace == self.id).then_some(value),
            Term::Fixed(scalar) => Some(self.code.push(scalar.dtype, Kind::Constant(scalar.parts[0]))),
            Term::Constant(scalar) => {
                let value = self.code.scalar(scalar);
                Some(self.code.apply(Op::Cast, self.dtype(scalar.dtype), &[value]))
            }
        }
    }
}

thread_local! {
    /// The closures being traced on this thread, innermost last.
    static TRACES: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
}

const ESCAPED: &str = "an Expr was used outside the closure that it belongs to";

#[track_caller]
pub(super) fn record(op: Op, dtype: DType, args: &[Term]) -> Term {
    let recorded = TRACES.with_borrow_mut(|traces| {
        let trace = traces.last_mut()?;
        let args = args.iter().map(|&arg| trace.value(arg)).collect::<Option<SmallVec<[Value; 3]>>>()?;
        Some(Term::Traced { trace: trace.id, value: trace.code.apply(op, trace.dtype(dtype), &args) })
    });
    recorded.expect(ESCAPED)
}

/// Calls `body` with a term for each of `parameters`, and returns the recorded function from those to its results.
#[track_caller]
pub(crate) fn trace(
    parameters: &[DType],
    widened: Option<DType>,
    body: &dyn Fn(&[Term]) -> Vec<Term>,
) -> Function {
    /// Ends the trace even if `body` panics.
    struct Scope;
    impl Drop for Scope {
        fn drop(&mut self) {
            TRACES.with_borrow_mut(Vec::pop);
        }
    }

    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let mut trace = Trace { id: NEXT_ID.fetch_add(1, Relaxed), code: Code::default(), widened };
    let parameter = |(k, &dtype)| Term::Traced {
        trace: trace.id,
        value: trace.code.push(trace.dtype(dtype), Kind::Parameter(k)),
    };
    let terms: Vec<Term> = (0..).zip(parameters).map(parameter).collect();
    TRACES.with_borrow_mut(|traces| traces.push(trace));
    let _scope = Scope;
    let results = body(&terms);
    let function = TRACES.with_borrow_mut(|traces| {
        let trace = traces.last_mut()?;
        let results = results.iter().map(|&result| trace.value(result)).collect::<Option<Vec<_>>>()?;
        Some(Function::new(std::mem::take(&mut trace.code), &results))
    });
    function.expect(ESCAPED)
}
