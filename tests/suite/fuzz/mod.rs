//! Random whole programs, run fused and unfused on every device and compared with a plain reference.
//!
//! A program is a list of seeds, each of which picks a step that suits the variables so far. So any step can
//! be left out, which is how a failure is shrunk. `NDFUSE_FUZZ=FIRST..END` runs other seeds than the usual.

mod any;
mod elementwise;
mod plain;
mod program;
mod statistics;
mod steps;

use std::panic::{AssertUnwindSafe, catch_unwind};

use ndfuse::Device;

use self::program::Program;
use crate::support::*;

/// What goes wrong with the program on `device`, if anything. Fused, it then runs again with other numbers, for which
/// it may or may not be given the schedules of the first time.
fn fault(seeds: &[u64], device: &Device, fused: bool) -> Option<String> {
    let again = fused.then(|| [1, 2, 3, 4, 14, 30][seeds.first().map_or(0, |seed| *seed as usize % 6)]);
    [0].into_iter().chain(again).find_map(|shift| {
        let program = Program::new(seeds, shift);
        let outcome =
            catch_unwind(AssertUnwindSafe(|| program.run(device, fused))).unwrap_or(Err("it panics".into()));
        outcome
            .err()
            .map(|fault| format!("{fault}\non {device}, fused: {fused}, shift: {shift}, in:\n{program}"))
    })
}

fn shrunk(mut seeds: Vec<u64>, device: &Device, fused: bool) -> String {
    for index in (0..seeds.len()).rev().cycle().take(2 * seeds.len()) {
        let shorter: Vec<u64> =
            (0..seeds.len()).filter(|&other| other != index).map(|other| seeds[other]).collect();
        if fault(&shorter, device, fused).is_some() {
            seeds = shorter;
        }
    }
    fault(&seeds, device, fused).unwrap_or("it failed only once".into())
}

#[test]
fn random_programs_agree_with_the_reference() {
    let chosen = std::env::var("NDFUSE_FUZZ").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for device in devices() {
        for seed in chosen.clone().unwrap_or_else(|| seeds(if device.is_host() { 300 } else { 6 })) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let program: Vec<u64> = (0..rng.usize(2..14)).map(|_| rng.u64(..)).collect();
            // Each unfused step is a program to build, so slow drivers try that for every third seed.
            for fused in
                [true, false].into_iter().take(if is_quick(&device) || seed % 3 == 0 { 2 } else { 1 })
            {
                if fault(&program, &device, fused).is_some() {
                    panic!("seed {seed}: {}", shrunk(program, &device, fused));
                }
            }
            if chosen.is_some() && seed % 50 == 49 {
                println!("passed up to seed {seed}");
            }
        }
    }
}
