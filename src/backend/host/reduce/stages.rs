//! Reorders the code of a reducing kernel into stages, so that per-row and per-element instructions can be run
//! separately, each over its own number of values.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Code, FusedKernel, Instr, Kind, Reduction, Store, Timing, Value};

/// What is computed between one round of reductions and the next.
#[derive(Default)]
pub(super) struct Stage {
    pub per_row: Range<usize>,
    /// Each per-row value that per-element code uses, and the parameter that stands for it in that code.
    pub spreads: Vec<(Value, Value)>,
    pub per_element: Range<usize>,
    /// The reductions whose inputs are ready at the end of this stage.
    pub reductions: Vec<usize>,
}

pub(super) struct Staged {
    /// The results of reductions and spreads are parameters here, for the caller to set.
    pub code: Code,
    pub stages: Vec<Stage>,
    pub reductions: Vec<Reduction>,
    /// For each reduction, the parameters that receive its result, each with the number of its part of the state.
    pub results: Vec<SmallVec<[(Value, usize); 2]>>,
    pub row_stores: Vec<Store>,
    pub element_stores: Vec<Store>,
    /// The values that must outlive their last use in the code.
    pub kept: Vec<Value>,
}

impl Staged {
    pub fn new(kernel: &FusedKernel) -> Staged {
        let (old, timings) = (&kernel.code, kernel.timings());
        let mut staged = Staged {
            code: Code::default(),
            stages: Vec::new(),
            reductions: old.reductions.clone(),
            results: vec![SmallVec::new(); old.reductions.len()],
            row_stores: Vec::new(),
            element_stores: Vec::new(),
            kept: Vec::new(),
        };
        staged.code.scalars = old.scalars.clone();
        let (element_stores, row_stores): (Vec<Store>, _) =
            kernel.stores.iter().partition(|store| kernel.is_per_element(&kernel.accesses[store.access]));
        let element_instrs = old.instrs.iter().zip(&timings).filter(|(_, timing)| timing.per_element);
        let used_by_elements: Vec<Value> = (element_instrs.flat_map(|(instr, _)| instr.args()))
            .chain(old.reductions.iter().flat_map(|reduction| &reduction.inputs))
            .chain(element_stores.iter().map(|store| &store.value))
            .copied()
            .collect();

        let mut moved = vec![Value::default(); old.instrs.len()];
        let mut spread: FxHashMap<Value, Value> = FxHashMap::default();
        for stage in 0..=timings.iter().map(|timing| timing.stage).max().unwrap_or(0) {
            let mut parts = Stage::default();
            for per_element in [false, true] {
                let first = staged.code.instrs.len();
                let values = || {
                    (0..old.instrs.len() as u32)
                        .map(Value)
                        .filter(|value| timings[value.index()] == Timing { stage, per_element })
                };
                for value in values() {
                    let Instr { dtype, kind } = old.instrs[value.index()];
                    let rename = |arg: Value| {
                        spread.get(&arg).copied().filter(|_| per_element).unwrap_or(moved[arg.index()])
                    };
                    moved[value.index()] = match kind {
                        Kind::Apply(op, args) => staged.code.push(dtype, Kind::Apply(op, args.map(rename))),
                        Kind::Gather(access, position) => {
                            staged.code.push(dtype, Kind::Gather(access, rename(position)))
                        }
                        Kind::Reduced { reduction, part } => {
                            let result = staged.code.push(dtype, Kind::Parameter(0));
                            staged.results[usize::from(reduction)].push((result, part.into()));
                            result
                        }
                        _ => staged.code.push(dtype, kind),
                    };
                }
                *if per_element { &mut parts.per_element } else { &mut parts.per_row } =
                    first..staged.code.instrs.len();
                let is_fill = |value: &Value| {
                    matches!(old.instrs[value.index()].kind, Kind::Scalar(_) | Kind::Constant(_))
                };
                for value in values().filter(|value| !per_element && !is_fill(value)) {
                    staged.kept.push(moved[value.index()]);
                    if used_by_elements.contains(&value) {
                        spread.insert(value, staged.code.push(old.dtype(value), Kind::Parameter(0)));
                        parts.spreads.push((moved[value.index()], spread[&value]));
                    }
                }
            }
            parts.reductions = (0..old.reductions.len())
                .filter(|&reduction| old.reductions[reduction].stage(&timings) == stage)
                .collect();
            staged.stages.push(parts);
        }

        let among_elements = |value: Value| spread.get(&value).copied().unwrap_or(moved[value.index()]);
        for reduction in &mut staged.reductions {
            reduction.inputs.iter_mut().for_each(|input| *input = among_elements(*input));
            reduction
                .identity
                .iter_mut()
                .chain(&mut reduction.start)
                .for_each(|value| *value = moved[value.index()]);
            staged.kept.extend(&reduction.inputs);
        }
        staged.row_stores = row_stores
            .into_iter()
            .map(|store: Store| Store { value: moved[store.value.index()], ..store })
            .collect();
        staged.element_stores = element_stores
            .into_iter()
            .map(|store| Store { value: among_elements(store.value), ..store })
            .collect();
        staged.kept.extend(staged.element_stores.iter().map(|store| store.value));
        staged
    }
}
