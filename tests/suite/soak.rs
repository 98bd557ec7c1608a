//! Mixed work from many threads, with flat memory.

use ndfuse::prelude::*;
use ndfuse::{Rng, concatenate};

use crate::support::*;

/// Does `count` operations on a few arrays that live on, checking each result.
fn work(device: &Device, shared: &NdArray<i32>, thread: u64, count: u64) {
    let (mut rng, mut own) = (fastrand::Rng::with_seed(thread), shared.clone());
    for _ in 0..count {
        let k = rng.i32(0..100);
        // Every array stays a permutation of 0 to 63.
        own = match rng.u8(..if is_quick(device) { 9 } else { 3 }) {
            0 => (own + k) % 64,
            1 => (own.slice_mut(s![..]).assign(shared.t()), own).1,
            2 => on(device, own.to_host().unwrap()),
            3 => own.roll(0, k),
            4 => own.sorted(1),
            5 => own.select(1, &Rng::seed(k as u64).permutation(8)),
            6 => own.dot(&NdArray::eye(8).flip(0)),
            7 => concatenate(0, &[own.slice(s![3..]), own.slice(s![..3])]).unwrap(),
            _ => (assert!(own.select(0, &array![8]).to_vec().is_err()), own).1,
        };
        assert_eq!(own.eval().unwrap().sum().item().unwrap(), 63 * 32);
    }
}

/// With `NDFUSE_TEST_SCALE=50`, a million operations on the host and on each GPU.
#[test]
fn memory_stays_flat() {
    isolated(|| {
        for device in devices() {
            let shared = on(&device, NdArray::range(0, 64, 1)).reshape((8, 8)).unwrap().eval().unwrap();
            let run = |count| {
                let (device, shared) = (&device, &shared);
                std::thread::scope(|scope| {
                    (0..8).for_each(|thread| drop(scope.spawn(move || work(device, shared, thread, count))))
                });
                (device.stats().bytes_live, resident_pages())
            };
            // A leak shows in every round, and a compiler that runs in the background only in some.
            let count = seeds(if is_quick(&device) { 625 } else { 150 }).end;
            let rounds = [200, count, count, count, count].map(run);
            assert!(rounds.iter().all(|round| round.0 == rounds[0].0), "{rounds:?} on {device}");
            assert!(rounds.windows(2).any(|pair| pair[1].1 - pair[0].1 < 625), "{rounds:?} on {device}");
        }
    });
}
