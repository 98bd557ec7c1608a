//! A kernel's index space, and the maps from it into each node.
//!
//! The domain starts as one flat axis, and is split wherever a view's strides need it. So it always
//! has the fewest axes that keep every map affine.

use smallvec::{SmallVec, smallvec};

use crate::layout::{Dims, Layout, Strides, collapse, may_overlap};

/// An affine map from an index of the domain to a position in a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Map {
    pub offset: usize,
    pub strides: Strides,
}

/// A map's index in its domain's list of maps. Equal maps have equal ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct MapId(pub usize);

pub(super) struct Domain {
    /// No axis has length 1.
    pub shape: Dims,
    /// How many of the last axes form the row that reductions run along.
    pub reduced_rank: usize,
    maps: SmallVec<[Map; 8]>,
}

impl Domain {
    /// The map to the flat index that the domain started with.
    pub const FLAT: MapId = MapId(0);

    #[inline]
    pub fn new(len: usize) -> Domain {
        let rank = usize::from(len > 1);
        let strides = Strides::from_buf_and_len([1; 4], rank);
        Domain {
            shape: Dims::from_buf_and_len([len; 4], rank),
            reduced_rank: 0,
            maps: smallvec![Map { offset: 0, strides }],
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    #[inline]
    pub fn map(&self, id: MapId) -> &Map {
        &self.maps[id.0]
    }

    pub fn layout(&self, id: MapId) -> Layout {
        Layout {
            shape: self.shape.clone(),
            strides: self.map(id).strides.clone(),
            offset: self.map(id).offset,
        }
    }

    pub fn intern(&mut self, map: Map) -> MapId {
        MapId(self.maps.iter().position(|known| *known == map).unwrap_or_else(|| {
            self.maps.push(map);
            self.maps.len() - 1
        }))
    }

    /// The map that takes every index to position 0.
    pub fn nowhere(&mut self) -> MapId {
        self.intern(Map { offset: 0, strides: smallvec![0; self.shape.len()] })
    }

    fn row_rank(&self) -> usize {
        self.shape.len() - self.reduced_rank
    }

    pub fn is_reducing(&self) -> bool {
        self.reduced_rank > 0
    }

    pub fn axis_len(&self) -> usize {
        self.tail_len(self.reduced_rank)
    }

    /// The number of elements in the last `axes` axes.
    pub fn tail_len(&self, axes: usize) -> usize {
        self.shape.iter().rev().take(axes).product()
    }

    /// The number of trailing axes along which a map's stride is 0.
    pub fn constant_tail(&self, id: MapId) -> usize {
        self.map(id).strides.iter().rev().take_while(|&&stride| stride == 0).count()
    }

    pub fn is_per_row(&self, id: MapId) -> bool {
        self.constant_tail(id) >= self.reduced_rank
    }

    /// Whether a node that is read through this map may be computed more than once at some position.
    pub fn repeats(&self, id: MapId) -> bool {
        let rank = if self.is_per_row(id) { self.row_rank() } else { self.shape.len() };
        may_overlap(self.shape[..rank].iter().copied().zip(self.map(id).strides.iter().copied()))
    }

    /// Whether a map is constant along each row, and takes the rows one-to-one onto `len` positions.
    pub fn covers_by_rows(&self, id: MapId, len: usize) -> bool {
        self.is_per_row(id)
            && self.shape[..self.row_rank()].iter().product::<usize>() == len
            && !self.repeats(id)
    }

    /// Makes the last `axes` axes the row.
    pub fn reduce_last(&mut self, axes: usize) {
        self.reduced_rank = axes;
    }

    /// Adds an axis of `len` as the row. No existing map moves along it.
    pub fn add_reduction_axis(&mut self, len: usize) {
        self.shape.push(len);
        self.maps.iter_mut().for_each(|map| map.strides.push(0));
        self.reduced_rank = 1;
    }

    /// The map to element `step` of each row of length `len`, where map `id` gives the row's number.
    pub fn within_row(&mut self, id: MapId, len: usize, step: usize) -> MapId {
        let map = self.map(id);
        self.intern(Map {
            offset: map.offset * len + step,
            strides: map.strides.iter().map(|stride| stride * len as isize).collect(),
        })
    }

    /// The map to each element of the domain's rows, where the per-row map `id` gives the row's number.
    pub fn along_rows(&mut self, id: MapId) -> MapId {
        let first = self.within_row(id, self.axis_len(), 0);
        let (mut map, row_rank) = (self.map(first).clone(), self.row_rank());
        map.strides[row_rank..].copy_from_slice(&Layout::standard(&self.shape[row_rank..]).strides);
        self.intern(map)
    }

    /// Makes two axes of one, the inner of which has length `inner`.
    fn split(&mut self, axis: usize, inner: usize) {
        self.reduced_rank += usize::from(axis >= self.row_rank());
        self.shape[axis] /= inner;
        self.shape.insert(axis + 1, inner);
        for map in &mut self.maps {
            let stride = map.strides[axis];
            map.strides.insert(axis, stride * inner as isize);
        }
    }

    /// Composes `outer` with `layout`, reading `outer`'s position as a row-major index into `layout`. It splits axes as
    /// needed, and gives `None` if no splitting makes the result affine.
    pub fn compose(&mut self, outer: MapId, layout: &Layout) -> Option<MapId> {
        // Nearly always the domain has been split to the layout's own shape by now.
        if outer == Domain::FLAT && !self.is_reducing() {
            let moving = || layout.axes().filter(|axis| axis.0 > 1);
            if moving().map(|axis| axis.0).eq(self.shape.iter().copied()) {
                return Some(
                    self.intern(Map {
                        offset: layout.offset,
                        strides: moving().map(|axis| axis.1).collect(),
                    }),
                );
            }
        }
        let axes = collapse(layout.axes());
        let coordinates = |mut flat: usize| -> Strides {
            let mut digits: Strides = smallvec![0; axes.len()];
            for (digit, &(len, _)) in digits.iter_mut().zip(&axes).rev() {
                (flat, *digit) = (flat / len, (flat % len) as isize);
            }
            digits
        };
        let position =
            |digits: &[isize]| digits.iter().zip(&axes).map(|(digit, axis)| digit * axis.1).sum::<isize>();

        let start = self.map(outer).offset;
        let origin = coordinates(start);
        // How far each coordinate can still move down and up without leaving its axis.
        let mut room: SmallVec<[(usize, usize); 4]> =
            origin.iter().zip(&axes).map(|(&at, axis)| (at as usize, axis.0 - 1 - at as usize)).collect();
        let mut strides: Strides = smallvec![0; self.shape.len()];
        let mut axis = self.shape.len();
        while axis > 0 {
            let next = coordinates(start.wrapping_add_signed(self.map(outer).strides[axis - 1]));
            let moves: Strides = next.iter().zip(&origin).map(|(next, origin)| next - origin).collect();
            let steps_within = |(&step, &(down, up)): (&isize, &(usize, usize))| {
                (if step < 0 { down } else { up }).checked_div(step.unsigned_abs())
            };
            let len = self.shape[axis - 1];
            let straight = moves
                .iter()
                .zip(&room)
                .filter_map(steps_within)
                .min()
                .map_or(len, |steps| len.min(steps + 1));
            if straight < len {
                // The walk wraps around an axis of `layout` after `straight` steps.
                if straight == 1 || !len.is_multiple_of(straight) {
                    return None;
                }
                self.split(axis - 1, straight);
                strides.insert(axis, 0);
                axis += 1;
            }
            for (&step, (down, up)) in moves.iter().zip(&mut room) {
                *if step < 0 { down } else { up } -= step.unsigned_abs() * (straight - 1);
            }
            axis -= 1;
            strides[axis] = position(&moves);
        }
        Some(self.intern(Map { offset: layout.offset.wrapping_add_signed(position(&origin)), strides }))
    }
}
