//! Model-checks the protocol that allows writes in place: loom runs every interleaving of a few threads, and
//! reports any access to a buffer that is not ordered with a write to it.
//!
//! The protocol is the crate's own source. The graph round it is a model, whose nodes add one to their inputs' sum.

#[path = "../../src/graph/claim.rs"]
#[allow(dead_code)]
mod claim;

mod sync {
    pub use loom::sync::atomic::{Ordering, fence};
    pub use loom::sync::{Arc, MutexGuard};

    /// loom's mutex, with parking_lot's `lock`.
    pub struct Mutex<T>(pub loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use loom::cell::UnsafeCell;

use self::claim::{Claim, Claimable, NodeId};
use self::sync::{Arc, Mutex};

type Buffer = std::rc::Rc<UnsafeCell<i32>>;
type Inputs = Vec<Arc<Node>>;

struct Node {
    serial: Option<u64>,
    work: Mutex<Option<Inputs>>,
    /// Set while `work` is locked, and read only by those who have since found that empty.
    result: std::cell::OnceCell<Buffer>,
}

impl Claimable for Node {
    type Work = Inputs;

    fn work(&self) -> &Mutex<Option<Inputs>> {
        &self.work
    }

    fn inputs(work: &Inputs) -> impl Iterator<Item = &Arc<Node>> {
        work.iter()
    }

    fn serial(&self) -> Option<u64> {
        self.serial
    }
}

fn stored(value: i32) -> Arc<Node> {
    Arc::new(Node {
        serial: None,
        work: Mutex(None.into()),
        result: Buffer::new(UnsafeCell::new(value)).into(),
    })
}

fn pending(inputs: &[&Arc<Node>]) -> Arc<Node> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let inputs = inputs.iter().map(|&input| input.clone()).collect();
    Arc::new(Node {
        serial: Some(NEXT.fetch_add(1, Relaxed)),
        work: Mutex(Some(inputs).into()),
        result: Default::default(),
    })
}

fn read(node: &Node) -> i32 {
    // SAFETY: loom panics if a write could be under way.
    node.result.get().unwrap().with(|value| unsafe { *value })
}

/// The value of a node, from the edges that the claim found.
fn value(claim: &Claim<Node>, id: NodeId) -> i32 {
    match claim.inputs(id) {
        [] => read(claim.node(id)),
        inputs => 1 + inputs.iter().map(|&input| value(claim, input)).sum::<i32>(),
    }
}

/// Evaluates `root` in one kernel, in the buffer of an input that nothing else needs if there is one. Unless it
/// `obeys` the protocol, it unlocks the fused nodes first and counts their handles afterwards.
fn evaluate(root: &Arc<Node>, obeys: bool, has_donated: &AtomicBool) -> i32 {
    let mut claim = Claim::new([root]);
    let Some((_, fused)) = claim.pending.split_first().map(|(root, fused)| (*root, fused.to_vec())) else {
        return read(root);
    };
    let mut is_needed: Vec<bool> = (0..claim.count()).map(|id| claim.is_held(id)).collect();
    if !obeys {
        fused.iter().for_each(|&id| claim.unlock(id));
        let reads = |id| {
            claim.pending.iter().flat_map(|&reader| claim.inputs(reader)).filter(|&&to| to == id).count()
        };
        is_needed = (0..claim.count()).map(|id| Arc::strong_count(claim.node(id)) > 1 + reads(id)).collect();
    }
    for &id in &fused {
        if is_needed[id] {
            claim.inputs(id).iter().for_each(|&input| is_needed[input] = true);
            claim.unlock(id);
        }
    }
    let donor = (1..claim.count()).find(|&id| claim.inputs(id).is_empty() && !is_needed[id]);
    has_donated.fetch_or(donor.is_some(), Relaxed);
    let fresh = || Buffer::new(UnsafeCell::new(0));
    let (buffer, result) =
        (donor.map_or_else(fresh, |id| claim.node(id).result.get().unwrap().clone()), value(&claim, 0));
    // SAFETY: loom panics if another access could be under way.
    buffer.with_mut(|value| unsafe { *value = result });
    _ = root.result.set(buffer);
    claim.finish(0);
    result
}

/// The arrays that threads are given, with their values. The first is evaluated last, by a thread that only holds it.
type Scene = fn() -> Vec<(Arc<Node>, i32)>;

/// Explores a scene, and says whether any run wrote in place.
fn explore(scene: Scene, obeys: bool) -> bool {
    let has_donated = std::sync::Arc::new(AtomicBool::new(false));
    let flag = has_donated.clone();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(2));
    model.check(move || {
        let mut arrays = scene();
        let (held, want) = arrays.remove(0);
        let spawn = |(array, want): (Arc<Node>, i32)| {
            let flag = flag.clone();
            loom::thread::spawn(move || evaluate(&array, obeys, &flag) == want)
        };
        let threads: Vec<_> = arrays.into_iter().map(spawn).collect();
        let outcomes: Vec<bool> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        let is_right = evaluate(&held, obeys, &AtomicBool::new(false)) == want;
        drop(held);
        assert!(is_right && !outcomes.contains(&false), "an array was overwritten");
    });
    has_donated.load(Relaxed)
}

fn held_input() -> Vec<(Arc<Node>, i32)> {
    let x = stored(10);
    let shared = pending(&[&x]);
    vec![(x, 10), (pending(&[&shared]), 12), (shared, 11)]
}

#[test]
fn an_input_that_is_held_is_never_written() {
    explore(held_input, true);
}

#[test]
#[should_panic = "an array was overwritten"]
fn the_model_catches_a_protocol_that_counts_after_unlocking() {
    explore(held_input, false);
}

#[test]
fn an_input_under_held_work_is_never_written() {
    let scene = || {
        let x = stored(10);
        let shared = pending(&[&x]);
        vec![(pending(&[&x]), 11), (pending(&[&shared, &x]), 22), (pending(&[&shared]), 12)]
    };
    explore(scene, true);
}

#[test]
fn the_last_of_several_readers_writes_in_place() {
    let siblings = || {
        let x = stored(10);
        vec![(stored(0), 0), (pending(&[&x]), 11), (pending(&[&x, &x]), 21)]
    };
    let chain = || {
        let shared = pending(&[&stored(10)]);
        let root = pending(&[&shared]);
        vec![(root.clone(), 12), (root, 12), (shared, 11)]
    };
    assert!(explore(siblings, true) && explore(chain, true));
}
