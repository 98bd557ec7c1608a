//! Loops for the operations outside the table: casts and selection.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::chunks::{CHUNK, Inputs, Loop, Source, for_class, pointwise};
use super::level::Output;
use super::moves::by_size;
use crate::dtype::DType;
use crate::op::{Op, rounding};

pub(crate) fn find(op: Op, from: DType, to: DType) -> Loop {
    match (op, from, to) {
        (Op::Cast, DType::F16, _) => widen_f16,
        (Op::Cast, _, DType::F16) => round_to_f16,
        (Op::Cast, DType::BF16, _) => pointwise!(|x: u16| -> u32 { u32::from(x) << 16 }),
        (Op::Cast, _, DType::BF16) => pointwise!(|x: f32| -> u16 { round_to_bf16(x) }),
        (Op::Cast, DType::Bool, _) => cast(DType::U8, to),
        (Op::Cast, ..) => cast(from, to),
        (Op::Narrow, DType::F64, _) => pointwise!(|x: f64| -> f32 { rounding::narrow_float(x) }),
        (Op::Narrow, DType::U64, _) => pointwise!(|x: u64| -> f32 { rounding::narrow_integer(x) }),
        (Op::Narrow, ..) => {
            pointwise!(|x: i64| -> f32 { rounding::narrow_integer(x.unsigned_abs()).copysign(x as f32) })
        }
        (Op::Select, ..) => select(to.size()),
        _ => unreachable!("{op:?} is rewritten before it reaches a back end"),
    }
}

/// The loop that copies elements of `size` bytes.
pub(crate) fn copy(size: usize) -> Loop {
    by_size!(size, E => pointwise!(|x: E| -> E { x }))
}

fn select(size: usize) -> Loop {
    match size {
        1 => pointwise!(|mask: u8, yes: u8, no: u8| -> u8 { if mask != 0 { yes } else { no } }),
        2 => pointwise!(|mask: u8, yes: u16, no: u16| -> u16 { if mask != 0 { yes } else { no } }),
        4 => pointwise!(|mask: u8, yes: u32, no: u32| -> u32 { if mask != 0 { yes } else { no } }),
        _ => pointwise!(|mask: u8, yes: u64, no: u64| -> u64 { if mask != 0 { yes } else { no } }),
    }
}

fn cast(from: DType, to: DType) -> Loop {
    macro_rules! to_classes {
        ($integers:ident, $convert:ident) => {{
            type From = T;
            for_class!(float, to, pointwise!(|x: From| -> T { x as T }));
            for_class!($integers, to, pointwise!(|x: From| -> T { $convert!(x, From) }));
            unreachable!("no cast to {to}")
        }};
    }
    macro_rules! wrap {
        ($x:ident, $From:ident) => {
            $x as T
        };
    }
    // This gives the same results as `as`, whose saturating conversion does not vectorise.
    macro_rules! saturate {
        ($x:ident, $From:ident) => {{
            let (low, high) = (T::MIN as $From, T::MAX as $From);
            let inside = ($x > low) & ($x < high);
            // SAFETY: the argument is 0 or strictly between the bounds, so its whole part fits.
            let whole: T = unsafe { if inside { $x } else { 0.0 }.to_int_unchecked() };
            let whole = if $x <= low { T::MIN } else { whole };
            if $x >= high { T::MAX } else { whole }
        }};
    }
    #[allow(unreachable_code)]
    {
        for_class!(float, from, to_classes!(int, saturate));
        for_class!(int, from, to_classes!(bits, wrap));
    }
    unreachable!("no cast from {from}")
}

#[inline(always)]
fn round_to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = if x.is_nan() { bits | 0x40_0000 } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) };
    (rounded >> 16) as u16
}

/// Converts chunk by chunk with a function from `half`, which knows the processor's instructions.
///
/// # Safety
/// As for any [`Loop`].
#[inline(always)]
unsafe fn convert<A, B: Copy + Default>(output: &mut Output, source: Source, chunk: impl Fn(&[A], &mut [B])) {
    let mut converted = [B::default(); CHUNK];
    for (index, out) in output.chunks_exact_mut(size_of_val(&converted)).enumerate() {
        // SAFETY: the source has an aligned chunk for each of the output's, which has room for one.
        unsafe {
            chunk(
                std::slice::from_raw_parts(source.start.add(index * source.step).cast(), CHUNK),
                &mut converted,
            );
            out.as_mut_ptr().cast::<[B; CHUNK]>().write_unaligned(converted);
        }
    }
}

/// # Safety
/// As for any [`Loop`].
unsafe fn widen_f16(output: &mut Output, inputs: &Inputs) {
    // SAFETY: the caller's promise.
    unsafe { convert(output, inputs.sources[0], <[f16]>::convert_to_f32_slice) }
}

/// # Safety
/// As for any [`Loop`].
unsafe fn round_to_f16(output: &mut Output, inputs: &Inputs) {
    // SAFETY: the caller's promise.
    unsafe { convert(output, inputs.sources[0], |from, to: &mut [f16]| to.convert_from_f32_slice(from)) }
}
