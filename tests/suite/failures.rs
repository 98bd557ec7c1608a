//! Misuse, and failures while running.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ndfuse::prelude::*;
use ndfuse::{Error, checked};

use crate::support::*;

fn panic_message<R>(work: impl FnOnce() -> R) -> String {
    *catch_unwind(AssertUnwindSafe(work)).err().expect("a panic").downcast::<String>().unwrap()
}

#[test]
fn misuse_panics_or_is_returned_by_checked() {
    let m = array![[1, 2, 3], [4, 5, 6]];
    let update = |write: &dyn Fn(&mut NdArray<i32>)| {
        let mut copy = m.clone();
        write(&mut copy);
        copy
    };
    let cases: [(&dyn Fn() -> NdArray<i32>, &str); 19] = [
        (&|| &m + m.t(), "add: shapes [2, 3] and [3, 2] do not fit together"),
        (&|| m.zip_map(m.t(), |x, y| x + y), "zip_map: shapes [2, 3] and [3, 2]"),
        (&|| m.flip(-3), "flip: axis -3 is out of range for shape [2, 3]"),
        (&|| m.flip(usize::MAX), "flip: axis 18446744073709551615"),
        (&|| m.slice(s![.., 1..4]), "slice: index 4 is out of range for axis 1 of shape [2, 3]"),
        (&|| m.slice(s![..=usize::MAX]), "slice: index 18446744073709551616"),
        (&|| m.slice(s![..;0]), "the step on axis 0 is 0"),
        (&|| m.slice(s![0, 0, 0]), "more than the array has"),
        (&|| m.row(2), "row: index 2"),
        (&|| m.row(0).column(0), "column: the array must have two axes"),
        (&|| m.permuted_axes([0, 0]), "axis 0 is given twice"),
        (&|| m.remove_axis(0), "does not have length 1"),
        (&|| m.windows((3, 1)), "windows: shapes [2, 3] and [3, 1]"),
        (&|| NdArray::zeros([usize::MAX, 2]), "overflows"),
        (&|| NdArray::zeros([1; 32]).insert_axis(0), "33 axes are more than the limit of 32"),
        (&|| NdArray::range(0, 5, 0), "the step is zero"),
        (&|| NdArray::scalar(m[[2, 0]]), "index: index 2 is out of range for axis 0"),
        (&|| update(&|a| *a += NdArray::zeros((2, 2, 3))), "add_assign: shapes [2, 2, 3] and [2, 3]"),
        (&|| update(&|a| a.slice_mut(s![0]).assign(array![1, 2])), "assign: shapes [2] and [3]"),
    ];
    for (misuse, message) in cases {
        assert!(panic_message(misuse).contains(message), "{}", panic_message(misuse));
        let error = checked(|| Ok::<_, Error>((misuse().flip(7) * 2).ncols())).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_panic_points_at_the_callers_line() {
    isolated(|| {
        let (sender, locations) = std::sync::mpsc::channel();
        std::panic::set_hook(Box::new(move |info| {
            sender.send(info.location().unwrap().file().to_owned()).unwrap()
        }));
        let mut m = array![[1.0, 2.0]];
        panic_message(|| m.t().flatten().slice(s![..1]).windows(1).flip(5));
        panic_message(|| &m * array![1.0, 2.0, 3.0]);
        panic_message(|| m.clamp(array![1.0, 2.0, 3.0], 4.0));
        panic_message(|| m -= array![1.0, 2.0, 3.0]);
        drop(std::panic::take_hook());
        assert_eq!(locations.iter().collect::<Vec<_>>(), [file!(); 4]);
    });
}

#[test]
fn an_expr_cannot_leave_its_closure() {
    let escaped = std::cell::Cell::new(None);
    let x = array![1.0f32];
    let constant = Expr::from(2.0);
    assert_eq!(x.mapv(|v| (escaped.set(Some(v)), v * constant).1), array![2.0]);
    assert!(panic_message(|| escaped.get().unwrap() + 1.0).contains("outside the closure"));
    assert!(panic_message(|| x.mapv(|v| v + escaped.get().unwrap())).contains("outside the closure"));
    assert_eq!(x.mapv(|_| constant), array![2.0]);
}

#[test]
fn running_out_of_memory_is_an_error_that_loses_nothing() {
    for device in devices() {
        let x = on(&device, array![1.0f32, 2.0]);
        for rows in [1 << 40, 1 << 61] {
            let huge = x.broadcast((rows, 2)).unwrap() * 2.0;
            assert!(matches!(huge.eval(), Err(Error::OutOfMemory { .. })));
            assert!(matches!((&huge + 1.0).to_vec(), Err(Error::OutOfMemory { .. })));
            assert!(format!("{huge:#}").starts_with("<failed: out of memory"));
            assert_eq!(huge.row(-1), array![2.0, 4.0]);
        }
        assert_eq!(x * 3.0, array![3.0, 6.0]);
    }
}

#[test]
fn a_failure_in_work_nobody_asked_for_waits_for_a_read() {
    for device in devices() {
        let mut huge = on(&device, NdArray::<u8>::zeros(1 << 50));
        (0..1000).for_each(|_| huge += 1);
        assert!(matches!(huge.get(0), Err(Error::OutOfMemory { .. })));
        assert!(format!("{huge:?}").contains("out of memory"));
        assert!(panic_message(|| huge == huge).contains("out of memory"));
        assert!(panic_message(|| huge[0]).contains("out of memory"));
    }
}

#[test]
#[ignore = "it fills the memory of a GPU"]
fn a_gpu_that_fills_up_stays_usable() {
    isolated(|| {
        let gpus: Vec<Device> = devices().into_iter().filter(Device::is_gpu).collect();
        assert!(!gpus.is_empty(), "there is no GPU");
        for device in gpus {
            let x = on(&device, NdArray::<u32>::range(0, 1 << 30, 1)).eval().unwrap();
            let mut held = Vec::new();
            let error = (1..).find_map(|k| (&x + k).eval().map(|y| held.push(y)).err()).unwrap();
            assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
            assert_eq!((x.get(5).unwrap(), held[0].get(5).unwrap()), (5, 6));
            // These go to the pool, which must be emptied for a larger array to fit.
            held.truncate(held.len() - 3);
            assert_eq!(x.cast::<u64>().eval().unwrap().get(7).unwrap(), 7);
        }
    });
}

#[test]
#[ignore = "it needs two OpenCL devices, or PoCL 3, which can be asked for two"]
fn two_opencl_devices_in_one_expression() {
    if !is_child() {
        return drop(passed(spawn_self(&[("POCL_DEVICES", "pthread basic")])));
    }
    let [_, first, second, ..] = &Device::all()[..] else { panic!("there are fewer than two") };
    let (a, b) = (on(first, array![1, 2]), on(second, array![3, 4]));
    assert!(matches!((&a + &b).flip(0).to_vec(), Err(Error::DeviceMismatch { .. })));
    assert_eq!(on(second, a) + b, array![4, 6]);
}

#[test]
fn a_failed_check_stays_out_of_a_reused_buffer() {
    for device in opencl_devices() {
        let t = vector(&device, &[1, 2, 3]);
        let bad = t.select(0, &vector(&device, &[0, 9, 1])).eval().unwrap() + 1;
        let good = &t * 2;
        eval_together([&bad, &good]);
        assert_eq!(good.to_vec().unwrap(), [2, 4, 6]);
        assert!(matches!(bad.to_vec(), Err(Error::IndexOutOfRange { index: 9, .. })));
    }
}

#[test]
fn checked_does_not_cover_jobs_that_its_thread_could_steal() {
    use std::sync::{Barrier, mpsc};
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let (both, (sender, verdict)) = (Barrier::new(2), mpsc::channel());
    let outcome = pool.install(|| {
        let caller = std::thread::current().id();
        let closure = |x: i32| {
            both.wait();
            if std::thread::current().id() != caller {
                // The caller is now waiting for this thread, and is the only one free to take the job.
                let (sender, (done, is_done)) = (sender.clone(), mpsc::channel::<()>());
                rayon::spawn(move || {
                    sender.send(catch_unwind(|| array![5, 6][[99]]).is_err()).unwrap();
                    drop(done);
                });
                _ = is_done.recv_timeout(std::time::Duration::from_millis(100));
            }
            x
        };
        checked(|| array![1, 2].mapv_host(closure))
    });
    assert_eq!(outcome.unwrap(), array![1, 2]);
    assert!(verdict.recv().unwrap(), "the job did not panic");
}

#[test]
fn misuse_in_a_host_closure_panics_on_every_thread() {
    let misuse = || checked(|| array![1].mapv_host(|x| x + array![5, 6][[99]]));
    assert!(panic_message(misuse).contains("index 99"));
}

#[test]
fn an_error_names_the_operation_that_was_called() {
    let (a, b, z) = (array![1, 2], array![1, 2, 3], array![ndfuse::Complex::new(1f32, 0.0)]);
    let long = NdArray::<i32>::zeros(1usize << 40);
    fn ignore<T>(_: T) -> ndfuse::Result<()> {
        Ok(())
    }
    let cases: [(&dyn Fn() -> ndfuse::Result<()>, &str); 8] = [
        (&|| ignore(a.clamp(&b, 9)), "clamp: shapes [2] and [3]"),
        (&|| ignore(a.clamp(0, &b)), "clamp: shapes [2] and [3]"),
        (&|| ignore(a.wrapping_mul(&b)), "wrapping_mul: shapes [2] and [3]"),
        (&|| ignore(z.repeat(0, 2).powc(z.repeat(0, 3))), "powc: shapes [2] and [3]"),
        (&|| ignore(a.isin(&long)), "isin: "),
        (&|| long.unique_counts().map(drop), "unique_counts: "),
        (&|| ndfuse::einsum("i,j", &[&long, &long]).map(drop), "einsum: "),
        (&|| ndfuse::meshgrid(&[&long, &long]).map(drop), "meshgrid: "),
    ];
    for (misuse, start) in cases {
        let error = checked(misuse).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn an_array_past_the_largest_buffer_gives_the_limit() {
    for device in opencl_devices() {
        let error = on(&device, NdArray::<u8>::zeros(1usize << 50)).eval().unwrap_err();
        let Error::OutOfMemory { limit: Some(limit), .. } = error else { panic!("{error}") };
        assert!(error.to_string().ends_with(&format!("the limit for one buffer there is {limit} bytes")));
        // Drivers round the limit differently, and some allow a little more than they promise.
        let error = on(&device, NdArray::<u8>::zeros(limit as usize * 5)).eval().unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { limit: Some(same), .. } if same == limit), "{error}");
    }
}
