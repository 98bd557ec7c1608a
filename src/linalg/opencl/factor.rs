//! The Cholesky and LU factorisations; see `cholesky.cl`, `lu_panel.cl`, `lu_tall_panel.cl`, `lu_spread.cl` and
//! `swap_rows.cl`.

use std::ops::Range;

use super::Launcher;
use super::blas::{Factors, MAX_SUBSTITUTED, Update};
use super::block::{ALIGNMENT, Submatrix, WithBlocks, named, pieces};
use super::spread::{MAX_BLOCK, Reach, SpreadTiling};
use crate::backend::opencl::kernel_file;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::View;
use crate::linalg::triangle::{Diagonal, Triangle};

/// The columns per block of Cholesky. It is the inner dimension of the products that do most of the work.
const BLOCK: usize = 256;
/// The most columns in a panel. A matrix up to this size is a single panel.
const MAX_PANEL: usize = 32;
/// The columns of an LU panel that is too tall for the registers. One group passes over the whole panel for each
/// column.
const TALL_PANEL: usize = 16;
/// The bytes of an LU panel that one work-item keeps in registers. A device with few registers takes half as many.
const REGISTER_BYTES: usize = 256;

/// How the work-items share a panel of LU.
#[derive(Clone, Copy)]
struct PanelTiling {
    width: usize,
    team: usize,
    /// How many rows each member keeps in registers, if they all fit.
    held: Option<usize>,
}

/// Drives a blocked factorisation. It cuts `columns` into blocks of `widths[0]`, those into blocks of `widths[1]`, and
/// so on. `panel` factors each innermost block. After each block at any level, `update` is given that block and the
/// remaining columns of the enclosing block.
pub(super) fn by_blocks(
    columns: Range<usize>,
    widths: &[usize],
    panel: &dyn Fn(Range<usize>) -> Result<()>,
    update: &dyn Fn(Range<usize>, Range<usize>) -> Result<()>,
) -> Result<()> {
    let [width, narrower @ ..] = widths else { return panel(columns) };
    pieces(columns.clone(), *width).try_for_each(|block| {
        by_blocks(block.clone(), narrower, panel, update)?;
        if block.end < columns.end { update(block.clone(), block.end..columns.end) } else { Ok(()) }
    })
}

impl Launcher<'_> {
    fn cholesky_panel(&self, a: &Submatrix, l: &Submatrix, side: usize, is_whole: bool) -> Result<()> {
        assert!(
            a.cols <= side && (a.rows == a.cols || a.cols == side) && [l.rows, l.cols] == [a.rows, a.cols]
        );
        let team = self.group(if is_whole { side } else { 4 * side });
        let (slots, group) = (if is_whole { side } else { team.max(2 * side) }, team.max(self.group(64)));
        let shares = if a.rows <= slots { 1 } else { (a.rows - side).div_ceil(slots - side) };
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/cholesky"))
            .define("SIDE", side)
            .define("TEAM", team)
            .define("HELD", slots / team)
            .reading(named!("a"), a)
            .writing(named!("l"), l)
            .value("m", a.rows)
            .value("n", a.cols)
            .value("shares", shares)
            .value("batch", a.batch);
        // SAFETY: the kernel stays within the two blocks.
        unsafe { launch.run(self.context, (a.batch * shares).div_ceil(group / team), group) }
    }

    /// The tiling for panels over the last `rows` rows of `a`. A taller panel is narrower, so that it still fits in
    /// registers. Large matrices need at most five tilings.
    fn lu_tiling(&self, a: &Submatrix, rows: usize) -> PanelTiling {
        let limits = &self.context.limits;
        if a.rows <= MAX_PANEL {
            let width = rows.next_power_of_two().max(ALIGNMENT);
            return PanelTiling { width, team: self.group(width), held: Some(width / self.group(width)) };
        }
        // A large batch fills the device with small teams.
        let team = self.group(if a.batch >= limits.compute_units || !limits.is_gpu { 64 } else { 512 });
        let room =
            if limits.has_few_registers { REGISTER_BYTES / 2 } else { REGISTER_BYTES } / self.dtype.size();
        let held = rows.div_ceil(team).next_power_of_two().max(room / MAX_PANEL);
        match room / held {
            width @ ALIGNMENT.. => PanelTiling { width, team, held: Some(held) },
            _ => PanelTiling { width: TALL_PANEL, team, held: None },
        }
    }

    fn lu_panel(
        &self,
        a: &Submatrix,
        columns: &Range<usize>,
        [pivots, order]: [&Submatrix; 2],
        PanelTiling { width, team, held }: PanelTiling,
    ) -> Result<()> {
        let launch = match held {
            Some(held) => self
                .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/pivot", "linalg/lu_panel"))
                .define("HELD", held),
            None => self.kernel(kernel_file!(
                "arithmetic",
                "linalg/field",
                "linalg/pivot",
                "linalg/lu_tall_panel"
            )),
        };
        let launch = launch
            .define("PANEL", width)
            .define("TEAM", team)
            .output("order", DType::U32, order.memory())
            .output("pivots", DType::U32, pivots.memory())
            .writing(named!("a"), a)
            .value("n", a.rows)
            .value("start", columns.start)
            .value("width", columns.len())
            .value("batch", a.batch);
        let group = team.max(self.group(64));
        // SAFETY: the lists have a place for each row, and the kernels bound their pivots.
        unsafe { launch.run(self.context, a.batch.div_ceil(group / team), group) }
    }

    fn lu_spread(
        &self,
        a: &Submatrix,
        columns: Range<usize>,
        [pivots, order]: [&Submatrix; 2],
        spread: SpreadTiling,
    ) -> Result<()> {
        let launch = self
            .kernel(kernel_file!(
                "arithmetic",
                "linalg/field",
                "linalg/pivot",
                "linalg/spread",
                "linalg/lu_spread"
            ))
            .define("TEAM", spread.group)
            .output("order", DType::U32, order.memory())
            .output("pivots", DType::U32, pivots.memory());
        // SAFETY: the lists have a place for each row, and the kernel bounds its pivots.
        unsafe { self.factor_spread(launch, a, columns, spread, Reach::All) }
    }

    /// Applies the swaps of `columns`, of which there are up to `most`, to all other columns.
    fn swap_rows(
        &self,
        a: &Submatrix,
        columns: &Range<usize>,
        most: usize,
        pivots: &Submatrix,
    ) -> Result<()> {
        /// The columns that one group swaps.
        const COLUMNS: usize = 4;
        if columns.len() == a.cols {
            return Ok(());
        }
        let groups = a.cols.div_ceil(COLUMNS);
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/swap_rows"))
            .define("PANEL", most)
            .define("COLUMNS", COLUMNS)
            .input("pivots", DType::U32, pivots.memory())
            .writing(named!("a"), a)
            .value("n", a.rows)
            .value("start", columns.start)
            .value("width", columns.len())
            .value("groups", groups);
        // SAFETY: the kernel bounds the pivots.
        unsafe { launch.run(self.context, a.batch * groups, self.group(most)) }
    }
}

