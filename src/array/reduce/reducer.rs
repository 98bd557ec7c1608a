//! The generic reduction, from which all other reductions and all scans are built.

use std::any::TypeId;
use std::sync::Arc;

use memoize::memoize;
use smallvec::{SmallVec, smallvec};

use crate::array::trace::{Term, record, trace};
use crate::array::{Element, Expr};
use crate::dtype::DType;
use crate::error::Result;
use crate::exec::{converted, defer, defer_at};
use crate::graph::{Action, Arg, Monoid, View, Work};
use crate::ir::{Function, Kind, Shortcut};
use crate::layout::{Dims, Layout};
use crate::op::Op;

/// The state of a reduction: a tuple of one to four [`Expr`]s.
pub(crate) trait StateTuple: Sized {
    fn dtypes() -> Vec<DType>;
    fn terms(self) -> Vec<Term>;
    fn from_terms(terms: &[Term]) -> Self;
}

macro_rules! states {
    ($(($($T:ident $k:tt),+))*) => {$(
        impl<$($T: Element),+> StateTuple for ($(Expr<$T>,)+) {
            fn dtypes() -> Vec<DType> {
                vec![$($T::DTYPE),+]
            }

            fn terms(self) -> Vec<Term> {
                vec![$(self.$k.term()),+]
            }

            fn from_terms(terms: &[Term]) -> Self {
                ($(Expr::new(terms[$k]),)+)
            }
        }
    )*};
}

states!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

type Traced<'a> = &'a dyn Fn(&[Term]) -> Vec<Term>;

/// Traces a function that takes `states` states, each with the types `state`, followed by parameters of the types
/// `plain`. Complex numbers in those states are split into real and imaginary parts, and so are the results if
/// `gives_state`.
#[track_caller]
fn trace_parts(
    plain: &[DType],
    state: &[DType],
    states: usize,
    gives_state: bool,
    widened: Option<DType>,
    body: Traced<'_>,
) -> Function {
    let parts = |dtype: &DType| std::iter::repeat_n(dtype.part(), 1 + usize::from(dtype.is_complex()));
    let parameters: Vec<DType> =
        state.repeat(states).iter().flat_map(parts).chain(plain.iter().copied()).collect();
    trace(&parameters, widened, &|mut terms| {
        let mut args = Vec::new();
        for &dtype in &state.repeat(states) {
            let own = terms.split_off(..parts(&dtype).len()).expect("a term for each part");
            args.push(if dtype.is_complex() { record(Op::Complex, dtype, own) } else { own[0] });
        }
        args.extend(terms);
        let split = |(term, dtype): (Term, &DType)| match gives_state && dtype.is_complex() {
            true => [Op::Re, Op::Im].map(|op| record(op, dtype.part(), &[term])).to_vec(),
            false => vec![term],
        };
        body(&args).into_iter().zip(state).flat_map(split).collect()
    })
}

/// A traced reduction that can be applied to any array of its element type. Halves are carried as `f32` throughout.
#[derive(Clone)]
pub(crate) struct Reducer {
    monoid: Arc<Monoid>,
    /// The type of the position that `lift` takes after the element, if it takes one.
    position: Option<DType>,
    result: DType,
}

#[memoize(SharedCache, Ignore: make)]
fn remembered(_maker: TypeId, make: &dyn Fn() -> Reducer) -> Reducer {
    make()
}

