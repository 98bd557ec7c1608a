//! Factors a block of columns with a group for each, which takes one launch for each panel; see `spread.cl`.
//!
//! Otherwise a panel takes several launches, one of them with a single group, and a large GPU mostly waits.

use std::ops::Range;

use super::Launcher;
use super::block::{Submatrix, WithBlocks, named, pieces};
use crate::backend::opencl::TemplateLaunch;
use crate::error::Result;

/// The most columns in a block. It is the inner dimension of the products that do most of the work.
pub(super) const MAX_BLOCK: usize = 128;
/// With fewer compute units for each matrix, a block would save few launches over a panel.
const MIN_BLOCK: usize = 16;
/// The most columns in a panel. Each group repeats the panel's work, which grows with the square of this.
const MAX_PANEL: usize = 8;
/// The bytes that a work-item keeps in registers. A device with few registers takes half as many.
const REGISTER_BYTES: usize = 320;
/// The largest group whose work-items can each have that many registers, and the smallest that the kernels allow.
const MAX_GROUP: usize = 512;
const MIN_GROUP: usize = 64;

/// How groups share the blocks of a matrix.
#[derive(Clone, Copy)]
pub(super) struct SpreadTiling {
    /// The most columns in a block.
    pub block: usize,
    pub group: usize,
    panel: usize,
    /// The rows that each work-item keeps.
    held: usize,
}

/// Which columns of a block take part in the launch for a panel.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    All,
    Unfinished,
}

impl Launcher<'_> {
    /// How to factor the last `rows` rows of `a`, if a column fits in registers and there are idle compute units.
    pub(super) fn spread(&self, a: &Submatrix, rows: usize) -> Option<SpreadTiling> {
        let (limits, group) = (&self.context.limits, self.group(MAX_GROUP));
        let block = MAX_BLOCK.min(1 << (limits.compute_units / a.batch).checked_ilog2()?);
        // Few different numbers of rows keep the programs few.
        let held = rows.div_ceil(group).next_power_of_two().max(2);
        let registers = if limits.has_few_registers { REGISTER_BYTES / 2 } else { REGISTER_BYTES };
        // QR has a sum in local memory for each column and work-item, and a few more for each column.
        let columns = (registers / self.dtype.size() / held).min(self.local_room() / (group + 20));
        let panel = columns.saturating_sub(1).min(MAX_PANEL);
        (limits.is_gpu && block >= MIN_BLOCK && group >= MIN_GROUP && panel > 0).then_some(SpreadTiling {
            block,
            group,
            panel,
            held,
        })
    }

    /// Factors the columns `block` of `a` by running `launch` for each panel.
    ///
    /// # Safety
    /// The kernel must include `spread.cl`, and stay inside the buffers that it already has. `spread` must be for at
    /// least the rows from the block's first column on.
    pub(super) unsafe fn factor_spread(
        &self,
        launch: TemplateLaunch<'_>,
        a: &Submatrix,
        block: Range<usize>,
        SpreadTiling { group, panel, held, .. }: SpreadTiling,
        reach: Reach,
    ) -> Result<()> {
        let copies = [self.matrices([a.batch, a.rows, panel])?, self.matrices([a.batch, a.rows, panel])?];
        let launch =
            launch.define("PANEL", panel).define("HELD", held).writing(named!("a"), a).value("m", a.rows);
        let panels = std::iter::once(block.start..block.start).chain(pieces(block.clone(), panel));
        for (number, own) in panels.enumerate() {
            let first = if reach == Reach::All { block.start } else { own.start };
            let launch = (launch.clone())
                .reading(named!("panel"), &copies[number % 2])
                .writing(named!("next"), &copies[1 - number % 2])
                .value("start", own.start)
                .value("width", own.len())
                .value("first", first)
                .value("columns", block.end - first);
            // SAFETY: the caller's promise; each copy has room for a panel.
            unsafe { launch.run(self.context, a.batch * (block.end - first), group) }?;
        }
        Ok(())
    }
}
