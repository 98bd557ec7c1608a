//! The device's steps for eigenvalues and singular values; see `jacobi.cl`, `tridiagonal_dots.cl`,
//! `tridiagonal_step.cl` and `secular.cl`.

use super::Launcher;
use super::blas::{Factors, Update};
use super::block::{Submatrix, WithBlocks, named, pieces};
use crate::backend::opencl::{kernel_file, raw_type};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::View;

/// The largest matrix that [`jacobi`] takes.
pub(in crate::linalg) const MAX_JACOBI: usize = 64;
/// The columns that are reduced between two updates of the rest of a matrix.
const PANEL: usize = 32;

/// The unitary `v` that makes the columns of `a v` orthogonal. It contains a NaN if the iteration did not converge.
pub(in crate::linalg) fn jacobi(a: &View) -> Result<View> {
    Launcher::run([a], |launcher, [a]| {
        let a = launcher.copy_of(a)?;
        let (v, side) = (launcher.matrices([a.batch, a.rows, a.rows])?, a.rows.next_power_of_two().max(4));
        let (team, fitting) = (launcher.group(side / 2), launcher.local_room() / (2 * side * (side + 1)));
        let teams = (launcher.group(32) / team).min(1 << fitting.max(1).ilog2());
        let launch = launcher
            .kernel(kernel_file!("arithmetic", "linalg/field", "linalg/jacobi"))
            .define("SIDE", side)
            .define("TEAM", team)
            .define("STAGED", fitting > 0)
            .writing(named!("a"), &a)
            .writing(named!("v"), &v)
            .value("n", a.rows)
            .value("batch", a.batch);
        // SAFETY: the kernel stays within the two blocks, which have one shape.
        unsafe { launch.run(launcher.context, a.batch.div_ceil(teams), teams * team) }?;
        Ok(v.into_view())
    })
}

/// Reduces Hermitian matrices, with both triangles filled in, to tridiagonal form. Returns the Householder vectors, and
/// the diagonal and subdiagonal as two columns. The second column's last element is not set.
pub(in crate::linalg) fn tridiagonalise(a: &View) -> Result<[View; 2]> {
    Launcher::run([a], |launcher, [a]| {
        let a = launcher.copy_of(a)?;
        let (n, matrices) = (a.rows, |rows, cols| launcher.matrices([a.batch, rows, cols]));
        let (v, w, bands) = (matrices(n, n - 1)?, matrices(n, PANEL)?, matrices(n, 2)?);
        let (x, y, group) = (matrices(n, 2)?, matrices(n + 2 * PANEL + 2, 1)?, launcher.group(256));
        let launch = |file, j, done, groups| {
            let launch = launcher
                .kernel(file)
                .define("PANEL", PANEL)
                .reading(named!("a"), &a)
                .writing(named!("bands"), &bands);
            launch.value("n", n).value("j", j).value("done", done).value("groups", groups)
        };
        let step = |j, done| {
            let (file, groups) =
                (kernel_file!("arithmetic", "linalg/field", "linalg/tridiagonal_step"), n.div_ceil(group));
            let launch = launch(file, j, done, groups).writing(named!("v"), &v).writing(named!("w"), &w);
            let launch = launch.writing(named!("x"), &x).reading(named!("y"), &y);
            // SAFETY: the blocks have the shapes that the kernel expects, and `j` is below `n`.
            unsafe { launch.run(launcher.context, a.batch * groups, group) }
        };
        let dots = |j: usize, done: usize| {
            let (file, team) =
                (kernel_file!("arithmetic", "linalg/field", "linalg/tridiagonal_dots"), group.min(64));
            let groups = (n - j - 1 + 2 * done).div_ceil(group / team);
            let launch = launch(file, j, done, groups)
                .define("TEAM", team)
                .reading(named!("v"), &v)
                .reading(named!("w"), &w);
            let launch = launch.reading(named!("x"), &x).writing(named!("y"), &y);
            // SAFETY: the blocks have the shapes that the kernel expects, and `j` is not the last column.
            unsafe { launch.run(launcher.context, a.batch * groups, group) }
        };
        for panel in pieces(0..n, PANEL) {
            for (done, j) in panel.clone().enumerate() {
                step(j, done)?;
                if j + 1 < n {
                    dots(j, done)?;
                }
            }
            if panel.end < n {
                step(panel.end, PANEL)?;
                let rest = panel.end..n;
                let (v, w) = (v.part(rest.clone(), panel), w.part(rest.clone(), 0..PANEL));
                for factors in [Factors::RightAdjoint(&v, &w), Factors::RightAdjoint(&w, &v)] {
                    launcher.product(&a.part(rest.clone(), rest.clone()), Update::Subtract, factors)?;
                }
            }
        }
        Ok([v, bands].map(Submatrix::into_view))
    })
}

