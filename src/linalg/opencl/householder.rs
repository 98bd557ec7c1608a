//! QR by Householder reflections; see `qr_panel.cl` and `qr_spread.cl`.
//!
//! The product of a block of reflections with the vectors `V` is `I - V T⁻¹ Vᴴ`, where `T` is the upper triangle of
//! `Vᴴ V` with its diagonal halved. So applying them takes matrix products and one small triangular solve.

use std::ops::Range;

use super::Launcher;
use super::blas::{Factors, MAX_SUBSTITUTED, Update};
use super::block::{Submatrix, WithBlocks, named, pieces};
use super::factor::by_blocks;
use super::spread::{MAX_BLOCK, Reach, SpreadTiling};
use crate::backend::opencl::kernel_file;
use crate::error::Result;
use crate::graph::View;
use crate::linalg::triangle::{Diagonal, Triangle};

/// The columns of a panel. One group passes over the whole panel twice for each column.
const PANEL: usize = 16;
/// A panel of up to this many rows has too little work for a large group.
const MAX_SHORT_PANEL: usize = 64;

impl Launcher<'_> {
    fn panel_width(&self) -> usize {
        self.group(PANEL)
    }

    fn reflect_panel(&self, a: &Submatrix, r: &Submatrix, columns: Range<usize>) -> Result<()> {
        let is_crowded = a.batch >= self.context.limits.compute_units;
        let wanted = if a.rows <= MAX_SHORT_PANEL {
            64
        } else if is_crowded {
            256
        } else {
            1024
        };
        let group = self.group(wanted).min(1 << self.local_room().ilog2());
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/qr_panel"))
            .define("TEAM", group / self.panel_width())
            .writing(named!("a"), a)
            .writing(named!("r"), r)
            .value("m", a.rows)
            .value("n", a.cols)
            .value("start", columns.start)
            .value("width", columns.len());
        // SAFETY: `r` is a square of the width of `a`, which is at least as tall.
        unsafe { launch.run(self.context, a.batch, group) }
    }

    fn reflect_spread(
        &self,
        a: &Submatrix,
        r: &Submatrix,
        columns: Range<usize>,
        spread: SpreadTiling,
    ) -> Result<()> {
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/spread", "linalg/qr_spread"))
            .writing(named!("r"), r)
            .value("n", a.cols);
        // SAFETY: `r` is a square of the width of `a`, which is at least as tall.
        unsafe { self.factor_spread(launch, a, columns, spread, Reach::Unfinished) }
    }

    /// Applies the reflections with the vectors `v` to `c`, given `gram = vᴴ v` and `overlap = vᴴ c`. `Triangle::Lower`
    /// applies the first reflection first, and `Triangle::Upper` applies it last.
    fn apply_block(
        &self,
        v: &Submatrix,
        [gram, overlap]: [&Submatrix; 2],
        triangle: Triangle,
        c: &Submatrix,
    ) -> Result<()> {
        let side = if v.cols <= PANEL { PANEL } else { MAX_SUBSTITUTED };
        self.solve_by_halves(gram, (triangle, Diagonal::Halved), overlap, side)?;
        self.product(c, Update::Subtract, Factors::Plain(v, overlap))
    }
}

pub(in crate::linalg) fn householder(a: &View) -> Result<[View; 2]> {
    Launcher::run([a], |launcher, [a]| {
        let a = launcher.copy_of(a)?;
        let (m, n) = (a.rows, a.cols);
        let (r, products) =
            (launcher.matrices([a.batch, n, n])?, launcher.matrices([a.batch, n.min(MAX_BLOCK), n])?);
        let update = |done: Range<usize>, rest: Range<usize>| {
            // The vectors lie just before the columns to reflect, so one product gives both `gram` and `overlap`.
            let (below, width) = (|columns| a.part(done.start..m, columns), done.len());
            let (v, both) = (below(done.clone()), products.part(0..width, 0..width + rest.len()));
            launcher.product(&both, Update::Store, Factors::LeftAdjoint(&v, &below(done.start..rest.end)))?;
            let [gram, overlap] = [0..width, width..both.cols].map(|columns| both.part(0..width, columns));
            launcher.apply_block(&v, [&gram, &overlap], Triangle::Lower, &below(rest))
        };
        let block = |columns: Range<usize>| {
            let spread = launcher.spread(&a, m - columns.start).filter(|_| m > MAX_SHORT_PANEL);
            let part = |own| match spread {
                Some(spread) => launcher.reflect_spread(&a, &r, own, spread),
                None => launcher.reflect_panel(&a, &r, own),
            };
            by_blocks(
                columns,
                &[spread.map_or(launcher.panel_width(), |spread| spread.block)],
                &part,
                &update,
            )
        };
        by_blocks(0..n, &[MAX_BLOCK], &block, &update)?;
        Ok([a, r].map(Submatrix::into_view))
    })
}

pub(in crate::linalg) fn reflect(v: &View, c: &View, is_diagonal: bool) -> Result<View> {
    Launcher::run([v, c], |launcher, [v, c]| {
        let (v, c) = (launcher.borrowed(v)?, launcher.copy_of(c)?);
        let most = v.cols.min(MAX_BLOCK);
        let (gram, overlap) =
            (launcher.matrices([c.batch, most, most])?, launcher.matrices([c.batch, most, c.cols])?);
        for block in pieces(0..v.cols, MAX_BLOCK).rev() {
            let (width, first) = (block.len(), if is_diagonal { block.start } else { 0 });
            let (c, v) = (c.part(block.start..c.rows, first..c.cols), v.part(block.start..v.rows, block));
            let (gram, overlap) = (gram.part(0..width, 0..width), overlap.part(0..width, 0..c.cols));
            launcher.product(&gram, Update::Store, Factors::LeftAdjoint(&v, &v))?;
            launcher.product(&overlap, Update::Store, Factors::LeftAdjoint(&v, &c))?;
            launcher.apply_block(&v, [&gram, &overlap], Triangle::Upper, &c)?;
        }
        Ok(c.into_view())
    })
}
