//! The generated parts of `lanes.cl`.
//!
//! Every value is a private array, `v…[HELD]` if it is per row and `v…[COUNT]` if per element, which
//! unrolling turns into registers.

use super::indexing::Packing;
use super::key::Teams;
use super::render::{Slots, Writer};
use super::scalar::{c_type, from_bits};
use super::state::State;
use crate::ir::{Fold, Kind, Mode, Timing, Value};

impl Writer<'_> {
    pub(crate) fn lanes(&mut self, teams: &Teams) -> Slots {
        let recipe = self.recipe;
        let flags = [
            ("ACROSS", teams.across),
            ("RAGGED", teams.ragged),
            ("CUT", teams.cut),
            ("SWEEPS", teams.sweeps),
            ("STORES", recipe.stores.iter().any(|store| teams.per_element[store.access])),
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
        recipe.folds.iter().enumerate().for_each(|(number, fold)| self.combiner(number, fold));

        let stages = Stages { teams, recipe };
        let len = |per_element| if per_element { "COUNT" } else { "HELD" };
        let mut arrays: Vec<String> = (0..teams.per_element.len())
            .map(|access| self.array(access, len(teams.per_element[access])))
            .collect();
        for (index, (instr, timing)) in recipe.instrs.iter().zip(&teams.timings).enumerate() {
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
                Some(format!("PREFETCH(b{}, AT{access})", recipe.schedule.routes[access].buffer?))
            })
            .collect();
        let element_loads: Vec<String> =
            loads(self, true).iter().map(|&access| self.move_pack(access) + ";").collect();
        for stage in 0..=teams.timings.iter().map(|timing| timing.stage).max().unwrap_or(0) {
            lines.extend(block(
                "EACH(h, HELD)",
                self.statements(&stages, Timing { stage, per_element: false }),
            ));
            let folds: Vec<_> = recipe
                .folds
                .iter()
                .enumerate()
                .filter(|(_, fold)| fold.stage(&teams.timings) == stage)
                .collect();
            let mut each_element = self.statements(&stages, Timing { stage, per_element: true });
            for &(number, fold) in &folds {
                arrays.push(format!("State{number} state{number}[HELD], batch{number}[COUNT];"));
                lines.push(format!(
                    "if (!SWEEPS || begin == 0) EACH(h, HELD) state{number}[h] = {};",
                    stages.state(fold, &fold.start, false)
                ));
                each_element.push(format!("batch{number}[e] = {};", stages.state(fold, &fold.inputs, true)));
            }
            let mut round = if stage == 0 { macro_block("EACH_LOAD", &element_loads) } else { Vec::new() };
            round.extend(prefetches.iter().filter(|_| stage == 0).cloned());
            round.extend(block("EACH(e, COUNT)", each_element));
            let totals = folds.iter().filter(|(_, fold)| fold.mode == Mode::Total);
            for (number, fold) in totals {
                round.push(format!("TRIM(batch{number}, {})", stages.state(fold, &fold.identity, true)));
                round.push(format!("FOLD_BATCH(JOIN{number}, state{number}, batch{number})"));
            }
            lines.extend(block("EACH_ROUND", round));
            lines.extend(folds.iter().map(|(number, fold)| match fold.mode {
                Mode::Total => format!("FOLD_TEAM(State{number}, JOIN{number}, state{number})"),
                mode => format!(
                    "SCAN_TEAM(State{number}, JOIN{number}, state{number}, batch{number}, {})",
                    u8::from(mode == Mode::Through)
                ),
            }));
        }
        for store in &recipe.stores {
            let (access, per_element) = (store.access, teams.per_element[store.access]);
            let value = stages.name(store.value, per_element);
            lines.extend(match per_element {
                true => [
                    format!("EACH(e, COUNT) a{access}[e] = {value};"),
                    match recipe.schedule.routes[access].packing {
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

    /// Loads or stores the value of row `k` of those that a member holds.
    fn move_for_row(&self, access: usize, across: bool) -> String {
        self.assignment(access, &self.position(access, across))
    }

    /// The assignments of all values with this timing.
    fn statements(&mut self, stages: &Stages<'_>, timing: Timing) -> Vec<String> {
        let instrs = &self.recipe.instrs;
        let values =
            (0..instrs.len() as u32).map(Value).filter(|value| stages.teams.timings[value.index()] == timing);
        let exists = if timing.per_element { "EXISTS(e)" } else { "ROW_EXISTS(h)" };
        let assignment = |value: Value| {
            let expression = match instrs[value.index()].kind {
                Kind::Folded { fold, part } => {
                    let held = if timing.per_element {
                        format!("batch{fold}[e]")
                    } else {
                        format!("state{fold}[h]")
                    };
                    State::of(&stages.recipe.folds[fold as usize], instrs).part(&held, part as usize)
                }
                _ => self.expression(instrs, value, |arg| stages.name(arg, timing.per_element), exists)?,
            };
            Some(format!("{} = {expression};", stages.name(value, timing.per_element)))
        };
        values.filter_map(assignment).collect()
    }

    /// Defines a fold's `State`, and `JOIN`, which combines two.
    fn combiner(&mut self, number: usize, fold: &Fold) {
        let (function, parts) = (&fold.combine, fold.inputs.len());
        let instrs = &function.code.instrs;
        let state = State::of(fold, &self.recipe.instrs);
        let (mut parameters, mut arguments, mut body) = (String::new(), String::new(), String::new());
        for (index, instr) in (0..).zip(instrs) {
            let expression = match instr.kind {
                Kind::Parameter(k) => state.part(["a", "b"][k as usize / parts], k as usize % parts),
                Kind::Scalar(k) => {
                    parameters += &format!(", ulong word{k}");
                    arguments += &format!(", fold{number}_word{k}");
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
    recipe: &'a super::key::Recipe,
}

impl Stages<'_> {
    /// A value as seen from a loop over elements `e`, or over rows `h`.
    fn name(&self, value: Value, in_element_loop: bool) -> String {
        let index = match (self.teams.timings[value.index()].per_element, in_element_loop) {
            (true, _) => "e",
            (false, true) => "ROW_OF(e)",
            (false, false) => "h",
        };
        match self.recipe.instrs[value.index()].kind {
            Kind::Load(access) => format!("a{access}[{index}]"),
            _ => format!("v{}[{index}]", value.0),
        }
    }

    fn state(&self, fold: &Fold, parts: &[Value], in_element_loop: bool) -> String {
        State::of(fold, &self.recipe.instrs).pack(parts.iter().map(|&part| self.name(part, in_element_loop)))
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

fn block(head: &str, body: Vec<String>) -> Vec<String> {
    indented(format!("{head} {{"), &body, "}")
}

fn macro_block(name: &str, body: &[String]) -> Vec<String> {
    indented(format!("{name}("), body, ")")
}
