//! Failures injected at each allocation, build and launch of a program.

use super::masked;
use crate::faults::STEPS_LEFT;
use crate::prelude::*;

/// Donation, a write, an upload, a primitive with several launches, a checked gather, a split scan and a reduction.
fn program(x: &NdArray<i32>, unshared: NdArray<i32>) -> NdArray<i32> {
    let mut y = unshared + x;
    y.slice_mut(s![1..]).assign(x.slice(s![..-1]));
    let matrix = y.reshape((8, 1000)).unwrap();
    matrix.dot(&matrix.t()).select(0, &array![7, 0]).sum() + y.cumsum(0)
}

#[test]
fn every_failure_is_an_error_that_loses_nothing() {
    let elements: Vec<i32> = (0..8000).map(|k| k % 7).collect();
    let want = program(&elements.clone().into(), elements.clone().into()).to_vec().unwrap();
    for device in masked(|_| {}).into_iter().chain([Device::host()]) {
        let upload = || NdArray::from_vec(elements.clone()).to_device(&device).unwrap();
        let x = upload();
        let live = device.stats().bytes_live;
        let fails_after = |steps| {
            let y = program(&x, upload());
            STEPS_LEFT.set(steps);
            let outcome = y.to_vec();
            STEPS_LEFT.set(usize::MAX);
            assert!(
                outcome
                    .as_ref()
                    .map_or_else(|error| error.to_string().contains("injected"), |got| *got == want)
            );
            // The same array can be read after all, so no input of it was lost.
            assert!(y.to_vec().unwrap() == want && x.to_vec().unwrap() == elements, "after {steps} steps");
            drop(y);
            // Other tests share the host's counters.
            assert!(device.is_host() || device.stats().bytes_live == live, "after {steps} steps");
            outcome.is_err()
        };
        assert!(
            (0..).take_while(|&steps| fails_after(steps)).count() >= if device.is_host() { 5 } else { 20 }
        );
    }
}
