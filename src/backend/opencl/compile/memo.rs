//! Chooses among a kernel's programs, which are memoized for the whole process.
//!
//! A launch takes the most specialised [`Variant`] that is ready, and waits for a build only if none is. Each launch
//! also adds its work to the credit of the faster variants. A variant whose credit reaches its price is built in the
//! background.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use memoize::memoize;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use super::batch::Order;
use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::indexing::Sizes;
use crate::backend::opencl::codegen::key::{LaunchPlan, ProgramKey};
use crate::backend::opencl::runtime::entry::{Program, Slot};
use crate::backend::opencl::runtime::limits::Variant;

/// Work is counted in elements, and every launch counts for at least this many.
const MIN_WORK: usize = 1 << 14;
/// From this much work on, a launch waits for the tuned program rather than the generic one, unless the generic one is
/// nearly as fast.
const LARGE: usize = 1 << 18;
/// From this much work on, even a few launches repay a build, so the specialised program is built first.
const HUGE: usize = 1 << 24;
/// The work after which a specialised program is built to replace a generic one. A tuned program costs twice this.
const LEAVING_GENERIC: usize = 1 << 21;
/// The work after which a specialised program is built to replace a tuned one, which is already nearly as fast.
const LEAVING_TUNED: usize = 1 << 26;
/// Multiplies the prices on a CPU device, whose compiler is slower and shares its cores with the kernels.
const CPU_FACTOR: usize = 32;
/// Nothing is built in the background for fewer launches.
const MIN_LAUNCHES: usize = 8;
/// The number of recent shapes for which one tuned program tracks credit.
const MAX_SHAPES: usize = 16;

/// Everything that a program's source depends on.
#[derive(PartialEq, Eq)]
struct MemoKey {
    hash: u64,
    context: u64,
    key: Arc<ProgramKey>,
    sizes: Option<Sizes>,
}

impl Hash for MemoKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

#[derive(Default)]
struct Credit {
    launches: usize,
    work: usize,
}

impl Credit {
    /// Adds a launch to the credit, and returns whether the credit has reached `price`.
    fn earn(&mut self, work: usize, price: usize) -> bool {
        (self.launches, self.work) = (self.launches + 1, self.work.saturating_add(work.max(MIN_WORK)));
        self.launches >= MIN_LAUNCHES && self.work >= price
    }
}

/// The credit that a tuned program's launches have earned: in total, and for each recent shape, most recent last. A
/// shape also has the slot of its specialised program, once that has been requested.
#[derive(Default)]
struct Demand {
    credit: Credit,
    shapes: Vec<(Sizes, Credit, Option<Arc<Slot>>)>,
}

#[derive(Default)]
struct Memo {
    slot: Arc<Slot>,
    demand: Mutex<Demand>,
}

/// The memo for a key, whose slot starts empty. The build happens elsewhere, because `memoize` would cache its errors,
/// and would let simultaneous misses each build the program.
#[memoize(SharedCache, Capacity: 1024)]
fn remembered(_key: Arc<MemoKey>) -> Arc<Memo> {
    Arc::default()
}

fn memo(context: &Context, key: &Arc<ProgramKey>, sizes: Option<&Sizes>) -> Arc<Memo> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let hash = FxBuildHasher.hash_one((context.id, key, sizes));
    let key = Arc::new(MemoKey { hash, context: context.id, key: Arc::clone(key), sizes: sizes.cloned() });
    let _turn = ONE_AT_A_TIME.lock();
    remembered(key)
}

/// A launch that needs a program.
pub(crate) struct Request<'a> {
    pub tuned: &'a LaunchPlan,
    /// Makes the generic plan that gives the same bits, if there is one.
    pub generic: &'a dyn Fn() -> Option<LaunchPlan>,
    /// Whether the generic program is nearly as fast as the tuned one.
    pub is_generic_fast: bool,
    /// Forces this variant instead of the usual choice.
    pub only_variant: Option<Variant>,
    pub work: usize,
}

/// The program for a launch.
pub(crate) struct Chosen {
    pub program: Arc<Program>,
    pub variant: Variant,
    /// The generic plan, if the launch must use that instead of the tuned plan.
    pub generic: Option<LaunchPlan>,
}

