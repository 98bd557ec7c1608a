//! Twelve programs with the maths of NPBench's, written as a NumPy user would write them: no `eval` in loops.

use ndfuse::prelude::*;
use ndfuse::{Complex, Result};

use crate::common::noise;

type A = NdArray<f64>;
type C = Complex<f64>;
pub type Run = Box<dyn Fn() -> Result<Vec<A>>>;

/// Symmetric and diagonally dominant.
fn spd(n: usize) -> A {
    let a = noise(&[n, n], 1);
    &a + a.t() + A::eye(n) * (2 * n) as f64
}

fn jacobi_1d(d: &Device, p: &[usize]) -> Result<Run> {
    let (n, steps) = (p[0], p[1]);
    let (a, b) = (noise(&[n], 1).to_device(d)?, noise(&[n], 2).to_device(d)?);
    Ok(Box::new(move || {
        let (mut a, mut b) = (a.clone(), b.clone());
        let smooth = |x: &A| (x.slice(s![..-2]) + x.slice(s![1..-1]) + x.slice(s![2..])) * 0.33333;
        for _ in 0..steps {
            b.slice_mut(s![1..-1]).assign(smooth(&a));
            a.slice_mut(s![1..-1]).assign(smooth(&b));
        }
        Ok(vec![a])
    }))
}

fn heat_3d(d: &Device, p: &[usize]) -> Result<Run> {
    let (n, steps) = (p[0], p[1]);
    let a = noise(&[n, n, n], 1).to_device(d)?;
    Ok(Box::new(move || {
        let (mut a, mut b) = (a.clone(), a.clone());
        let step = |x: &A| {
            let c = x.slice(s![1..-1, 1..-1, 1..-1]);
            (x.slice(s![2.., 1..-1, 1..-1]) - &c * 2.0 + x.slice(s![..-2, 1..-1, 1..-1])) * 0.125
                + (x.slice(s![1..-1, 2.., 1..-1]) - &c * 2.0 + x.slice(s![1..-1, ..-2, 1..-1])) * 0.125
                + (x.slice(s![1..-1, 1..-1, 2..]) - &c * 2.0 + x.slice(s![1..-1, 1..-1, ..-2])) * 0.125
                + &c
        };
        for _ in 0..steps {
            b.slice_mut(s![1..-1, 1..-1, 1..-1]).assign(step(&a));
            a.slice_mut(s![1..-1, 1..-1, 1..-1]).assign(step(&b));
        }
        Ok(vec![a])
    }))
}

fn fdtd_2d(d: &Device, p: &[usize]) -> Result<Run> {
    let (n, steps) = (p[0], p[1]);
    let field = |seed| noise(&[n, n], seed).to_device(d);
    let (ex, ey, hz, source) = (field(1)?, field(2)?, field(3)?, noise(&[steps], 4).to_device(d)?);
    Ok(Box::new(move || {
        let (mut ex, mut ey, mut hz) = (ex.clone(), ey.clone(), hz.clone());
        for t in 0..steps {
            ey.slice_mut(s![0]).assign(source.slice(s![t]));
            let mut part = ey.slice_mut(s![1..]);
            part -= hz.diff(1, 0) * 0.5;
            let mut part = ex.slice_mut(s![.., 1..]);
            part -= hz.diff(1, 1) * 0.5;
            let mut part = hz.slice_mut(s![..-1, ..-1]);
            part -= (ex.slice(s![..-1]).diff(1, 1) + ey.slice(s![.., ..-1]).diff(1, 0)) * 0.7;
        }
        Ok(vec![ex, ey, hz])
    }))
}

/// Centre, east, west, north and south.
fn star(f: &A) -> [A; 5] {
    [s![1..-1, 1..-1], s![1..-1, 2..], s![1..-1, ..-2], s![2.., 1..-1], s![..-2, 1..-1]].map(|at| f.slice(at))
}