pub(in crate::linalg) fn cholesky(a: &View) -> Result<View> {
    Launcher::run([a], |launcher, [a]| {
        let a = launcher.copy_of(a)?;
        let (n, l) = (a.rows, launcher.matrices([a.batch, a.rows, a.cols])?);
        let side = n.next_power_of_two().clamp(ALIGNMENT, MAX_PANEL);
        let panel = |own: Range<usize>| {
            let [a, l] = [&a, &l].map(|x| x.part(own.start..n, own.clone()));
            launcher.cholesky_panel(&a, &l, side, n <= side)
        };
        let update = |done: Range<usize>, rest: Range<usize>| {
            let (below, beside) = (l.part(rest.start..n, done.clone()), l.part(rest.clone(), done));
            launcher.product(
                &a.part(rest.start..n, rest),
                Update::SubtractLower,
                Factors::RightAdjoint(&below, &beside),
            )
        };
        by_blocks(0..n, &[BLOCK, side], &panel, &update)?;
        Ok(l.into_view())
    })
}

pub(in crate::linalg) fn lu(a: &View) -> Result<[View; 3]> {
    Launcher::run([a], |launcher, [a]| {
        let a = launcher.copy_of(a)?;
        let (n, list) = (a.rows, || launcher.lists(DType::U32, [a.batch, a.rows]));
        let (pivots, order) = (list()?, list()?);
        let update = |done: Range<usize>, rest: Range<usize>| {
            let (corner, beside) = (a.part(done.clone(), done.clone()), a.part(done.clone(), rest.clone()));
            launcher.solve_by_halves(&corner, (Triangle::Lower, Diagonal::Ones), &beside, MAX_SUBSTITUTED)?;
            let below = a.part(done.end..n, done.clone());
            launcher.product(&a.part(done.end..n, rest), Update::Subtract, Factors::Plain(&below, &beside))
        };
        let block = |columns: Range<usize>| {
            if let Some(spread) = launcher.spread(&a, n - columns.start).filter(|_| n > MAX_PANEL) {
                let part = |own: Range<usize>| {
                    launcher.lu_spread(&a, own.clone(), [&pivots, &order], spread)?;
                    launcher.swap_rows(&a, &own, spread.block, &pivots)
                };
                return by_blocks(columns, &[spread.block], &part, &update);
            }
            let tiling = launcher.lu_tiling(&a, n - columns.start);
            let panel = |own: Range<usize>| {
                launcher.lu_panel(&a, &own, [&pivots, &order], tiling)?;
                launcher.swap_rows(&a, &own, MAX_PANEL, &pivots)
            };
            by_blocks(columns, &[tiling.width], &panel, &update)
        };
        by_blocks(0..n, &[MAX_BLOCK], &block, &update)?;
        Ok([a, pivots, order].map(Submatrix::into_view))
    })
}
