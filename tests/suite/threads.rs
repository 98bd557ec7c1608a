//! Arrays shared between threads and inside rayon.

use std::sync::Barrier;

use ndfuse::prelude::*;
use rayon::prelude::*;

use crate::support::*;

/// Runs `work` on eight threads that start together.
fn race<R: Send>(work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let (barrier, work) = (&Barrier::new(8), &work);
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|t| scope.spawn(move || (barrier.wait(), work(t)).1)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn threads_find_one_device_list_and_build_a_program_once() {
    isolated(|| {
        let lists = race(|_| Device::all());
        assert!(lists.iter().all(|list| *list == lists[0]));
        for device in devices() {
            let ones = vector(&device, &[1; 100]);
            let multiply = |count| {
                let check = |t: i32| assert_eq!((&ones * t).to_vec().unwrap(), [t; 100]);
                cost(&device, || race(|t| (0..count).for_each(|_| check(t as i32))))
            };
            assert_eq!(multiply(1).programs, u64::from(!device.is_host()));
            assert_eq!(multiply(200).launches, 1600);
        }
    });
}

#[test]
fn a_shared_pending_array_is_computed_once() {
    isolated(|| {
        for device in devices() {
            let shared = vector(&device, &vec![2; 1 << 19]) * 3;
            let cost = cost(&device, || race(|t| assert_eq!(shared.eval().unwrap().get(t).unwrap(), 6)));
            assert_eq!(cost.launches, 1);
        }
    });
}

#[test]
fn a_pending_array_read_inside_par_iter() {
    for threads in [1, 2, 7] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        for device in devices() {
            let x = vector(&device, &vec![1; 1 << 19]);
            for round in 0..10 {
                let shared = &x + round;
                let total: i32 = pool.install(|| {
                    (0..64).into_par_iter().map(|k| shared.eval().unwrap().get(k).unwrap()).sum()
                });
                assert_eq!(total, 64 * (round + 1));
            }
        }
    }
}

#[test]
fn donation_never_takes_a_buffer_that_another_thread_reads() {
    for _ in 0..300 {
        let first = NdArray::from_vec(vec![1; 2000]) + 1;
        let second = &first * 2;
        let mut users: Vec<_> =
            (0..8).map(|t| Some(if t % 2 == 0 { &first * 2 } else { second.clone() })).collect();
        drop((first, second));
        let users: Vec<_> = users.drain(..).map(std::sync::Mutex::new).collect();
        race(|t| assert_eq!(users[t].lock().unwrap().take().unwrap().into_vec().unwrap(), [4; 2000]));
    }
}
