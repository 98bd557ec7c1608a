//! Model-checks the protocol that allows writes in place: loom runs every interleaving of a few threads, and
//! reports any access to a buffer that is not ordered with a write to it.
//!
//! The protocol is the crate's own source. The graph round it is a model, whose nodes add one to their inputs' sum.

#[path = "../../src/graph/claim.rs"]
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

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use loom::cell::UnsafeCell;

use self::claim::{Claim, Claimable, Holder, Role};
use self::sync::{Arc, Mutex};

type Buffer = std::rc::Rc<UnsafeCell<i32>>;
type Inputs = Vec<Arc<Node>>;

struct Node {
    serial: usize,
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

    /// Not the address, since loom replays runs and needs the same order in each.
    fn rank(&self) -> usize {
        self.serial
    }
}

fn serial() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Relaxed)
}

fn stored(value: i32) -> Arc<Node> {
    Arc::new(Node {
        serial: serial(),
        work: Mutex(None.into()),
        result: Buffer::new(UnsafeCell::new(value)).into(),
    })
}

fn pending(inputs: &[&Arc<Node>]) -> Arc<Node> {
    let inputs = inputs.iter().map(|&input| input.clone()).collect();
    Arc::new(Node { serial: serial(), work: Mutex(Some(inputs).into()), result: Default::default() })
}

fn read(node: &Node) -> i32 {
    // SAFETY: loom panics if a write could be under way.
    node.result.get().unwrap().with(|value| unsafe { *value })
}

/// Nodes with the places of their inputs, if they were pending when planning met them. The root is last.
type Plan = Vec<(Arc<Node>, Option<Vec<usize>>)>;

fn visit(plan: &mut Plan, node: Arc<Node>) -> usize {
    plan.iter().position(|known| Arc::ptr_eq(&known.0, &node)).unwrap_or_else(|| {
        let work = node.work.lock().clone();
        let inputs = work.map(|inputs| inputs.into_iter().map(|input| visit(plan, input)).collect());
        plan.push((node, inputs));
        plan.len() - 1
    })
}

fn value(plan: &Plan, id: usize) -> i32 {
    match &plan[id] {
        (_, Some(inputs)) => 1 + inputs.iter().map(|&input| value(plan, input)).sum::<i32>(),
        (node, None) => read(node),
    }
}

/// Evaluates `root` in one kernel, in the buffer of an input that nobody holds if there is one. Unless it
/// `claims_fused` nodes, it breaks the protocol: it trusts the edges that it saw while planning.
fn evaluate(root: &Arc<Node>, claims_fused: bool, has_donated: &AtomicBool) -> i32 {
    loop {
        let mut plan = Plan::new();
        let last = visit(&mut plan, root.clone());
        let role = |id: usize| match plan[id].1 {
            None => Role::Read,
            Some(_) if id == last => Role::Output,
            Some(_) if claims_fused => Role::Fused,
            Some(_) => Role::Read,
        };
        if role(last) == Role::Read {
            return read(root);
        }
        let nodes: Vec<_> = (0..=last).map(|id| (&plan[id].0, role(id))).collect();
        let Some(claim) = Claim::new(&nodes) else { continue };
        let edges_to =
            |id: usize| plan.iter().flat_map(|node| node.1.iter().flatten()).filter(|&&to| to == id).count();
        let is_free = |&id: &usize| match claims_fused {
            true => claim.holders[id] == Holder::Nobody,
            false => (id..last).all(|above| Arc::strong_count(&plan[above].0) <= 1 + edges_to(above)),
        };
        let donor = (0..last).filter(|&id| plan[id].1.is_none()).find(is_free);
        has_donated.fetch_or(donor.is_some(), Relaxed);
        let fresh = || Buffer::new(UnsafeCell::new(0));
        let (buffer, result) =
            (donor.map_or_else(fresh, |id| plan[id].0.result.get().unwrap().clone()), value(&plan, last));
        // SAFETY: loom panics if another access could be under way.
        buffer.with_mut(|value| unsafe { *value = result });
        _ = root.result.set(buffer);
        claim.finish();
        return result;
    }
}

/// The arrays that threads are given, with their values. The first is evaluated last, by a thread that only holds it.
type Scene = fn() -> Vec<(Arc<Node>, i32)>;

/// Explores a scene, and says whether any run wrote in place.
fn explore(scene: Scene, claims_fused: bool) -> bool {
    let has_donated = std::sync::Arc::new(AtomicBool::new(false));
    let flag = has_donated.clone();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(2));
    model.check(move || {
        let mut arrays = scene();
        let (held, want) = arrays.remove(0);
        let spawn = |(array, want): (Arc<Node>, i32)| {
            let flag = flag.clone();
            loom::thread::spawn(move || evaluate(&array, claims_fused, &flag) == want)
        };
        let threads: Vec<_> = arrays.into_iter().map(spawn).collect();
        let outcomes: Vec<bool> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        let is_right = evaluate(&held, claims_fused, &AtomicBool::new(false)) == want;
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
fn the_model_catches_a_protocol_that_trusts_its_plan() {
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
