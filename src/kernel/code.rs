//! Straight-line scalar code.
//!
//! Operations on half and complex types are rewritten as they are added, so a back end meets those
//! types only in loads, stores, casts between halves and `f32`, selections of halves, and the
//! joining and splitting of complex parts.

use smallvec::SmallVec;

use super::complex;
use crate::dtype::{DType, Scalar};
use crate::op::Op;

/// The result of the instruction at this place.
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
    /// A parameter of a [`Function`].
    Parameter(u32),
    /// An entry of [`Code::scalars`]: an argument, so that its value is not part of the program.
    Scalar(u32),
    /// Bits that are part of the algorithm, and so of the program.
    Constant(u64),
    /// The element that an access reaches, or its position if it has no buffer.
    Load(u32),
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
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Code {
    pub instrs: SmallVec<[Instr; 12]>,
    /// The bits of each [`Kind::Scalar`].
    pub scalars: SmallVec<[u64; 4]>,
    rewritten: bool,
}

/// Code with parameters, such as a traced closure.
#[derive(Debug)]
pub(crate) struct Function {
    pub code: Code,
    pub results: SmallVec<[Value; 2]>,
}

impl Function {
    pub fn new(mut code: Code, results: &[Value]) -> Function {
        let mut results = SmallVec::from_slice(results);
        code.keep_only(results.iter_mut().collect());
        Function { code, results }
    }

    /// Whether calling it again costs more than loading a stored result.
    pub fn is_costly(&self) -> bool {
        let is_costly = |instr: &Instr| matches!(instr.kind, Kind::Apply(op, _) if op.is_costly());
        self.code.instrs.len() > 16 || self.code.instrs.iter().any(is_costly)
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

    /// Adds an operation on any types, whose result has type `dtype`.
    #[inline]
    pub fn apply(&mut self, op: Op, dtype: DType, args: &[Value]) -> Value {
        let is_plain = |dtype: DType| !dtype.is_half() && !dtype.is_complex();
        if op != Op::Cast && is_plain(dtype) && is_plain(self.dtype(args[0])) {
            return self.primitive(op, dtype, args);
        }
        self.rewrite(op, dtype, args)
    }

    fn rewrite(&mut self, op: Op, dtype: DType, args: &[Value]) -> Value {
        if op == Op::Cast && self.dtype(args[0]) == dtype {
            return args[0];
        }
        if dtype.is_complex() || self.dtype(args[0]).is_complex() {
            self.rewritten = true;
            return complex::expand(self, op, dtype, args);
        }
        match op {
            Op::Select => self.primitive(op, dtype, args),
            Op::Cast => self.cast(args[0], dtype),
            _ => {
                let wide: SmallVec<[Value; 3]> =
                    args.iter().map(|&arg| self.cast(arg, self.dtype(arg).widened())).collect();
                let result = self.primitive(op, dtype.widened(), &wide);
                self.cast(result, dtype)
            }
        }
    }

    /// Converts between types that are not complex.
    fn cast(&mut self, value: Value, to: DType) -> Value {
        let from = self.dtype(value);
        if from == to {
            return value;
        }
        let value = match from {
            DType::F32 => value,
            _ if from.is_half() && to != DType::F32 => self.primitive(Op::Cast, DType::F32, &[value]),
            DType::F64 if to.is_half() => self.primitive(Op::Narrow, DType::F32, &[value]),
            _ if to.is_half() && from.size() > 2 => {
                let wide = self.cast(value, if from.is_signed() { DType::I64 } else { DType::U64 });
                self.primitive(Op::Narrow, DType::F32, &[wide])
            }
            _ if to.is_half() => self.primitive(Op::Cast, DType::F32, &[value]),
            _ => value,
        };
        if to == DType::Bool {
            let zero = self.constant(self.dtype(value), 0.0);
            return self.primitive(Op::NotEqual, to, &[value, zero]);
        }
        self.primitive(Op::Cast, to, &[value])
    }

    /// Adds an operation that back ends run as it is.
    #[inline]
    pub(super) fn primitive(&mut self, op: Op, dtype: DType, args: &[Value]) -> Value {
        if let (Op::Re | Op::Im, Kind::Apply(Op::Complex, parts)) = (op, self.instrs[args[0].index()].kind) {
            return parts[usize::from(op == Op::Im)];
        }
        self.push(dtype, Kind::Apply(op, std::array::from_fn(|k| *args.get(k).unwrap_or(&args[0]))))
    }

    /// Adds a function's code, applied to `args`.
    pub fn inline(&mut self, function: &Function, args: &[Value]) -> SmallVec<[Value; 2]> {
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

    pub(super) fn may_have_dead_code(&self) -> bool {
        self.rewritten
    }

    /// Removes what `roots` do not depend on, and renumbers them.
    pub(super) fn keep_only(&mut self, roots: Vec<&mut Value>) {
        let mut live = vec![false; self.instrs.len()];
        roots.iter().for_each(|root| live[root.index()] = true);
        for (index, instr) in self.instrs.iter().enumerate().rev() {
            if live[index] {
                instr.args().iter().for_each(|arg| live[arg.index()] = true);
            }
        }
        let old = std::mem::take(self);
        let mut moved = vec![Value::default(); live.len()];
        for (index, &Instr { dtype, kind }) in old.instrs.iter().enumerate().filter(|&(index, _)| live[index]) {
            moved[index] = match kind {
                Kind::Scalar(k) => self.real_scalar(dtype, old.scalars[k as usize]),
                Kind::Apply(op, args) => self.push(dtype, Kind::Apply(op, args.map(|arg| moved[arg.index()]))),
                _ => self.push(dtype, kind),
            };
        }
        roots.into_iter().for_each(|root| *root = moved[root.index()]);
    }
}
