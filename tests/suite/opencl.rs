//! Sharing contexts, buffers, events and kernels with plain OpenCL code.
#![allow(clippy::undocumented_unsafe_blocks)]

use ndfuse::opencl::ocl::core::{self as cl, CommandQueue, Context, DeviceId, Event, Mem};
use ndfuse::opencl::{self, Kernel};
use ndfuse::prelude::*;

use crate::support::*;

/// What a caller would have.
struct Theirs {
    id: DeviceId,
    context: Context,
    queue: CommandQueue,
}

impl Theirs {
    fn all() -> Vec<Theirs> {
        let open = |device: &Device| {
            let id = unsafe { opencl::raw_device(device) }.unwrap();
            let context = cl::create_context(None, &[id], None, None).unwrap();
            Theirs { id, queue: cl::create_command_queue(&context, id, None).unwrap(), context }
        };
        opencl_devices().iter().map(open).collect()
    }

    fn adopt(&self, queue: &CommandQueue) -> ndfuse::Result<Device> {
        unsafe { opencl::device_from_raw(self.context.as_ptr(), self.id.as_raw(), queue.as_ptr()) }
    }

    fn buffer(&self, elements: &[f32]) -> Mem {
        unsafe { cl::create_buffer(&self.context, cl::MEM_COPY_HOST_PTR, elements.len(), Some(elements)) }
            .unwrap()
    }

    fn read<const N: usize>(&self, mem: &Mem) -> [f32; N] {
        let mut elements = [0.0; N];
        unsafe {
            cl::enqueue_read_buffer(
                &self.queue,
                mem,
                true,
                0,
                &mut elements,
                None::<&Event>,
                None::<&mut Event>,
            )
        }
        .unwrap();
        elements
    }

    fn references(&self) -> [String; 2] {
        [
            cl::get_context_info(&self.context, cl::ContextInfo::ReferenceCount).unwrap().to_string(),
            cl::get_command_queue_info(&self.queue, cl::CommandQueueInfo::ReferenceCount)
                .unwrap()
                .to_string(),
        ]
    }
}

/// Drivers let go of finished commands on threads of their own.
#[track_caller]
fn assert_settles_at<T: PartialEq + std::fmt::Debug>(count: impl Fn() -> T, wanted: T) {
    let misses = (0..250).take_while(|_| count() != wanted);
    misses.for_each(|_| std::thread::sleep(std::time::Duration::from_millis(20)));
    assert_eq!(count(), wanted);
}

const NINE: [f32; 9] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0];

#[test]
fn buffers_are_shared_without_copies_and_references_balance() {
    for theirs in Theirs::all() {
        let before = theirs.references();
        let (input, output) = (theirs.buffer(&NINE), theirs.buffer(&[0.0; 10]));
        unsafe {
            let device = theirs.adopt(&theirs.queue).unwrap();
            assert_eq!(device, theirs.adopt(&theirs.queue).unwrap());
            let vector = || opencl::array_from_raw::<f32>(&device, input.as_ptr(), 9).unwrap();
            let matrix = || opencl::array_from_raw::<f32>(&device, input.as_ptr(), (3, 3)).unwrap();
            let cost =
                cost(&device, || opencl::write_to_raw(&(matrix().t() * 2.0), output.as_ptr()).unwrap());
            assert_eq!((cost.launches, cost.uploaded, cost.downloaded), (1, 0, 0));
            assert_eq!(theirs.read(&output), [2.0, 8.0, 14.0, 4.0, 10.0, 16.0, 6.0, 12.0, 18.0, 0.0]);

            // Neither donation, a write nor the pool may touch a buffer that the caller has.
            let ours = opencl::raw_buffer(&(vector() + 1.0)).unwrap();
            vector().set(0, -1.0).unwrap();
            (0..3).for_each(|k| drop((vector() + 10.0 * k as f32).eval().unwrap()));
            assert_eq!((theirs.read(&input), theirs.read(&ours)), (NINE, NINE.map(|x| x + 1.0)));
            assert_eq!(theirs.read(&opencl::raw_buffer(&vector().slice(s![7..])).unwrap()), [8.0, 9.0]);

            opencl::write_to_raw(&(matrix().t() * 2.0), input.as_ptr()).unwrap();
            assert_eq!(theirs.read::<9>(&input), theirs.read(&output));
            device.finish().unwrap();
        }
        for mem in [input, output] {
            assert_settles_at(
                || cl::get_mem_object_info(&mem, cl::MemInfo::ReferenceCount).unwrap().to_string(),
                "1".into(),
            );
        }
        assert_settles_at(|| theirs.references(), before);
    }
}

