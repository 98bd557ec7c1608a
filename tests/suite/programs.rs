//! How many kernels, programs and transfers things take.

use ndfuse::Number;
use ndfuse::prelude::*;

use crate::support::*;

#[test]
fn one_program_for_each_expression_and_dtype_at_first() {
    fn programs<T: Number>(device: &Device, cols: usize) -> [u64; 4] {
        let x = on(device, NdArray::from_shape_fn((6, cols), |(i, j)| T::lit((i + j) as f64)));
        [x.slice(s![1..4, ..;2]), x.flip(1), x.row(0).broadcast((3, cols)).unwrap(), x.mapv(|v| v * v)].map(
            |y| {
                let cost = cost(device, || y.eval().unwrap());
                assert_eq!(cost.launches, 1);
                cost.programs
            },
        )
    }
    isolated(|| {
        for device in opencl_devices() {
            // The views are all copies, whose strides are arguments.
            assert_eq!(programs::<f32>(&device, 7), [1, 0, 0, 1]);
            assert_eq!(programs::<f32>(&device, 7), [0; 4]);
            assert_eq!(programs::<i32>(&device, 7), [1, 0, 0, 1]);
            assert_eq!(programs::<f32>(&device, 9), [0; 4]);
        }
    });
}

#[test]
fn a_chain_of_views_and_maps_is_one_kernel() {
    isolated(|| {
        for device in devices() {
            let pixels = on(&device, NdArray::from_shape_fn((512, 512), |(i, j)| (i * 7 + j * 3) as u8));
            let x = pixels.cast::<f32>() / 255.0;
            let y = (1.0 - (x.flip(1) * x.row(0)).powi(2)).sqrt();
            let z =
                (pixels.t().flatten() + 1).reshape((128, 2048)).unwrap().flip(0).slice(s![..;2, NewAxis]) * 3;
            assert!(y.explain().starts_with("kernel 1 of 1"), "{}", y.explain());
            assert_eq!(y.explain().contains("kernel __attribute__"), !device.is_host());
            assert!(!y.explain().contains("double"));
            assert_eq!(cost(&device, || (y.eval().unwrap(), z.eval().unwrap())).launches, 2);

            let pixel = |i: usize, j: usize| (i * 7 + j * 3) as u8 as f32 / 255.0;
            assert_eq!(y.get([100, 200]).unwrap(), (1.0 - (pixel(100, 311) * pixel(0, 200)).powi(2)).sqrt());
        }
    });
}

#[test]
fn scalars_and_offsets_are_arguments() {
    isolated(|| {
        for device in opencl_devices() {
            let x = vector(&device, &(0..1003).collect::<Vec<i32>>());
            let cost = cost(&device, || {
                (0..1000).for_each(|k| {
                    assert_eq!((x.slice(s![k..k + 2]) * k).to_vec().unwrap(), [k * k, k * k + k])
                })
            });
            assert!(cost.programs <= 2, "one generic and one specialised: {cost:?}");
        }
    });
}

#[test]
fn a_thousand_lengths_build_a_few_programs() {
    isolated(|| {
        for device in opencl_devices() {
            let cost = cost(&device, || {
                for len in (1..=1000).map(|k| k * 61) {
                    assert_eq!((vector(&device, &vec![3; len]) * 2).to_vec().unwrap(), vec![6; len]);
                }
            });
            assert!(cost.programs <= 4, "{cost:?}");
        }
    });
}

#[test]
fn only_what_is_read_is_computed_and_moved() {
    isolated(|| {
        for device in opencl_devices() {
            let host = NdArray::from_shape_fn((1000, 1000), |(i, j)| (i + j) as i32);
            let x = on(&device, host.clone());
            let printed = cost(&device, || (&x * 2).to_string());
            assert_eq!((printed.downloaded, printed.extra_peak), (400, 400));
            assert_eq!(cost(&device, || x.column(3).to_host().unwrap()).downloaded, 4000);
            assert_eq!(cost(&device, || x.get([5, 5]).unwrap()).downloaded, 4);
            assert_eq!(cost(&device, || (0..100).map(|k| x[[k, k]]).sum::<i32>()).downloaded, 4_000_000);
            assert_eq!(
                cost(&device, || on(&device, host.row(1).broadcast((50, 1000)).unwrap())).uploaded,
                4000
            );
            assert_eq!(
                cost(&device, || on(&device, NdArray::<f32>::linspace(0.0, 1.0, 99)).eval().unwrap())
                    .uploaded,
                0
            );
            assert_eq!(cost(&device, || (&x + array![1] + NdArray::eye(1000)).eval().unwrap()).uploaded, 0);

            let reused = cost(&device, || (0..5).for_each(|_| drop((&x + host.column(2)).eval().unwrap())));
            assert_eq!(reused.uploaded, 4000);
            assert_eq!(
                cost(&device, || (0..5).for_each(|_| drop((&x + &host).eval().unwrap()))).uploaded,
                4_000_000
            );
            drop((x, host));
            assert_eq!(device.stats().bytes_live, 0);
            device.release_cached_memory();
            assert_eq!(device.stats().bytes_pooled, 0);
        }
    });
}

