//! A primitive with two results, written as any other would be.

use std::sync::Arc;

use super::masked;
use crate::backend::opencl::{KernelFile, TemplateLaunch};
use crate::device::{HostCall, OpenClCall, Primitive};
use crate::exec::invoke_all;
use crate::prelude::*;
use crate::{DType, Result};

/// The low and the high bytes of whole `u16`s.
struct SplitBytes;

const FILE: KernelFile = KernelFile {
    name: "split_bytes",
    source: "kernel void run(
        $parameters
    ) {
        $arguments
        const index_t i = get_global_id(0);
        if (i < LEN) { low[i] = x[i]; high[i] = x[i] >> 8; }
    }",
};

impl Primitive for SplitBytes {
    fn name(&self) -> &'static str {
        "split"
    }

    unsafe fn run_on_host(&self, HostCall { call, inputs, outputs }: HostCall<'_>) -> Result<()> {
        for index in 0..call.len() {
            // SAFETY: the caller's promise.
            unsafe {
                let bytes = inputs[0].cast::<u16>().add(index).read().to_le_bytes();
                outputs.iter().zip(bytes).for_each(|(output, byte)| output.add(index).write(byte));
            }
        }
        Ok(())
    }

    unsafe fn run_on_opencl(
        &self,
        OpenClCall { context, call, inputs, outputs }: OpenClCall<'_>,
    ) -> Result<()> {
        let launch = TemplateLaunch::new(FILE).input("x", DType::U16, inputs[0]);
        let launch =
            launch.output("low", DType::U8, outputs.buffers[0]).output("high", DType::U8, outputs.buffers[1]);
        // SAFETY: the caller's promise.
        unsafe { launch.run_for_each(context, call.len()) }
    }
}

#[test]
fn a_primitive_runs_once_for_all_its_results_in_any_order() {
    for device in masked(|_| {}).into_iter().chain([Device::host()]) {
        let x = array![0x0102u16, 0x0304].to_device(&device).unwrap();
        let split = || {
            let results =
                invoke_all("split", Arc::new(SplitBytes), &[&x.view], &[(DType::U8, &[2][..]); 2]).unwrap();
            [0, 1].map(|index| NdArray::<u8>::new(results[index].clone()))
        };
        for order in [[0, 1], [1, 0]] {
            let (results, before) = (split(), device.stats().launches);
            order.into_iter().for_each(|k| assert_eq!(results[k].to_vec().unwrap(), [[2, 4], [1, 3]][k]));
            // Other tests share the host's counters.
            assert!(device.is_host() || device.stats().launches == before + 1);
        }
        let [low, high] = split();
        assert_eq!((low * 10 + high).to_vec().unwrap(), [21, 43]);
        let [low, high] = split();
        drop(low);
        assert_eq!(high.to_vec().unwrap(), [1, 3]);
    }
}
