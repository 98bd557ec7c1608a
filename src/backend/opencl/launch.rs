//! Queues generated kernels.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use ocl::core::{self as cl, ArgVal, Status};

use super::codegen::key::{LaunchPlan, ROW, Tiling};
use super::codegen::{source, tiling_reduce};
use super::compile::batch::Order;
use super::compile::memo::{Chosen, Request};
use super::runtime::group_cap;
use super::runtime::limits::Variant;
use super::{Context, DeviceBuffer};
use crate::error::Result;
use crate::ir::FusedKernel;

thread_local! {
    /// The programs that launches have found missing, while this thread is inside [`Context::in_one_build`].
    static LACKING: RefCell<Option<Vec<Order>>> = const { RefCell::new(None) };
}

impl Context {
    /// See [`tiling_reduce::segment`].
    pub fn segment(&self, kernel: &FusedKernel) -> Option<usize> {
        tiling_reduce::segment(kernel, &self.limits)
    }

    pub fn longest_held_row(&self) -> usize {
        tiling_reduce::longest_held_row(&self.limits)
    }

    /// The source of the program specialised for `kernel`.
    pub fn source(&self, kernel: &FusedKernel) -> String {
        let plan = LaunchPlan::new(kernel, &self.limits, true);
        source::source(&plan.key, Some(&plan.sizes), &self.limits)
    }