/// The merges of divide and conquer: joins the eigensystems of the pieces of real tridiagonal matrices, pair by pair,
/// until `count` are left.
///
/// `vectors` has a matrix for each piece, whose side is a multiple of 4. `values` and `couplings` have a column for
/// each piece. The couplings are the subdiagonal elements, and must not be negative. A piece's last coupling links it
/// to the next piece, and must already have been subtracted from the diagonal elements on both sides.
pub(in crate::linalg) fn join_halves(
    vectors: &View,
    values: &View,
    couplings: &View,
    count: usize,
) -> Result<[View; 2]> {
    Launcher::run([vectors, values, couplings], |launcher, [vectors, given_values, given_couplings]| {
        let (mut halves, dtype) = (launcher.copy_of(vectors)?, launcher.dtype);
        let (shape, len) = ([halves.batch, halves.rows], halves.batch * halves.rows);
        let (reals, indices) = (|| launcher.lists(dtype, shape), || launcher.lists(DType::U32, shape));
        let (values, couplings) = (reals()?, reals()?);
        launcher.fill(&values, given_values)?;
        launcher.fill(&couplings, given_couplings)?;
        let lists = [
            ("poles", reals()?),
            ("weights", reals()?),
            ("offsets", reals()?),
            ("lengths", reals()?),
            ("ranks", indices()?),
            ("origins", indices()?),
        ];
        while halves.batch > count {
            let (half, shape) = (halves.rows, [halves.batch / 2, 2 * halves.rows, 2 * halves.rows]);
            let (u, joined) = (launcher.matrices(shape)?, launcher.matrices(shape)?);
            let launch = launcher.kernel(kernel_file!("arithmetic", "linalg/field", "linalg/secular"));
            let launch = (lists
                .iter()
                .fold(launch, |launch, (name, list)| launch.output(name, list.dtype, list.memory())))
            .define_text("BITS", raw_type(dtype.size()))
            .output("values", dtype, values.memory())
            .input("couplings", dtype, couplings.memory())
            .reading(named!("halves"), &halves)
            .writing(named!("u"), &u)
            .value("m", 2 * half);
            for (stage, len) in [len, len, len, len, len * 2 * half].into_iter().enumerate() {
                // Small groups spread a few thousand roots over the whole device.
                let (launch, group) =
                    (launch.clone().value("stage", stage).work("LEN", len), launcher.group(32));
                // SAFETY: each list has a place for each pole, and the kernel bounds its ranks.
                unsafe { launch.run(launcher.context, len.div_ceil(group), group) }?;
            }
            for (side, rows) in [0..half, half..2 * half].into_iter().enumerate() {
                let (to, from) = (joined.part(rows.clone(), 0..2 * half), u.part(rows, 0..2 * half));
                launcher.product(&to, Update::Store, Factors::Plain(&halves.alternate(side), &from))?;
            }
            halves = joined;
        }
        Ok([halves, values].map(Submatrix::into_view))
    })
}
