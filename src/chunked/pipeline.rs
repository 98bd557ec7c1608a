//! Makes one chunk of some arrays, the *roots*: works out which rows of each stage the chunk needs, and builds its lazy
//! expression.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::stage::{ChunkStage, Slab, StageKind};
use super::{RowRange, common, cut};
use crate::array::joined;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::exec::to_device;
use crate::graph::View;

/// The stages that the roots depend on, each listed once and after its inputs.
pub(super) struct Pipeline<'a> {
    pub stages: Vec<&'a ChunkStage>,
    /// For each stage, the places of its inputs in the list.
    inputs: Vec<Vec<usize>>,
    roots: Vec<usize>,
    /// For each persisted stage, the rows that other ranks have sent.
    pub halos: Vec<Vec<Slab>>,
}

/// Joins ranges that overlap or touch, so that no row is made twice.
fn coalesce(ranges: &mut Vec<RowRange>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
        touches
    });
}

/// The slabs that contain any of `rows`. `slabs` must be in order.
pub(super) fn touched<'a>(slabs: &'a [Slab], rows: &RowRange) -> &'a [Slab] {
    let from = &slabs[slabs.partition_point(|slab| slab.rows.end <= rows.start)..];
    &from[..from.partition_point(|slab| slab.rows.start < rows.end)]
}

/// The parts of `slabs` that lie within `rows`.
pub(super) fn within<'a>(slabs: &'a [Slab], rows: &'a RowRange) -> impl Iterator<Item = Slab> + 'a {
    touched(slabs, rows).iter().filter_map(|slab| {
        common(&slab.rows, rows).map(|rows| Slab { view: cut(&slab.view, slab.rows.start, &rows), rows })
    })
}

