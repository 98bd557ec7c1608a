//! Compares a driver with the host before it is trusted.
//!
//! The check has one small kernel of each kind that some driver has miscompiled. They are evaluated together, so they
//! need only one build. The example `selftest` is the thorough version of this check.

use std::sync::Arc;

use half::f16;

use crate::array::{Evaluate, NdArray, eval};
use crate::backend::opencl::{Context, Variant};
use crate::device::{Backend, Device};
use crate::error::{Error, Result};

/// The relative error allowed, which covers a device whose division is not correctly rounded.
const TOLERANCE: f32 = 1e-5;

/// `Ok` if the device passes the check, or else why it does not. The verdict is computed once, and a failure is logged.
pub(super) fn verdict(context: &Arc<Context>) -> std::result::Result<(), String> {
    let find = || {
        let verdict = context.stored_verdict().unwrap_or_else(|| {
            let verdict = match context
                .twin(Variant::Tuned)
                .and_then(|twin| wrong_form(&Device(Backend::OpenCl(twin))))
            {
                Ok(None) => Ok(()),
                Ok(Some(form)) => Err(format!("its driver gets {form} wrong")),
                Err(Error::Build { log, .. }) => {
                    Err(format!("its driver cannot build the kernels: {}", log.trim()))
                }
                // Any other error may be temporary, so it is not stored in the disk cache.
                Err(error) => return Err(error.to_string()),
            };
            context.store_verdict(&verdict);
            verdict
        });
        let verdict = verdict.map_err(|fault| format!("{} has failed its check: {fault}", context.name));
        verdict.inspect_err(|fault| log::warn!("{fault}"))
    };
    context.verdict.get_or_init(find).clone()
}

/// Describes the first test kernel whose results differ from the host's, if any does.
fn wrong_form(device: &Device) -> Result<Option<&'static str>> {
    let (there, here) = (forms(device)?, forms(&Device::host())?);
    eval(&there.each_ref().map(|form| &form.1 as &dyn Evaluate))?;
    for ((form, there), (_, here)) in there.iter().zip(&here) {
        let is_close = |(there, here): (f32, f32)| (there - here).abs() <= TOLERANCE * here.abs();
        if !there.iter()?.zip(here.iter()?).all(is_close) {
            return Ok(Some(form));
        }
    }
    Ok(None)
}

fn forms(device: &Device) -> Result<[(&'static str, NdArray<f32>); 5]> {
    // Small whole numbers have the same sum in any order.
    let numbers = |shape| {
        NdArray::from_shape_fn(shape, |(i, j)| ((37 * i + j * j) % 101) as f32 - 40.0).to_device(device)
    };
    let (thirds, rows) = (numbers((1, 101))? * (1.0 / 3.0), numbers((3, 256))?);
    let (halves, bytes) = (thirds.cast::<f16>(), thirds.cast::<i8>());
    let narrow = (&halves * &halves + &halves).cast::<f32>().abs() + ((&bytes << 5) >> 2).cast::<f32>().abs();
    Ok([
        ("math functions or narrow types", narrow + thirds.exp() * 1e-3),
        ("a reduction with a state of several parts", numbers((2, 512))?.argmax_axis(1).cast()),
        ("a reduction that is used again", &rows - rows.sum_axis(1).insert_axis(1)),
        ("a scan", numbers((5, 128))?.cumsum(1)),
        ("a transposition", numbers((64, 512))?.t() + 1.0),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sound_driver_passes_in_one_build() {
        for context in &crate::backend::opencl::discovered().devices {
            let twin = Device(Backend::OpenCl(context.twin(Variant::Tuned).unwrap()));
            assert_eq!(wrong_form(&twin).unwrap(), None);
            assert!(twin.stats().programs_built <= 1 && twin.stats().launches == 5, "{:?}", twin.stats());
        }
    }
}
