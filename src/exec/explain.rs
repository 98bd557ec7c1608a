//! Describes the kernels that evaluating an array would run, without running them.

use std::fmt::Write;
use std::sync::Arc;

use super::{blocker_groups, copy};
use crate::device::{Device, Invocation};
use crate::error::Result;
use crate::graph::{Node, View};
use crate::ir::{FusedKernel, Kind};
use crate::schedule::Plan;

pub(crate) fn explain(view: &View) -> String {
    let is_copied = if view.node.is_pending() { !view.is_whole() } else { !view.layout.is_standard() };
    let root = if is_copied { copy(view).node } else { Arc::clone(&view.node) };
    let mut story = Story::default();
    match root.buffer().map(drop).and_then(|()| story.follow(&[root], &Device::host())) {
        Err(error) => format!("failed: {error}\n"),
        Ok(()) if story.kernels.is_empty() => "nothing to run\n".into(),
        Ok(()) => {
            let count = story.kernels.len();
            (1..)
                .zip(&story.kernels)
                .map(|(number, text)| format!("kernel {number} of {count} {text}"))
                .collect()
        }
    }
}

#[derive(Default)]
struct Story {
    /// The nodes that the kernels so far would have stored.
    stored: Vec<Arc<Node>>,
    kernels: Vec<String>,
}

impl Story {
    fn add(&mut self, kernel: &FusedKernel, device: &Device, buffers: usize) {
        match device.split(kernel, buffers) {
            Some(split) => split
                .kernels
                .iter()
                .for_each(|kernel| self.add(kernel, device, buffers + split.temporaries.len())),
            None => self.kernels.push(describe(kernel, device, None)),
        }
    }

    fn follow(&mut self, group: &[Arc<Node>], user: &Device) -> Result<()> {
        let device = group[0].place.as_ref().unwrap_or(user);
        loop {
            let is_wanted = |node: &&Arc<Node>| {
                node.is_pending() && !self.stored.iter().any(|known| Arc::ptr_eq(known, node))
            };
            let group: Vec<_> = group.iter().filter(is_wanted).cloned().collect();
            if group.is_empty() || group[0].len == 0 {
                return Ok(());
            }
            let assumed = self.stored.clone();
            let mut plan = Plan::new(device, &assumed);
            plan.add_roots(&group)?;
            if plan.blockers.is_empty() && !plan.outputs.is_empty() {
                plan.store_shared_reductions();
                let kernel = plan.finish();
                match &plan.source {
                    Some(source) => self.kernels.push(describe(&kernel, device, Some(&source.call))),
                    None => self.add(&kernel, device, plan.inputs.len() + plan.outputs.len()),
                }
                self.stored.extend(plan.outputs.iter().map(|&id| Arc::clone(plan.node(id))));
            }
            let blockers = std::mem::take(&mut plan.blockers);
            drop(plan);
            blocker_groups(blockers, &group).iter().try_for_each(|blockers| self.follow(blockers, device))?;
        }
    }
}

fn describe(kernel: &FusedKernel, device: &Device, call: Option<&Invocation>) -> String {
    let mut text = format!("on {device}, over {:?}", kernel.shape);
    if kernel.reduced_rank > 0 {
        _ = write!(
            text,
            ", as {} rows of {} in {} segments",
            kernel.rows(),
            kernel.axis_len(),
            kernel.segments()
        );
    }
    text.push('\n');
    let access = |index: usize| {
        let access = &kernel.accesses[index];
        let place = access.buffer.map_or_else(|| "position".into(), |buffer| format!("buffer {buffer}"));
        format!("{place}, offset {}, strides {:?}", access.offset, access.strides)
    };
    for (index, instr) in kernel.code.instrs.iter().enumerate() {
        let meaning = match instr.kind {
            Kind::Load(index) => format!("load {}", access(index as usize)),
            Kind::Apply(op, _) => {
                instr.args().iter().fold(op.name().to_owned(), |text, arg| format!("{text} v{}", arg.0))
            }
            Kind::Reduced { reduction, part } => {
                let opcode = if kernel.is_scan() { "scan" } else { "reduce" };
                format!(
                    "{opcode} v{}",
                    kernel.code.reductions[usize::from(reduction)].inputs[usize::from(part)].0
                )
            }
            Kind::Output { call, part } => format!("output {part} of snippet {call}"),
            Kind::Gather(index, position) => format!("load {} at v{}", access(index as usize), position.0),
            Kind::Constant(_) => "constant".into(),
            Kind::Parameter(_) if let Some(call) = call => {
                let shapes: Vec<_> = call.inputs.iter().map(|input| &input.layout.shape).collect();
                format!("{} of {shapes:?}, by hand-written kernels", call.primitive.name())
            }
            Kind::Scalar(_) | Kind::Parameter(_) => "argument".into(),
        };
        _ = writeln!(text, "  v{index}: {} = {meaning}", instr.dtype);
    }
    for store in &kernel.stores {
        _ = writeln!(text, "  store v{} to {}", store.value.0, access(store.access));
    }
    text.extend(
        call.is_none().then(|| device.source(kernel)).flatten().map(|source| format!("\n{source}\n")),
    );
    text
}
