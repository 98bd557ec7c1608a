//! Products and triangular solves on blocks; see `update.cl`, `add_parts.cl` and `substitute.cl`.

use super::Launcher;
use super::block::{Submatrix, WithBlocks, named};
use crate::backend::opencl::{KernelFile, kernel_file, raw_type};
use crate::error::Result;
use crate::graph::View;
use crate::linalg::triangle::{Diagonal, Triangle};
use crate::primitives::matmul::operand::{LEFT, RIGHT};
use crate::primitives::matmul::tiling::{MatrixTiling, ProductShape, on_tensor_cores, portable};

/// The most unknowns that one launch solves for, if there are enough right-hand sides to fill the device. Substitution
/// is much slower than a product, so it should do little of the work.
pub(super) const MAX_SUBSTITUTED: usize = 32;
/// The same with fewer right-hand sides, where the time goes into launches instead.
const MAX_SUBSTITUTED_OF_FEW: usize = 128;
/// This many right-hand sides fill a GPU's compute unit.
const SIDES_PER_UNIT: usize = 64;
/// The shortest part of a product's inner dimension that is worth a group of its own.
const MIN_SHARE: usize = 128;
/// A large tile's partial sums take longer to add up, so its part must be longer.
const MIN_LARGE_SHARE: usize = 256;
/// The elements of a large tile, which is 128 × 128 where the device allows that.
const LARGE_TILE: usize = 1 << 14;
/// A product with a side up to this long would leave at least half of each large tile empty.
const MAX_NARROW: usize = 64;

static PORTABLE: KernelFile =
    kernel_file!("arithmetic", "linalg/field", "linalg/update", "matmul_operands", "matmul");
static ON_TENSOR_CORES: KernelFile = kernel_file!(
    "arithmetic",
    "linalg/field",
    "linalg/update",
    "matmul_operands",
    "matmul_tensor",
    "matmul_mma"
);

/// The two factors of a product, one of which may be taken as its conjugate transpose.
#[derive(Clone, Copy)]
pub(super) enum Factors<'a> {
    Plain(&'a Submatrix, &'a Submatrix),
    LeftAdjoint(&'a Submatrix, &'a Submatrix),
    RightAdjoint(&'a Submatrix, &'a Submatrix),
}

/// What is done to the target with a product.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Update {
    Store,
    Subtract,
    /// Like `Subtract`, but the target's elements above the diagonal may be left with any value.
    SubtractLower,
}

