//! Times single steps on small arrays, where the engine's own work is all that counts. `steps.py` is the same in NumPy.
//!
//!     cargo bench --bench steps -- host|opencl
//!
//! Prints: name, microseconds for each step, launches for each step.

use std::hint::black_box;
use std::time::Instant;

use ndfuse::Result;
use ndfuse::prelude::*;

fn time(name: &str, device: &Device, mut step: impl FnMut(usize) -> Result<()>) -> Result<()> {
    const STEPS: usize = 5000;
    let (mut times, mut launches, start) = (Vec::new(), 0, Instant::now());
    // A device's first rounds may run generic programs.
    while start.elapsed().as_secs_f64() < if device.is_host() { 0.2 } else { 1.0 } {
        let (before, start) = (device.stats().launches, Instant::now());
        (0..STEPS).try_for_each(&mut step)?;
        device.finish()?;
        times.push(start.elapsed().as_secs_f64() * 1e6 / STEPS as f64);
        launches = device.stats().launches - before;
    }
    times.sort_by(f64::total_cmp);
    println!("{name:<14} {:8.2} {:4.1}", times[times.len() / 2], launches as f64 / STEPS as f64);
    Ok(())
}

/// A launch of an empty kernel by the driver alone, with as many arguments as a small step has.
#[cfg(feature = "opencl")]
fn time_plain_launch(device: &Device) -> Result<()> {
    let x = array![0.0f32].to_device(device)?;
    // SAFETY: the queue is used by this thread alone, and the kernel touches no memory.
    unsafe {
        let (context, queue) = (ndfuse::opencl::raw_context(device)?, ndfuse::opencl::raw_queue(device)?);
        let source = c"kernel void run(global float *a, global float *b, ulong c) {}".to_owned();
        let program =
            ocl::core::create_build_program(&context, &[source], None::<&[()]>, &Default::default()).unwrap();
        let (kernel, buffer) =
            (ocl::core::create_kernel(&program, "run").unwrap(), ndfuse::opencl::raw_buffer(&x)?);
        time("plain_launch", device, |step| {
            use ocl::core::{ArgVal, Event, enqueue_kernel, set_kernel_arg};
            let arguments = [ArgVal::mem(&buffer), ArgVal::mem(&buffer), ArgVal::scalar(&step)];
            (0..)
                .zip(arguments)
                .for_each(|(index, argument)| set_kernel_arg(&kernel, index, argument).unwrap());
            enqueue_kernel(
                &queue,
                &kernel,
                1,
                None,
                &[4096, 1, 1],
                Some([256, 1, 1]),
                None::<&Event>,
                None::<&mut Event>,
            )
            .unwrap();
            Ok(())
        })
    }
}

fn main() -> Result<()> {
    let device =
        Device::find(&std::env::args().skip(1).find(|arg| arg != "--bench").unwrap_or("host".into()))?;
    let grid = NdArray::from_shape_fn((64, 64), |(i, j)| (i * j % 7) as f32).to_device(&device)?;
    time("layer_norm", &device, |_| {
        let (mean, variance) = (grid.mean_axis(1).insert_axis(1), grid.var_axis(1, 0.0).insert_axis(1));
        let y = (&grid - mean) / (variance + 1e-5).sqrt();
        y.eval().map(drop)
    })?;
    let mut u = grid.clone();
    time("stencil_write", &device, |_| {
        let around = u.slice(s![..-2, 1..-1])
            + u.slice(s![2.., 1..-1])
            + u.slice(s![1..-1, ..-2])
            + u.slice(s![1..-1, 2..]);
        u.set_slice(s![1..-1, 1..-1], around * 0.25);
        Ok(())
    })?;
    #[cfg(feature = "opencl")]
    if !device.is_host() {
        return time_plain_launch(&device);
    }
    let (a, mut x) = (NdArray::from_shape_fn(100, |i| i as f64), NdArray::from_vec(vec![0.5; 100]));
    time("write", &device, |_| {
        x.set_slice(s![1..], a.slice(s![..-1]));
        Ok(())
    })?;
    time("slice", &device, |_| black_box(a.slice(s![3..90]).eval()).map(drop))?;
    time("dot", &device, |_| black_box(a.dot(&x).item()).map(drop))?;
    time("sum", &device, |_| black_box(a.sum().item()).map(drop))?;
    time("write_of_dot", &device, |step| {
        x.set_slice(s![step % 100], a.dot(&a) * 0.5);
        Ok(())
    })
}
