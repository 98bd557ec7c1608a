//! Built programs, memoized for the whole process.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use memoize::memoize;
use ocl::core::{self as cl, ArgVal, CommandQueue};
use ocl::ffi;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashSet, FxHasher};

use super::context::{NO_EVENT, NO_EVENTS};
use super::indexing::Sizes;
use super::schedule::{Plan, Recipe};
use super::snippet::definition;
use super::{Context, render};
use crate::error::Result;
use crate::kernel::{Kernel, Snippet};

/// An expression gets a program of its own for this many shapes; later ones share a generic program.
const SPECIALISED_SHAPES: usize = 8;

pub(crate) struct Program {
    /// Arguments are state of the kernel object, so the lock spans setting them and launching.
    entry: Mutex<Entry>,
}

struct Entry {
    kernel: cl::Kernel,
    /// CPU drivers finish compiling on a thread of their own at the first launch, and crash if the
    /// process exits meanwhile. So that launch is waited for.
    compiles_at_launch: bool,
}

impl Program {
    /// The kernel called `name` in a built program.
    pub fn new(context: &Context, program: &cl::Program, name: &str) -> cl::Result<Program> {
        let kernel = cl::create_kernel(program, name)?;
        Ok(Program { entry: Mutex::new(Entry { kernel, compiles_at_launch: !context.limits.is_gpu }) })
    }

    pub fn parameters(&self) -> usize {
        // SAFETY: the kernel is live, and the count is a 32-bit number.
        unsafe {
            super::property::<u32>(
                ffi::clGetKernelInfo,
                self.entry.lock().kernel.as_ptr(),
                ffi::CL_KERNEL_NUM_ARGS,
            )
        }
        .map_or(0, |count| count as usize)
    }

    /// # Safety
    /// The program must stay inside its buffers when run with these arguments.
    pub unsafe fn launch<'a>(
        &self,
        queue: &CommandQueue,
        arguments: impl IntoIterator<Item = ArgVal<'a>>,
        items: &[usize],
        group: Option<&[usize]>,
    ) -> cl::Result<()> {
        let mut entry = self.entry.lock();
        for (index, argument) in (0..).zip(arguments) {
            cl::set_kernel_arg(&entry.kernel, index, argument)?;
        }
        let padded = |sizes: &[usize]| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        // SAFETY: the caller's promise.
        unsafe {
            cl::enqueue_kernel(
                queue,
                &entry.kernel,
                items.len() as u32,
                None,
                &padded(items),
                group.map(padded),
                NO_EVENTS,
                NO_EVENT,
            )
        }?;
        if std::mem::take(&mut entry.compiles_at_launch) {
            _ = cl::finish(queue);
        }
        Ok(())
    }
}

/// Everything that a program's source depends on.
#[derive(PartialEq, Eq)]
struct Key {
    hash: u64,
    context: u64,
    recipe: Arc<Recipe>,
    sizes: Option<Sizes>,
}

impl Key {
    fn new(context: &Context, recipe: &Arc<Recipe>, sizes: Option<&Sizes>) -> Key {
        let hash = FxBuildHasher.hash_one((context.id, recipe, sizes));
        Key { hash, context: context.id, recipe: Arc::clone(recipe), sizes: sizes.cloned() }
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

type Slot = Mutex<Option<Arc<Program>>>;

/// What a context has built. Its programs go with it, since they would keep the driver's context alive.
#[derive(Default)]
pub(super) struct Owned {
    slots: Mutex<Vec<Weak<Slot>>>,
    /// The hashes of snippets that are known to compile.
    checked: Mutex<FxHashSet<u64>>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.slots.get_mut().iter().filter_map(Weak::upgrade).for_each(|slot| *slot.lock() = None);
    }
}

/// `memoize` would cache errors, and let simultaneous misses all build. So it only hands out an empty
/// slot, under [`MEMO`], and the first thread to lock the slot fills it.
#[memoize(SharedCache, Capacity: 1024)]
fn slot(_key: Arc<Key>) -> Arc<Slot> {
    Arc::default()
}

/// The hashes of the keys that an expression has been specialised for.
#[memoize(SharedCache, Capacity: 4096)]
fn specialisations(_expression: u64) -> Arc<Mutex<Vec<u64>>> {
    Arc::default()
}

static MEMO: Mutex<()> = Mutex::new(());

/// Hashes a kernel's code and the directions of its accesses, but no lengths.
fn expression_hash(context: &Context, kernel: &Kernel) -> u64 {
    let mut hasher = FxHasher::default();
    (context.id, &kernel.code.instrs, &kernel.code.folds, &kernel.code.calls, &kernel.stores)
        .hash(&mut hasher);
    for access in &kernel.accesses {
        access.strides.iter().for_each(|&stride| stride.clamp(-2, 2).hash(&mut hasher));
    }
    hasher.finish()
}

/// The program for `plan`, and whether it is specialised on the plan's sizes.
pub(super) fn find(context: &Context, kernel: &Kernel, plan: &Plan) -> Result<(Arc<Program>, bool)> {
    #[cfg(test)]
    crate::faults::step("build a program")?;
    let special = Key::new(context, &plan.recipe, Some(&plan.sizes));
    let expression = expression_hash(context, kernel) ^ FxBuildHasher.hash_one(plan.recipe.template());
    let (slot, specialised) = {
        let _memo = MEMO.lock();
        let known = specialisations(expression);
        let mut known = known.lock();
        if known.len() < SPECIALISED_SHAPES && !known.contains(&special.hash) {
            known.push(special.hash);
        }
        let specialised = known.contains(&special.hash);
        (
            slot(Arc::new(if specialised { special } else { Key::new(context, &plan.recipe, None) })),
            specialised,
        )
    };
    let mut filled = slot.lock();
    let program = match &*filled {
        Some(program) => program,
        None => {
            let source = render::source(&plan.recipe, specialised.then_some(&plan.sizes), &context.limits);
            let program = Program::new(context, &context.compile(&source)?, "run");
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
