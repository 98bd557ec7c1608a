//! Puts the source of a program together.

use super::indexing::Sizes;
use super::key::{ProgramKey, Tiling};
use super::render::{Writer, extensions, fill};
use super::scalar::Functions;
use super::snippet;
use crate::backend::opencl::Limits;

const COMMON: &str = include_str!("../../../../kernels/common.cl");
const BARRIERS: &str = include_str!("../../../../kernels/barriers.cl");
const MAP: &str = include_str!("../../../../kernels/map.cl");
const TILE: &str = include_str!("../../../../kernels/tile.cl");
const REDUCE: &str = include_str!("../../../../kernels/reduce.cl");
const GENERIC_REDUCE: &str = include_str!("../../../../kernels/reduce_generic.cl");

/// The files that generated kernels are made from.
pub(crate) const GENERATED: [&str; 6] = [COMMON, BARRIERS, MAP, TILE, REDUCE, GENERIC_REDUCE];

/// The program's source. It is specialised if `sizes` are given, and otherwise takes them as arguments.
pub(crate) fn source(key: &ProgramKey, sizes: Option<&Sizes>, limits: &Limits) -> String {
    let (indices, template): (&[&str], _) = match key.division.tiling {
        Tiling::Map { .. } => (&["i"], MAP),
        Tiling::Tile { .. } => (&["batch", "row", "col"], TILE),
        Tiling::Template(ref template) => (&["i"], template.file.source),
        Tiling::Reduce(_) => (&["row", "position", "segment"], REDUCE),
        Tiling::GenericReduce { .. } => (&["row", "position", "segment"], GENERIC_REDUCE),
    };
    let mut writer = Writer {
        key,
        indices,
        defines: String::new(),
        declarations: String::new(),
        functions: Functions::default(),
    };
    let mut slots = writer.interface(sizes, limits);
    slots.extend(match key.division.tiling {
        Tiling::Map { packs } => writer.map(packs),
        Tiling::Tile { rows, cols, height } => writer.tile(rows, cols, height),
        Tiling::Template(ref template) => writer.template(template),
        Tiling::Reduce(ref teams) => writer.reduce(teams),
        Tiling::GenericReduce { scratch_bytes, ref timings, ref per_element } => {
            writer.generic_reduce(scratch_bytes, timings, per_element)
        }
    });
    let extension = extensions(limits);
    let barriers = if template.contains("barrier(") { BARRIERS } else { "" };
    let snippets =
        key.calls.iter().enumerate().map(|(number, call)| snippet::definition(&call.snippet, number));
    format!(
        "{extension}{}{}{barriers}\n{COMMON}\n{}{}\n{}",
        snippets.collect::<String>(),
        writer.defines,
        writer.functions.definitions(),
        writer.declarations,
        fill(template, &slots)
    )
}
