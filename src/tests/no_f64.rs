//! A device without `f64` keeps such arrays on the host.

use super::masked;
use crate::opencl;
use crate::prelude::*;

fn devices() -> Vec<Device> {
    masked(|limits| limits.has_f64 = false)
}

fn traffic(device: &Device) -> (u64, u64) {
    (device.stats().bytes_uploaded, device.stats().bytes_downloaded)
}

#[test]
fn only_kernels_that_need_f64_fall_back() {
    for device in devices() {
        let x = array![1.0f32, 2.0, 3.0].to_device(&device).unwrap();
        assert_eq!((x.flip(0).exp2().round().cast::<i64>() + 1).to_vec().unwrap(), [9, 5, 3]);
        assert_eq!(device.stats().host_fallbacks, 0);

        let mut wide = (x.cast::<f64>() / 3.0).eval().unwrap();
        wide.slice_mut(s![1]).fill(0.5);
        assert_eq!((wide.to_vec().unwrap(), wide.device()), (vec![1.0 / 3.0, 0.5, 1.0], device.clone()));
        assert_eq!(wide.broadcast((50_000, 3)).unwrap().column(1).sum().item().unwrap(), 25_000.0);
        assert_eq!((device.stats().host_fallbacks, device.stats().launches), (3, 1));
    }
}

#[test]
fn doubles_never_cross() {
    for device in devices() {
        let here = NdArray::from_shape_fn((1000, 300), |(i, j)| ((i * j) % 17) as f64);
        let work = |mut x: NdArray<f64>| {
            x.slice_mut(s![3]).fill(2.0);
            [x.slice(s![5, ..3]).sum(), x.t().dot(&x), x.sorted(1), x.row(7), x.flip(0).exp()]
        };
        for (there, here) in work(here.to_device(&device).unwrap()).iter().zip(work(here.clone())) {
            assert!(there.to_vec().unwrap() == here.to_vec().unwrap());
            assert!(there.eval().unwrap().device() == device && there.to_host().unwrap().device().is_host());
        }
        assert_eq!(traffic(&device), (0, 0));
    }
}

#[test]
fn of_other_types_only_what_is_used_crosses() {
    for device in devices() {
        let mut x = NdArray::from_vec(vec![1i64; 100_000]).to_device(&device).unwrap();
        let wide = (x.slice(s![10..13]).cast::<f64>() * 2.5).eval().unwrap();
        x.slice_mut(s![..6;2]).assign(wide.cast::<i64>());
        x.slice_mut(s![7..10]).assign((wide * 2.0).cast::<i64>());
        assert_eq!(x.slice(s![..11]).to_vec().unwrap(), [2, 1, 2, 1, 2, 1, 1, 5, 5, 5, 1]);
        assert_eq!(traffic(&device), (800_000 + 2 * 24, 24 + 88));
        // Types of one size must not take over each other's buffers, which are in different places.
        let there_and_back =
            ((x.cast::<f64>(), drop(x)).0.eval().unwrap() * 3.0).cast::<i64>().eval().unwrap();
        assert_eq!((there_and_back + 1).slice(s![..2]).to_vec().unwrap(), [7, 4]);
    }
}

#[test]
fn the_callers_buffers_hold_doubles_all_the_same() {
    for device in devices() {
        let x = array![[1.0, 2.0], [3.0, 4.0]].to_device(&device).unwrap();
        // SAFETY: the buffer has four doubles, and no other work is using it.
        unsafe {
            let mem = opencl::raw_buffer(&x).unwrap();
            let theirs = opencl::array_from_raw::<f64>(&device, mem.as_ptr(), (2, 2)).unwrap();
            assert_eq!(theirs.dot(&theirs), array![[7.0, 10.0], [15.0, 22.0]]);
            opencl::write_to_raw(&(x - 1.0), mem.as_ptr()).unwrap();
            assert_eq!(theirs.dot(&theirs), array![[2.0, 3.0], [6.0, 11.0]]);
            assert_eq!(theirs.t().to_vec().unwrap(), [0.0, 2.0, 1.0, 3.0]);
        }
    }
}