impl Reducer {
    /// The reducer that `make` returns, cached by the type of `make`, since tracing takes longer than a small
    /// reduction.
    pub fn fixed<F: Fn() -> Reducer + 'static>(make: F) -> Reducer {
        const { assert!(size_of::<F>() == 0, "it must capture nothing") };
        remembered(TypeId::of::<F>(), &make)
    }

    /// `lift` turns an element and its position in the row into a state, `combine` merges two states, and `finish`
    /// turns the last state into the result.
    #[track_caller]
    pub fn new<T: Element, P: Element, S: StateTuple, U: Element>(
        identity: impl Fn() -> S,
        lift: impl Fn(Expr<T>, Expr<P>) -> S,
        combine: impl Fn(S, S) -> S,
        finish: impl Fn(S) -> Expr<U>,
    ) -> Reducer {
        Reducer::erased(
            [T::DTYPE, P::DTYPE, U::DTYPE],
            &S::dtypes(),
            &|_| identity().terms(),
            &|terms| lift(Expr::new(terms[0]), Expr::new(terms[1])).terms(),
            &|terms| combine(S::from_terms(terms), S::from_terms(&terms[terms.len() / 2..])).terms(),
            &|terms| vec![finish(S::from_terms(terms)).term()],
        )
    }

    /// The reduction whose state is one element.
    #[track_caller]
    pub fn of_elements<T: Element>(identity: T, combine: impl Fn(Expr<T>, Expr<T>) -> Expr<T>) -> Reducer {
        Reducer::new(|| (identity.into(),), |x, _: Expr<i32>| (x,), |(a,), (b,)| (combine(a, b),), |(x,)| x)
    }

    #[track_caller]
    fn erased(
        [element, position, result]: [DType; 3],
        state: &[DType],
        identity: Traced<'_>,
        lift: Traced<'_>,
        combine: Traced<'_>,
        finish: Traced<'_>,
    ) -> Reducer {
        let widened = element.is_half().then_some(element);
        let lift = trace_parts(&[element, position], state, 0, true, widened, lift);
        let combine = trace_parts(&[], state, 2, true, widened, combine);
        let uses_position = lift.code.instrs.iter().any(|instr| instr.kind == Kind::Parameter(1));
        let monoid = Monoid {
            shortcut: None,
            identity: trace_parts(&[], state, 0, true, widened, identity),
            lift,
            commutative: is_commutative(&combine),
            combine: Arc::new(combine),
            finish: trace_parts(&[], state, 1, false, widened, finish),
        };
        Reducer { monoid: Arc::new(monoid), position: uses_position.then_some(position), result }
    }

    /// Declares that the order of the elements affects only rounding, so that they can be read in memory order.
    pub fn commutative(mut self) -> Reducer {
        Arc::make_mut(&mut self.monoid).commutative = true;
        self
    }

    pub fn with_shortcut(mut self, shortcut: Shortcut) -> Reducer {
        Arc::make_mut(&mut self.monoid).shortcut = Some(shortcut);
        self
    }

    /// Reduces `view` over `axes`, whose elements are taken in row-major order.
    pub fn reduce(self, view: &View, mut axes: Dims) -> View {
        axes.sort_unstable();
        let (kept, rows) = (view.layout.rank() - axes.len(), view.layout.with_last(&axes));
        let (shape, result) = (&rows.shape[..kept], self.result);
        let axis_len = rows.shape[kept..].iter().product();
        let node = if axis_len == 0 {
            let Monoid { identity, finish, .. } = &*self.monoid;
            let mut code = identity.code.clone();
            let result_value = code.inline(finish, &identity.results);
            let work = Work::new(Action::Call(Arc::new(Function::new(code, &result_value)), 0), []);
            match view.node.buffer() {
                Ok(_) => defer_at(result.widened(), shape.iter().product(), view.node.place.clone(), work),
                Err(error) => Arc::new(crate::graph::Node::failed(
                    result.widened(),
                    shape.iter().product(),
                    view.node.place.clone(),
                    error,
                )),
            }
        } else {
            let operands = self.operands(view, &rows, axis_len);
            defer(
                result.widened(),
                shape.iter().product(),
                Work { action: Action::Reduce(self.monoid, axis_len), operands },
            )
        };
        let reduced = View::whole(node, shape);
        if result.is_half() { converted(&reduced, result) } else { reduced }
    }

    /// The running reduction of `view` along `axis`.
    pub fn scan(self, view: &View, axis: usize) -> View {
        let (rows, result) = (view.layout.with_last(&[axis]), self.result);
        let (axis_len, len) = (view.shape()[axis], view.layout.len());
        if axis_len == 1 || len == 0 {
            return crate::exec::copy(view);
        }
        let target = Arc::new(Layout::standard(view.shape()).with_last(&[axis]));
        let (operands, mut monoid) = (self.operands(view, &rows, axis_len), self.monoid);
        if result.is_half() {
            // Rounding belongs in the scan's own kernel, since nothing after a scan fuses with it.
            let finish = &mut Arc::make_mut(&mut monoid).finish;
            finish.results[0] = finish.code.apply(Op::Cast, result, &[finish.results[0]]);
        }
        View::whole(defer(result, len, Work { action: Action::Scan(monoid, target), operands }), view.shape())
    }

    fn operands(&self, view: &View, rows: &Layout, axis_len: usize) -> SmallVec<[Arg; 2]> {
        let (elements, dtype) = (view.with(rows.clone()), view.node.dtype);
        let elements = if dtype.is_half() { converted(&elements, dtype.widened()) } else { elements };
        let mut operands: SmallVec<_> = smallvec![elements.operand()];
        if let Some(dtype) = self.position {
            let positions = Layout::from_axes([(rows.len() / axis_len, 0), (axis_len, 1)], 0);
            operands.push(Arg::Position(dtype, Some(Arc::new(positions))));
        }
        operands
    }
}

fn is_commutative(combine: &Function) -> bool {
    matches!(
        combine.partwise(),
        Some((Op::Add | Op::Mul | Op::Minimum | Op::Maximum | Op::And | Op::Or | Op::Xor, _))
    )
}

/// Resolves the axes of a reduction; `None` means all.
pub(crate) fn resolve(operation: &'static str, layout: &Layout, axes: Option<&[i128]>) -> Result<Dims> {
    axes.map_or_else(|| Ok((0..layout.rank()).collect()), |axes| layout.distinct_axes(operation, axes))
}
