//! Batches of matrices on a device, and parts of them.

use std::ops::Range;
use std::sync::Arc;

use super::Launcher;
use crate::backend::opencl::TemplateLaunch;
use crate::device::Buffer;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Node, View};
use crate::ir::FusedKernel;
use crate::layout::Layout;

/// Columns, and every block that a product uses, start at a multiple of this many elements.
pub(super) const ALIGNMENT: usize = 4;

/// The same rectangle of each matrix in a batch that is stored by columns.
#[derive(Clone)]
pub(super) struct Submatrix {
    buffer: Buffer,
    pub dtype: DType,
    pub batch: usize,
    pub rows: usize,
    pub cols: usize,
    pub offset: usize,
    pub batch_step: usize,
    pub column_step: usize,
}

/// The names by which `ENTRY` in `field.cl` finds the matrix `$name`.
macro_rules! named {
    ($name:literal) => {
        [$name, concat!($name, "_offset"), concat!($name, "_batch"), concat!($name, "_column")]
    };
}
pub(super) use named;

impl Submatrix {
    pub fn part(&self, rows: Range<usize>, cols: Range<usize>) -> Submatrix {
        assert!(
            rows.start <= rows.end
                && rows.end <= self.rows
                && cols.start <= cols.end
                && cols.end <= self.cols
        );
        let offset = self.offset + cols.start * self.column_step + rows.start;
        Submatrix { rows: rows.len(), cols: cols.len(), offset, ..self.clone() }
    }

    /// Every second matrix, from number `first` on.
    pub fn alternate(&self, first: usize) -> Submatrix {
        let offset = self.offset + first * self.batch_step;
        Submatrix { batch: self.batch / 2, offset, batch_step: 2 * self.batch_step, ..self.clone() }
    }

    pub fn memory(&self) -> &crate::backend::opencl::DeviceBuffer {
        self.buffer.on_opencl().expect("a block is on a device")
    }

    fn layout(&self) -> Layout {
        let axes = [(self.batch, self.batch_step), (self.rows, 1), (self.cols, self.column_step)];
        Layout::from_axes(axes.map(|(len, step)| (len, step as isize)), self.offset)
    }

    /// As an array of shape `[batch, rows, cols]`.
    pub fn into_view(self) -> View {
        View { layout: self.layout(), node: Arc::new(Node::stored(self.dtype, self.buffer)) }
    }

    fn placed<'a>(&self, launch: TemplateLaunch<'a>, names: [&'static str; 4]) -> TemplateLaunch<'a> {
        launch.value(names[1], self.offset).value(names[2], self.batch_step).value(names[3], self.column_step)
    }
}

pub(super) trait WithBlocks<'a> {
    fn reading(self, names: [&'static str; 4], block: &'a Submatrix) -> Self;
    fn writing(self, names: [&'static str; 4], block: &'a Submatrix) -> Self;
}

impl<'a> WithBlocks<'a> for TemplateLaunch<'a> {
    fn reading(self, names: [&'static str; 4], block: &'a Submatrix) -> Self {
        block.placed(self.input(names[0], block.dtype, block.memory()), names)
    }

    fn writing(self, names: [&'static str; 4], block: &'a Submatrix) -> Self {
        block.placed(self.output(names[0], block.dtype, block.memory()), names)
    }
}

impl Launcher<'_> {
    fn device(&self) -> crate::Device {
        crate::Device(crate::device::Backend::OpenCl(self.context.clone()))
    }

    /// Uninitialised matrices.
    pub(super) fn matrices(&self, [batch, rows, cols]: [usize; 3]) -> Result<Submatrix> {
        let (dtype, column_step) = (self.dtype, rows.next_multiple_of(ALIGNMENT));
        let batch_step = column_step.saturating_mul(cols);
        let buffer = Buffer::allocate(&self.device(), dtype, batch_step.saturating_mul(batch))?;
        Ok(Submatrix { buffer, dtype, batch, rows, cols, offset: 0, batch_step, column_step })
    }

    /// An uninitialised list of `len` numbers for each matrix, with no gaps between them.
    pub(super) fn lists(&self, dtype: DType, [batch, len]: [usize; 2]) -> Result<Submatrix> {
        let buffer = Buffer::allocate(&self.device(), dtype, batch * len)?;
        Ok(Submatrix {
            buffer,
            dtype,
            batch,
            rows: len,
            cols: 1,
            offset: 0,
            batch_step: len,
            column_step: len,
        })
    }

    /// Copies a stored view into `to`, which has the same shape.
    pub(super) fn fill(&self, to: &Submatrix, from: &View) -> Result<()> {
        assert_eq!(from.shape(), [to.batch, to.rows, to.cols]);
        let source = crate::exec::evaluate(&from.node)?.on_opencl().expect("the view is on the device");
        let kernel = FusedKernel::copy(to.dtype, &from.layout, &to.layout());
        // SAFETY: a view lies inside its buffer, and so does a block.
        unsafe { self.context.run(&kernel, &Default::default(), &[source, to.memory()]) }
    }

    /// A copy of a stored view of shape `[batch, rows, cols]`, to work on.
    pub(super) fn copy_of(&self, view: &View) -> Result<Submatrix> {
        let block = self.matrices(view.shape().try_into().expect("three axes"))?;
        self.fill(&block, view).map(|()| block)
    }

    /// Like [`copy_of`](Self::copy_of), for matrices that are only read. If the view's layout is suitable, its own
    /// buffer is used instead of a copy.
    pub(super) fn borrowed(&self, view: &View) -> Result<Submatrix> {
        let (layout, buffer) = (&view.layout, crate::exec::evaluate(&view.node)?);
        let (&[batch, rows, cols], &[batch_step, down, column_step]) =
            (&layout.shape[..], &layout.strides[..])
        else {
            unreachable!("three axes")
        };
        if batch > 1 && batch_step == 0 {
            return Ok(Submatrix {
                batch,
                batch_step: 0,
                ..self.borrowed(&view.with(layout.narrowed(0, 0, 1)))?
            });
        }
        let is_aligned = [batch_step, column_step, layout.offset as isize]
            .iter()
            .all(|&step| step >= 0 && step % ALIGNMENT as isize == 0);
        // Products read whole packs, also at the end of the last column.
        if down != 1 || !is_aligned || (layout.span().1 + 1).next_multiple_of(ALIGNMENT) > view.node.len {
            return self.copy_of(view);
        }
        let (batch_step, column_step) = (batch_step as usize, column_step as usize);
        Ok(Submatrix {
            buffer: buffer.clone(),
            dtype: self.dtype,
            batch,
            rows,
            cols,
            offset: layout.offset,
            batch_step,
            column_step,
        })
    }
}

/// Cuts `range` into pieces of `width`, of which the last may be shorter.
pub(super) fn pieces(range: Range<usize>, width: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(width).map(move |start| start..end.min(start + width))
}
