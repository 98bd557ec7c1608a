//! A sparse matrix's entries, arranged so that each task of a product has about as much to do.

use std::ops::Range;

use crate::array::selected;
use crate::error::Result;
use crate::eval::job;
use crate::graph::View;
use crate::kernel::{Algorithm, SPARSE_BLOCK};
use crate::{Device, NdArray, Number, s};

/// The arrays that [`Algorithm::SparseProduct`] takes. To it, each piece of a long row is a row.
#[derive(Clone)]
pub(super) struct Rows<T> {
    blocks: NdArray<u32>,
    starts: NdArray<u32>,
    pub columns: NdArray<u32>,
    pub values: NdArray<T>,
    cuts: Option<Box<Cuts<T>>>,
}

/// How rows too long for a block were cut. Every other row is one piece.
#[derive(Clone)]
struct Cuts<T> {
    /// Each row's first piece, and then the number of pieces.
    firsts: NdArray<u32>,
    /// Adds up the pieces of each long row `r`, in its own row `firsts[r] - r`. So it is a small matrix.
    totals: Rows<T>,
}

fn ranges(starts: &[u32]) -> impl Iterator<Item = Range<u32>> {
    starts.windows(2).map(|bounds| bounds[0]..bounds[1])
}

/// Groups rows into blocks, and gives where each starts.
fn blocks(starts: &[u32]) -> Vec<u32> {
    let (mut blocks, mut first) = (vec![0], 0);
    while first + 1 < starts.len() {
        let next = &starts[first + 1..starts.len().min(first + 1 + SPARSE_BLOCK)];
        first += next.partition_point(|&end| (end - starts[first]) as usize <= SPARSE_BLOCK);
        blocks.push(first as u32);
    }
    blocks
}

impl<T: Number> Cuts<T> {
    /// Turns the starts of rows into those of their pieces.
    fn new(starts: &mut Vec<u32>) -> Self {
        let (mut pieces, mut firsts) = (Vec::new(), vec![0]);
        for row in ranges(starts) {
            pieces.push(row.start);
            pieces.extend(row.step_by(SPARSE_BLOCK).skip(1));
            firsts.push(pieces.len() as u32);
        }
        pieces.extend(starts.last());
        *starts = pieces;

        let (mut starts, mut columns) = (vec![0], Vec::new());
        for pieces in ranges(&firsts).filter(|pieces| pieces.len() > 1) {
            columns.extend(pieces.clone());
            starts.extend(pieces.skip(1).map(|_| columns.len() as u32));
        }
        let ones = vec![T::one(); columns.len()];
        Cuts { firsts: firsts.into(), totals: Rows::new(starts, columns, ones) }
    }

    /// Gives a result for each row, from one for each piece.
    fn join(&self, pieces: &View) -> Result<View> {
        let firsts = self.firsts.cast::<i64>();
        let (first, next) = (firsts.slice(s![..-1]), firsts.slice(s![1..]));
        let is_long = (next - &first).greater(1);
        let total = is_long.if_else(&first - NdArray::range(0, first.len() as i64, 1), 0);
        let take = |from: &View, rows| selected("dot", from, 0, rows, true).map(NdArray::<T>::new);
        let (totals, whole) = (take(&self.totals.product(pieces)?, &total)?, take(pieces, &first)?);
        Ok(is_long.insert_axis(1).if_else(totals, whole).view)
    }
}

impl<T: Number> Rows<T> {
    pub fn new(mut starts: Vec<u32>, columns: Vec<u32>, values: Vec<T>) -> Self {
        let has_long_row = ranges(&starts).any(|row| row.len() > SPARSE_BLOCK);
        let cuts = has_long_row.then(|| Box::new(Cuts::new(&mut starts)));
        let blocks = blocks(&starts).into();
        Rows { blocks, starts: starts.into(), columns: columns.into(), values: values.into(), cuts }
    }

    pub fn are_cut(&self) -> bool {
        self.cuts.is_some()
    }

    /// Where the entries of each whole row start, and then their number.
    pub fn starts(&self) -> NdArray<u32> {
        match &self.cuts {
            Some(cuts) => self.starts.select(0, &cuts.firsts.cast()),
            None => self.starts.clone(),
        }
    }

    /// The product with a matrix whose rows are dense.
    pub fn product(&self, dense: &View) -> Result<View> {
        let inputs = [&self.blocks.view, &self.starts.view, &self.columns.view, &self.values.view, dense];
        let shape = [self.starts.len() - 1, dense.shape()[1]];
        let pieces = job("dot", Algorithm::SparseProduct, &inputs, T::DTYPE, &shape)?;
        self.cuts.as_ref().map_or_else(|| Ok(pieces.clone()), |cuts| cuts.join(&pieces))
    }

    pub fn cast<U: Number>(&self) -> Rows<U> {
        let Rows { blocks, starts, columns, values, cuts } = self.clone();
        let cuts = cuts.map(|cuts| Box::new(Cuts { firsts: cuts.firsts, totals: cuts.totals.cast() }));
        Rows { blocks, starts, columns, values: values.cast(), cuts }
    }

    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let cuts = |Cuts { firsts, totals }: &Cuts<T>| -> Result<_> {
            Ok(Box::new(Cuts { firsts: firsts.to_device(device)?, totals: totals.to_device(device)? }))
        };
        Ok(Rows {
            blocks: self.blocks.to_device(device)?,
            starts: self.starts.to_device(device)?,
            columns: self.columns.to_device(device)?,
            values: self.values.to_device(device)?,
            cuts: self.cuts.as_deref().map(cuts).transpose()?,
        })
    }
}
