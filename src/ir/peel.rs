//! Cuts the domain of an elementwise kernel where its code selects by position, as the code of joins, padding and rolls
//! does.
//!
//! Within each piece a selection always goes the same way. So the other branch is removed, and gathers at affine
//! positions become ordinary strided loads. A GPU gains little by that, but the interpreter saves most of its time.

use smallvec::SmallVec;

use super::{Access, FusedKernel, Instr, Kind, Value};
use crate::dtype::DType;
use crate::op::Op;

/// With fewer elements, preparing the pieces takes longer than they save.
const MIN_PEELED: usize = 1 << 15;
const MAX_PIECES: usize = 32;

/// An unsigned value that is `start + Σ index[k] * steps[k]`, wrapped to its type.
#[derive(Clone)]
struct Affine {
    /// Already reduced modulo `modulus`.
    start: i128,
    steps: SmallVec<[i128; 4]>,
    modulus: i128,
}

impl Affine {
    fn new(dtype: DType, start: i128, steps: impl Iterator<Item = i128>) -> Option<Affine> {
        let modulus = matches!(dtype, DType::U32 | DType::U64).then(|| 1i128 << (8 * dtype.size()))?;
        let signed = |step: i128| step.wrapping_add(modulus / 2).rem_euclid(modulus) - modulus / 2;
        Some(Affine { start: start.rem_euclid(modulus), steps: steps.map(signed).collect(), modulus })
    }

    fn as_constant(&self) -> Option<i128> {
        self.steps.iter().all(|&step| step == 0).then_some(self.start)
    }

    fn plus(&self, dtype: DType, other: &Affine, sign: i128) -> Option<Affine> {
        Affine::new(
            dtype,
            self.start + sign * other.start,
            self.steps.iter().zip(&other.steps).map(|(a, b)| a + sign * b),
        )
    }

    fn times(&self, dtype: DType, factor: i128) -> Option<Affine> {
        Affine::new(
            dtype,
            self.start.wrapping_mul(factor),
            self.steps.iter().map(|step| step.wrapping_mul(factor)),
        )
    }

    fn wraps(&self, shape: &[usize]) -> bool {
        let [least, most] = span(self.start, self.steps.iter().copied(), shape);
        least < 0 || most >= self.modulus
    }
}

/// The least and the greatest value over a domain.
fn span(start: i128, steps: impl Iterator<Item = i128>, shape: &[usize]) -> [i128; 2] {
    let moves = steps.zip(shape).map(|(step, &len)| step * (len as i128 - 1));
    moves.fold([start; 2], |[least, most], by| [least + by.min(0), most + by.max(0)])
}

/// An axis, and the index along it at which the second piece starts.
type Cut = (usize, usize);

/// `Ok(true)` if `a + margin <= b` all over the domain, and `Ok(false)` if `b <= a` all over it. Otherwise, if only one
/// axis matters, the error is the cut at which the comparison first changes or a value first wraps.
fn compare(a: &Affine, margin: i128, b: &Affine, shape: &[usize]) -> Result<bool, Option<Cut>> {
    let verdict = |shape: &[usize]| {
        let [least, most] = span(b.start - a.start, a.steps.iter().zip(&b.steps).map(|(a, b)| b - a), shape);
        // With a margin of 0, as for a minimum or maximum, equal values count for both verdicts, since either will do.
        (!a.wraps(shape) && !b.wraps(shape) && (least >= margin || most <= 0)).then_some(least >= margin)
    };
    verdict(shape).ok_or_else(|| {
        let mut moving = (0..shape.len()).filter(|&axis| a.steps[axis] != 0 || b.steps[axis] != 0);
        let (axis, None) = (moving.next()?, moving.next()) else { return None };
        let (mut part, mut decided, mut undecided) = (shape.to_vec(), 1, shape[axis]);
        while undecided - decided > 1 {
            part[axis] = decided.midpoint(undecided);
            *if verdict(&part).is_some() { &mut decided } else { &mut undecided } = part[axis];
        }
        Some((axis, decided))
    })
}

/// What an operation simplifies to all over the domain: a constant, or one of its arguments.
enum Settled {
    Truth(bool),
    Argument(usize),
}

impl FusedKernel {
    /// Kernels over parts of the domain that together do this one's work more quickly, if there are any.
    pub fn peeled(&self) -> Option<Vec<FusedKernel>> {
        let chooses = |kind: Kind| matches!(kind, Kind::Gather(..) | Kind::Apply(Op::Select, _));
        let is_suited = self.reduced_rank == 0
            && self.len() >= MIN_PEELED
            && self.accesses.iter().any(|access| access.buffer.is_none())
            && self.code.instrs.iter().any(|instr| chooses(instr.kind));
        let (mut waiting, mut pieces) = (vec![is_suited.then(|| self.clone())?], Vec::new());
        while let Some(mut piece) = waiting.pop() {
            // Clamps by `Minimum` and `Maximum` are cut for last, since most belong to branches that get removed.
            let cut =
                piece.fold(Op::Less).or_else(|| piece.fold(Op::Minimum)).or_else(|| piece.fold(Op::Maximum));
            match cut.filter(|_| pieces.len() + waiting.len() + 2 <= MAX_PIECES) {
                Some((axis, at)) => {
                    waiting.extend([piece.part(axis, at, piece.shape[axis] - at), piece.part(axis, 0, at)])
                }
                None => pieces.push(piece),
            }
        }
        pieces.iter_mut().for_each(FusedKernel::simplify);
        Some(pieces)
    }

