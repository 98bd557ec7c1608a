//! Straight-line scalar code.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::dtype::{DType, Scalar};
use crate::op::{End, Op};

/// The result of the instruction with this index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Value(pub u32);

impl Value {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// A parameter of a [`Function`]. In a kernel that is a primitive's epilogue, the primitive's result.
    Parameter(u32),
    /// An entry of [`Code::scalars`]. It is a kernel argument, so its value is not part of the program.
    Scalar(u32),
    /// The bits of a constant of the algorithm, which is written into the program.
    Constant(u64),
    /// The element that an access reaches, or its position if it has no buffer.
    Load(u32),
    /// The element at a computed position. The code must keep that position inside the access's buffer.
    Gather(u32, Value),
    /// One part of the resulting state of an entry of [`Code::reductions`].
    Reduced { reduction: u16, part: u16 },
    /// One output of an entry of [`Code::calls`].
    Output { call: u16, part: u16 },
    /// Arguments past the operation's arity repeat the first.
    Apply(Op, [Value; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instr {
    pub dtype: DType,
    pub kind: Kind,
}

impl Instr {
    #[inline]
    pub fn args(&self) -> &[Value] {
        match &self.kind {
            Kind::Apply(op, args) => &args[..op.arity()],
            Kind::Gather(_, position) => std::slice::from_ref(position),
            _ => &[],
        }
    }
}

/// A user's OpenCL C, with the names and types of its variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Snippet {
    pub helpers: String,
    pub body: String,
    pub inputs: Vec<(String, DType)>,
    pub outputs: Vec<(String, DType)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub snippet: Arc<Snippet>,
    pub args: Vec<Value>,
}

/// The most numbers in a reduction's state.
pub(crate) const MAX_PARTS: usize = 4;

pub(crate) type Parts = SmallVec<[Value; MAX_PARTS]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ReductionMode {
    /// One state per row.
    Total,
    /// For each element, the state up to and including it.
    Inclusive,
    /// For each element, the state before it.
    Exclusive,
}

/// Combines a state of a few plain numbers along each row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduction {
    pub mode: ReductionMode,
    /// Each element as a state.
    pub inputs: Parts,
    pub identity: Parts,
    /// The state that a scan begins from.
    pub start: Parts,
    /// Merges two states, given as their parts in turn. It is associative.
    pub combine: Arc<Function>,
    pub commutative: bool,
    pub shortcut: Option<Shortcut>,
}

/// A kind of reduction for which the host has a dedicated loop, which is quicker than combining states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shortcut {
    /// Variance. The state is a count, an origin, the mean's distance from the origin, and the sum of squared
    /// deviations. Each input state is a single element, whose value is the origin.
    Moments,
    /// The position of an extreme. The state is an element and its position. A NaN wins, or else the element nearest to
    /// this end of the order. Ties go to the lowest position.
    Position(End),
}

impl Reduction {
    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.inputs.iter_mut().chain(&mut self.identity).chain(&mut self.start)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Code {
    pub instrs: SmallVec<[Instr; 12]>,
    /// The bits of each [`Kind::Scalar`].
    pub scalars: SmallVec<[u64; 4]>,
    pub reductions: Vec<Reduction>,
    pub calls: Vec<Call>,
    pub(super) rewritten: bool,
}

/// Code with parameters, such as a traced closure. Functions that differ only in the values of their
/// scalars are equal, since they make the same program.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub code: Code,
    pub results: Parts,
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.code.instrs == other.code.instrs && self.results == other.results
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.code.instrs, &self.results).hash(state);
    }
}

impl Function {
    pub fn new(mut code: Code, results: &[Value]) -> Function {
        let mut results = SmallVec::from_slice(results);
        code.keep_only(results.iter_mut().collect());
        Function { code, results }
    }

