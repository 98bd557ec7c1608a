//! Built programs, memoized for the whole process.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use memoize::memoize;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHasher};

use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::indexing::Sizes;
use crate::backend::opencl::codegen::key::{LaunchPlan, ProgramKey};
use crate::backend::opencl::codegen::snippet::definition;
use crate::backend::opencl::codegen::{render, source};
use crate::backend::opencl::runtime::entry::{Program, Slot};
use crate::error::Result;
use crate::ir::{FusedKernel, Snippet};

/// An expression gets a program of its own for this many shapes; later ones share a generic program.
const SPECIALISED_SHAPES: usize = 8;

/// Everything that a program's source depends on.
#[derive(PartialEq, Eq)]
struct MemoKey {
    hash: u64,
    context: u64,
    key: Arc<ProgramKey>,
    sizes: Option<Sizes>,
}

impl MemoKey {
    fn new(context: &Context, key: &Arc<ProgramKey>, sizes: Option<&Sizes>) -> MemoKey {
        let hash = FxBuildHasher.hash_one((context.id, key, sizes));
        MemoKey { hash, context: context.id, key: Arc::clone(key), sizes: sizes.cloned() }
    }
}

impl Hash for MemoKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// `memoize` would cache errors, and let simultaneous misses all build. So it only hands out an empty
/// slot, under [`MEMO`], and the first thread to lock the slot fills it.
#[memoize(SharedCache, Capacity: 1024)]
fn slot(_key: Arc<MemoKey>) -> Arc<Slot> {
    Arc::default()
}

/// The hashes of the keys that an expression has been specialised for.
#[memoize(SharedCache, Capacity: 4096)]
fn specialisations(_expression: u64) -> Arc<Mutex<Vec<u64>>> {
    Arc::default()
}

static MEMO: Mutex<()> = Mutex::new(());

/// Hashes a kernel's code and the directions of its accesses, but no lengths.
fn expression_hash(context: &Context, kernel: &FusedKernel) -> u64 {
    let mut hasher = FxHasher::default();
    (context.id, &kernel.code.instrs, &kernel.code.reductions, &kernel.code.calls, &kernel.stores)
        .hash(&mut hasher);
    for access in &kernel.accesses {
        access.strides.iter().for_each(|&stride| stride.clamp(-2, 2).hash(&mut hasher));
    }
    hasher.finish()
}

/// The program for `plan`, and whether it is specialised on the plan's sizes.
pub(crate) fn find(
    context: &Context,
    kernel: &FusedKernel,
    plan: &LaunchPlan,
) -> Result<(Arc<Program>, bool)> {
    #[cfg(test)]
    crate::faults::step("build a program")?;
    let special = MemoKey::new(context, &plan.key, Some(&plan.sizes));
    let expression = expression_hash(context, kernel) ^ FxBuildHasher.hash_one(plan.key.template());
    let (slot, specialised) = {
        let _memo = MEMO.lock();
        let known = specialisations(expression);
        let mut known = known.lock();
        if known.len() < SPECIALISED_SHAPES && !known.contains(&special.hash) {
            known.push(special.hash);
        }
        let specialised = known.contains(&special.hash);
        (
            slot(Arc::new(if specialised { special } else { MemoKey::new(context, &plan.key, None) })),
            specialised,
        )
    };
    let mut filled = slot.lock();
    let program = match &*filled {
        Some(program) => program,
        None => {
            let source = source::source(&plan.key, specialised.then_some(&plan.sizes), &context.limits);
            let program = Program::new(&context.limits, &context.compile(&source)?, "run");
            let mut slots = context.programs.slots.lock();
            slots.retain(|slot| slot.strong_count() > 0);
            slots.push(Arc::downgrade(&slot));
            filled.insert(Arc::new(program.map_err(context.failure("create a kernel", 0))?))
        }
    };
    Ok((Arc::clone(program), specialised))
}

impl Context {
    /// Compiles a snippet on its own, unless that has succeeded lately.
    pub fn check(&self, snippet: &Snippet) -> Result<()> {
        let (hash, checked) = (FxBuildHasher.hash_one(snippet), &self.programs.checked);
        if !checked.lock().contains(&hash) {
            self.compile(&format!(
                "{}{}kernel void run() {{}}",
                render::extensions(&self.limits),
                definition(snippet, 0)
            ))?;
            let mut checked = checked.lock();
            if checked.len() >= 4096 {
                checked.clear();
            }
            checked.insert(hash);
        }
        Ok(())
    }
}
