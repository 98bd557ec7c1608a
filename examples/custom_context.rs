//! Shares a context, buffers and a kernel between plain `ocl` code and ndfuse, without copying.
//!
//!     cargo run --release --example custom_context

use std::error::Error;

use ndfuse::opencl::{self, Kernel, ocl};
use ndfuse::prelude::*;

const SOURCE: &str = "kernel void add(global float *x, float term) { x[get_global_id(0)] += term; }";

fn main() -> Result<(), Box<dyn Error>> {
    // SAFETY: the handle is never released.
    let id = unsafe { opencl::raw_device(&Device::find("opencl").map_err(|error| error.to_string())?) }?;

    // Plain `ocl` code sets up a context, a queue, a program and two buffers.
    let context = ocl::core::create_context(None, &[id], None, None)?;
    let context = ocl::Context::from(context);
    let queue = ocl::Queue::new(&context, id.into(), None)?;
    let program = ocl::Program::builder().devices(ocl::Device::from(id)).src(SOURCE).build(&context)?;
    let nine: Vec<f32> = (1..=9u8).map(f32::from).collect();
    let input = ocl::Buffer::builder().queue(queue.clone()).len(9).copy_host_slice(&nine).build()?;
    let output = ocl::Buffer::<f32>::builder().queue(queue.clone()).len(9).build()?;

    // SAFETY: all handles are live, everything runs on one queue, and `add` gets a work-item per element.
    unsafe {
        let device = opencl::device_from_raw(context.as_ptr(), id.as_raw(), queue.as_ptr())?;

        // Use an `ocl` buffer as ndfuse arrays, and write an ndfuse result to another `ocl` buffer.
        let vector = opencl::array_from_raw::<f32>(&device, input.as_ptr(), 9)?;
        let matrix = opencl::array_from_raw::<f32>(&device, input.as_ptr(), (3, 3))?;
        opencl::write_to_raw(&(matrix.t() / vector.max()), output.as_ptr())?;
        let mut scaled = vec![0.0; 9];
        output.read(&mut scaled).enq()?;
        println!("read by ocl on {device}: {scaled:.2?}");

        // Run the `ocl` program's kernel on an ndfuse array.
        let mut totals = matrix.sum_axis(1);
        Kernel::from_program(&device, program.as_ptr(), "add")?
            .launch(3)
            .output(&mut totals)
            .scalar(0.5f32)
            .run()?;
        println!("row sums plus a half: {totals}");

        // Read an ndfuse array's buffer with `ocl`.
        let mut first = [0.0f32];
        let (mem, done) = (opencl::raw_buffer(&totals)?, opencl::event(&device)?);
        ocl::core::enqueue_read_buffer(
            &queue,
            &mem,
            true,
            0,
            &mut first,
            Some(&done),
            None::<&mut ocl::core::Event>,
        )?;
        println!("the first of them, read by ocl: {}", first[0]);
    }
    Ok(())
}
