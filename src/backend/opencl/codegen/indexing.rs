//! How a program turns indices into positions.
//!
//! A tiling groups the domain's axes into a few flat indices, such as a row and a column. Let `q[k]` be a flat index
//! divided by the number of elements in one step along axis `k`. The index then adds
//! `Σ q[k] * (stride[k] - len[k+1] * stride[k+1])` to the position of an access; the bracket is called the axis's
//! factor. This form needs no remainders, and an axis that is contiguous with the next has a factor of zero and drops
//! out. The arithmetic is unsigned and wraps, so negative strides come out right.

use smallvec::SmallVec;

use crate::dtype::DType;
use crate::ir::{Access, FusedKernel};
use crate::layout::Dims;

/// The flat index that counts a reduction's segments. Indices 0 and 1 are the row and the position within it.
const SEGMENT: usize = 2;

/// Along an axis of at least this many packs, few packs cross its end, so it pays to test each one and move the others
/// whole.
const LONG_RUN: usize = 64;

/// The numbers that depend on the shape. They are constants in a specialised program, and arguments in the others.
pub(crate) type Sizes = SmallVec<[i64; 8]>;

/// The meaning of one of the [`Sizes`], which also gives its name in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Size {
    Named(&'static str),
    /// A number to divide by, for which the program also gets a macro `BY_name`.
    NamedDivisor(&'static str),
    /// The number of elements in one step along an axis: the product of the later lengths in the same flat index.
    Inside {
        axis: usize,
    },
    Factor {
        access: usize,
        axis: usize,
    },
}

impl Size {
    pub fn is_divisor(self) -> bool {
        matches!(self, Size::NamedDivisor(_) | Size::Inside { .. })
    }
}

/// Sizes with their names, collected while a launch is planned.
#[derive(Clone, Default)]
pub(crate) struct SizeList {
    pub names: Vec<Size>,
    pub values: Sizes,
}

impl SizeList {
    pub fn add(&mut self, name: Size, value: impl TryInto<i64>) {
        if !self.names.contains(&name) {
            self.push(name, value);
        }
    }

    /// Adds a size that is known to be new.
    fn push(&mut self, name: Size, value: impl TryInto<i64>) {
        self.names.push(name);
        self.values.push(value.try_into().unwrap_or(i64::MAX));
    }
}

/// The magic number with which `DIVIDE` in `common.cl` divides by `divisor`. The multiplier is in the low 32 bits, and
/// the shift in the high ones.
pub(super) fn magic(divisor: u64) -> u64 {
    let shift = u64::from(divisor.next_power_of_two().ilog2());
    shift << 32 | ((((1 << shift) - divisor) << 32) / divisor + 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Factor {
    Plus,
    Minus,
    /// The size [`Size::Factor`].
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IndexTerm {
    /// The number of the flat index that the term is computed from.
    pub index: usize,
    pub axis: usize,
    /// Whether the index is first divided by [`Size::Inside`] of the axis.
    pub divided: bool,
    pub factor: Factor,
}

/// How the elements of a pack lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    /// Aligned and in order.
    Dense,
    /// Aligned and backwards.
    Reversed,
    /// In order but not aligned. The elements are too narrow to move singly at full speed, so aligned packs are moved
    /// and shifted.
    Shifted,
    /// Evenly spaced, perhaps all at one position.
    Strided,
    /// Many packs cross the end of an axis, so each position is worked out in full.
    Scattered,
}

/// How an access is cut into packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packs {
    /// The flat index that the packs run along.
    pub along: usize,
    /// Elements per pack.
    pub width: usize,
    /// Whether the flat index may end inside a pack. The kernel's macro `LEFT` then gives the number of elements from
    /// the pack's start to that end.
    pub is_ragged: bool,
}

impl Packs {
    pub fn whole(along: usize, width: usize) -> Packs {
        Packs { along, width, is_ragged: false }
    }
}

/// Whether packs of `width` such elements can be [`Packing::Shifted`], which works on 32-bit words.
fn can_shift(dtype: DType, width: usize) -> bool {
    cfg!(target_endian = "little") && dtype.size() < 4 && dtype.size() * width >= 4
}

/// The form of an access's position, without the numbers that depend on the shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IndexExpr {
    pub buffer: Option<usize>,
    pub dtype: DType,
    pub terms: SmallVec<[IndexTerm; 2]>,
    pub packs: Packs,
    pub packing: Packing,
    /// Whether some packs cross the end of an axis. Such packs are moved as [`Packing::Scattered`], whatever `packing`
    /// says.
    pub may_wrap: bool,
}

/// A kernel's axes, grouped into flat indices.
pub(crate) struct Indices<'a> {
    pub kernel: &'a FusedKernel,
    /// The axes of each index, outermost first.
    pub axes: SmallVec<[Dims; 3]>,
}

