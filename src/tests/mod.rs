//! What lesser devices would do, tested by masking the limits of the real ones.

#[path = "../../examples/selftest/families.rs"]
mod families;
mod faults;
mod no_f64;
mod primitives;
mod sample;
mod schedules;
mod variants;

use crate::backend::opencl::{Limits, discovered};
use crate::device::Backend;
use crate::prelude::*;

fn masked(mask: impl Fn(&mut Limits)) -> Vec<Device> {
    let is_ci = std::env::var("CI").is_ok_and(|ci| ci == "true");
    assert!(!(is_ci && discovered().devices.is_empty()), "CI must test an OpenCL device");
    discovered().devices.iter().map(|context| Device(Backend::OpenCl(context.masked(&mask)))).collect()
}

#[test]
fn small_groups_and_little_local_memory() {
    for device in masked(|limits| {
        (limits.largest_group, limits.local_bytes, limits.argument_bytes) = (64, 16 << 10, 1024)
    }) {
        let work = |x: &NdArray<i64>| {
            [x.t() + x.t().flip(0), x - x.max_axis(1).insert_axis(1), x.argmax_axis(0), x.cumsum(0)]
        };
        let x = NdArray::from_shape_fn((300, 2000), |(i, j)| (i * j % 1009) as i64);
        for (there, here) in work(&x.to_device(&device).unwrap()).iter().zip(work(&x)) {
            assert!(there.to_vec().unwrap() == here.to_vec().unwrap());
        }
    }
}

#[test]
fn groups_that_a_kernel_cannot_have_are_made_smaller() {
    for device in masked(|limits| limits.hidden_group = 128) {
        let work = |x: &NdArray<i32>| {
            [x.t().eval().unwrap(), x - x.max_axis(1).insert_axis(1), x.sum(), x.flatten().cumsum(0)]
        };
        let x = NdArray::from_shape_fn((40, 8000), |(i, j)| (i * j % 1009) as i32);
        for (there, here) in work(&x.to_device(&device).unwrap()).iter().zip(work(&x)) {
            assert!(there.to_vec().unwrap() == here.to_vec().unwrap());
        }
        let built = device.stats().programs_built;
        work(&x.to_device(&device).unwrap()).iter().for_each(|again| _ = again.eval().unwrap());
        assert_eq!(device.stats().programs_built, built);
    }
}

#[test]
fn rows_that_fill_the_device_are_scanned_in_one_pass() {
    for device in masked(|limits| limits.compute_units = 1) {
        let sums = NdArray::from_vec(vec![1; 90_000])
            .to_device(&device)
            .unwrap()
            .reshape((9, 10_000))
            .unwrap()
            .cumsum(1);
        assert!(sums.iter().unwrap().eq((0..9).flat_map(|_| 1..=10_000)));
        assert_eq!(device.stats().launches, 1);
    }
}

#[test]
fn transfers_through_pinned_memory() {
    for device in masked(|limits| limits.shares_memory = false) {
        let elements: Vec<u32> = (0..5_000_003).collect();
        let there = NdArray::from_vec(elements.clone()).slice(s![1..]).to_device(&device).unwrap();
        assert!(there.slice(s![2..]).to_vec().unwrap() == elements[3..]);
        // There are more threads than pinned lanes, so some must wait.
        std::thread::scope(|scope| {
            for part in elements.windows(1_200_000).step_by(100_000).take(20) {
                let (here, device) = (NdArray::from_vec(part.to_vec()), &device);
                scope.spawn(move || assert!(here.to_device(device).unwrap().to_vec().unwrap() == part));
            }
        });
    }
}

#[test]
fn products_do_without_wgmma_if_the_driver_refuses_it() {
    for device in masked(|limits| limits.refuses_sm_90a = true) {
        let Backend::OpenCl(context) = &device.0 else { unreachable!() };
        if context.has_sm_90a() {
            let x = NdArray::<crate::f16>::ones((2000, 1000));
            let x = x.to_device(&device).unwrap().eval().unwrap();
            // No other test has this epilogue, so the program is not in the disk cache.
            assert!((x.dot(&x.t()).cast::<u16>() ^ 1).iter().unwrap().all(|sum| sum == 1001));
            assert!(!context.has_sm_90a());
        }
    }
}