impl Context {
    /// The best program that is ready, or else an `Err` with the order to build and wait for. The launch earns credit
    /// only if `counts` is set.
    pub(crate) fn choose(self: &Arc<Self>, request: &Request<'_>, counts: bool) -> Result<Chosen, Order> {
        let (&Request { tuned: LaunchPlan { key, sizes, .. }, work, .. }, only) =
            (request, request.only_variant.or(self.limits.only_variant));
        let tuned = memo(self, key, None);
        let order = |slot: &Arc<Slot>, sizes: Option<&Sizes>| Order {
            slot: slot.clone(),
            key: key.clone(),
            sizes: sizes.cloned(),
        };
        let ready =
            |slot: &Slot, variant| slot.get().map(|program| Chosen { program, variant, generic: None });

        let mut demand = tuned.demand.lock();
        let Demand { credit, shapes } = &mut *demand;
        let is_first_special = shapes.iter().all(|shape| shape.2.is_none());
        match shapes.iter().rposition(|shape| shape.0 == *sizes) {
            Some(at) => shapes[at..].rotate_left(1),
            None => {
                shapes.drain(..usize::from(shapes.len() == MAX_SHAPES));
                shapes.push((sizes.clone(), Credit::default(), None));
            }
        }
        let is_only_special = shapes.iter().rev().skip(1).all(|shape| shape.2.is_none());
        let (_, shape_credit, special) = shapes.last_mut().expect("just added");
        if let Some(chosen) = special.as_ref().and_then(|slot| ready(slot, Variant::Specialised)) {
            return Ok(chosen);
        }
        let as_tuned = ready(&tuned.slot, Variant::Tuned);
        let is_awaited = special.as_ref().is_some_and(|slot| !slot.is_queued.load(Relaxed));
        let is_hurried =
            only.is_none() && work >= HUGE && as_tuned.is_none() && (is_first_special || is_awaited);
        let mut special_order =
            || order(special.get_or_insert_with(|| memo(self, key, Some(sizes)).slot.clone()), Some(sizes));
        if only == Some(Variant::Specialised) || is_hurried {
            let order = special_order();
            return ready(&order.slot, Variant::Specialised).ok_or(order);
        }

        let factor = if self.limits.is_gpu { 1 } else { CPU_FACTOR };
        let (price, counts) = (
            factor * if as_tuned.is_some() { LEAVING_TUNED } else { LEAVING_GENERIC },
            counts && only.is_none(),
        );
        if counts && shape_credit.earn(work, price) {
            self.build_later(special_order(), true);
            if as_tuned.is_none() && is_only_special {
                // The specialised program will serve this shape, so its launches need not count towards the tuned one.
                // They do count once a second shape is specialised, since more shapes are then likely.
                *credit = Credit::default();
            }
        }
        let is_due = counts && credit.earn(work, 2 * factor * LEAVING_GENERIC);
        let is_newly_hot = counts && credit.launches == factor * MIN_LAUNCHES;
        drop(demand);

        let generic = || {
            (request.generic)().map(|plan| {
                (
                    Order {
                        slot: memo(self, &plan.key, None).slot.clone(),
                        key: plan.key.clone(),
                        sizes: None,
                    },
                    plan,
                )
            })
        };
        if let Some(chosen) = as_tuned.filter(|_| only != Some(Variant::Generic)) {
            // Once a kernel is hot, its generic program is built too, so that a shape that needs another tuned program
            // will not have to wait.
            is_newly_hot
                .then(generic)
                .flatten()
                .into_iter()
                .for_each(|(order, _)| self.build_later(order, false));
            return Ok(chosen);
        }
        let may_be_generic = only.map_or(work < HUGE, |only| only == Variant::Generic);
        let Some((generic_order, plan)) = may_be_generic.then(generic).flatten() else {
            return ready(&tuned.slot, Variant::Tuned).ok_or_else(|| order(&tuned.slot, None));
        };
        let Some(program) = generic_order.slot.get() else {
            // If the generic program is queued, the kernel is hot at another shape, so still more shapes are likely.
            let waits_for_generic =
                work < LARGE || request.is_generic_fast || generic_order.is_queued() || only.is_some();
            return Err(if waits_for_generic { generic_order } else { order(&tuned.slot, None) });
        };
        if is_due {
            self.build_later(order(&tuned.slot, None), true);
        }
        Ok(Chosen { program, variant: Variant::Generic, generic: Some(plan) })
    }
}
