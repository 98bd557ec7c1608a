//! Puts complex arithmetic back together.
//!
//! Code holds only the real operations that complex ones are made of. That suits a compiler, but the interpreter makes
//! a pass over the block for each, and more to split and join the parts. So the commonest complex operations become one
//! instruction again, which does the same real operations and gives the same bits.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{Code, Function, FusedKernel, Kind, ReductionMode, Value};
use crate::dtype::DType;
use crate::op::Op;

/// Longer code is left as it is, which bounds the depth of the search.
const MAX_INSTRS: usize = 512;

impl FusedKernel {
    /// The same kernel with `Add`, `Sub`, `Mul`, `Neg` and `Conj` on complex values, or `None` if it accesses none or
    /// is too long. Its accesses keep their order, so its rows are cut in the same way.
    pub fn with_pairs(&self) -> Option<FusedKernel> {
        let has_complex = self.accesses.iter().any(|access| access.dtype.is_complex());
        let mut kernel = (has_complex && self.code.instrs.len() <= MAX_INSTRS).then(|| self.clone())?;
        let mut pairs = Pairs { code: &mut kernel.code, found: FxHashMap::default() };
        (0..self.code.reductions.len()).for_each(|reduction| pairs.sum(reduction));
        for store in &mut kernel.stores {
            if let Some([re, im]) = pairs.args(store.value, Op::Complex) {
                store.value = pairs.whole(re, im).unwrap_or(store.value);
            }
        }
        kernel.code.keep_only(kernel.stores.iter_mut().map(|store| &mut store.value).collect());
        Some(kernel)
    }
}

struct Pairs<'a> {
    code: &'a mut Code,
    found: FxHashMap<[Value; 2], Option<Value>>,
}

impl Pairs<'_> {
    /// The first two arguments of `value`, if `op` computes it.
    fn args(&self, value: Value, op: Op) -> Option<[Value; 2]> {
        match self.code.instrs[value.index()].kind {
            Kind::Apply(actual, [a, b, _]) if actual == op => Some([a, b]),
            _ => None,
        }
    }

    /// The complex value with these parts, if complex operations can compute it from a value that is complex already.
    fn whole(&mut self, re: Value, im: Value) -> Option<Value> {
        if let Some(&known) = self.found.get(&[re, im]) {
            return known;
        }
        let source = self.args(re, Op::Re).filter(|z| self.args(im, Op::Im) == Some(*z)).map(|z| z[0]);
        let whole = source
            .or_else(|| self.product(re, im))
            .or_else(|| [Op::Add, Op::Sub, Op::Neg].into_iter().find_map(|op| self.partwise(op, re, im)))
            .or_else(|| self.scaled(re, im))
            .or_else(|| self.conjugate(re, im));
        self.found.insert([re, im], whole);
        whole
    }

    fn product(&mut self, re: Value, im: Value) -> Option<Value> {
        let ([ac, bd], [ad, bc]) = (self.args(re, Op::Sub)?, self.args(im, Op::Add)?);
        let ([a, c], [b, d]) = (self.args(ac, Op::Mul)?, self.args(bd, Op::Mul)?);
        let is_product = self.args(ad, Op::Mul)? == [a, d] && self.args(bc, Op::Mul)? == [b, c];
        is_product.then(|| self.binary(Op::Mul, [a, b], [c, d]))?
    }

    fn partwise(&mut self, op: Op, re: Value, im: Value) -> Option<Value> {
        let ([a, c], [b, d]) = (self.args(re, op)?, self.args(im, op)?);
        self.binary(op, [a, b], [c, d])
    }

    /// A product with a real number, which becomes the first argument.
    fn scaled(&mut self, re: Value, im: Value) -> Option<Value> {
        let ([a, factor], [b, other]) = (self.args(re, Op::Mul)?, self.args(im, Op::Mul)?);
        let z = (factor == other).then(|| self.whole(a, b))??;
        Some(self.code.primitive(Op::Mul, self.code.dtype(z), &[factor, z]))
    }

    fn conjugate(&mut self, re: Value, im: Value) -> Option<Value> {
        let z = self.whole(re, self.args(im, Op::Neg)?[0])?;
        Some(self.code.primitive(Op::Conj, self.code.dtype(z), &[z]))
    }

    /// Applies `op` to complex values, if at least one operand is available as one. Joining the parts of the other
    /// operand is still quicker than splitting the first.
    fn binary(&mut self, op: Op, left: [Value; 2], right: [Value; 2]) -> Option<Value> {
        let sides = [left, right].map(|[re, im]| (self.whole(re, im), [re, im]));
        let dtype = self.code.dtype(sides[0].0.or(sides[1].0)?);
        let args = sides
            .map(|(whole, parts)| whole.unwrap_or_else(|| self.code.primitive(Op::Complex, dtype, &parts)));
        Some(self.code.primitive(op, dtype, &args))
    }

    /// Turns a reduction that sums real and imaginary parts separately into one sum of complex values.
    fn sum(&mut self, number: usize) {
        let mut reduction = self.code.reductions[number].clone();
        let (&[re, im], ReductionMode::Total, Some((Op::Add, _))) =
            (&reduction.inputs[..], reduction.mode, reduction.combine.partwise())
        else {
            return;
        };
        let Some(input) = self.whole(re, im) else { return };
        let dtype = self.code.dtype(input);
        for state in [&mut reduction.identity, &mut reduction.start] {
            *state = smallvec![self.code.primitive(Op::Complex, dtype, state)];
        }
        (reduction.inputs, reduction.combine) = (smallvec![input], Arc::new(addition(dtype)));
        self.code.reductions[number] = reduction;
        let total = self.code.reduced(number)[0];
        for instr in &mut self.code.instrs[..total.index()] {
            if let Kind::Reduced { reduction, part } = instr.kind
                && usize::from(reduction) == number
            {
                instr.kind = Kind::Apply([Op::Re, Op::Im][usize::from(part)], [total; 3]);
            }
        }
    }
}

fn addition(dtype: DType) -> Function {
    let mut code = Code::default();
    let args = [0, 1].map(|number| code.push(dtype, Kind::Parameter(number)));
    let sum = code.primitive(Op::Add, dtype, &args);
    Function::new(code, &[sum])
}