    fn part(&self, axis: usize, start: usize, len: usize) -> FusedKernel {
        let mut part = self.clone();
        part.shape[axis] = len;
        for access in &mut part.accesses {
            access.offset = access.offset.wrapping_add_signed(start as isize * access.strides[axis]);
        }
        part
    }

    /// Folds the comparisons, selections and clamps that always go one way, and turns affine gathers into loads. Gives
    /// a cut that would settle a remaining `wanted` operation.
    fn fold(&mut self, wanted: Op) -> Option<Cut> {
        let (mut numbers, mut aliases, mut cut) = (Vec::<Option<Affine>>::new(), Vec::<Value>::new(), None);
        for index in 0..self.code.instrs.len() {
            let (Instr { dtype, mut kind }, mut alias) = (self.code.instrs[index], Value(index as u32));
            match &mut kind {
                Kind::Apply(op, args) => {
                    *args = args.map(|arg| aliases[arg.index()]);
                    match self.settle(*op, *args, &numbers) {
                        Ok(Settled::Truth(holds)) => kind = Kind::Constant(holds.into()),
                        Ok(Settled::Argument(which)) => alias = args[which],
                        Err(at) => cut = cut.or(at.filter(|_| *op == wanted)),
                    }
                }
                Kind::Gather(access, position) => {
                    *position = aliases[position.index()];
                    if let Some(position) =
                        numbers[position.index()].as_ref().filter(|at| !at.wraps(&self.shape))
                    {
                        let (buffer, strides) = (
                            self.accesses[*access as usize].buffer,
                            position.steps.iter().map(|&step| step as isize),
                        );
                        self.accesses.push(Access::new(
                            buffer,
                            dtype,
                            position.start as usize,
                            strides.collect(),
                        ));
                        kind = Kind::Load(self.accesses.len() as u32 - 1);
                    }
                }
                _ => {}
            }
            self.code.instrs[index].kind = kind;
            aliases.push(alias);
            numbers.push(self.affine(Instr { dtype, kind }, &numbers));
        }
        self.stores.iter_mut().for_each(|store| store.value = aliases[store.value.index()]);
        self.remove_unused();
        cut
    }

    /// An instruction's value, if it is affine in the index, given those of the earlier ones.
    fn affine(&self, Instr { dtype, kind }: Instr, numbers: &[Option<Affine>]) -> Option<Affine> {
        let constant = |bits: u64| Affine::new(dtype, bits.into(), self.shape.iter().map(|_| 0));
        match kind {
            Kind::Scalar(k) => constant(self.code.scalars[k as usize]),
            Kind::Constant(bits) => constant(bits),
            Kind::Load(access) => match &self.accesses[access as usize] {
                Access { buffer: None, offset, strides, .. } => {
                    Affine::new(dtype, *offset as i128, strides.iter().map(|&stride| stride as i128))
                }
                _ => None,
            },
            Kind::Apply(op, [a, b, _]) => {
                match (op, numbers[a.index()].as_ref()?, numbers[b.index()].as_ref()?) {
                    (Op::Add, a, b) => a.plus(dtype, b, 1),
                    (Op::Sub, a, b) => a.plus(dtype, b, -1),
                    (Op::Mul, a, b) => a.times(dtype, b.as_constant()?),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// What an operation simplifies to all over the domain, or else perhaps a cut that would settle it.
    fn settle(
        &self,
        op: Op,
        [a, b, _]: [Value; 3],
        numbers: &[Option<Affine>],
    ) -> Result<Settled, Option<Cut>> {
        let truth = |value: Value| match self.code.instrs[value.index()] {
            Instr { dtype: DType::Bool, kind: Kind::Constant(bits) } => Some(bits != 0),
            _ => None,
        };
        let rises = |margin| match (&numbers[a.index()], &numbers[b.index()]) {
            (Some(a), Some(b)) => compare(a, margin, b, &self.shape),
            _ => Err(None),
        };
        Ok(Settled::Argument(match (op, truth(a), truth(b)) {
            (Op::Less, ..) => return rises(1).map(Settled::Truth),
            (Op::Minimum, ..) => usize::from(!rises(0)?),
            (Op::Maximum, ..) => usize::from(rises(0)?),
            (Op::Select, Some(holds), _) => 2 - usize::from(holds),
            (Op::And, Some(holds), _) => usize::from(holds),
            (Op::And, _, Some(holds)) => usize::from(!holds),
            _ => return Err(None),
        }))
    }
}