    /// The operation and its type, if this combines two states by that one operation on each part.
    pub fn partwise(&self) -> Option<(Op, DType)> {
        let (instrs, parts) = (&self.code.instrs, self.results.len() as u32);
        let operation = |(part, result): (u32, &Value)| {
            let Instr { dtype, kind: Kind::Apply(op, [a, b, _]) } = instrs[result.index()] else {
                return None;
            };
            let kinds = [instrs[a.index()].kind, instrs[b.index()].kind];
            [part, parts + part].iter().all(|&k| kinds.contains(&Kind::Parameter(k))).then_some((op, dtype))
        };
        let mut operations = (0..).zip(&self.results).map(operation);
        let first = operations.next()?;
        first.filter(|_| operations.all(|other| other == first))
    }

    /// Whether calling the function again costs more than loading a stored result.
    pub fn is_costly(&self) -> bool {
        /// About as many plain instructions as run in the time of one load from memory.
        const MAX_CHEAP: usize = 16;
        let is_costly = |instr: &Instr| matches!(instr.kind, Kind::Apply(op, _) if op.is_costly());
        self.code.instrs.len() > MAX_CHEAP || self.code.instrs.iter().any(is_costly)
    }
}

impl Code {
    #[inline]
    pub fn push(&mut self, dtype: DType, kind: Kind) -> Value {
        self.instrs.push(Instr { dtype, kind });
        Value(self.instrs.len() as u32 - 1)
    }

    #[inline]
    pub fn dtype(&self, value: Value) -> DType {
        self.instrs[value.index()].dtype
    }

    #[inline]
    pub fn scalar(&mut self, Scalar { dtype, parts }: Scalar) -> Value {
        if dtype.is_complex() {
            let parts = parts.map(|bits| self.real_scalar(dtype.part(), bits));
            return self.primitive(Op::Complex, dtype, &parts);
        }
        self.real_scalar(dtype, parts[0])
    }

    #[inline]
    fn real_scalar(&mut self, dtype: DType, bits: u64) -> Value {
        self.scalars.push(bits);
        self.push(dtype, Kind::Scalar(self.scalars.len() as u32 - 1))
    }

    /// A constant of a type that is neither half nor complex.
    pub fn constant(&mut self, dtype: DType, value: f64) -> Value {
        let bits = match dtype {
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => value.to_bits(),
            _ => value as u64,
        };
        self.push(dtype, Kind::Constant(bits))
    }

    /// Adds an operation that back ends run as it is, without the rewriting that [`apply`](Self::apply) does.
    #[inline]
    pub(super) fn primitive(&mut self, op: Op, dtype: DType, args: &[Value]) -> Value {
        let kind = Kind::Apply(op, std::array::from_fn(|k| *args.get(k).unwrap_or(&args[0])));
        if let Op::Re | Op::Im = op {
            if let Kind::Apply(Op::Complex, parts) = self.instrs[args[0].index()].kind {
                return parts[usize::from(op == Op::Im)];
            }
            // An earlier extraction of the same part is reused, since on the host each would be a loop of its own.
            if let Some(earlier) = self.instrs.iter().position(|instr| instr.kind == kind) {
                return Value(earlier as u32);
            }
        }
        self.push(dtype, kind)
    }

    /// Adds a function's code, applied to `args`.
    pub fn inline(&mut self, function: &Function, args: &[Value]) -> Parts {
        self.rewritten = true;
        let mut values: Vec<Value> = Vec::with_capacity(function.code.instrs.len());
        for &Instr { dtype, kind } in &function.code.instrs {
            values.push(match kind {
                Kind::Parameter(k) => args[k as usize],
                Kind::Scalar(k) => self.real_scalar(dtype, function.code.scalars[k as usize]),
                Kind::Apply(op, args) => self.primitive(op, dtype, &args.map(|arg| values[arg.index()])),
                _ => self.push(dtype, kind),
            });
        }
        function.results.iter().map(|result| values[result.index()]).collect()
    }

    /// An element of a primitive's result, which arrives as `f32` if it is a half.
    pub fn primitive_result(&mut self, dtype: DType) -> Value {
        let sum = self.push(dtype.widened(), Kind::Parameter(0));
        self.apply(Op::Cast, dtype, &[sum])
    }

