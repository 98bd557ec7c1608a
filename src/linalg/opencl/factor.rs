//! Cholesky's factor and LU; see `cholesky.cl`, `lu_panel.cl` and `swap_rows.cl`.

use std::ops::Range;

use super::Launcher;
use super::blas::{Factors, MAX_SUBSTITUTED, Update};
use super::block::{Submatrix, WithBlocks, named, pieces};
use crate::backend::opencl::kernel_file;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::View;
use crate::linalg::triangle::{Diagonal, Triangle};

/// The columns of a block, which is the depth of the products that do most of the work.
const BLOCK: usize = 256;
/// The columns of a panel of LU. One group goes over all of it for each column, so it must stay in that group's cache.
const LU_PANEL: usize = 16;
/// Up to this size, a whole matrix is one panel.
const MAX_SMALL: usize = 32;

/// Goes through `columns` by blocks of each of `widths` in turn. `panel` is given each narrowest one; and `update` each
/// finished one, with the columns that follow it in its own block.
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
    fn factor_small(&self, a: &Submatrix, side: usize) -> Result<()> {
        assert!(a.rows <= side);
        let team = self.group(side);
        let teams = (self.group(64) / team).min(1 << (self.local_room() / (side * (side + 1))).ilog2());
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/cholesky"))
            .define("SIDE", side)
            .define("TEAM", team)
            .writing(named!("a"), a)
            .value("n", a.rows)
            .value("batch", a.batch);
        // SAFETY: the kernel stays within the block.
        unsafe { launch.run(self.context, a.batch.div_ceil(teams), teams * team) }
    }

    fn eliminate(
        &self,
        a: &Submatrix,
        columns: Range<usize>,
        [pivots, order]: [&Submatrix; 2],
    ) -> Result<()> {
        let (n, is_small) = (a.rows, a.rows <= MAX_SMALL);
        let panel = if is_small { n.next_power_of_two().max(4) } else { LU_PANEL };
        // A large batch fills the device with small teams.
        let is_crowded = a.batch >= self.context.limits.compute_units;
        let team = self.group(if is_small {
            panel
        } else if is_crowded {
            64
        } else {
            512
        });
        let group = team.max(self.group(128));
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/lu_panel"))
            .define("PANEL", panel)
            .define("TEAM", team)
            .output("order", DType::U32, order.memory())
            .output("pivots", DType::U32, pivots.memory());
        let placed = [("n", n), ("start", columns.start), ("width", columns.len())];
        let launch = placed.iter().fold(launch, |launch, &(name, value)| launch.value(name, value));
        // SAFETY: the lists have a place for each row, and the kernel bounds its pivots.
        unsafe {
            launch.writing(named!("a"), a).value("batch", a.batch).run(
                self.context,
                a.batch.div_ceil(group / team),
                group,
            )
        }?;
        if is_small {
            return Ok(());
        }
        let (launch, group) =
            (self.kernel(kernel_file!("arithmetic", "linalg/field", "linalg/swap_rows")), self.group(64));
        let launch = (placed.iter().fold(launch, |launch, &(name, value)| launch.value(name, value)))
            .define("PANEL", panel)
            .input("pivots", DType::U32, pivots.memory())
            .writing(named!("a"), a)
            .work("LEN", a.batch * n);
        // SAFETY: as above.
        unsafe { launch.run(self.context, (a.batch * n).div_ceil(group), group) }
    }
}

pub(in crate::linalg) fn cholesky(a: &View) -> Result<View> {
    Launcher::run([a], |launcher, [a]| {
        let (a, room) = (launcher.copy_of(a)?, launcher.local_room());
        let (n, most) =
            (a.rows, if room >= MAX_SUBSTITUTED * (MAX_SUBSTITUTED + 1) { MAX_SUBSTITUTED } else { 16 });
        let side = n.next_power_of_two().clamp(4, most);
        let panel = |own: Range<usize>| {
            let corner = a.part(own.clone(), own.clone());
            launcher.factor_small(&corner, side)?;
            launcher.solve_from_the_right(&corner, &a.part(own.end..n, own))
        };
        let update = |done: Range<usize>, rest: Range<usize>| {
            let (below, beside) = (a.part(rest.start..n, done.clone()), a.part(rest.clone(), done));
            launcher.product(
                &a.part(rest.start..n, rest),
                Update::SubtractLower,
                Factors::RightAdjoint(&below, &beside),
            )
        };
        by_blocks(0..n, &[BLOCK, side], &panel, &update)?;
        Ok(a.into_view())
    })
}

pub(in crate::linalg) fn lu(a: &View) -> Result<[View; 3]> {
    Launcher::run([a], |launcher, [a]| {
        let a = launcher.copy_of(a)?;
        let (n, list) = (a.rows, || launcher.lists(DType::U32, [a.batch, a.rows]));
        let (pivots, order) = (list()?, list()?);
        let update = |done: Range<usize>, rest: Range<usize>| {
            let (corner, beside) = (a.part(done.clone(), done.clone()), a.part(done.clone(), rest.clone()));
            launcher.solve(&corner, Triangle::Lower, Diagonal::Ones, &beside)?;
            let below = a.part(done.end..n, done.clone());
            launcher.product(&a.part(done.end..n, rest), Update::Subtract, Factors::Plain(&below, &beside))
        };
        let widths: &[usize] = if n <= MAX_SMALL { &[] } else { &[BLOCK / 2, LU_PANEL] };
        by_blocks(0..n, widths, &|own| launcher.eliminate(&a, own, [&pivots, &order]), &update)?;
        Ok([a, pivots, order].map(Submatrix::into_view))
    })
}
