//! Sends each rank its *halos*: the persisted rows that its chunks need but other ranks have.

use super::pipeline::{Pipeline, within};
use super::ranks::{Parcel, Ranks};
use super::stage::Slab;
use super::{RowRange, common};
use crate::array::dense_on_host;
use crate::error::Result;
use crate::graph::View;

/// The ranges of `demand` that rank `owner` has stored, each with the index of its stage.
fn owed(pipeline: &Pipeline, demand: &[Vec<RowRange>], owner: usize) -> Vec<(usize, RowRange)> {
    let of_stage = |(place, _, owners): (usize, _, &[RowRange])| {
        let owned = owners[owner].clone();
        demand[place].iter().filter_map(move |rows| Some((place, common(rows, &owned)?)))
    };
    pipeline.persisted().flat_map(of_stage).collect()
}

/// Packs the stored rows of `ranges` for sending. Each piece is labelled with the index of its range.
fn packed(pipeline: &Pipeline, ranges: &[(usize, RowRange)]) -> Result<Parcel> {
    let mut parcel = Vec::new();
    for (label, (place, rows)) in ranges.iter().enumerate() {
        let (_, slabs, _) = pipeline.persisted().find(|stage| stage.0 == *place).expect("it is persisted");
        for part in within(slabs, rows) {
            parcel.push((label, dense_on_host(&part.view)?));
        }
    }
    Ok(parcel)
}

/// Fills the pipeline's halos. `share` gives the rows that each rank is to compute. All exchanges take place even after
/// an error, so that no rank is left waiting. Only the ranks that an error concerns learn of it here.
pub(super) fn exchange(
    pipeline: &mut Pipeline,
    ranks: &Ranks,
    share: impl Fn(usize) -> Option<RowRange>,
) -> Result<()> {
    if ranks.count == 1 || pipeline.persisted().next().is_none() {
        return Ok(());
    }
    let demand = |pipeline: &Pipeline, rank| match share(rank) {
        None => vec![Vec::new(); pipeline.stages.len()],
        Some(rows) => pipeline.demand(rows),
    };
    // All ranks go through the pairs of ranks in the same order, so that blocking calls cannot deadlock. With this
    // order, all adjacent ranks are served in two rounds.
    let mut others: Vec<usize> = (0..ranks.count).filter(|&other| other != ranks.own).collect();
    others.sort_by_key(|&other| {
        let (low, distance) = (other.min(ranks.own), other.abs_diff(ranks.own));
        (distance, low / distance % 2)
    });
    let (own_demand, mut outcome) = (demand(pipeline, ranks.own), Ok(()));
    for other in others {
        let outgoing = owed(pipeline, &demand(pipeline, other), ranks.own);
        let mut incoming = owed(pipeline, &own_demand, other);
        for sends in [ranks.own < other, ranks.own > other] {
            if sends && !outgoing.is_empty() {
                outcome = outcome.and(ranks.send(other, &packed(pipeline, &outgoing)));
            } else if !sends && !incoming.is_empty() {
                let unpack = |(label, view): (usize, View)| {
                    let (place, left) = &mut incoming[label];
                    let rows = left.start..left.start + view.shape()[0];
                    left.start = rows.end;
                    pipeline.halos[*place].push(Slab { rows, view });
                };
                outcome = outcome.and(ranks.receive(other).map(|parcel| parcel.into_iter().for_each(unpack)));
            }
        }
    }
    pipeline.halos.iter_mut().for_each(|slabs| slabs.sort_unstable_by_key(|slab| slab.rows.start));
    outcome
}
