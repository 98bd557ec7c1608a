//! Views and maps.

use std::cell::LazyCell;

use ndfuse::prelude::*;
use ndfuse::{Formula, OpenClCode, Rng};
use rayon::prelude::*;

use crate::harness::{Bench, Inputs};

pub fn run(bench: &mut Bench, Inputs { side, x, y, r }: &Inputs) {
    let last = side - 1;
    if bench.device.is_host() {
        // C, the unit of the host's targets: a copy into an existing buffer, on all cores.
        let mut target = LazyCell::new(|| y.elements());
        bench.custom("memcpy", "rayon", |bencher| {
            let (from, to) = (x.host().as_slice().unwrap(), &mut *target);
            let share = from.len().div_ceil(rayon::current_num_threads());
            bencher.iter(|| {
                to.par_chunks_mut(share)
                    .zip(from.par_chunks(share))
                    .for_each(|(to, from)| to.copy_from_slice(from))
            });
        });
    }

    bench.time("copy", || x.array() + 1.0, |i| x.at(i[0], i[1]) + 1.0);

    let root = |i: &[usize]| (1.0 - x.at(i[0], i[1]).powi(2)).sqrt();
    bench.time("map", || (1.0 - x.array() * x.array()).sqrt(), root);
    let formula = || Formula::parse("sqrt(1 - x**2)").unwrap().apply(&[("x", x.array())]).unwrap();
    bench.time("map_formula", formula, root);
    if !bench.device.is_host() {
        let code = || OpenClCode::new("y = sqrt(1 - x * x);").input("x", x.array()).output::<f32>("y");
        // SAFETY: the code uses only its variables.
        bench.time("map_code", || unsafe { code().build() }.unwrap().get::<f32>("y").unwrap(), root);
    }

    let uniform = || Rng::seed(1).uniform((*side, *side), 0.0f32, 1.0);
    let device = bench.device.clone();
    let fraction = |i: &[usize]| f64::from(philox_word(1, i[0] * side + i[1]) >> 8) / f64::from(1 << 24);
    bench.time_within("uniform", 0.0, || uniform().to_device(&device).unwrap(), fraction);

    bench.time(
        "gelu",
        || x.array().mapv(|v| 0.5 * v * (1.0 + (0.7978845 * (v + 0.044715 * v * v * v)).tanh())),
        |i| gelu(x.host()[[i[0], i[1]]]).into(),
    );

    bench.time("flip", || x.array().flip(1), |i| x.at(i[0], last - i[1]));

    bench.time("transpose", || x.array().t(), |i| x.at(i[1], i[0]));

    let shape = (256, 64, side / 128, side / 128);
    let blocks = || x.host().view().into_shape_with_order(shape).unwrap();
    bench.time(
        "permute",
        || x.array().reshape(shape).unwrap().permuted_axes([0, 2, 3, 1]),
        |i| blocks()[[i[0], i[3], i[1], i[2]]].into(),
    );

    bench.time(
        "views",
        || x.array().flip(0) * r.array().row(0) + y.array().t(),
        |i| x.at(last - i[0], i[1]) * r.at(0, i[1]) + y.at(i[1], i[0]),
    );

    let average =
        |i: usize, j: usize| 0.25 * (x.at(i - 1, j) + x.at(i + 1, j) + x.at(i, j - 1) + x.at(i, j + 1));
    bench.time("stencil", || stencil(x.array()), |i| average(i[0] + 1, i[1] + 1));

    let state = LazyCell::new(|| std::cell::RefCell::new(x.array().to_owned().eval().unwrap()));
    let heat_step = || {
        let mut u = state.borrow_mut();
        let next = stencil(&u);
        u.slice_mut(s![1..-1, 1..-1]).assign(next);
        u.clone()
    };
    bench.time("heat_step", heat_step, |i| {
        if i.iter().all(|i| (1..last).contains(i)) { average(i[0], i[1]) } else { x.at(i[0], i[1]) }
    });
}

/// The same work through programs that take the shape as arguments.
pub fn run_generic(bench: &mut Bench, Inputs { side, x, .. }: &Inputs) {
    type Case<'a> = (&'a str, fn(&NdArray<f32>) -> NdArray<f32>, &'a dyn Fn(&[usize]) -> f64);
    let rows = side - 4;
    let cases: [Case<'_>; 3] = [
        ("map_generic", |x| (1.0 - x * x).sqrt(), &|i| (1.0 - x.at(i[0], i[1]).powi(2)).sqrt()),
        ("flip_generic", |x| x.flip(1), &|i| x.at(i[0], side - 1 - i[1])),
        ("transpose_generic", |x| x.t(), &|i| x.at(i[1], i[0])),
    ];
    for (name, work, reference) in cases {
        // No shape comes often enough to be specialised on.
        let turn = std::cell::Cell::new(0);
        let part = || x.array().slice(s![..rows - 4 * (turn.replace(turn.get() + 1) % 32)]);
        bench.time(name, || work(&part()), reference);
    }
}

pub fn gelu(v: f32) -> f32 {
    0.5 * v * (1.0 + (0.7978845 * (v + 0.044715 * v * v * v)).tanh())
}

/// A word of Philox4x32-10's first stream, computed apart from the crate.
fn philox_word(seed: u32, index: usize) -> u32 {
    let multiply = |a: u32, b: u32| a.carrying_mul(b, 0);
    let (mut words, mut key) = ([u32::try_from(index / 4).unwrap(), 0, 0, 0], [seed, 0]);
    for _ in 0..10 {
        let ((low0, high0), (low1, high1)) =
            (multiply(words[0], 0xD251_1F53), multiply(words[2], 0xCD9E_8D57));
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    words[index % 4]
}

fn stencil(u: &NdArray<f32>) -> NdArray<f32> {
    0.25 * (u.slice(s![..-2, 1..-1])
        + u.slice(s![2.., 1..-1])
        + u.slice(s![1..-1, ..-2])
        + u.slice(s![1..-1, 2..]))
}