impl Launcher<'_> {
    /// Stores the product of `factors` in `c`, or subtracts it from `c`. `c` must not overlap either factor.
    pub(super) fn product(&self, c: &Submatrix, update: Update, factors: Factors<'_>) -> Result<()> {
        let (left, right, is_adjoint) = match factors {
            Factors::Plain(left, right) => (left, right, [false, false]),
            Factors::LeftAdjoint(left, right) => (left, right, [true, false]),
            Factors::RightAdjoint(left, right) => (left, right, [false, true]),
        };
        let sides = |x: &Submatrix, is_adjoint| if is_adjoint { [x.cols, x.rows] } else { [x.rows, x.cols] };
        let ([rows, depth], limits) = (sides(left, is_adjoint[0]), &self.context.limits);
        assert!(
            rows == c.rows
                && sides(right, is_adjoint[1]) == [depth, c.cols]
                && [left.batch, right.batch] == [c.batch; 2]
        );
        if c.rows == 0 || c.cols == 0 {
            return Ok(());
        }

        // There are only two tilings, so that there are few programs.
        let large_tiles = c.batch * c.rows * c.cols / LARGE_TILE * (depth / MIN_LARGE_SHARE).max(1);
        let fills_device = c.rows.min(c.cols) > MAX_NARROW && large_tiles >= limits.compute_units / 2;
        let (side, k) = if fills_device { (1024, 4096) } else { (32, 1) };
        let typical = ProductShape { batch: 1, m: side, n: side, k };
        let (tiling, sums, file) = match on_tensor_cores(self.dtype, typical, true, limits) {
            Some(tiling) => (tiling, "double2", ON_TENSOR_CORES),
            None => (portable(self.dtype, typical, false, limits), "ACC4", PORTABLE),
        };
        let MatrixTiling { launch, tile, group, resident, pack, .. } = tiling;
        let (down, across) = (c.cols.div_ceil(tile[0]), c.rows.div_ceil(tile[1]));
        let wanted_parts = (limits.compute_units * resident / (c.batch * down * across)).max(1);
        let share = depth.div_ceil(wanted_parts).max(MIN_SHARE).next_multiple_of(tile[2]);
        let parts = depth.div_ceil(share);
        let partials = (parts > 1).then(|| self.matrices([parts * c.batch, c.rows, c.cols])).transpose()?;

        let mut launch = self
            .typed(launch.with_file(file))
            .define_text("SUMS", sums)
            .define("TILE_M", tile[0])
            .define("TILE_N", tile[1])
            .define("DEPTH", tile[2])
            .define("EVEN", false)
            .size("M", c.cols)
            .size("N", c.rows)
            .size("K", depth)
            .size("SHARE", share)
            .divisor("BATCH", c.batch)
            .divisor("TILES_DOWN", down)
            .divisor("TILES_ACROSS", across)
            .value("subtracts", (update != Update::Store && parts == 1).into())
            .value("is_lower", (update == Update::SubtractLower && parts == 1).into())
            .writing(named!("c"), partials.as_ref().unwrap_or(c));
        let operands = [
            (right, &LEFT, "A_READ", is_adjoint[1], !is_adjoint[1]),
            (left, &RIGHT, "B_READ", is_adjoint[0], is_adjoint[0]),
        ];
        for (x, role, read, is_adjoint, is_along_k) in operands {
            let [batch, side, k] = role.axes.each_ref().map(|axis| axis.step);
            let (unit, far) = if is_along_k { (k, side) } else { (side, k) };
            launch = (role.axes.iter().fold(launch, |launch, axis| launch.define(axis.nesting, 0usize)))
                .input(role.buffer, self.dtype, x.memory())
                .value(role.offset, x.offset)
                .value(batch, x.batch_step)
                .value(far, x.column_step)
                .define(unit, 1usize)
                .define(role.pack, pack)
                .define_text(role.raw, raw_type(pack * self.dtype.size()))
                .define(role.along_k, is_along_k)
                .define_text(read, if is_adjoint { "conjugate" } else { "widen" });
        }
        // SAFETY: the shapes fit, and blocks are aligned to whole packs, which end inside their buffers.
        unsafe { launch.run(self.context, parts * c.batch * down * across, group) }?;

        let Some(partials) = &partials else { return Ok(()) };
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/add_parts"))
            .reading(named!("parts"), partials)
            .writing(named!("c"), c)
            .value("rows", c.rows)
            .value("cols", c.cols)
            .value("batch", c.batch)
            .value("count", partials.batch)
            .value("subtracts", (update != Update::Store).into());
        // SAFETY: the parts have the shape of `c`.
        unsafe { launch.run_for_each(self.context, c.batch * c.rows * c.cols) }
    }

    /// Replaces `b` by the solution of `t x = b`. The two must not overlap.
    fn solve(&self, t: &Submatrix, triangle: Triangle, diagonal: Diagonal, b: &Submatrix) -> Result<()> {
        self.solve_by_halves(t, (triangle, diagonal), b, t.rows.next_power_of_two().clamp(4, MAX_SUBSTITUTED))
    }

    /// Whether the right-hand sides `b` are too few to fill a GPU.
    fn leaves_idle(&self, b: &Submatrix) -> bool {
        let limits = &self.context.limits;
        limits.is_gpu && b.batch * b.cols <= SIDES_PER_UNIT * limits.compute_units
    }

    /// Like [`solve`](Self::solve), with launches for `side` unknowns, or for more if that pays.
    pub(super) fn solve_by_halves(
        &self,
        t: &Submatrix,
        kind: (Triangle, Diagonal),
        b: &Submatrix,
        side: usize,
    ) -> Result<()> {
        let n = t.rows;
        let side = if n > MAX_SUBSTITUTED && self.leaves_idle(b) { MAX_SUBSTITUTED_OF_FEW } else { side };
        if n <= side {
            return self.substitute(t, kind, b, side);
        }
        let middle = (n / 2).next_multiple_of(side);
        let (first, second) =
            if kind.0 == Triangle::Lower { (0..middle, middle..n) } else { (middle..n, 0..middle) };
        let (known, rest) = (b.part(first.clone(), 0..b.cols), b.part(second.clone(), 0..b.cols));
        self.solve_by_halves(&t.part(first.clone(), first.clone()), kind, &known, side)?;
        self.product(&rest, Update::Subtract, Factors::Plain(&t.part(second.clone(), first), &known))?;
        self.solve_by_halves(&t.part(second.clone(), second), kind, &rest, side)
    }

    fn substitute(
        &self,
        t: &Submatrix,
        (triangle, diagonal): (Triangle, Diagonal),
        b: &Submatrix,
        side: usize,
    ) -> Result<()> {
        let (n, len) = (t.rows, b.batch * b.cols);
        assert!(n <= side && [t.cols, b.rows] == [n; 2] && t.batch == b.batch);
        let (first, step) = if triangle == Triangle::Lower { (0, 1) } else { (n - 1, usize::MAX) };
        let halves = match diagonal {
            Diagonal::Ones => 0,
            Diagonal::Halved => 1,
            Diagonal::Stored => 2,
        };
        // A step has only one division, so smaller teams waste fewer work-items on waiting for it.
        let team = self.group(if side == MAX_SUBSTITUTED && !self.leaves_idle(b) { side / 2 } else { side });
        let group = team.max(self.group(64));
        let launch = self
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/substitute"))
            .define("SIDE", side)
            .define("TEAM", team)
            .input("t", self.dtype, t.memory())
            .value("t_offset", t.offset + first * (1 + t.column_step))
            .value("t_batch", t.batch_step)
            .value("t_down", step)
            .value("t_across", t.column_step.wrapping_mul(step))
            .output("b", self.dtype, b.memory())
            .value("b_offset", b.offset + first)
            .value("b_batch", b.batch_step)
            .value("b_down", step)
            .value("b_across", b.column_step)
            .value("n", n)
            .value("sides", b.cols)
            .value("halves", halves)
            .work("LEN", len);
        // SAFETY: the steps stay within the two blocks.
        if len == 0 { Ok(()) } else { unsafe { launch.run(self.context, len.div_ceil(group / team), group) } }
    }
}

pub(in crate::linalg) fn solve_triangular(
    t: &View,
    steps: &[(Triangle, Diagonal)],
    b: &View,
) -> Result<View> {
    Launcher::run([t, b], |launcher, [t, b]| {
        let (t, x) = (launcher.borrowed(t)?, launcher.copy_of(b)?);
        steps.iter().try_for_each(|&(triangle, diagonal)| launcher.solve(&t, triangle, diagonal, &x))?;
        Ok(x.into_view())
    })
}
