//! The generated parts of `reduce.cl`.
//!
//! Every value is a private array: `v…[HELD]` if there is one per row, and `v…[COUNT]` if there is one per element.
//! Unrolling turns these arrays into registers.

use super::indexing::Packing;
use super::key::Teams;
use super::render::{Slots, Writer};
use super::scalar::{c_type, from_bits};
use super::state::StateType;
use crate::ir::{Kind, Reduction, ReductionMode, Timing, Value};

impl Writer<'_> {
    pub(crate) fn reduce(&mut self, teams: &Teams) -> Slots {
        let key = self.key;
        let flags = [
            ("ACROSS", teams.across),
            ("RAGGED", teams.ragged),
            ("CUT", teams.cut),
            ("SWEEPS", teams.sweeps),
            ("STORES", key.stores.iter().any(|store| teams.per_element[store.access])),
            ("EVEN", teams.even),
            ("IN_ORDER", teams.in_order),
            ("IN_TURN", teams.in_turn),
        ];
        flags.into_iter().for_each(|(name, flag)| self.define(name, u8::from(flag)));
        let numbers = [
            ("AHEAD", teams.ahead),
            ("TEAM", teams.team),
            ("PACKS", teams.packs),
            ("SCRATCH", teams.scratch_bytes.div_ceil(8).max(1)),
        ];
        numbers.into_iter().for_each(|(name, number)| self.define(name, number));
        if teams.one_round {
            self.define("ROUNDS", 1);
        }
        key.reductions.iter().enumerate().for_each(|(number, reduction)| self.combiner(number, reduction));

        let stages = Stages { teams, key };
        let len = |per_element| if per_element { "COUNT" } else { "HELD" };
        let mut arrays: Vec<String> = (0..teams.per_element.len())
            .map(|access| self.array(access, len(teams.per_element[access])))
            .collect();
        for (index, (instr, timing)) in key.instrs.iter().zip(&teams.timings).enumerate() {
            if !matches!(instr.kind, Kind::Load(_)) {
                arrays.push(format!("{} v{index}[{}];", c_type(instr.dtype), len(timing.per_element)));
            }
        }

        let loads = |writer: &Self, per_element| {
            writer.loads().filter(|&access| teams.per_element[access] == per_element).collect::<Vec<_>>()
        };
        let mut lines: Vec<String> = loads(self, false)
            .iter()
            .map(|&access| format!("EACH_ROW({})", self.move_for_row(access, teams.across)))
            .collect();
        let prefetches: Vec<String> = (loads(self, true).into_iter().filter(|_| teams.ahead > 0))
            .filter_map(|access| {
                Some(format!("PREFETCH(b{}, AT{access})", key.division.index_exprs[access].buffer?))
            })
            .collect();
        let element_loads: Vec<String> =
            loads(self, true).iter().map(|&access| self.move_pack(access) + ";").collect();
        for stage in 0..=teams.timings.iter().map(|timing| timing.stage).max().unwrap_or(0) {
            lines.extend(block(
                "EACH(h, HELD)",
                self.statements(&stages, Timing { stage, per_element: false }),
            ));
            let reductions: Vec<_> = key
                .reductions
                .iter()
                .enumerate()
                .filter(|(_, reduction)| reduction.stage(&teams.timings) == stage)
                .collect();
            let mut each_element = self.statements(&stages, Timing { stage, per_element: true });
            for &(number, reduction) in &reductions {
                arrays.push(format!("State{number} state{number}[HELD], batch{number}[COUNT];"));
                lines.push(format!(
                    "if (!SWEEPS || begin == 0) EACH(h, HELD) state{number}[h] = {};",
                    stages.state(reduction, &reduction.start, false)
                ));
                each_element.push(format!(
                    "batch{number}[e] = {};",
                    stages.state(reduction, &reduction.inputs, true)
                ));
            }
            let mut round = if stage == 0 { macro_block("EACH_LOAD", &element_loads) } else { Vec::new() };
            round.extend(prefetches.iter().filter(|_| stage == 0).cloned());
            round.extend(block("EACH(e, COUNT)", each_element));
            let totals = reductions.iter().filter(|(_, reduction)| reduction.mode == ReductionMode::Total);
            for (number, reduction) in totals {
                round.push(format!(
                    "TRIM(batch{number}, {})",
                    stages.state(reduction, &reduction.identity, true)
                ));
                round.push(format!("REDUCE_BATCH(JOIN{number}, state{number}, batch{number})"));
            }
            lines.extend(block("EACH_ROUND", round));
            lines.extend(reductions.iter().map(|(number, reduction)| match reduction.mode {
                ReductionMode::Total => format!("REDUCE_TEAM(State{number}, JOIN{number}, state{number})"),
                mode => format!(
                    "SCAN_TEAM(State{number}, JOIN{number}, state{number}, batch{number}, {})",
                    u8::from(mode == ReductionMode::Inclusive)
                ),
            }));
        }
        for store in &key.stores {
            let (access, per_element) = (store.access, teams.per_element[store.access]);
            let value = stages.name(store.value, per_element);
            lines.extend(match per_element {
                true => [
                    format!("EACH(e, COUNT) a{access}[e] = {value};"),
                    match key.division.index_exprs[access].packing {
                        Packing::Shifted => self.move_pack(access),
                        _ => format!("EACH_PACK({};)", self.move_pack(access)),
                    },
                ],
                false => [
                    format!("EACH(h, HELD) a{access}[h] = {value};"),
                    format!("if (member == 0) EACH_ROW({})", self.move_for_row(access, teams.across)),
                ],
            });
        }
        vec![("arrays", arrays), ("stages", lines)]
    }

    /// Loads or stores a per-row value, for the `k`-th of the rows that a work-item holds.
    fn move_for_row(&self, access: usize, across: bool) -> String {
        self.assignment(access, &self.position(access, across))
    }

    /// The assignments of all values with this timing.
    fn statements(&mut self, stages: &Stages<'_>, timing: Timing) -> Vec<String> {
        let instrs = &self.key.instrs;
        let values =
            (0..instrs.len() as u32).map(Value).filter(|value| stages.teams.timings[value.index()] == timing);
        let exists = if timing.per_element { "EXISTS(e)" } else { "ROW_EXISTS(h)" };
        let assignment = |value: Value| {
            let expression = match instrs[value.index()].kind {
                Kind::Reduced { reduction, part } => {
                    let held = if timing.per_element {
                        format!("batch{reduction}[e]")
                    } else {
                        format!("state{reduction}[h]")
                    };
                    StateType::of(&stages.key.reductions[reduction as usize], instrs)
                        .part(&held, part as usize)
                }
                _ => self.expression(instrs, value, |arg| stages.name(arg, timing.per_element), exists)?,
            };
            Some(format!("{} = {expression};", stages.name(value, timing.per_element)))
        };
        values.filter_map(assignment).collect()
    }

    /// Defines a reduction's type `State{number}`, and the macro `JOIN{number}`, which combines two states.
    pub(super) fn combiner(&mut self, number: usize, reduction: &Reduction) {
        let (function, parts) = (&reduction.combine, reduction.inputs.len());
        let instrs = &function.code.instrs;
        let state = StateType::of(reduction, &self.key.instrs);
        let (mut parameters, mut arguments, mut body) = (String::new(), String::new(), String::new());
        for (index, instr) in (0..).zip(instrs) {
            let expression = match instr.kind {
                Kind::Parameter(k) => state.part(["a", "b"][k as usize / parts], k as usize % parts),
                Kind::Scalar(k) => {
                    parameters += &format!(", ulong word{k}");
                    arguments += &format!(", reduction{number}_word{k}");
                    from_bits(instr.dtype, &format!("word{k}"))
                }
                _ => self
                    .expression(instrs, Value(index), |arg| format!("v{}", arg.0), "true")
                    .expect("a function loads nothing"),
            };
            body += &format!("    const {} v{index} = {expression};\n", c_type(instr.dtype));
        }
        let (name, joined) =
            (state.c_type(), state.pack(function.results.iter().map(|v| format!("v{}", v.0))));
        self.declarations += &format!(
            "typedef {name} State{number};\n\
             {name} join{number}({name} a, {name} b{parameters}) {{\n{body}    return {joined};\n}}\n\
             #define JOIN{number}(a, b) join{number}(a, b{arguments})\n",
        );
    }
}