fn cavity_flow(d: &Device, p: &[usize]) -> Result<Run> {
    let (n, steps, sweeps) = (p[0], p[1], p[2]);
    let zeros = A::zeros((n, n)).to_device(d)?;
    Ok(Box::new(move || {
        let (h, rho, nu) = (2.0 / (n - 1) as f64, 1.0, 0.1);
        let dt = 0.25 * h * h;
        let (mut u, mut v, mut p) = (zeros.clone(), zeros.clone(), zeros.clone());
        for _ in 0..steps {
            let ([uc, ue, uw, un, us], [vc, ve, vw, vn, vs]) = (star(&u), star(&v));
            let (ux, uy) = ((&ue - &uw) / (2.0 * h), (&un - &us) / (2.0 * h));
            let (vx, vy) = ((&ve - &vw) / (2.0 * h), (&vn - &vs) / (2.0 * h));
            let b = ((&ux + &vy) / dt - ux.powi(2) - uy * vx * 2.0 - vy.powi(2)) * rho;
            for _ in 0..sweeps {
                let [_, pe, pw, pn, ps] = star(&p);
                p.slice_mut(s![1..-1, 1..-1]).assign((pe + pw + pn + ps) / 4.0 - &b * (h * h / 4.0));
                let edge = p.column(-2);
                p.slice_mut(s![.., -1]).assign(edge);
                let edge = p.row(1);
                p.slice_mut(s![0]).assign(edge);
                let edge = p.column(1);
                p.slice_mut(s![.., 0]).assign(edge);
                p.slice_mut(s![-1]).fill(0.0);
            }
            let [_, pe, pw, pn, ps] = star(&p);
            let new_u =
                &uc - (&uc * (&uc - &uw) + &vc * (&uc - &us)) * (dt / h) - (pe - pw) * (dt / (2.0 * rho * h))
                    + (ue + uw + un + us - &uc * 4.0) * (nu * dt / (h * h));
            let new_v =
                &vc - (&uc * (&vc - &vw) + &vc * (&vc - &vs)) * (dt / h) - (pn - ps) * (dt / (2.0 * rho * h))
                    + (ve + vw + vn + vs - &vc * 4.0) * (nu * dt / (h * h));
            u.slice_mut(s![1..-1, 1..-1]).assign(new_u);
            v.slice_mut(s![1..-1, 1..-1]).assign(new_v);
            for (f, lid) in [(&mut u, 1.0), (&mut v, 0.0)] {
                f.slice_mut(s![0]).fill(0.0);
                f.slice_mut(s![.., 0]).fill(0.0);
                f.slice_mut(s![.., -1]).fill(0.0);
                f.slice_mut(s![-1]).fill(lid);
            }
        }
        Ok(vec![u, v, p])
    }))
}

fn hdiff(d: &Device, p: &[usize]) -> Result<Run> {
    let (n, levels) = (p[0], p[1]);
    let (f, coeff) =
        (noise(&[n + 4, n + 4, levels], 1).to_device(d)?, noise(&[n, n, levels], 2).to_device(d)?);
    Ok(Box::new(move || {
        let [c, east, west, north, south] = star(&f);
        let lap = &c * 4.0 - (north + south + east + west);
        let limited = |flux: A, slope: A| (&flux * slope).greater(0.0).if_else(0.0, &flux);
        let fx = limited(lap.slice(s![.., 1..-1]).diff(1, 0), c.slice(s![.., 1..-1]).diff(1, 0));
        let fy = limited(lap.slice(s![1..-1]).diff(1, 1), c.slice(s![1..-1]).diff(1, 1));
        Ok(vec![f.slice(s![2..-2, 2..-2]) - &coeff * (fx.diff(1, 0) + fy.diff(1, 1))])
    }))
}

fn plane(n: usize) -> NdArray<C> {
    NdArray::from_shape_fn((n, n), |(i, j)| {
        C::new(2.5 * j as f64 / n as f64 - 2.0, 2.5 * i as f64 / n as f64 - 1.25)
    })
}

fn mandelbrot1(d: &Device, p: &[usize]) -> Result<Run> {
    let (c, steps) = (plane(p[0]).to_device(d)?, p[1] as i64);
    Ok(Box::new(move || {
        let (mut z, mut count) = (NdArray::<C>::zeros(c.shape()), NdArray::<i64>::zeros(c.shape()));
        for i in 0..steps {
            let inside = z.abs().less(2.0);
            count = inside.if_else(i, &count);
            z = inside.if_else(&z * &z + &c, &z);
        }
        Ok(vec![count.equal(steps - 1).if_else(0, &count).cast(), z.abs()])
    }))
}

fn mandelbrot2(d: &Device, p: &[usize]) -> Result<Run> {
    let (c, steps) = (plane(p[0]).flatten().to_device(d)?, p[1] as i64);
    Ok(Box::new(move || {
        let (mut c, n) = (c.clone(), c.len());
        let (mut z, mut last, mut count) =
            (NdArray::<C>::zeros(n), NdArray::<C>::zeros(n), NdArray::<i64>::zeros(n));
        let mut index = NdArray::range(0, n as i64, 1);
        for i in 0..steps {
            z = &z * &z + &c;
            let gone = z.abs().greater(2.0);
            let at = index.filter(&gone)?;
            count = count.scatter(0, &at, i + 1);
            last = last.scatter(0, &at, z.filter(&gone)?);
            let keep = !gone;
            (z, c, index) = (z.filter(&keep)?, c.filter(&keep)?, index.filter(&keep)?);
        }
        Ok(vec![count.cast(), last.abs()])
    }))
}

