//! Random chains of views and maps, against ndarray.

use fastrand::Rng;
use ndarray::{ArrayD, Axis as Ax, Slice};
use ndfuse::SliceElem;
use ndfuse::prelude::*;

use crate::support::*;

/// An array and what it should hold.
#[derive(Clone)]
pub struct Twin {
    pub array: NdArray<i32>,
    pub model: ArrayD<i32>,
}

pub fn random_range(rng: &mut Rng, len: usize) -> (SliceElem, Slice) {
    let start = if rng.bool() { 0 } else { rng.usize(0..=len / 2) } as isize;
    let end = if rng.bool() { len } else { rng.usize(len / 2..=len) } as isize;
    let step = rng.choice([1, 1, 1, -1, 2, -2, 3]).unwrap();
    (SliceElem::from(start..end).step(step), Slice::new(start, Some(end), step))
}

impl Twin {
    pub fn random(rng: &mut Rng, device: &Device, shape: &[usize]) -> Twin {
        let model = ArrayD::from_shape_simple_fn(shape, || rng.i32(-99..100));
        Twin { array: upload(device, &model), model }
    }

    pub fn zip(&self, other: &Twin) -> Twin {
        let right = other.model.broadcast(self.model.shape()).unwrap();
        let model = ndarray::Zip::from(&self.model)
            .and(&right)
            .map_collect(|x, y| x.wrapping_mul(3).wrapping_sub(*y));
        Twin { array: self.array.zip_map(&other.array, |x, y| x * 3 - y), model }
    }

    /// A random view or map of this array, and its name.
    pub fn step(&self, rng: &mut Rng) -> (Twin, String) {
        let (array, mut model) = (&self.array, self.model.clone());
        let (shape, rank) = (array.shape(), array.ndim());
        let axis = rng.usize(0..rank.max(1));
        let (array, name) = match rng.u8(if rank == 0 { 7..12 } else { 0..12 }) {
            0 => {
                model.invert_axis(Ax(axis));
                (array.flip(axis), format!("flip {axis}"))
            }
            1 | 2 => {
                let (ours, theirs): (Vec<_>, Vec<_>) =
                    shape.iter().map(|&len| random_range(rng, len)).unzip();
                model.slice_each_axis_inplace(|axis| theirs[axis.axis.0]);
                (array.slice(&ours), format!("slice {theirs:?}"))
            }
            3 => {
                let mut axes: Vec<usize> = (0..rank).collect();
                rng.shuffle(&mut axes);
                model = model.permuted_axes(axes.clone());
                (array.permuted_axes(&axes), format!("permute {axes:?}"))
            }
            4 if shape[axis] > 0 && rank > 1 => {
                let index = rng.usize(0..shape[axis]);
                model = model.index_axis_move(Ax(axis), index);
                (array.index_axis(axis, index), format!("index {axis} {index}"))
            }
            5 if rank == 1 && shape[0] > 2 => {
                model = ArrayD::from_shape_fn(vec![shape[0] - 2, 3], |index| model[[index[0] + index[1]]]);
                (array.windows(3), "windows".into())
            }
            4..=6 => {
                let mut mirrored = model.clone();
                mirrored.invert_axis(Ax(axis));
                return (
                    self.zip(&Twin { array: array.flip(axis), model: mirrored }),
                    format!("zip with flip {axis}"),
                );
            }
            7 => {
                let (mut rest, mut target) = (array.len(), Vec::new());
                for _ in 0..rng.usize(0..3) {
                    let factor =
                        rng.choice((1..=12).filter(|k| rest.is_multiple_of(*k)).collect::<Vec<_>>()).unwrap();
                    target.push(factor);
                    rest /= factor;
                }
                target.insert(rng.usize(0..=target.len()), rest);
                model = ArrayD::from_shape_vec(target.clone(), model.iter().copied().collect()).unwrap();
                (array.reshape(&target).unwrap(), format!("reshape {target:?}"))
            }
            8 if rank < 5 && array.len() < 100_000 => {
                let (axis, mut target) = (rng.usize(0..=rank), shape.to_vec());
                target.insert(axis, rng.usize(1..4));
                model = model.insert_axis(Ax(axis)).broadcast(target.clone()).unwrap().to_owned();
                (array.insert_axis(axis).broadcast(&target).unwrap(), format!("broadcast {target:?}"))
            }
            9 => {
                let other: Vec<usize> = shape[axis.min(rank)..]
                    .iter()
                    .map(|&len| if rng.u8(..3) == 0 { 1 } else { len })
                    .collect();
                let place = if rng.bool() { array.device() } else { Device::host() };
                return (self.zip(&Twin::random(rng, &place, &other)), format!("zip with {other:?}"));
            }
            _ => {
                let k = rng.i32(..);
                model.mapv_inplace(|x| x.wrapping_add(k) ^ 5);
                ((array + k) ^ 5, "map".into())
            }
        };
        (Twin { array, model }, name)
    }
}

pub fn random_shape(rng: &mut Rng, large: bool) -> Vec<usize> {
    let rank = rng.usize(usize::from(large)..5);
    let longest = if large { 4e5f64.powf(1.0 / rank as f64) as usize } else { 8 };
    (0..rank)
        .map(|_| {
            if large {
                rng.usize(longest / 2..longest) & !(3 * rng.usize(..2))
            } else {
                rng.usize(1..=longest)
            }
        })
        .collect()
}

#[test]
fn random_chains_match_ndarray() {
    for device in devices() {
        for seed in seeds(if device.is_host() {
            1500
        } else if device.is_gpu() {
            50
        } else {
            20
        }) {
            let mut rng = Rng::with_seed(seed);
            let shape = random_shape(&mut rng, seed % if device.is_host() { 20 } else { 3 } == 0);
            let (mut twin, mut story) =
                (Twin::random(&mut rng, &device, &shape), vec![format!("seed {seed}: {shape:?}")]);
            for _ in 0..rng.usize(1..10) {
                let (next, name) = twin.step(&mut rng);
                twin = next;
                story.push(name);
            }
            assert_matches(&twin.array, &twin.model, story);
        }
    }
}
