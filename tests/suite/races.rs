//! Threads that share pending work, while the allocator pauses one of them in the middle of its own.
//!
//! `NDFUSE_TEST_SCALE=100` makes the fuzzer try 50,000 graphs, each twice.

use std::panic::AssertUnwindSafe;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use fastrand::Rng;
use ndfuse::prelude::*;

use crate::allocator::pausing;
use crate::support::*;

type Array = NdArray<i32>;
type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// A paused thread may hold a lock that the others need, so it waits no longer than this.
const LONGEST_PAUSE: Duration = Duration::from_millis(5);
/// Lengths that take the short way on the host, that have their readers tracked, and that take a schedule.
const LENS: [usize; 4] = [48, 3000, 8200, 8333];

/// Runs `first`, and each of `others` on a thread that starts when `first` is paused at its `count`th call to
/// the allocator, or ends before that. Says whether it was paused.
fn interleaved(count: usize, first: impl FnOnce(), others: Vec<Task<'_>>) -> bool {
    std::thread::scope(|scope| {
        let (working, all_done): (_, Receiver<()>) = channel();
        let mut starts = Vec::new();
        for task in others {
            let ((start, started), working) = (channel::<()>(), working.clone());
            starts.push(start);
            scope.spawn(move || {
                _ = started.recv();
                task();
                drop(working);
            });
        }
        drop(working);
        let pause = || {
            starts.iter().for_each(|start| _ = start.send(()));
            _ = all_done.recv_timeout(LONGEST_PAUSE);
        };
        pausing(count, &pause, first)
    })
}

/// The identity, in a form that makes the planner allocate after it has met `array`.
fn traced(array: &Array) -> Array {
    array.mapv(|x| x * 3 - x - x)
}

#[test]
fn a_held_array_survives_a_pause_at_every_point() {
    // From the held array, one that is evaluated with a pause, and one that another thread evaluates meanwhile.
    type Form = fn(&Array) -> [Array; 2];
    fn after(shared: Array) -> [Array; 2] {
        [traced(&shared) + 40, shared]
    }
    let forms: [(&str, Form); 9] = [
        ("a map", |x| after(x + 1)),
        ("an input used twice", |x| after(x * x + 1)),
        ("a cast", |x| after((x.cast::<u32>() + 1).cast())),
        ("a chain, stored in its middle", |x| {
            let shared = x + 1;
            [traced(&(&shared * 2)), shared]
        }),
        ("stored for a job", |x| {
            let shared = x + 1;
            [traced(&shared), shared.sorted(0)]
        }),
        ("a scan", |x| {
            let shared = x + 1;
            [traced(&shared).cumsum(0), shared]
        }),
        ("a fold beside its input", |x| {
            let total = x.sum();
            [traced(&(x + &total)), total]
        }),
        ("the base of a write", |x| {
            let (mut copy, shared) = (x.clone(), x.slice(s![..8]) + 1);
            copy.slice_mut(s![8..16]).assign(traced(&shared));
            [copy, shared]
        }),
        ("the region of a write", |x| {
            let (mut copy, shared) = (x.clone(), x.slice(s![..8]) + 1);
            copy.slice_mut(s![..8]).assign(traced(&shared));
            [copy, shared]
        }),
    ];
    for (device, len) in
        devices().into_iter().flat_map(|device| [LENS[0], LENS[2]].map(|len| (device.clone(), len)))
    {
        let elements: Vec<i32> = (1..=len as i32).collect();
        for (name, form) in forms {
            let [want, other_want] = form(&vector(&device, &elements)).map(|array| array.to_vec().unwrap());
            let pauses = (0..).take_while(|&count| {
                let x = vector(&device, &elements);
                let [paused, other] = form(&x);
                let others: Vec<Task> = vec![Box::new(|| assert_eq!(other.into_vec().unwrap(), other_want))];
                let was_paused = interleaved(count, || drop(paused.eval().unwrap()), others);
                assert_eq!(x.to_vec().unwrap(), elements, "{name}, paused at {count} on {device}");
                assert_eq!(paused.to_vec().unwrap(), want, "{name}, paused at {count} on {device}");
                was_paused
            });
            assert!(pauses.count() > 1, "{name}");
        }
    }
}

/// An array, and the elements that it must always have.
#[derive(Clone)]
struct Known(Array, Vec<i32>);

impl Known {
    fn check(&self) {
        assert_eq!(self.0.to_vec().unwrap(), self.1);
    }

