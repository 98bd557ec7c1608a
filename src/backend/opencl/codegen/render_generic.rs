//! The generated parts of `reduce_generic.cl`. Each value is a plain variable, declared wherever it is needed.

use super::render::{Slots, Writer};
use super::render_reduce::block;
use super::scalar::c_type;
use super::state::StateType;
use crate::ir::{Kind, Reduction, Timing, Value};

fn name(value: Value) -> String {
    format!("v{}", value.0)
}

impl Writer<'_> {
    /// Fills in `reduce_generic.cl`. `timings` says when each value is computed, and `per_element` whether each access
    /// moves along a row.
    pub(super) fn generic_reduce(
        &mut self,
        scratch_bytes: usize,
        timings: &[Timing],
        per_element: &[bool],
    ) -> Slots {
        let key = self.key;
        self.define("SCRATCH", scratch_bytes.div_ceil(8));
        key.reductions.iter().enumerate().for_each(|(number, reduction)| self.combiner(number, reduction));

        let (mut lines, last) = (Vec::new(), timings.iter().map(|timing| timing.stage).max().unwrap_or(0));
        for stage in 0..=last {
            lines.extend(self.declare(timings, |timing| timing == Timing { stage, per_element: false }));
            let due =
                key.reductions.iter().enumerate().filter(|(_, reduction)| reduction.stage(timings) == stage);
            // Repeats `line` for each reduction of this stage. `#` stands for the reduction's number, and `@` for the
            // state made of the values that `state` picks.
            let each = |line: &str, state: fn(&Reduction) -> &[Value]| -> Vec<String> {
                let fill = |(number, reduction): (usize, _)| {
                    let parts = state(reduction).iter().copied().map(name);
                    line.replace('#', &number.to_string())
                        .replace('@', &StateType::of(reduction, &key.instrs).pack(parts))
                };
                due.clone().map(fill).collect()
            };
            if due.clone().next().is_none() {
                continue;
            }
            let mut element = self.declare(timings, |timing| timing.per_element && timing.stage <= stage);
            element.extend(each("next# = @;", |reduction| &reduction.inputs));
            let mut batch = vec!["const index_t position = POSITION;".to_owned()];
            batch.extend(each("State# next# = @;", |reduction| &reduction.identity));
            batch.extend(block("if (position < AXIS_LEN)", element));
            batch.extend(each("ABSORB(JOIN#, own#, tree#, next#)", |_| &[]));
            let mut member = each("State# own# = @, tree#[7];", |reduction| &reduction.start);
            member.extend(block("EACH_IN_BATCH", batch));
            member.extend(each("state# = turn == 0 ? own# : JOIN#(state#, own#);", |_| &[]));
            lines.extend(each("State# state# = @;", |reduction| &reduction.start));
            lines.extend(block("if (exists) EACH_MEMBER", member));
            lines.extend(each("REDUCE_TEAM(State#, JOIN#, state#)", |_| &[]));
        }

        let stores = |writer: &Self, of_elements: bool| -> Vec<String> {
            let stores = key.stores.iter().filter(|store| per_element[store.access] == of_elements);
            stores.map(|store| format!("{} = {};", writer.element(store.access), name(store.value))).collect()
        };
        lines.extend(block("if (exists && worker == 0)", stores(self, false)));
        if !stores(self, true).is_empty() {
            let element = [self.declare(timings, |timing| timing.per_element), stores(self, true)].concat();
            lines.extend(block(
                "if (exists) for (index_t position = worker; position < AXIS_LEN; position += WORKERS)",
                element,
            ));
        }
        vec![("stages", lines)]
    }

    /// The element that an access reaches, or its position if it has no buffer.
    fn element(&self, access: usize) -> String {
        let position = self.position(access, false);
        self.key.division.index_exprs[access]
            .buffer
            .map_or(position.clone(), |buffer| format!("b{buffer}[{position}]"))
    }

    /// The declarations of the values whose timing `is_wanted`.
    fn declare(&mut self, timings: &[Timing], is_wanted: impl Fn(Timing) -> bool) -> Vec<String> {
        let key = self.key;
        let declaration = |value: Value| {
            let (instr, timing) = (key.instrs[value.index()], timings[value.index()]);
            let c_type = c_type(instr.dtype);
            let expression = match instr.kind {
                Kind::Load(access) if timing.per_element => self.element(access as usize),
                Kind::Load(access) => format!("exists ? {} : ({c_type})0", self.element(access as usize)),
                Kind::Reduced { reduction, part } => {
                    let state = StateType::of(&key.reductions[usize::from(reduction)], &key.instrs);
                    state.part(&format!("state{reduction}"), part.into())
                }
                _ => self.expression(&key.instrs, value, name, "exists").expect("it is computed"),
            };
            format!("const {c_type} {} = {expression};", name(value))
        };
        (0..key.instrs.len() as u32)
            .map(Value)
            .filter(|value| is_wanted(timings[value.index()]))
            .map(declaration)
            .collect()
    }
}