fn azimint_hist(d: &Device, p: &[usize]) -> Result<Run> {
    let (data, radius, bins) = (noise(&[p[0]], 1).to_device(d)?, noise(&[p[0]], 2).to_device(d)?, p[1]);
    Ok(Box::new(move || {
        let edges = A::linspace(radius.min().item()?, radius.max().item()?, bins + 1);
        let bin = edges.slice(s![1..-1]).searchsorted_right(&radius);
        Ok(vec![A::zeros(bins).scatter_add(0, &bin, &data) / A::zeros(bins).scatter_add(0, &bin, 1.0)])
    }))
}

fn trisolv(d: &Device, p: &[usize]) -> Result<Run> {
    let n = p[0];
    let (l, b) = (spd(n).to_device(d)?, noise(&[n], 2).to_device(d)?);
    Ok(Box::new(move || {
        let mut x = A::zeros(n);
        for i in 0..n {
            let next = (b.slice(s![i]) - l.slice(s![i, ..i]).dot(&x.slice(s![..i]))) / l.slice(s![i, i]);
            x.slice_mut(s![i]).assign(next);
        }
        Ok(vec![x])
    }))
}

/// One element at a time.
fn cholesky(d: &Device, p: &[usize]) -> Result<Run> {
    let (n, a) = (p[0], spd(p[0]).to_device(d)?);
    Ok(Box::new(move || {
        let mut a = a.clone();
        for i in 0..n {
            for j in 0..=i {
                let rest = a.slice(s![i, j]) - a.slice(s![i, ..j]).dot(&a.slice(s![j, ..j]));
                let next = if j < i { rest / a.slice(s![j, j]) } else { rest.sqrt() };
                a.slice_mut(s![i, j]).assign(next);
            }
        }
        Ok(vec![a])
    }))
}

/// One rank-one update at a time, without pivoting.
fn lu(d: &Device, p: &[usize]) -> Result<Run> {
    let (n, a) = (p[0], spd(p[0]).to_device(d)?);
    Ok(Box::new(move || {
        let mut a = a.clone();
        for k in 0..n - 1 {
            let pivot = a.slice(s![k, k]);
            let mut column = a.slice_mut(s![k + 1.., k]);
            column /= pivot;
            let update = a.slice(s![k + 1.., k]).outer(&a.slice(s![k, k + 1..]));
            let mut rest = a.slice_mut(s![k + 1.., k + 1..]);
            rest -= update;
        }
        Ok(vec![a])
    }))
}

/// Channels last, `f32`, by windows and one contraction.
fn conv2d(d: &Device, p: &[usize]) -> Result<Run> {
    let (batch, side, k, from, to) = (p[0], p[1], p[2], p[3], p[4]);
    let single = |shape: &[usize], seed| noise(shape, seed).cast::<f32>().to_device(d);
    let (x, w, bias) =
        (single(&[batch, side, side, from], 1)?, single(&[k, k, from, to], 2)?, single(&[to], 3)?);
    Ok(Box::new(move || {
        let patches = x.windows((1, k, k, from)).slice(s![.., .., .., 0, 0]);
        Ok(vec![(patches.tensordot(&w, [3, 4, 5], [0, 1, 2]) + &bias).cast()])
    }))
}

/// The name, the program, and its sizes for the presets `s` and `g`.
pub type Entry = (&'static str, fn(&Device, &[usize]) -> Result<Run>, &'static [usize], &'static [usize]);

pub const ALL: &[Entry] = &[
    ("jacobi_1d", jacobi_1d, &[3200, 800], &[34000, 4000]),
    ("heat_3d", heat_3d, &[50, 25], &[256, 50]),
    ("fdtd_2d", fdtd_2d, &[400, 60], &[2048, 200]),
    ("cavity_flow", cavity_flow, &[61, 50, 10], &[201, 100, 20]),
    ("hdiff", hdiff, &[128, 60], &[384, 160]),
    ("mandelbrot1", mandelbrot1, &[250, 100], &[2000, 200]),
    ("mandelbrot2", mandelbrot2, &[300, 60], &[1000, 100]),
    ("azimint_hist", azimint_hist, &[1_000_000, 1000], &[20_000_000, 1000]),
    ("trisolv", trisolv, &[2000], &[4000]),
    ("cholesky", cholesky, &[100], &[120]),
    ("lu", lu, &[400], &[2000]),
    ("conv2d", conv2d, &[8, 64, 5, 3, 16], &[16, 256, 5, 8, 32]),
];