    /// A pending array made from this one, and perhaps from `other`.
    fn derived(&self, other: &Known, rng: &mut Rng) -> Known {
        let (Known(a, u), Known(b, v), k) = (self, other, rng.i32(1..9));
        let (len, k) = (u.len(), k + u.len() as i32 % 7);
        let each = |f: &dyn Fn(usize) -> i32| (0..len).map(f).collect();
        let sum = |of: &[i32]| of.iter().fold(0, |sum: i32, &x| sum.wrapping_add(x));
        match rng.u8(..10) {
            0 | 1 => Known(a + k, each(&|i| u[i].wrapping_add(k))),
            2 | 3 => Known(traced(a) ^ k, each(&|i| u[i] ^ k)),
            4 => Known(a * b, each(&|i| u[i].wrapping_mul(v[i]))),
            5 => Known(a - b.flip(0), each(&|i| u[i].wrapping_sub(v[len - 1 - i]))),
            6 => Known(a + b.sum(), {
                let total = sum(v);
                each(&|i| u[i].wrapping_add(total))
            }),
            7 => Known(
                a.cumsum(0),
                u.iter().scan(0, |total, &x| Some((*total = x.wrapping_add(*total), *total).1)).collect(),
            ),
            8 => Known(a.roll(0, 1), each(&|i| u[(i + len - 1) % len])),
            _ => {
                let mut copy = self.clone();
                copy.assign(other);
                copy
            }
        }
    }

    fn assign(&mut self, other: &Known) {
        let from = 8 + self.1.len() % 5;
        let value = other.0.slice(s![from..from + 8]);
        self.0.slice_mut(s![..8]).assign(if other.1[0] % 2 == 0 { traced(&value) } else { value + 0 });
        self.1[..8].copy_from_slice(&other.1[from..from + 8]);
    }
}

/// Evaluates, writes, clones and drops `own` arrays at random, until none is left.
fn use_up(mut own: Vec<Known>, mut rng: Rng) {
    while !own.is_empty() {
        let mut known = own.swap_remove(rng.usize(..own.len()));
        let other = |rng: &mut Rng, known: &Known| rng.choice(&own).unwrap_or(known).clone();
        match rng.u8(..10) {
            0 => continue,
            1 => {
                known.0.set(3, -7).unwrap();
                known.1[3] = -7;
            }
            2 => known.assign(&other(&mut rng, &known)),
            3 => known = known.derived(&other(&mut rng, &known), &mut rng),
            4 => eval_together([&known.0, &other(&mut rng, &known).0]),
            5 => own.push(known.clone()),
            _ => {
                known.check();
                continue;
            }
        }
        own.push(known);
    }
}

/// The graph is the same for any `len`, but its offsets and scalars are not, nor with `lets_go` who holds its arrays.
fn share_a_graph(seed: u64, device: &Device, len: usize, lets_go: bool) {
    let mut rng = Rng::with_seed(seed);
    let source = |rng: &mut Rng| {
        let mut rng = rng.fork();
        let elements: Vec<i32> = (0..len).map(|_| rng.i32(-99..99)).collect();
        Known(vector(device, &elements), elements)
    };
    let mut graph: Vec<Known> = (0..rng.usize(1..3)).map(|_| source(&mut rng)).collect();
    for _ in 0..rng.usize(2..9) {
        let recent = &graph[graph.len().saturating_sub(2)..];
        let (a, b) = (rng.choice(recent).unwrap(), rng.choice(&graph).unwrap());
        graph.push(a.derived(b, &mut rng));
    }
    let [held, first, second, third] =
        [(); 4].map(|()| graph.iter().filter(|_| rng.u8(..3) == 0).cloned().collect::<Vec<_>>());
    let last = graph.pop().unwrap();
    drop(graph);
    let held = if lets_go { Vec::new() } else { held };

    let others =
        [second, third].map(|own| (own, rng.fork())).map(|(own, rng)| Box::new(|| use_up(own, rng)) as Task);
    let (count, own_rng) = (rng.usize(..40), rng.fork());
    interleaved(count, || (last.check(), use_up(first, own_rng)).1, others.into());
    held.iter().chain([&last]).for_each(Known::check);
}

#[test]
fn threads_that_share_a_random_graph_keep_every_value() {
    for device in devices() {
        let fails = |&seed: &u64| {
            let runs = [(LENS[seed as usize % 3], false), (LENS[seed as usize % 3 + 1], seed % 2 == 1)];
            let run =
                || runs.into_iter().for_each(|(len, lets_go)| share_a_graph(seed, &device, len, lets_go));
            std::panic::catch_unwind(AssertUnwindSafe(run)).is_err()
        };
        let failed: Vec<u64> = seeds(if device.is_host() { 500 } else { 3 }).filter(fails).collect();
        assert!(failed.is_empty(), "{} seeds failed on {device}: {failed:?}", failed.len());
    }
}
