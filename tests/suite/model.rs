//! Random programs over several variables: views, maps, writes, clones, drops and moves, against ndarray.

use fastrand::Rng;
use ndfuse::prelude::*;

use crate::chains::{Twin, random_range, random_shape};
use crate::support::*;

/// A view of `source` with the given shape, if it is large enough; else fresh data.
fn value_like(rng: &mut Rng, source: &Twin, shape: &[usize]) -> Twin {
    if source.array.ndim() != shape.len()
        || source.array.shape().iter().zip(shape).any(|(have, want)| have < want)
    {
        return Twin::random(rng, &source.array.device(), shape);
    }
    let starts: Vec<usize> =
        source.array.shape().iter().zip(shape).map(|(have, want)| rng.usize(0..=have - want)).collect();
    let range = |axis: usize| starts[axis]..starts[axis] + shape[axis];
    let array = source.array.slice(&(0..shape.len()).map(|axis| range(axis).into()).collect::<Vec<_>>());
    Twin { array, model: source.model.slice_each_axis(|axis| range(axis.axis.0).into()).to_owned() }
}

fn write(rng: &mut Rng, variables: &mut [Twin], target: usize, source: usize) -> String {
    let (ours, theirs): (Vec<_>, Vec<_>) =
        variables[target].array.shape().iter().map(|&len| random_range(rng, len)).unzip();
    let shape = variables[target].array.slice(&ours).shape().to_vec();
    let mut value = value_like(rng, &variables[source], &shape);
    if rng.bool() {
        value = value.zip(&value);
    }
    let Twin { array, model } = &mut variables[target];
    let (mut region, mut mirror) =
        (array.slice_mut(&ours), model.slice_each_axis_mut(|axis| theirs[axis.axis.0]));
    let kind = rng.u8(..3);
    match kind {
        0 => (region.assign(value.array), mirror.assign(&value.model)).0,
        1 => (region.fill(7), mirror.fill(7)).0,
        _ => {
            region ^= value.array;
            mirror ^= &value.model;
        }
    }
    format!("write of kind {kind} to {theirs:?}")
}

fn run(seed: u64, places: &[Device], steps: usize) {
    let mut rng = Rng::with_seed(seed);
    let shape = random_shape(&mut rng, seed % 16 == 15);
    let mut variables: Vec<Twin> = (0..4).map(|_| Twin::random(&mut rng, &places[0], &shape)).collect();
    let mut story = vec![format!("seed {seed}: {shape:?}")];
    for _ in 0..steps {
        let target = rng.usize(..4);
        let source = if rng.bool() { target } else { rng.usize(..4) };
        let action = match rng.u8(..12) {
            0..=2 => {
                let (twin, name) = variables[source].step(&mut rng);
                variables[target] = twin;
                name
            }
            3..=5 => write(&mut rng, &mut variables, target, source),
            6 => {
                let value = value_like(&mut rng, &variables[source], variables[target].array.shape());
                variables[target].array ^= &value.array;
                variables[target].model ^= &value.model;
                "xor".into()
            }
            7 if !variables[target].array.is_empty() => {
                let index: Vec<usize> =
                    variables[target].array.shape().iter().map(|&len| rng.usize(..len)).collect();
                assert_eq!(
                    variables[target].array[&index],
                    variables[target].model[&index[..]],
                    "{story:#?}"
                );
                variables[target].array.set(&index, -1).unwrap();
                variables[target].model[&index[..]] = -1;
                format!("set {index:?}")
            }
            8 => {
                variables[target] = variables[source].clone();
                "clone".into()
            }
            9 => {
                variables[target].array =
                    variables[target].array.to_device(rng.choice(places).unwrap()).unwrap();
                "move".into()
            }
            10 => {
                ndfuse::eval(&[&variables[target].array, &variables[source].array]).unwrap();
                "eval".into()
            }
            _ => {
                assert_matches(&variables[target].array, &variables[target].model, &story);
                "read".into()
            }
        };
        story.push(format!("{target} <- {source}: {action}"));
    }
    variables.iter().for_each(|twin| assert_matches(&twin.array, &twin.model, &story));
}

#[test]
fn random_programs_match_ndarray() {
    for device in devices() {
        for seed in seeds(if device.is_host() {
            600
        } else if device.is_gpu() {
            12
        } else {
            3
        }) {
            run(seed, &[device.clone(), device.clone(), Device::host()], 40);
        }
    }
}