impl<'a> Pipeline<'a> {
    pub fn new(roots: &[&'a Arc<ChunkStage>]) -> Self {
        let (mut stages, mut inputs, mut places) = (Vec::new(), Vec::new(), FxHashMap::default());
        let mut stack: Vec<_> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((stage, has_inputs)) = stack.pop() {
            if has_inputs {
                inputs.push(stage.inputs.iter().map(|input| places[&Arc::as_ptr(input)]).collect());
                places.insert(Arc::as_ptr(stage), stages.len());
                stages.push(&**stage);
            } else if !places.contains_key(&Arc::as_ptr(stage)) {
                stack.push((stage, true));
                stack.extend(stage.inputs.iter().rev().map(|input| (input, false)));
            }
        }
        let roots = roots.iter().map(|&root| places[&Arc::as_ptr(root)]).collect();
        Pipeline { halos: vec![Vec::new(); stages.len()], stages, inputs, roots }
    }

    /// For each stage, the ranges that the roots' `rows` are made from.
    pub fn demand(&self, rows: RowRange) -> Vec<Vec<RowRange>> {
        let mut demand = vec![Vec::new(); self.stages.len()];
        self.roots.iter().for_each(|&root| demand[root].push(rows.clone()));
        for (place, stage) in self.stages.iter().enumerate().rev() {
            let (earlier, own) = demand.split_at_mut(place);
            coalesce(&mut own[0]);
            for &input in &self.inputs[place] {
                earlier[input].extend(own[0].iter().map(|rows| stage.needs(rows)));
            }
        }
        demand
    }

    /// For each persisted stage: its index, its slabs on this rank, and the rows that each rank has.
    pub fn persisted(&self) -> impl Iterator<Item = (usize, &'a [Slab], &'a [RowRange])> {
        self.stages.iter().enumerate().filter_map(|(place, &stage)| match &stage.kind {
            StageKind::Persisted { slabs, owners } => Some((place, &slabs[..], &owners[..])),
            _ => None,
        })
    }

    /// The device that has the largest stored part of what the roots' `rows` are made from.
    pub fn home(&self, rows: RowRange) -> Option<Device> {
        let demand = self.demand(rows);
        let parts = self.persisted().flat_map(|(place, slabs, _)| {
            let bytes = move |slab: &Slab, rows| {
                self.stages[place].bytes(common(&slab.rows, rows).map_or(0, |rows| rows.len()))
            };
            demand[place]
                .iter()
                .flat_map(move |rows| touched(slabs, rows).iter().map(move |slab| (bytes(slab, rows), slab)))
        });
        parts.max_by_key(|part| part.0).map(|(_, slab)| slab.view.node.device())
    }

    /// For the roots' `rows`: the bytes read from sources, and the most bytes that any other stage would take if it
    /// were stored.
    pub fn footprint(&self, rows: RowRange) -> (usize, usize) {
        let (mut read, mut largest) = (0usize, 0);
        for (stage, ranges) in self.stages.iter().zip(self.demand(rows)) {
            let bytes = stage.bytes(ranges.iter().map(RowRange::len).sum());
            match stage.kind {
                StageKind::Source(_) => read = read.saturating_add(bytes),
                _ => largest = largest.max(bytes),
            }
        }
        (read, largest)
    }

    /// The `rows` of each root on `device`, as lazy arrays. Sources are read and uploaded now.
    pub fn chunks(&self, rows: RowRange, device: &Device) -> Result<Vec<View>> {
        let mut made: Vec<Vec<Slab>> = vec![Vec::new(); self.stages.len()];
        // An array that is still held here would be stored rather than fused, so each is dropped after its last use.
        let mut uses = vec![0usize; self.stages.len()];
        self.inputs.iter().flatten().chain(&self.roots).for_each(|&place| uses[place] += 1);
        let take = |slabs: &[Slab], rows: &RowRange| {
            let slab =
                slabs.iter().rfind(|slab| slab.rows.start <= rows.start).expect("its rows were demanded");
            cut(&slab.view, slab.rows.start, rows)
        };
        for (place, ranges) in self.demand(rows.clone()).into_iter().enumerate() {
            for rows in ranges {
                let needed = self.stages[place].needs(&rows);
                let inputs: Vec<View> =
                    self.inputs[place].iter().map(|&input| take(&made[input], &needed)).collect();
                let view = self.make(place, &rows, inputs, device)?;
                made[place].push(Slab { rows, view });
            }
            for &input in &self.inputs[place] {
                uses[input] -= 1;
                made[input].retain(|_| uses[input] > 0);
            }
        }
        Ok(self.roots.iter().map(|&root| take(&made[root], &rows)).collect())
    }

    fn make(&self, place: usize, rows: &RowRange, mut inputs: Vec<View>, device: &Device) -> Result<View> {
        let stage = self.stages[place];
        match &stage.kind {
            StageKind::Source(source) => to_device(&source.read(rows.clone())?, device),
            StageKind::Map { function, .. } => {
                let (view, needed) = (function(&inputs), stage.needs(rows));
                view.node.buffer()?;
                let expected = stage.chunk_shape(needed.len());
                if view.shape() != &expected[..] {
                    let reason = format!(
                        "the closure must keep the rows, and treat all chunks alike: expected {expected:?}"
                    );
                    return Err(Error::shape("map_chunks", view.shape(), reason));
                }
                Ok(cut(&view, needed.start, rows))
            }
            StageKind::Shifted { .. } => Ok(inputs.remove(0)),
            StageKind::Persisted { slabs, .. } => {
                let mut parts: Vec<Slab> =
                    within(slabs, rows).chain(within(&self.halos[place], rows)).collect();
                parts.sort_unstable_by_key(|part| part.rows.start);
                if parts.iter().map(|part| part.rows.len()).sum::<usize>() < rows.len() {
                    return Err(Error::argument("persist", "the rows are on another rank"));
                }
                let moved =
                    parts.iter().map(|part| to_device(&part.view, device)).collect::<Result<Vec<_>>>()?;
                match &moved[..] {
                    [] => to_device(&stage.zeros(0), device),
                    [whole] => Ok(whole.clone()),
                    several => joined("persist", 0, several),
                }
            }
            StageKind::Failed(error) => Err(error.clone()),
        }
    }
}