/// Older generations have smaller tiles than the one that is tested.
#[test]
fn sorts_and_products_as_on_nvidias_generation_8() {
    let older = masked(|limits| limits.nvidia_generation = limits.nvidia_generation.min(8));
    for device in older.iter().filter(|device| device.is_gpu()) {
        let x = crate::Rng::seed(1).integers((700, 1500), -1, 2i64).eval().unwrap();
        let work = |x: &NdArray<i64>| {
            let (halves, keys) = (x.cast::<crate::f16>().eval().unwrap(), x.flatten().cumsum(0));
            [halves.dot(&halves.t()).cast(), keys.argsort(0), keys.cast::<i32>().sorted(0).cast()]
        };
        for (there, here) in work(&x.to_device(device).unwrap()).iter().zip(work(&x)) {
            assert!(there.to_vec().unwrap() == here.to_vec().unwrap());
        }
    }
}

#[test]
fn a_full_device_gives_an_error_and_keeps_working() {
    for device in masked(|limits| limits.memory_bytes = 1 << 20) {
        let x = NdArray::from_vec(vec![1u8; 1 << 19]).to_device(&device).unwrap();
        assert!(matches!(
            x.cast::<f32>().eval(),
            Err(crate::Error::OutOfMemory { limit: Some(0x10_0000), .. })
        ));
        assert_eq!((x + 1).get(5).unwrap(), 2);
    }
}

/// `.ci/run` also runs this under Oclgrind, which would report a race between the groups.
#[cfg(feature = "linalg")]
#[test]
fn factorisations_with_a_group_for_each_column() {
    use crate::linalg::{qr, solve};
    for device in
        masked(|limits| (limits.is_gpu, limits.compute_units, limits.largest_group) = (true, 40, 64))
    {
        let mut rng = crate::Rng::seed(1);
        let mut matrices = |shape: [usize; 3]| rng.normal(shape, 0f32, 1.0).to_device(&device).unwrap();
        let is_small = |error: NdArray<f32>| error.abs().max().item().unwrap() < 1e-3;
        let (a, b, tall) = (matrices([2, 37, 37]), matrices([2, 37, 2]), matrices([2, 70, 21]));
        assert!(is_small(a.dot(&solve(&a, &b).unwrap()) - &b));
        // A row that equals the first pivot's must cancel exactly, and a NaN must reach the diagonal.
        let rows = NdArray::range(0, 37, 1);
        let twins = a.select(1, &rows.maximum(1)) * rows.less(2).if_else(1e6f32, 1.0).insert_axis(1);
        assert!(solve(&twins, &b).unwrap_err().to_string().contains("singular"));
        let turned = twins.signum().cast::<crate::Complex<f32>>() * crate::Complex::new(1.0, 3.0);
        assert!(crate::linalg::inv(&turned).unwrap_err().to_string().contains("singular"));
        assert!(solve(&a.greater(2.5).if_else(f32::NAN, &a), &b).is_err());
        let found = qr(&tall).unwrap();
        assert!(is_small(found.q.dot(&found.r) - tall));
        assert!(is_small(found.q.swapped_axes(1, 2).dot(&found.q) - NdArray::eye(21)));
    }
}

/// These are too slow to build on PoCL. `.ci/run` runs them under Oclgrind, which also reports races and stray accesses.
mod every_family {
    use super::{Limits, families, masked};

    fn within(mask: fn(&mut Limits)) {
        let devices = masked(mask);
        assert!(!devices.is_empty());
        for device in &devices {
            for family in families::FAMILIES {
                assert_eq!(families::compare(family, device), Ok(()), "{} on {device}", family.0);
            }
        }
    }

    #[test]
    #[ignore = "for Oclgrind, or a GPU"]
    fn on_one_compute_unit() {
        within(|limits| (limits.is_gpu, limits.compute_units) = (true, 1));
    }

    #[test]
    #[ignore = "for Oclgrind, or a GPU"]
    fn with_a_hidden_limit_on_groups() {
        within(|limits| {
            (limits.hidden_group, limits.nvidia_generation) = (128, limits.nvidia_generation.min(8))
        });
    }

    #[test]
    #[ignore = "for Oclgrind, or a GPU"]
    fn within_the_least_limits() {
        within(|limits| {
            (limits.largest_group, limits.local_bytes, limits.argument_bytes) = (64, 16 << 10, 1024);
            (limits.is_gpu, limits.has_f64, limits.nvidia_generation) = (true, false, 0);
        });
    }
}