    fn with_request<R>(
        &self,
        kernel: &FusedKernel,
        tuned: &LaunchPlan,
        action: impl FnOnce(&Request<'_>) -> R,
    ) -> R {
        let division = &tuned.key.division;
        let is_generic_fast = match division.tiling {
            Tiling::Tile { .. } => division.index_exprs.iter().all(|expr| expr.packs.along != ROW),
            ref tiling => matches!(tiling, Tiling::Map { .. }),
        };
        action(&Request {
            tuned,
            generic: &|| tuned.generic(kernel, &self.limits),
            is_generic_fast,
            only_variant: None,
            work: kernel.len(),
        })
    }

    /// Builds, as one batch, every program that launching these kernels would have to wait for.
    pub fn prepare(self: &Arc<Self>, kernels: &[FusedKernel]) -> Result<()> {
        #[cfg(test)]
        if super::SOURCES.with_borrow(Option::is_some) {
            return Ok(());
        }
        let lacking = |kernel| {
            let plan = LaunchPlan::new(kernel, &self.limits, true);
            self.with_request(kernel, &plan, |request| self.choose(request, false).err())
        };
        let orders: Vec<Order> = kernels.iter().filter_map(lacking).collect();
        if orders.is_empty() { Ok(()) } else { self.build_now(&orders) }
    }

    /// Runs `launches`, and builds all the programs that it lacks as one batch.
    ///
    /// From the first launch whose program is missing, launches are only rehearsed: they record what they need and
    /// queue nothing. After the build, `launches` runs again from the start, so it must be safe to repeat after
    /// stopping at any point. It is also repeated if it fails with instructions that the device can do without.
    pub fn in_one_build(&self, launches: impl Fn() -> Result<()>) -> Result<()> {
        let had_sm_90a = self.has_sm_90a();
        match self.rehearse_and_run(&launches) {
            Err(_) if had_sm_90a && !self.has_sm_90a() => self.rehearse_and_run(&launches),
            outcome => outcome,
        }
    }

    fn rehearse_and_run(&self, launches: &dyn Fn() -> Result<()>) -> Result<()> {
        struct Rehearsal;
        impl Drop for Rehearsal {
            fn drop(&mut self) {
                _ = LACKING.try_with(RefCell::take);
            }
        }
        let rehearsal = LACKING.try_with(|lacking| lacking.replace(Some(Vec::new()))).map(|_| Rehearsal);
        let (outcome, lacking) =
            (launches(), LACKING.try_with(RefCell::take).ok().flatten().unwrap_or_default());
        drop(rehearsal);
        if lacking.is_empty() { outcome } else { self.build_now(&lacking).and_then(|()| launches()) }
    }

    /// The program for a launch, built first if necessary. It is `None` while [`Context::in_one_build`] only rehearses
    /// launches.
    fn program(self: &Arc<Self>, request: &Request<'_>) -> Result<Option<Chosen>> {
        #[cfg(test)]
        {
            crate::faults::step("build a program")?;
            let add =
                |sources: &mut Vec<_>| sources.push(source::source(&request.tuned.key, None, &self.limits));
            if super::SOURCES.with_borrow_mut(|sources| sources.as_mut().map(add)).is_some() {
                return Ok(None);
            }
        }
        loop {
            let choice = self.choose(request, true);
            let is_rehearsed = LACKING.try_with(|lacking| {
                let mut lacking = lacking.borrow_mut();
                lacking.iter_mut().for_each(|orders| orders.extend(choice.as_ref().err().cloned()));
                lacking.as_ref().is_some_and(|orders| !orders.is_empty())
            });
            match choice {
                _ if is_rehearsed == Ok(true) => return Ok(None),
                Ok(chosen) => return Ok(Some(chosen)),
                Err(order) => self.build_now(&[order])?,
            }
        }
    }

    /// Queues `kernel`, and caches its plan in `kept` for the next launch. On failure, nothing has been written.
    ///
    /// # Safety
    /// Every access must stay inside its buffer.
    pub unsafe fn run(
        self: &Arc<Self>,
        kernel: &FusedKernel,
        kept: &OnceLock<LaunchPlan>,
        buffers: &[&DeviceBuffer],
    ) -> Result<()> {
        let plan = if buffers.iter().all(|buffer| buffer.is_padded()) {
            kept.get_or_init(|| LaunchPlan::new(kernel, &self.limits, true))
        } else {
            &LaunchPlan::new(kernel, &self.limits, false)
        };
        // SAFETY: the caller's promise.
        self.with_request(kernel, plan, |request| unsafe { self.launch(request, kernel, buffers, &[]) })
    }

    /// Queues a planned kernel. `buffers` are those of the fused code, and `own` those of a hand-written kernel.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    pub(super) unsafe fn launch(
        self: &Arc<Self>,
        request: &Request<'_>,
        kernel: &FusedKernel,
        buffers: &[&DeviceBuffer],
        own: &[&DeviceBuffer],
    ) -> Result<()> {
        let handles = self.handles()?;
        let Some(Chosen { program, variant, generic }) = self.program(request)? else { return Ok(()) };
        #[cfg(test)]
        crate::faults::step("launch a kernel").map(|()| super::LAST_VARIANT.set(Some(variant)))?;
        let plan = generic.as_ref().unwrap_or(request.tuned);
        let words = plan.words(kernel, variant == Variant::Specialised);
        let largest = buffers.iter().chain(own).map(|buffer| buffer.bytes()).max().unwrap_or(0);
        let failure = self.failure("launch a kernel", largest);

        let spilled = plan.key.spills(words.len(), &self.limits).then(|| {
            // SAFETY: the words are copied before the call returns.
            unsafe {
                cl::create_buffer(
                    &handles.context,
                    cl::MEM_READ_ONLY | cl::MEM_COPY_HOST_PTR,
                    words.len(),
                    Some(&words),
                )
            }
        });
        let spilled = spilled.transpose().map_err(&failure)?;
        let words = match &spilled {
            Some(buffer) => ArgVal::mem(buffer),
            // SAFETY: the words outlive the argument, and have the layout of the program's struct.
            None => unsafe { ArgVal::from_raw(size_of_val(&words[..]), words.as_ptr().cast(), false) },
        };
        let buffers = own.iter().copied().chain(plan.key.buffers().map(|slot| buffers[slot]));
        let arguments = buffers.map(|buffer| ArgVal::mem(buffer.mem())).chain([words]);
        let group = plan.key.division.group;
        // Tests provoke a real refusal this way, since a driver accepts only the size that the kernel was built for.
        #[cfg(test)]
        let group = if group > self.limits.hidden_group { group + 1 } else { group };
        let note_refusal = |error: &cl::Error| {
            // Some drivers say that they are out of resources when a group needs too many registers.
            let reported = program.largest_group(self.device);
            if error.api_status() == Some(Status::CL_INVALID_WORK_GROUP_SIZE)
                || (error.api_status() == Some(Status::CL_OUT_OF_RESOURCES)
                    && reported.is_some_and(|most| most < group))
            {
                group_cap::note_refusal(plan.key.division.group, reported);
            }
        };
        // SAFETY: the caller's promise.
        unsafe { program.launch(&handles.queue, arguments, &[plan.groups * group], Some(&[group])) }
            .inspect_err(note_refusal)
            .map_err(&failure)
            .inspect_err(|error| self.suspect_sm_90a(&plan.key, error))?;
        self.after_launch(if own.is_empty() { kernel.len() } else { largest });
        Ok(())
    }
}
