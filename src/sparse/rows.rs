//! A sparse matrix's entries, arranged so that each task of a product has about as much to do.

use std::ops::Range;

use crate::backend::host::{filled_vec, try_push, uninitialised_vec};
use crate::error::Result;
use crate::exec::invoke;
use crate::graph::View;
use crate::primitives::spmv::SPARSE_BLOCK;
use crate::primitives::spmv::Spmv;
use crate::{Device, NdArray, Number};

/// The arrays that [`Spmv`] takes.
#[derive(Clone)]
pub(super) struct Rows<T> {
    whole: Spans,
    pub columns: NdArray<u32>,
    pub values: NdArray<T>,
    cuts: Option<Box<Cuts<T>>>,
}

/// Divides the entries into spans, such as rows, and groups the spans into blocks. Each array lists where they start,
/// and ends with the total count.
#[derive(Clone)]
struct Spans {
    blocks: NdArray<u32>,
    starts: NdArray<u32>,
}

/// The means of summing the rows that are too long for a block, in pieces and before the main product.
#[derive(Clone)]
struct Cuts<T> {
    /// The pieces of the long rows. All that lies between two long rows is one more span, whose sum is not used.
    pieces: Spans,
    /// A small matrix of ones, which adds up each long row's pieces.
    totals: Rows<T>,
}

fn long_rows(starts: &[u32]) -> impl Iterator<Item = Range<u32>> {
    starts.windows(2).map(|bounds| bounds[0]..bounds[1]).filter(|row| row.len() > SPARSE_BLOCK)
}

impl Spans {
    fn new(starts: Vec<u32>) -> Result<Spans> {
        let (mut blocks, mut first) = (vec![0], 0);
        while first + 1 < starts.len() {
            let next = &starts[first + 1..starts.len().min(first + 1 + SPARSE_BLOCK)];
            first += next.partition_point(|&end| (end - starts[first]) as usize <= SPARSE_BLOCK).max(1);
            try_push(&mut blocks, first as u32)?;
        }
        Ok(Spans { blocks: blocks.into(), starts: starts.into() })
    }

    fn to_device(&self, device: &Device) -> Result<Spans> {
        Ok(Spans { blocks: self.blocks.to_device(device)?, starts: self.starts.to_device(device)? })
    }
}

impl<T: Number> Cuts<T> {
    fn new(rows: &[u32]) -> Result<Self> {
        // Each long row has more entries than a block, so no list below gets more than three items for each block's
        // worth of entries.
        let room = || uninitialised_vec(3 * (rows[rows.len() - 1] as usize / SPARSE_BLOCK + 1));
        let (mut pieces, mut starts, mut columns) = (room()?, room()?, room()?);
        for row in long_rows(rows) {
            starts.resize(row.start as usize / SPARSE_BLOCK + 1, columns.len() as u32);
            for start in row.clone().step_by(SPARSE_BLOCK) {
                columns.push(pieces.len() as u32);
                pieces.push(start);
            }
            pieces.push(row.end);
        }
        starts.push(columns.len() as u32);
        let ones = filled_vec(columns.len(), T::one())?;
        Ok(Cuts { pieces: Spans::new(pieces)?, totals: Rows::new(starts, columns, ones)? })
    }
}

impl<T: Number> Rows<T> {
    pub fn new(starts: Vec<u32>, columns: Vec<u32>, values: Vec<T>) -> Result<Self> {
        let cuts = long_rows(&starts).next().map(|_| Cuts::new(&starts).map(Box::new)).transpose()?;
        Ok(Rows { whole: Spans::new(starts)?, columns: columns.into(), values: values.into(), cuts })
    }

    pub fn are_cut(&self) -> bool {
        self.cuts.is_some()
    }

    /// Where the entries of each row start, and then their number.
    pub fn starts(&self) -> &NdArray<u32> {
        &self.whole.starts
    }

    /// The product with a dense matrix whose rows are contiguous.
    pub fn product(&self, dense: &View) -> Result<View> {
        let sums = |Spans { blocks, starts }: &Spans, totals: Option<&View>| {
            let mut inputs = vec![&blocks.view, &starts.view, &self.columns.view, &self.values.view, dense];
            inputs.extend(totals);
            invoke("dot", Spmv, &inputs, T::DTYPE, &[starts.len() - 1, dense.shape()[1]])
        };
        let totals = self.cuts.as_ref().map(|cuts| cuts.totals.product(&sums(&cuts.pieces, None)?));
        sums(&self.whole, totals.transpose()?.as_ref())
    }

    pub fn cast<U: Number>(&self) -> Rows<U> {
        let Rows { whole, columns, values, cuts } = self.clone();
        let cuts = cuts.map(|cuts| Box::new(Cuts { pieces: cuts.pieces, totals: cuts.totals.cast() }));
        Rows { whole, columns, values: values.cast(), cuts }
    }

    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let cuts = |Cuts { pieces, totals }: &Cuts<T>| -> Result<_> {
            Ok(Box::new(Cuts { pieces: pieces.to_device(device)?, totals: totals.to_device(device)? }))
        };
        Ok(Rows {
            whole: self.whole.to_device(device)?,
            columns: self.columns.to_device(device)?,
            values: self.values.to_device(device)?,
            cuts: self.cuts.as_deref().map(cuts).transpose()?,
        })
    }
}