    /// An output of a snippet. Outputs for the same arguments share one call.
    pub fn output(&mut self, call: Call, part: usize) -> Value {
        let dtype = call.snippet.outputs[part].1;
        let call = self.calls.iter().position(|known| *known == call).unwrap_or_else(|| {
            self.calls.push(call);
            self.calls.len() - 1
        });
        self.push(dtype, Kind::Output { call: call as u16, part: part as u16 })
    }

    /// The values that an instruction is computed from.
    pub fn args<'a>(&'a self, instr: &'a Instr) -> &'a [Value] {
        match instr.kind {
            Kind::Reduced { reduction, .. } => &self.reductions[usize::from(reduction)].inputs,
            Kind::Output { call, .. } => &self.calls[usize::from(call)].args,
            _ => instr.args(),
        }
    }

    pub(super) fn may_have_dead_code(&self) -> bool {
        self.rewritten
    }

    /// Adds a value for each part of a reduction's resulting state.
    pub fn reduced(&mut self, reduction: usize) -> Parts {
        let inputs = self.reductions[reduction].inputs.clone();
        (0..)
            .zip(inputs)
            .map(|(part, input)| {
                self.push(self.dtype(input), Kind::Reduced { reduction: reduction as u16, part })
            })
            .collect()
    }

    /// For each value, whether `roots` depend on it.
    pub fn needed_by(&self, roots: impl Iterator<Item = Value>) -> Vec<bool> {
        let mut needed = vec![false; self.instrs.len()];
        roots.for_each(|root| needed[root.index()] = true);
        for (index, instr) in self.instrs.iter().enumerate().rev() {
            if needed[index] {
                self.args(instr).iter().for_each(|arg| needed[arg.index()] = true);
            }
        }
        needed
    }

    /// Removes dead code: keeps only what `roots` depend on, in dependency order, and renumbers `roots` to match.
    pub(super) fn keep_only(&mut self, roots: Vec<&mut Value>) {
        let mut old = std::mem::take(self);
        let mut moved: Vec<Option<Value>> = vec![None; old.instrs.len()];
        let mut moved_reductions: Vec<Option<u16>> = vec![None; old.reductions.len()];
        let mut wanted: Vec<Value> = roots.iter().rev().map(|root| **root).collect();
        while let Some(&value) = wanted.last() {
            let (instr, waiting) = (old.instrs[value.index()], wanted.len());
            let is_missing = |value: &Value| moved[value.index()].is_none();
            wanted.extend(old.args(&instr).iter().rev().copied().filter(is_missing));
            if let Kind::Reduced { reduction, .. } = instr.kind {
                wanted.extend(
                    old.reductions[usize::from(reduction)]
                        .values_mut()
                        .map(|value| *value)
                        .filter(is_missing),
                );
            }
            if wanted.len() > waiting || !is_missing(&wanted.pop().expect("just seen")) {
                continue;
            }
            let rename = |value: Value| moved[value.index()].expect("moved before its users");
            let new = match instr.kind {
                Kind::Scalar(k) => self.real_scalar(instr.dtype, old.scalars[k as usize]),
                Kind::Apply(op, args) => self.push(instr.dtype, Kind::Apply(op, args.map(rename))),
                Kind::Reduced { reduction, part } => {
                    let reduction = *moved_reductions[usize::from(reduction)].get_or_insert_with(|| {
                        let mut reduction = old.reductions[usize::from(reduction)].clone();
                        reduction.values_mut().for_each(|value| *value = rename(*value));
                        self.reductions.push(reduction);
                        self.reductions.len() as u16 - 1
                    });
                    self.push(instr.dtype, Kind::Reduced { reduction, part })
                }
                Kind::Gather(access, position) => {
                    self.push(instr.dtype, Kind::Gather(access, rename(position)))
                }
                Kind::Output { call, part } => {
                    let Call { snippet, args } = old.calls[usize::from(call)].clone();
                    self.output(Call { snippet, args: args.into_iter().map(rename).collect() }, part.into())
                }
                kind => self.push(instr.dtype, kind),
            };
            moved[value.index()] = Some(new);
        }
        roots.into_iter().for_each(|root| *root = moved[root.index()].expect("a root is wanted"));
    }
}