impl Indices<'_> {
    pub fn len(&self, index: usize) -> usize {
        self.axes[index].iter().map(|&axis| self.kernel.shape[axis]).product()
    }

    /// Each axis of `index`, innermost first, with its [`Size::Inside`] and its factor.
    fn factors(&self, access: &Access, index: usize) -> impl Iterator<Item = (usize, usize, isize)> {
        self.axes[index].iter().rev().scan((1, 0), |(inside, carried): &mut (usize, isize), &axis| {
            let (len, stride) = (self.kernel.shape[axis], access.strides[axis]);
            let item = (axis, *inside, stride.wrapping_sub(*carried));
            (*inside, *carried) = (*inside * len, stride.wrapping_mul(len as isize));
            Some(item)
        })
    }

    /// The stride of `access` along the innermost axis of `index`.
    pub fn step(&self, access: &Access, index: usize) -> isize {
        self.axes[index].last().map_or(0, |&axis| access.strides[axis])
    }

    fn is_linear(&self, access: &Access, index: usize) -> bool {
        self.factors(access, index).skip(1).all(|(_, _, factor)| factor == 0)
    }

    /// Whether `access` may jump inside a pack, at the end of the innermost axis of `index`.
    fn may_wrap(&self, access: &Access, index: usize, width: usize) -> bool {
        let is_ragged = |&last: &usize| !self.kernel.shape[last].is_multiple_of(width);
        self.axes[index].last().is_some_and(is_ragged) && !self.is_linear(access, index)
    }

    /// How packs of `width` elements lie if they start at multiples of `width` along `index`.
    fn packing(&self, access: &Access, index: usize, width: usize) -> Packing {
        let Some(&last) = self.axes[index].last().filter(|_| width > 1) else { return Packing::Strided };
        let (is_linear, may_wrap) = (self.is_linear(access, index), self.may_wrap(access, index, width));
        if may_wrap && !(can_shift(access.dtype, width) && self.kernel.shape[last] >= LONG_RUN * width) {
            return Packing::Scattered;
        }
        let is_covered = |axis| axis == last || (is_linear && self.axes[index].contains(&axis));
        let keeps_alignment =
            |(axis, stride): (usize, &isize)| is_covered(axis) || stride % width as isize == 0;
        let can_align = !may_wrap
            && (access.buffer.is_some() || access.strides[last] == 1)
            && access.strides.iter().enumerate().all(keeps_alignment);
        match access.strides[last] {
            1 if can_align && access.offset.is_multiple_of(width) => Packing::Dense,
            -1 if can_align && (access.offset + 1).is_multiple_of(width) => Packing::Reversed,
            1 if access.buffer.is_some() && can_shift(access.dtype, width) => Packing::Shifted,
            _ => Packing::Strided,
        }
    }

    /// How the packs of access `number` are loaded or stored. A load may read on to the end of an aligned pack, past
    /// the access's own elements, only if the buffers are `padded`.
    pub fn moves(&self, number: usize, Packs { along, width, is_ragged }: Packs, padded: bool) -> Packing {
        let access = &self.kernel.accesses[number];
        let packing = self.packing(access, along, width);
        if !(packing == Packing::Shifted || (packing == Packing::Dense && is_ragged)) {
            packing
        } else if self.kernel.is_stored(number) {
            // Only `reduce.cl` has ragged stores, and only it can shift them.
            if is_ragged && can_shift(access.dtype, width) { Packing::Shifted } else { Packing::Strided }
        } else if padded && access.buffer.is_some() {
            packing
        } else {
            Packing::Strided
        }
    }

    /// Like [`index_expr`](Self::index_expr), but moves single elements and has the same form for all lengths and
    /// strides. The first flat index is padded to at least `min_rank` axes.
    pub fn generic_expr(&self, number: usize, min_rank: usize, sizes: &mut SizeList) -> IndexExpr {
        let (access, mut terms) = (&self.kernel.accesses[number], SmallVec::new());
        let mut add = |index: usize, divided: bool, inside: usize, factor: isize| {
            // Every access has the same list of terms, so a term's place in the list can serve as its axis number.
            let axis = terms.len();
            if divided {
                sizes.add(Size::Inside { axis }, inside);
            }
            sizes.push(Size::Factor { access: number, axis }, factor);
            terms.push(IndexTerm { index, axis, divided, factor: Factor::Size });
        };
        for (index, axes) in self.axes.iter().enumerate() {
            let factors = self.factors(access, index).chain(std::iter::repeat((0, 1, 0)));
            for (place, (_, inside, factor)) in
                factors.take(axes.len().max(if index == 0 { min_rank } else { 1 })).enumerate()
            {
                add(index, place > 0, inside, factor);
            }
        }
        if self.kernel.reduced_rank > 0 {
            add(SEGMENT, false, 1, access.segment_stride);
        }
        let (packs, packing) = (Packs::whole(0, 1), Packing::Strided);
        IndexExpr { buffer: access.buffer, dtype: access.dtype, terms, packs, packing, may_wrap: false }
    }

    /// The index expression of access number `number`, whose sizes are added to `sizes`.
    pub fn index_expr(&self, number: usize, packs: Packs, padded: bool, sizes: &mut SizeList) -> IndexExpr {
        let access = &self.kernel.accesses[number];
        let mut terms = SmallVec::new();
        // The segment is one more flat index, with a single axis that is numbered after the domain's own.
        let segments =
            |index| (index == SEGMENT).then_some((self.kernel.shape.len(), 1, access.segment_stride));
        for index in 0..=SEGMENT {
            let own = (index < self.axes.len()).then(|| self.factors(access, index)).into_iter().flatten();
            for (axis, inside, factor) in own.chain(segments(index)).filter(|&(_, _, factor)| factor != 0) {
                if inside > 1 {
                    sizes.add(Size::Inside { axis }, inside);
                }
                let factor = match factor {
                    1 => Factor::Plus,
                    -1 => Factor::Minus,
                    _ => {
                        sizes.add(Size::Factor { access: number, axis }, factor);
                        Factor::Size
                    }
                };
                terms.push(IndexTerm { index, axis, divided: inside > 1, factor });
            }
        }
        IndexExpr {
            buffer: access.buffer,
            dtype: access.dtype,
            terms,
            packs,
            packing: self.moves(number, packs, padded),
            may_wrap: self.may_wrap(access, packs.along, packs.width),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn magic_numbers_divide_exactly() {
        let top = (1u64 << 31) - 1;
        for divisor in (1..2000).chain([65535, 65536, 65537, 1_000_003, (1 << 30) + 1, top]) {
            let magic = super::magic(divisor);
            for i in [0, divisor - 1, divisor, top / divisor * divisor - 1, top / divisor * divisor, top] {
                assert_eq!(
                    (((i * (magic & 0xFFFF_FFFF)) >> 32) + i) >> (magic >> 32),
                    i / divisor,
                    "{i} / {divisor}"
                );
            }
        }
    }
}
