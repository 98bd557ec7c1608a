//! How often loops plan.

use super::masked;
use crate::prelude::*;
use crate::schedule::PLANNED;

/// How many schedules `work` plans.
fn plans(work: impl FnOnce()) -> usize {
    let before = PLANNED.get();
    work();
    PLANNED.get() - before
}

#[test]
fn the_second_step_of_a_loop_plans_nothing() {
    for device in masked(|_| {}).into_iter().chain([Device::host()]) {
        let mut u =
            NdArray::from_shape_fn((120, 130), |(i, j)| (i * j % 5) as f32).to_device(&device).unwrap();
        let mut step = |k: usize| {
            let rows = u.slice(s![k..100 + 2 * k]);
            let centred = &rows - rows.mean_axis(1).insert_axis(1) * k as f32;
            drop(rows);
            u.set_slice(s![k + 1..101 + 2 * k], centred);
            u.eval().unwrap();
        };
        assert!(plans(|| step(1)) > 0);
        assert_eq!(plans(|| (2..9).for_each(step)), 0, "{device}");
    }
}

#[test]
fn a_loop_that_never_evaluates_settles_on_a_few_schedules() {
    for device in masked(|_| {}).into_iter().chain([Device::host()]) {
        let mut u = NdArray::from_vec(vec![1u32; 10_000]).to_device(&device).unwrap();
        let mut step = |_| u.set_slice(s![1..-1], u.slice(s![..-2]) + u.slice(s![2..]));
        assert!(plans(|| (0..50).for_each(&mut step)) <= 8);
        assert_eq!(plans(|| (0..500).for_each(step)), 0, "{device}");
    }
}

#[test]
fn a_schedule_is_not_used_for_lengths_that_it_does_not_suit() {
    let kernels = |cols: usize| {
        let x = NdArray::from_vec(vec![1.0f32; 2 * cols]).reshape((2, cols)).unwrap();
        x.softmax(1).explain().matches("kernel ").count()
    };
    let [short, long, short_again] = [100, 40_000, 200].map(kernels);
    assert!(short == 1 && long > 1 && short_again == 1);
}

#[test]
fn small_host_work_plans_nothing_and_gives_the_bits_of_a_kernel() {
    let x = NdArray::from_shape_fn(5000, |i| (i as f32 * 0.37).sin());
    for len in [1, 5, 16, 17, 100, 1024, 1025, 3000, 4096] {
        let (a, b) = (x.slice(s![..len]), x.slice(s![7..7 + len]));
        let work = || [a.dot(&b), a.sum(), (&a * 3.0 - &b).max()];
        let mut short = [0.0; 3];
        assert_eq!(plans(|| short = work().map(|it| it.item().unwrap())), 0);
        // With a second root, it takes a schedule.
        let scheduled = work().map(|it| crate::eval(&[&it, &(&x + 1.0)]).and_then(|()| it.item()).unwrap());
        assert_eq!(short.map(f32::to_bits), scheduled.map(f32::to_bits), "{len}");
    }
    let mut y = x.clone() * 2.0;
    y.eval().unwrap();
    assert_eq!(
        plans(|| (1..200).for_each(|i| y.set_slice(s![i], y.slice(s![..i]).dot(&x.slice(s![..i]))))),
        0
    );
    assert!(
        y.explain().starts_with("kernel 1 of 1"),
        "only the last write, whose value held a view, is left"
    );
}