#[test]
fn outputs_evaluated_together_share_a_kernel() {
    isolated(|| {
        for device in devices() {
            let x = vector(&device, &[1, 2, 3]) * 2;
            let (y, mask) = (&x + 1, x.greater(3));
            assert_eq!(cost(&device, || ndfuse::eval(&[&y, &x, &mask, &y]).unwrap()).launches, 1);
            assert_eq!((x, y, mask), (array![2, 4, 6], array![3, 5, 7], array![false, true, true]));
        }
    });
}

#[test]
fn the_disk_cache_survives_races_and_damage() {
    if is_child() {
        let (mut built, mut loaded) = (0, 0);
        for device in opencl_devices() {
            let x = vector(&device, &[1, 2]);
            assert_eq!(((&x * 3).to_vec().unwrap(), x.flip(0).to_vec().unwrap()), (vec![3, 6], vec![2, 1]));
            (built, loaded) =
                (built + device.stats().programs_built, loaded + device.stats().programs_loaded);
        }
        return println!("built {built}, loaded {loaded}.");
    }
    let programs = 2 * opencl_devices().len();
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("cache");
    let start = |folder: &std::path::Path| spawn_self(&[("NDFUSE_CACHE_DIR", folder.to_str().unwrap())]);
    let (cold, warm) = (format!("built {programs}, loaded 0."), format!("built 0, loaded {programs}."));

    [(); 4].map(|()| start(&folder)).into_iter().for_each(|child| drop(passed(child)));
    assert!(passed(start(&folder)).contains(&warm));
    for (index, entry) in std::fs::read_dir(&folder).into_iter().flatten().enumerate() {
        let path = entry.unwrap().path();
        let mut bytes = std::fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        if index % 2 == 0 {
            bytes.truncate(middle)
        } else {
            bytes[middle] ^= 1
        }
        std::fs::write(path, bytes).unwrap();
    }
    assert!(passed(start(&folder)).contains(&cold));
    assert!(passed(start(&folder)).contains(&warm));

    std::fs::write(root.path().join("file"), "").unwrap();
    assert!(passed(start(&root.path().join("file/cannot be made"))).contains(&cold));
}

#[test]
fn exiting_with_work_queued_is_clean() {
    isolated(|| {
        for device in opencl_devices() {
            let queued = (vector(&device, &vec![0.5f32; 1 << 20]).sin() + 0.123).eval().unwrap();
            assert_eq!(queued.device(), device);
        }
    });
}

#[test]
fn exiting_during_a_background_build_is_clean() {
    if !is_child() {
        for ms in ["0", "40", "150"] {
            // With the first program on disk, the compiler starts up only in the background.
            let folder = tempfile::tempdir().unwrap();
            let [pause, cache] =
                [("NDFUSE_TEST_PAUSE", ms), ("NDFUSE_CACHE_DIR", folder.path().to_str().unwrap())];
            passed(spawn_self(&[pause]));
            passed(spawn_self(&[pause, cache, ("NDFUSE_PROGRAMS", "generic")]));
            passed(spawn_self(&[pause, cache]));
        }
        return;
    }
    for device in opencl_devices() {
        let x = vector(&device, &vec![0.5f32; 1 << 23]);
        // Just enough work to have the program specialised.
        (0..8).for_each(|_| drop((&x + 0.123).eval().unwrap()));
        device.finish().unwrap();
    }
    std::thread::sleep(std::time::Duration::from_millis(
        std::env::var("NDFUSE_TEST_PAUSE").unwrap().parse().unwrap(),
    ));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux's loader can be told to find no driver")]
fn without_a_driver_the_host_is_all_there_is() {
    if is_child() {
        assert_eq!((Device::all(), Device::best()), (vec![Device::host()], Device::host()));
        let error = Device::try_best().unwrap_err().to_string();
        return assert!(
            error.starts_with("no device matches \"GPU\"") && error.to_lowercase().contains("opencl"),
            "{error}"
        );
    }
    let empty = tempfile::tempdir().unwrap();
    passed(spawn_self(&[
        ("OCL_ICD_VENDORS", empty.path().to_str().unwrap()),
        ("OCL_ICD_FILENAMES", ""),
        ("NDFUSE_DEVICE", "GPU"),
    ]));
}
