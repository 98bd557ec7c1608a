//! Fourier transforms; see `fft.cl`.

use std::f64::consts::{PI, TAU};
use std::iter::successors;
use std::sync::Arc;

use num_complex::Complex;

use super::host::ensure_plan_room;
use crate::backend::host::{try_collect, uninitialised_vec};
use crate::backend::opencl::kernel_file;
use crate::backend::opencl::{Context, DeviceBuffer, Limits, TemplateLaunch};
use crate::device::Invocation;
use crate::dtype::DType;
use crate::error::Result;

/// The radices that `fft.cl` has butterflies for. A length with any other prime factor uses Bluestein's method.
const RADICES: [usize; 9] = [16, 13, 11, 8, 7, 5, 4, 3, 2];
/// Where a signal's numbers lie apart, a group takes enough neighbouring signals to move this many bytes at a time: a
/// cache line, and also all the banks of local memory.
const LINE: usize = 128;
/// A work-item has registers for a butterfly of 16 only if a group's work-items, times the size of a number, are at
/// most this.
const MAX_GROUP_BYTES: usize = 8 << 10;

/// The radices whose product is `len`, if there are any.
fn radices(mut len: usize) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    while len > 1 {
        let radix = *RADICES.iter().find(|&&radix| len.is_multiple_of(radix))?;
        found.push(radix);
        len /= radix;
    }
    Some(found)
}

fn largest_group(dtype: DType, limits: &Limits) -> usize {
    limits.group().min(MAX_GROUP_BYTES / dtype.size())
}

/// How many complex numbers a group can hold in its local memory and registers.
fn capacity(dtype: DType, limits: &Limits) -> usize {
    (limits.most_local_bytes() / dtype.size() * 15 / 16).min(18 * largest_group(dtype, limits))
}

/// The size of the next pass over `len`, which must have [`radices`]. There are as few passes as sizes up to `most`
/// allow, and they are about equal, since the largest sizes are slower.
fn next_pass(len: usize, most: usize) -> usize {
    let sizes = |len: usize| (1..=most.min(len)).filter(move |&size| len.is_multiple_of(size));
    let largest = |len| sizes(len).next_back().expect("1 divides it");
    let count =
        |len| successors(Some(len), |&len| Some(len / largest(len))).take_while(|&len| len > 1).count();
    let passes = count(len);
    let is_enough = |&size: &usize| size.saturating_pow(passes as u32) >= len && count(len / size) < passes;
    sizes(len).find(is_enough).unwrap_or_else(|| largest(len))
}

/// Signals of `len` elements each, stored as `[lanes, len, inner]` from `offset` on.
#[derive(Clone, Copy)]
struct Lanes<'a> {
    buffer: &'a DeviceBuffer,
    dtype: DType,
    offset: usize,
    len: usize,
}

/// What happens to numbers on their way into or out of a transform.
#[derive(Clone, Copy, Default)]
struct Edge {
    swaps: bool,
    /// Where their weights start in the table, if they have any.
    weights: Option<usize>,
    /// On the way in, `MIRRORED` in `fft.cl`. On the way out, its `DIVISOR`. Zero turns either off.
    number: usize,
}

struct Transform<'a> {
    context: &'a Arc<Context>,
    /// The complex type.
    dtype: DType,
    lanes: usize,
    len: usize,
    inner: usize,
    weights: Option<&'a DeviceBuffer>,
}