struct Stages<'a> {
    teams: &'a Teams,
    key: &'a super::key::ProgramKey,
}

impl Stages<'_> {
    /// The expression that names a value inside a loop over elements `e`, or inside a loop over rows `h`.
    fn name(&self, value: Value, in_element_loop: bool) -> String {
        let index = match (self.teams.timings[value.index()].per_element, in_element_loop) {
            (true, _) => "e",
            (false, true) => "ROW_OF(e)",
            (false, false) => "h",
        };
        match self.key.instrs[value.index()].kind {
            Kind::Load(access) => format!("a{access}[{index}]"),
            _ => format!("v{}[{index}]", value.0),
        }
    }

    fn state(&self, reduction: &Reduction, parts: &[Value], in_element_loop: bool) -> String {
        StateType::of(reduction, &self.key.instrs)
            .pack(parts.iter().map(|&part| self.name(part, in_element_loop)))
    }
}

fn indented(open: String, body: &[String], close: &str) -> Vec<String> {
    let body = body.iter().map(|line| format!("    {line}"));
    if body.len() == 0 {
        Vec::new()
    } else {
        [open].into_iter().chain(body).chain([close.to_owned()]).collect()
    }
}

pub(super) fn block(head: &str, body: Vec<String>) -> Vec<String> {
    indented(format!("{head} {{"), &body, "}")
}

fn macro_block(name: &str, body: &[String]) -> Vec<String> {
    indented(format!("{name}("), body, ")")
}
