//! Builds several kernels as one program, since most of a build's time does not depend on its size.

use std::hash::BuildHasher;
use std::sync::Arc;

use ocl::core as cl;
use rustc_hash::FxBuildHasher;

use crate::backend::opencl::Context;
use crate::backend::opencl::codegen::indexing::Sizes;
use crate::backend::opencl::codegen::key::ProgramKey;
use crate::backend::opencl::codegen::snippet::{definition, isolated};
use crate::backend::opencl::codegen::{render, source};
use crate::backend::opencl::runtime::entry::{Program, Slot};
use crate::error::Result;
use crate::ir::Snippet;

/// The most kernels in one program.
const MAX_BATCH: usize = 32;
/// The most snippets that are remembered as compiling, which bounds the memory if a user generates them without end. A
/// forgotten one is merely compiled again.
const MAX_CHECKED: usize = 4096;

/// A request to build a program into `slot`. The program is specialised if there are `sizes`.
#[derive(Clone)]
pub(crate) struct Order {
    pub slot: Arc<Slot>,
    pub key: Arc<ProgramKey>,
    pub sizes: Option<Sizes>,
}

/// An order's source. The kernel is named after its disk cache key, so that it can be found in whichever batch it was
/// built with.
struct Rendered<'a> {
    order: &'a Order,
    cache_key: u128,
    name: String,
    source: String,
}

impl Context {
    fn render<'a>(&self, order: &'a Order) -> Rendered<'a> {
        let source = source::source(&order.key, order.sizes.as_ref(), &self.limits);
        let cache_key = self.cache_key(&source);
        let name = format!("run_{cache_key:032x}");
        let (head, tail) = source.rsplit_once("void run(").expect("each file has a kernel of this name");
        Rendered { order, cache_key, source: format!("{head}void {name}({tail}"), name }
    }

    fn fill(&self, rendered: &Rendered<'_>, program: &cl::Program) -> Result<()> {
        let kernel = Program::new(&self.limits, program, &rendered.name)
            .map_err(self.failure("create a kernel", 0))?;
        let mut slots = self.programs.slots.lock();
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(&rendered.order.slot));
        *rendered.order.slot.program.lock() = Some(Arc::new(kernel));
        Ok(())
    }

    /// Fills the orders' slots, from the disk cache where possible and otherwise by compiling. Returns whether anything
    /// was compiled.
    pub(super) fn fulfil(&self, orders: &[Order]) -> Result<bool> {
        let mut distinct: Vec<&Order> = orders.iter().collect();
        // Every thread locks slots in order of address, which rules out deadlock.
        distinct.sort_by_key(|order| Arc::as_ptr(&order.slot));
        distinct.dedup_by_key(|order| Arc::as_ptr(&order.slot));
        let _building: Vec<_> = distinct.iter().map(|order| order.slot.building.lock()).collect();

        let empty = distinct.iter().filter(|order| order.slot.get().is_none());
        let mut missing: Vec<Rendered<'_>> = empty.map(|order| self.render(order)).collect();
        missing.retain(|it| self.load(it.cache_key).is_none_or(|program| self.fill(it, &program).is_err()));
        // A user's snippet is built alone, so that its names and the line numbers in its errors are not disturbed.
        missing.sort_by_key(|it| (it.order.key.calls.is_empty(), it.cache_key));
        let (alone, together) =
            missing.split_at(missing.partition_point(|it| !it.order.key.calls.is_empty()));
        for batch in alone.chunks(1).chain(together.chunks(MAX_BATCH)) {
            let parts: Vec<_> = batch.chunk_by(|a, b| a.name == b.name).map(|equal| &equal[0]).collect();
            let source: String = match parts[..] {
                [only] => only.source.clone(),
                _ => parts
                    .iter()
                    .enumerate()
                    .map(|(index, part)| isolated(&part.source, &part.name, index))
                    .collect(),
            };
            let program =
                self.build(&source, &parts.iter().map(|part| part.cache_key).collect::<Vec<_>>())?;
            batch.iter().try_for_each(|it| self.fill(it, &program))?;
        }
        Ok(!missing.is_empty())
    }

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
            if checked.len() >= MAX_CHECKED {
                checked.clear();
            }
            checked.insert(hash);
        }
        Ok(())
    }
}