impl Transform<'_> {
    fn spare(&self) -> Result<DeviceBuffer> {
        DeviceBuffer::allocate(
            self.context,
            (self.lanes * self.inner).saturating_mul(self.len),
            self.dtype.size(),
        )
    }

    fn whole<'b>(&self, buffer: &'b DeviceBuffer) -> Lanes<'b> {
        Lanes { buffer, dtype: self.dtype, offset: 0, len: self.len }
    }

    /// # Safety
    /// The input and output must lie inside their buffers and not overlap, and the weights must cover the transform's
    /// length.
    unsafe fn run(&self, from: (Lanes<'_>, Edge), to: (Lanes<'_>, Edge)) -> Result<()> {
        let (capacity, columns) = (capacity(self.dtype, &self.context.limits), LINE / self.dtype.size());
        // Half lines cost less than a second pass.
        let fits = self.len.saturating_mul(self.inner.min(columns / 2)) <= capacity;
        let (mut done, mut previous) = (1, None);
        loop {
            let size = if fits { self.len } else { next_pass(self.len / done, (capacity / columns).max(16)) };
            let next = (done * size < self.len).then(|| self.spare()).transpose()?;
            let [from, to] = [(&previous, from), (&next, to)].map(|(between, end)| {
                between.as_ref().map_or(end, |buffer| (self.whole(buffer), Edge::default()))
            });
            // SAFETY: the caller's promise.
            unsafe { self.pass(size, done, from, to) }?;
            if next.is_none() {
                return Ok(());
            }
            (done, previous) = (done * size, next);
        }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn pass(
        &self,
        size: usize,
        done: usize,
        (x, way_in): (Lanes<'_>, Edge),
        (out, way_out): (Lanes<'_>, Edge),
    ) -> Result<()> {
        let (limits, is_across) = (&self.context.limits, size < self.len || self.inner > 1);
        let radices = radices(size).filter(|radices| !radices.is_empty()).unwrap_or(vec![1]);
        let (largest, columns) = (largest_group(self.dtype, limits), LINE / self.dtype.size());
        let team = (size / radices[0]).min(largest);
        let wanted = if is_across { (256 / team).max(columns) } else { 128 / team };
        let mut teams = wanted.min(largest / team).min(capacity(self.dtype, limits) / size).max(1);
        // The teams that a warp spans start in different banks.
        let padded = size + (size - 1) / 16;
        let pitch = |teams: usize| match teams {
            _ if !is_across || teams == 1 => padded,
            _ if teams >= columns => padded | 1,
            _ => padded.next_multiple_of(columns) + columns / teams,
        };
        while teams * pitch(teams) * self.dtype.size() > limits.most_local_bytes() && teams > 1 {
            teams /= 2;
        }

        let (mut stages, mut ns, mut first_root) = (Vec::new(), 1, 0);
        for &radix in &radices {
            stages.push([radix, ns, first_root]);
            (first_root, ns) = (first_root + radix + (radix - 1) * ns, ns * radix);
        }
        let roots = table(self.context, ("roots", size), self.dtype, || {
            let root = |k: usize, n: usize| Complex::cis(-TAU * k as f64 / n as f64);
            let of_stage = |&[radix, ns, _]: &[usize; 3]| {
                let factors = (ns..radix * ns).map(move |at| root(at / ns * (at % ns), radix * ns));
                (0..radix).map(move |k| root(k, radix)).chain(factors)
            };
            try_collect(stages.iter().flat_map(of_stage))
        })?;

        let transforms = self.lanes * self.inner * (self.len / size);
        let launch = TemplateLaunch::new(kernel_file!("fft"))
            .define_type("T", self.dtype.part())
            .define_type("C", self.dtype)
            .define_text("LITERAL(x)", if self.dtype == DType::ComplexF32 { "x##f" } else { "x" })
            .stages(stages)
            .define("SIZE", size)
            .define("TEAM", team)
            .define("ACROSS_IN", is_across)
            .define("ACROSS_OUT", done * self.inner > 1)
            .define("PITCH", pitch(teams))
            .define("REAL_IN", !x.dtype.is_complex())
            .define("REAL_OUT", !out.dtype.is_complex())
            .define("SWAP_IN", way_in.swaps)
            .define("SWAP_OUT", way_out.swaps)
            .define("WEIGHS_IN", way_in.weights.is_some())
            .define("WEIGHS_OUT", way_out.weights.is_some())
            .size("LEN", self.len)
            .size("COLUMNS", self.len / size)
            .size("DONE", done)
            .divisor("INNER", self.inner)
            .size("IN", x.len)
            .size("OUT", out.len)
            .size("MIRRORED", way_in.number)
            .size("DIVISOR", way_out.number)
            .input("x", x.dtype, x.buffer)
            .input("roots", self.dtype, &roots)
            .input("weights", self.dtype, self.weights.unwrap_or(&roots))
            .output("out", out.dtype, out.buffer)
            .value("x_offset", x.offset)
            .value("out_weights", way_out.weights.unwrap_or(0))
            .value("transforms", transforms);
        // SAFETY: the caller's promise.
        unsafe { launch.run(self.context, transforms.div_ceil(teams), team * teams) }
    }
}

/// Constants that are worked out in `f64`, and then kept on the device.
fn table(
    context: &Arc<Context>,
    (name, len): (&'static str, usize),
    dtype: DType,
    make: impl FnOnce() -> Result<Vec<Complex<f64>>>,
) -> Result<DeviceBuffer> {
    context.table((name, len, dtype), || {
        let numbers = make()?;
        let mut bytes = uninitialised_vec(numbers.len() * dtype.size())?;
        match dtype {
            DType::ComplexF32 => bytes
                .extend(numbers.iter().flat_map(|z| [z.re as f32, z.im as f32]).flat_map(f32::to_ne_bytes)),
            _ => bytes.extend_from_slice(bytemuck::cast_slice(&numbers)),
        }
        Ok(bytes)
    })
}

/// Three tables of `padded` numbers: Bluestein's chirp for `len`, its conjugate's spectrum, and that conjugate.
fn chirp(len: usize, padded: usize) -> Result<Vec<Complex<f64>>> {
    let mut weights = uninitialised_vec(3 * padded)?;
    weights.resize(2 * padded, Complex::ZERO);
    let (chirp, filter) = weights.split_at_mut(padded);
    for k in 0..len {
        chirp[k] = Complex::cis(-PI * (k as u128 * k as u128 % (2 * len as u128)) as f64 / len as f64);
        filter[k] = chirp[k].conj() / padded as f64;
        filter[(padded - k) % padded] = filter[k];
    }
    ensure_plan_room::<f64>(padded)?;
    rustfft::FftPlanner::new().plan_fft_forward(padded).process(filter);
    weights.extend_from_within(..padded);
    weights[2 * padded..].iter_mut().for_each(|weight| *weight = weight.conj());
    Ok(weights)
}

/// # Safety
/// As for [`Primitive::run_on_opencl`](crate::device::Primitive::run_on_opencl).
pub(super) unsafe fn run(
    context: &Arc<Context>,
    call: &Invocation,
    len: usize,
    inverse: bool,
    x: &DeviceBuffer,
    out: &DeviceBuffer,
) -> Result<()> {
    let (input, lanes, inner) = (&call.inputs[0], call.shape()[0], call.shape()[2]);
    let from =
        Lanes { buffer: x, dtype: input.dtype, offset: input.layout.offset, len: input.layout.shape[1] };
    let to = Lanes { buffer: out, dtype: call.dtype(), offset: 0, len: call.shape()[1] };
    let dtype = if call.dtype().is_complex() { call.dtype() } else { input.dtype };
    let way_in =
        Edge { swaps: inverse, weights: None, number: if call.dtype().is_complex() { 0 } else { len } };
    let way_out = Edge { swaps: inverse, weights: None, number: if inverse { len } else { 0 } };
    if radices(len).is_some() {
        // SAFETY: the caller's promise.
        return unsafe {
            Transform { context, dtype, lanes, len, inner, weights: None }.run((from, way_in), (to, way_out))
        };
    }

    // Bluestein's method: the transform is a convolution with a chirp, done by a forward and an inverse transform. The
    // results of the inverse one are weighted while their real and imaginary parts are still exchanged, so they need
    // the conjugate weights.
    let padded = (2 * len - 1).next_power_of_two();
    let mut transform = Transform { context, dtype, lanes, len: padded, inner, weights: None };
    let spectrum = transform.spare()?;
    let weights = table(context, ("chirp", len), dtype, || chirp(len, padded))?;
    transform.weights = Some(&weights);
    let between = transform.whole(&spectrum);
    // SAFETY: the caller's promise; the other buffers have just been sized.
    unsafe {
        transform.run(
            (from, Edge { weights: Some(0), ..way_in }),
            (between, Edge { swaps: true, weights: Some(padded), number: 0 }),
        )?;
        transform.run(
            (between, Edge::default()),
            (to, Edge { swaps: !inverse, weights: Some(2 * padded), ..way_out }),
        )
    }
}
