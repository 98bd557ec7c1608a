#![no_main]

use ndfuse::{Complex, Element, Formula, NdArray};

fn apply<T: Element>(formula: &Formula, x: T) {
    _ = formula.apply(&[("x", &NdArray::from_vec(vec![x; 2]))]).and_then(|y| y.to_vec());
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(formula) = Formula::parse(text) {
        apply(&formula, 1.5f32);
        apply(&formula, -3i64);
        apply(&formula, true);
        apply(&formula, Complex::new(1.0f64, 2.0));
    }
});
