//! Built programs, ready to launch.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use ocl::core::{self as cl, ArgVal, CommandQueue, DeviceId, KernelWorkGroupInfo, KernelWorkGroupInfoResult};
use ocl::ffi;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::events::{NO_EVENT, NO_EVENTS, finish};
use super::limits::{Limits, property};

pub(crate) struct Program {
    /// Arguments are state of the kernel object, so the lock spans setting them and launching.
    entry: Mutex<Entry>,
}

struct Entry {
    kernel: cl::Kernel,
    /// Whether the next launch must be waited for. CPU drivers finish compiling on their own thread at the first
    /// launch, and crash if the process exits meanwhile.
    compiles_at_launch: bool,
}

impl Program {
    /// The kernel called `name` in a built program.
    pub fn new(limits: &Limits, program: &cl::Program, name: &str) -> cl::Result<Program> {
        let kernel = cl::create_kernel(program, name)?;
        Ok(Program { entry: Mutex::new(Entry { kernel, compiles_at_launch: !limits.is_gpu }) })
    }

    pub fn parameters(&self) -> usize {
        // SAFETY: the kernel is live, and the count is a 32-bit number.
        unsafe {
            property::<u32>(ffi::clGetKernelInfo, self.entry.lock().kernel.as_ptr(), ffi::CL_KERNEL_NUM_ARGS)
        }
        .map_or(0, |count| count as usize)
    }

    /// The most work-items per group that the driver reports for this kernel.
    pub fn largest_group(&self, device: DeviceId) -> Option<usize> {
        let kernel = &self.entry.lock().kernel;
        match cl::get_kernel_work_group_info(kernel, device, KernelWorkGroupInfo::WorkGroupSize) {
            Ok(KernelWorkGroupInfoResult::WorkGroupSize(size)) => Some(size),
            _ => None,
        }
    }

    /// # Safety
    /// The program must stay inside its buffers when run with these arguments.
    pub unsafe fn launch<'a>(
        &self,
        queue: &CommandQueue,
        arguments: impl IntoIterator<Item = ArgVal<'a>>,
        items: &[usize],
        group: Option<&[usize]>,
    ) -> cl::Result<()> {
        let mut entry = self.entry.lock();
        for (index, argument) in (0..).zip(arguments) {
            cl::set_kernel_arg(&entry.kernel, index, argument)?;
        }
        let padded = |sizes: &[usize]| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        // SAFETY: the caller's promise.
        unsafe {
            cl::enqueue_kernel(
                queue,
                &entry.kernel,
                items.len() as u32,
                None,
                &padded(items),
                group.map(padded),
                NO_EVENTS,
                NO_EVENT,
            )
        }?;
        if std::mem::take(&mut entry.compiles_at_launch) {
            _ = finish(queue);
        }
        Ok(())
    }
}

/// Holds one program, once it has been built.
#[derive(Default)]
pub(crate) struct Slot {
    pub program: Mutex<Option<Arc<Program>>>,
    /// Locked by the thread that is building the program, so that it is built only once.
    pub building: Mutex<()>,
    /// Whether a background build of the program has been requested.
    pub is_queued: AtomicBool,
}

impl Slot {
    #[inline]
    pub fn get(&self) -> Option<Arc<Program>> {
        self.program.lock().clone()
    }
}

/// The programs that a context has built. Dropping this empties their slots, which would otherwise keep the driver's
/// context alive.
#[derive(Default)]
pub(crate) struct Owned {
    pub slots: Mutex<Vec<Weak<Slot>>>,
    /// The programs most recently loaded from the disk cache, with the hashes of their binaries. One binary may hold
    /// the kernels of many slots.
    pub loaded: Mutex<Vec<(u64, cl::Program)>>,
    /// The hashes of snippets that are known to compile.
    pub checked: Mutex<FxHashSet<u64>>,
    /// Whether a program for `sm_90a` has failed to build or to launch.
    pub has_sm_90a_failed: AtomicBool,
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.slots.get_mut().iter().filter_map(Weak::upgrade).for_each(|slot| *slot.program.lock() = None);
    }
}
