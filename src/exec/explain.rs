//! Describes the kernels that evaluating an array would run, without running them.

use std::fmt::Write;
use std::sync::Arc;

use super::evaluate::check_inputs;
use super::views::copy;
use crate::device::{Device, Invocation};
use crate::graph::{Action, Graph, View};
use crate::ir::{FusedKernel, Kind};
use crate::schedule::{Goal, scheduled};

pub(crate) fn explain(view: &View) -> String {
    let is_copied = if view.node.is_pending() { !view.is_whole() } else { !view.layout.is_standard() };
    let root = if is_copied { copy(view).node } else { Arc::clone(&view.node) };
    let graph = Graph::new([&root]);
    if let Err(error) = root.buffer().and_then(|_| check_inputs(&graph)) {
        return format!("failed: {error}\n");
    }
    if graph.pending.is_empty() || root.len == 0 {
        return "nothing to run\n".into();
    }
    let (scheduled, mut kernels) = (scheduled(&graph, Goal::Roots), Vec::new());
    for (step, bound) in scheduled.schedule.steps.iter().zip(&scheduled.kernels) {
        let (kernel, device) = (&bound.planned.kernel, &step.device(&graph));
        match graph.work(step.primitive.unwrap_or(step.outputs[0])).map(|work| &work.action) {
            Some(Action::Result(..)) => {}
            Some(Action::Primitive(work)) => kernels.push(describe(kernel, device, Some(&work.call))),
            _ => {
                let parts = device.parts(kernel, step.buffers());
                kernels.extend(parts.iter().map(|part| describe(part, device, None)));
            }
        }
    }
    (1..).zip(&kernels).map(|(number, text)| format!("kernel {number} of {} {text}", kernels.len())).collect()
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
