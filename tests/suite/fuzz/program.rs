//! Random programs, and their expected results.

use std::fmt;

use fastrand::Rng;
use ndfuse::{Device, NdArray, broadcast_shapes};

use super::any::{Any, with};
use super::plain::Plain;
use super::steps::{Action, MAX_LEN, Made, random_shape, source, step};

/// Shapes that are large enough for packs and tiles on a device, which few random ones are.
const LARGE: [&[usize]; 8] = [
    &[32_768],
    &[33_001],
    &[128, 256],
    &[181, 211],
    &[32, 1040],
    &[11_008, 3],
    &[16, 48, 64],
    &[4, 9, 31, 32],
];

struct Step {
    text: String,
    inputs: [usize; 2],
    /// Whether the first input is let go, which lets its memory be reused.
    consumes: bool,
    action: Action,
}

#[derive(Default)]
pub struct Program {
    steps: Vec<Step>,
    /// What each step's variable should be, unless it has been let go.
    expected: Vec<Option<Plain>>,
}

impl Program {
    /// With a `shift`, it is much the same program with other lengths, offsets and scalars. If that is odd, it also
    /// holds on to other variables.
    pub fn new(seeds: &[u64], shift: usize) -> Program {
        let mut program = Program::default();
        for rng in &mut seeds.iter().map(|&seed| Rng::with_seed(seed)).collect::<Vec<_>>() {
            let live: Vec<usize> =
                (0..program.expected.len()).filter(|&index| program.expected[index].is_some()).collect();
            let plain = |index: usize| program.expected[index].as_ref().unwrap();
            let Some(&first) = live.iter().rev().nth([0, 0, 0, 1, 2][rng.usize(..5)]).or(live.last()) else {
                let shape = if rng.u8(..5) == 0 {
                    LARGE[rng.usize(..LARGE.len())].to_vec()
                } else {
                    random_shape(rng)
                };
                let mut longer = shape.clone();
                longer.iter_mut().filter(|len| **len > 1).for_each(|len| *len += shift);
                let fits = longer.iter().map(|&len| len.max(1)).product::<usize>() <= MAX_LEN;
                program.push([0; 2], false, source(rng, if fits { longer } else { shape }));
                continue;
            };
            let shape = plain(first).values.shape();
            let fits = |&&other: &&usize| {
                broadcast_shapes(shape, plain(other).values.shape())
                    .is_ok_and(|both| both.iter().product::<usize>() <= MAX_LEN)
            };
            let second = *rng.choice(live.iter().filter(fits).collect::<Vec<_>>()).unwrap_or(&first);
            let made = (0..20)
                .filter_map(|_| step(rng, plain(first), plain(second), shift))
                .find(|made| made.1.values.len() <= MAX_LEN);
            made.into_iter().for_each(|made| {
                program.push([first, second], rng.bool() ^ (shift % 2 == 1 && rng.u8(..4) == 0), made)
            });
        }
        program
    }

    fn push(&mut self, inputs: [usize; 2], consumes: bool, (text, plain, action): Made) {
        self.expected.push(Some(plain));
        self.expected[inputs[0]].take_if(|_| consumes);
        self.steps.push(Step { text, inputs, consumes, action });
    }

    pub fn run(&self, device: &Device, fused: bool) -> Result<(), String> {
        let mut variables: Vec<Option<Any>> = Vec::new();
        for Step { inputs, consumes, action, .. } in &self.steps {
            let [a, b] = inputs
                .map(|index| variables.get(index).cloned().flatten().unwrap_or(NdArray::scalar(0).into()));
            variables
                .iter_mut()
                .skip(inputs[0])
                .take(usize::from(*consumes))
                .for_each(|variable| *variable = None);
            let made = action(a, b, device);
            variables.push(Some(if fused {
                made
            } else {
                with!(any a = made => a.eval().map_err(|error| error.to_string())?.into())
            }));
        }
        // The newest first, while earlier ones are still pending; each is let go once it has been read.
        for (number, (variable, plain)) in variables.into_iter().zip(&self.expected).enumerate().rev().take(4)
        {
            let (Some(variable), Some(Plain { values, .. })) = (variable, plain) else { continue };
            let (shape, got) = variable.values().map_err(|error| error.to_string())?;
            let wrong = got.iter().zip(values).enumerate().find(|(_, (got, want))| !got.is(**want));
            if shape != values.shape() || wrong.is_some() {
                return Err(format!(
                    "v{number} of shape {shape:?}, not {:?}, has (position, (got, want)) {wrong:?}",
                    values.shape()
                ));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().enumerate().try_for_each(|(number, Step { text, inputs: [a, b], consumes, .. })| {
            writeln!(
                f,
                "v{number} = {text}, with a = v{a}{}, b = v{b}",
                if *consumes { " (let go)" } else { "" }
            )
        })
    }
}