#[test]
fn events_order_two_queues() {
    for theirs in Theirs::all() {
        let second = cl::create_command_queue(&theirs.context, theirs.id, None).unwrap();
        let (here, there) = (theirs.adopt(&theirs.queue).unwrap(), theirs.adopt(&second).unwrap());
        assert_ne!(here, there);
        unsafe {
            let (mem, gate) = (theirs.buffer(&NINE), cl::create_user_event(&theirs.context).unwrap());
            let x = opencl::array_from_raw::<f32>(&there, mem.as_ptr(), 9).unwrap();
            (&x + 1.0).eval().and_then(|_| there.finish()).unwrap();
            opencl::wait_for_events(&there, &[*gate.as_ptr_ref()]).unwrap();
            let y = (&x + 2.0).eval().unwrap();
            let done = opencl::event(&there).unwrap();
            assert!(!done.is_complete().unwrap());

            cl::set_user_event_status(&gate, cl::CommandExecutionStatus::Complete).unwrap();
            opencl::wait_for_events(&here, &[*done.as_ptr_ref()]).unwrap();
            assert_eq!(theirs.read(&opencl::raw_buffer(&y).unwrap()), NINE.map(|x| x + 2.0));
        }
    }
}

#[test]
fn whole_kernels_run_on_arrays() {
    let source = "kernel void mirror(global const int *x, global int *y, int term, local int *row) {
        const int i = get_global_id(1) * 3, j = get_local_id(0);
        row[j] = x[i + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[i + j] += row[2 - j] + term;
    }";
    for theirs in Theirs::all() {
        let device = theirs.adopt(&theirs.queue).unwrap();
        let program =
            cl::create_program_with_source(&theirs.context, &[std::ffi::CString::new(source).unwrap()])
                .unwrap();
        cl::build_program(&program, Some(&[theirs.id]), &Default::default(), None, None).unwrap();
        unsafe {
            for kernel in [
                Kernel::from_source(&device, source, "mirror"),
                Kernel::from_program(&device, program.as_ptr(), "mirror"),
            ] {
                let (kernel, x) = (kernel.unwrap(), on(&device, array![[1, 2, 3], [4, 5, 6]]));
                let mut y = x.clone();
                let launch = kernel.launch((3, 2)).local_size((3, 1));
                launch
                    .input(&array![[1, 4], [2, 5], [3, 6]].t())
                    .output(&mut y)
                    .scalar(100)
                    .local_memory::<i32>(3)
                    .run()
                    .unwrap();
                assert_eq!(
                    (y.to_vec().unwrap(), x.get([0, 0]).unwrap()),
                    (vec![104, 104, 104, 110, 110, 110], 1)
                );
                assert!(
                    kernel.launch(1).input(&x).run().unwrap_err().to_string().contains("4 arguments, not 1")
                );
            }
            assert!(
                Kernel::from_program(&device, program.as_ptr(), "other")
                    .unwrap_err()
                    .to_string()
                    .contains("\"other\"")
            );
        }
    }
}

#[test]
fn unsuitable_handles_are_refused() {
    fn assert_says<T: std::fmt::Debug>(result: ndfuse::Result<T>, cause: &str) {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    for (theirs, other) in Theirs::all().iter().zip(Theirs::all()) {
        let (device, mem, foreign) =
            (theirs.adopt(&theirs.queue).unwrap(), theirs.buffer(&NINE), other.buffer(&NINE));
        assert_says(theirs.adopt(&other.queue), "another context");
        if let Ok(unordered) = cl::create_command_queue(
            &theirs.context,
            theirs.id,
            Some(cl::QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
        ) {
            assert_says(theirs.adopt(&unordered), "out of order");
        }
        unsafe {
            assert_says(opencl::array_from_raw::<f32>(&device, foreign.as_ptr(), 9), "another context");
            assert_says(
                opencl::array_from_raw::<f64>(&device, mem.as_ptr(), 5),
                "36 bytes, but 5 elements take 40",
            );
            assert_says(opencl::array_from_raw::<f32>(&device, std::ptr::null_mut(), 1), "null");
            assert_says(
                opencl::write_to_raw(&on(&device, NdArray::<f32>::zeros(10)), mem.as_ptr()),
                "36 bytes",
            );
            assert_says(opencl::write_to_raw(&array![1f32], mem.as_ptr()), "on the host");
            let gate = cl::create_user_event(&other.context).unwrap();
            assert_says(opencl::wait_for_events(&device, &[*gate.as_ptr_ref()]), "another context");
            // NVIDIA's driver never lets go of a context whose event is open.
            cl::set_user_event_status(&gate, cl::CommandExecutionStatus::Complete).unwrap();
        }
    }
}

/// Loads may not reach to the end of its last pack, as they do in the crate's own. `.ci/run` has Oclgrind watch.
#[test]
fn a_buffer_of_odd_size_is_not_overread() {
    let bytes: Vec<u8> = (0..33 * 1001).map(|k| (k * 7 % 251) as u8).collect();
    let host = NdArray::from_shape_vec((33, 1001), bytes.clone()).unwrap();
    for theirs in Theirs::all() {
        let device = theirs.adopt(&theirs.queue).unwrap();
        let mem =
            unsafe { cl::create_buffer(&theirs.context, cl::MEM_COPY_HOST_PTR, bytes.len(), Some(&bytes)) };
        let x = unsafe { opencl::array_from_raw::<u8>(&device, mem.unwrap().as_ptr(), (33, 1001)) }.unwrap();
        let work = |x: &NdArray<u8>| [x.sum(), x.sum_axis(0), x.t() + 1, x.flatten().slice(s![9..]) + 1];
        for (there, here) in work(&x).iter().zip(work(&host)) {
            assert!(there.to_vec().unwrap() == here.to_vec().unwrap());
        }
    }
}
