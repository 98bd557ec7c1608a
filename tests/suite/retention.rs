//! Loops and expressions whose memory and copies must not grow faster than their work.

use ndfuse::prelude::*;

use crate::support::*;

const SIDE: usize = 512;
/// The bytes of one grid.
const GRID: u64 = 8 * (SIDE * SIDE) as u64;

fn grid(device: &Device) -> NdArray<i64> {
    on(device, NdArray::from_shape_fn((SIDE, SIDE), |(i, j)| (i * SIDE + j) as i64))
}

#[test]
fn a_history_of_small_results_keeps_a_few_buffers() {
    type Step = fn(&NdArray<i64>) -> NdArray<i64>;
    let steps: [Step; 3] = [|u| u + 1, |u| (u + 1).eval().unwrap(), |u| u.roll(0, SIDE) + 1];
    let records: [(Step, i64, i64); 3] = [
        (|u| u.sum(), (SIDE * SIDE * (SIDE * SIDE - 1) / 2) as i64, (SIDE * SIDE) as i64),
        (|u| u.slice(s![5, 5]), 5 * SIDE as i64 + 5, 1),
        (|u| u.max() + u.min(), (SIDE * SIDE - 1) as i64, 2),
    ];
    isolated(|| {
        for device in devices() {
            let cases = steps.into_iter().flat_map(|step| records.map(|record| (step, record)));
            for (number, (step, (record, first, rise))) in
                cases.enumerate().step_by(if is_quick(&device) { 1 } else { 2 })
            {
                let (mut u, mut history) = (grid(&device), Vec::new());
                let spent = cost(&device, || {
                    for _ in 0..100 {
                        u = step(&u);
                        history.push(record(&u));
                    }
                    assert!(
                        history.iter().map(|it| it.item().unwrap()).eq((1..=100).map(|k| first + k * rise))
                    );
                });
                assert!(spent.extra_peak <= 12 * GRID, "case {number}: {spent:?} on {device}");
            }
        }
    });
}

#[test]
fn small_results_of_an_array_that_is_held_wait_to_be_read() {
    isolated(|| {
        let u = grid(&Device::host());
        let spent = cost(&Device::host(), || (0..30).map(|k| (&u + k).sum()).collect::<Vec<_>>());
        assert_eq!(spent.launches, 0);
    });
}

#[test]
fn a_small_result_that_is_broadcast_back_is_not_run_early() {
    isolated(|| {
        for device in devices() {
            let (x, other) = (grid(&device), grid(&device));
            let top = x.max_axis(1);
            let (below, total) = (&x - top.insert_axis(1), grid(&device).sum());
            drop(x);
            // These buffers bring on several sweeps.
            let spent = cost(&device, || (0..20).for_each(|k| _ = (&other + k).eval().unwrap().sum()));
            let sum_alone = cost(&device, || other.sum().item().unwrap());
            assert_eq!(spent.launches, 20 + sum_alone.launches, "only `total` frees a buffer on {device}");
            assert_eq!(cost(&device, || total.eval().unwrap()).launches, 0);
            assert_eq!(cost(&device, || (below.eval().unwrap(), top.eval().unwrap())).launches, 1);
            assert_eq!([below.get([3, 0]).unwrap(), top.get(1).unwrap()], [-511, 1023]);
        }
    });
}

#[test]
fn a_history_of_results_that_are_broadcast_back_keeps_a_few_buffers() {
    isolated(|| {
        for device in devices() {
            let (mut u, mut history) = (grid(&device), Vec::new());
            let spent = cost(&device, || {
                for _ in 0..100 {
                    u = (&u + 1).eval().unwrap();
                    let least = u.min_axis(1);
                    history.push(((&u - least.insert_axis(1)).max(), least));
                }
            });
            assert!(spent.extra_peak <= 12 * GRID, "{spent:?} on {device}");
            for (k, (range, least)) in (1..).zip(history) {
                assert_eq!([range.item().unwrap(), least.get(0).unwrap()], [511, k]);
            }
        }
    });
}

#[test]
fn a_running_total_of_products_keeps_a_few_buffers() {
    const ROWS: usize = 1 << 18;
    isolated(|| {
        for device in devices() {
            let swap = on(&device, array![[0i32, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]);
            let mut u = on(&device, NdArray::from_shape_fn((ROWS, 4), |(_, j)| j as i32));
            let mut total = NdArray::zeros((ROWS, 4));
            let spent = cost(&device, || {
                for _ in 0..60 {
                    u = u.dot(&swap);
                    total += &u;
                }
                assert_eq!(total.row(7).to_vec().unwrap(), [30, 30, 150, 150]);
            });
            assert!(spent.extra_peak <= 7 * 16 * ROWS as u64, "{spent:?} on {device}");
        }
    });
}

#[test]
fn rows_that_are_assigned_from_two_arrays_copy_nothing() {
    isolated(|| {
        for (device, reads_each_step) in
            devices().into_iter().flat_map(|it| [(it.clone(), false), (it, true)])
        {
            let (mut x, mut v) = (grid(&device), grid(&device));
            let spent = cost(&device, || {
                for j in 1..200 {
                    {
                        let (x0, v0) = (x.row(j - 1), v.row(j - 1));
                        x.set_slice(s![j], &x0 + &v0);
                        v.set_slice(s![j], &v0 - &x0);
                    }
                    if reads_each_step {
                        x.get([j, 0]).unwrap();
                    }
                }
                ndfuse::eval(&[&x, &v]).unwrap();
            });
            assert!(spent.copied == 0 && spent.extra_peak < GRID / 8, "{spent:?} on {device}");
            let want = (1..200).fold((3i64, 3i64), |(x, v), _| (x.wrapping_add(v), v.wrapping_sub(x)));
            assert_eq!((x.get([199, 3]).unwrap(), v.get([199, 3]).unwrap()), want);
            assert_eq!(x.get([9, 3]).unwrap(), 96);
        }
    });
}

#[test]
fn swapping_rows_copies_only_rows() {
    isolated(|| {
        for device in devices() {
            let mut x = grid(&device);
            let spent = cost(&device, || {
                for j in 0..200 {
                    let (upper, lower) = (x.row(j), x.row(j + 1));
                    x.set_slice(s![j], &lower);
                    x.set_slice(s![j + 1], &upper);
                }
                x.eval().unwrap();
            });
            assert!(spent.copied == 0 && spent.extra_peak < GRID / 8, "{spent:?} on {device}");
            assert_eq!([0, 199, 200].map(|row| x.get([row, 1]).unwrap()), [513, 200 * 512 + 1, 1]);
        }
    });
}

#[test]
fn a_write_to_a_shared_array_counts_its_copy() {
    isolated(|| {
        for device in devices() {
            let x = grid(&device);
            let (mut lazy, mut eager) = (x.clone(), x.clone());
            lazy.diag_mut().fill(-1);
            assert_eq!(
                cost(&device, || (lazy.eval().unwrap(), eager.set([0, 1], -1).unwrap())).copied,
                2 * GRID
            );
            assert_eq!(
                [&x, &lazy, &eager].map(|it| it.slice(s![0, ..2]).to_vec().unwrap()),
                [[0, 1], [-1, 1], [0, -1]]
            );

            let total = eager.sum();
            assert_eq!(cost(&device, || eager.set([0, 0], 9).unwrap()).copied, 0, "the sum runs first");
            assert_eq!(total.item().unwrap() + 9, eager.sum().item().unwrap());
        }
    });
}

#[test]
fn writes_to_clones_of_a_generated_array_copy_nothing() {
    isolated(|| {
        for device in devices() {
            let counting = on(&device, NdArray::range(0i64, 90_000, 1).reshape((300, 300)).unwrap().t());
            let mut clones = vec![counting.clone(); 3];
            let spent = cost(&device, || {
                for (k, clone) in clones.iter_mut().enumerate() {
                    clone.set_slice(s![k], clone.row(k + 1) * -1);
                    assert_eq!(clone.strides(), counting.strides());
                }
                eval_together(&clones);
            });
            assert_eq!(spent.copied, 0, "{device}");
            let corner = |x: &NdArray<i64>| x.slice(s![..3, 1]).to_vec().unwrap();
            assert_eq!(
                clones.iter().chain([&counting]).map(corner).collect::<Vec<_>>(),
                [[-301, 301, 302], [300, -302, 302], [300, 301, -303], [300, 301, 302]]
            );
        }
    });
}

#[test]
fn a_chain_of_writes_to_zeros_keeps_one_buffer() {
    isolated(|| {
        for device in devices() {
            let mut x = on(&device, NdArray::<i64>::zeros((4 * SIDE, SIDE)));
            let spent = cost(&device, || {
                for k in 0..10 {
                    let mut row = x.slice_mut(s![k]);
                    row += k as i64;
                }
                assert!(x.slice(s![..10, 7]).iter().unwrap().eq(0..10));
            });
            assert!(spent.extra_peak < 5 * GRID, "{spent:?} on {device}");
        }
    });
}

#[test]
fn a_product_reads_part_of_a_pending_write_in_place() {
    isolated(|| {
        for device in devices() {
            let (mut cache, row) = (grid(&device), on(&device, array![[1, 0, 0], [0, 0, 2]]));
            cache.slice_mut(s![..40]).fill(3);
            let product = row.dot(&cache.slice(s![38..41, 1..]));
            assert_eq!(cost(&device, || product.eval().unwrap()).launches, 2, "{device}");
            assert_eq!(product.column(0).to_vec().unwrap(), [3, 2 * (40 * SIDE as i64 + 1)]);
        }
    });
}

#[test]
fn a_scatter_into_an_unshared_array_costs_its_rows() {
    isolated(|| {
        for device in devices() {
            let (mut e, ids) = (grid(&device), vector(&device, &[3i64, 500, 3]));
            let spent = cost(&device, || {
                for _ in 0..20 {
                    e = e.scatter_add(0, &ids, 1);
                    e = e.scatter(1, &ids, array![5, 6, 7]);
                }
                e.eval().unwrap();
            });
            assert!(spent.copied == 0 && spent.extra_peak < GRID / 8, "{spent:?} on {device}");
            assert_eq!(
                [[3, 0], [500, 0], [4, 3]].map(|at| e.get(at).unwrap()),
                [3 * 512 + 40, 500 * 512 + 20, 7]
            );
        }
    });
}

#[test]
fn rows_of_a_generated_array_are_all_that_is_generated() {
    isolated(|| {
        for device in devices() {
            let labels: Vec<i64> = (0..32).map(|k| k * 311).collect();
            let hot = NdArray::<f32>::eye(10_000).select(0, &vector(&device, &labels));
            assert!(cost(&device, || hot.eval().unwrap()).extra_peak < 1_300_000, "{device}");
            assert_eq!((hot.argmax_axis(1).to_vec().unwrap(), hot.sum().item().unwrap()), (labels, 32.0));

            let turned = (grid(&device).t().flip(0) * 2).select(0, &array![0, 9]);
            assert_eq!(turned.slice(s![.., 1]).to_vec().unwrap(), [2 * 1023, 2 * 1014]);
        }
    });
}

#[test]
fn short_work_on_a_vast_array_is_not_started_unasked() {
    isolated(|| {
        // Counted along every path, these few operations seem to be hundreds.
        let doubled = |x: NdArray<f32>| (0..8).fold(x, |x, _| &x + &x);
        let vast = doubled(NdArray::ones((1 << 20, 1 << 20)).cumsum(1));
        assert!(vast.explain().contains("scan"), "{}", vast.explain());
        assert_eq!(Device::host().stats().launches, 0);
    });
}

#[test]
fn an_operand_that_is_broadcast_along_a_batch_axis_is_not_copied_for_each_repeat() {
    isolated(|| {
        for device in devices() {
            let (a, b) = (small_numbers::<f32>(&[200, 4, 2, 64], 1), small_numbers::<f32>(&[4, 64, 64], 2));
            let (left, right) = (upload(&device, &a), upload(&device, &b));
            let (product, mirrored) =
                (left.dot(&right), right.swapped_axes(1, 2).dot(&left.swapped_axes(2, 3)));
            assert!(
                cost(&device, || product.eval().unwrap()).extra_peak <= 3 * 4 * a.len() as u64,
                "{device}"
            );
            let want = ndarray::ArrayD::from_shape_fn(a.shape(), |at| {
                (0..64).map(|k| a[[at[0], at[1], at[2], k]] * b[[at[1], k, at[3]]]).sum()
            });
            assert_matches(&product, &want, "rows");
            assert_matches(&mirrored.swapped_axes(2, 3), &want, "columns");
        }
    });
}

#[test]
fn many_arrays_are_evaluated_eight_to_a_kernel() {
    isolated(|| {
        let x = array![1, 2];
        let arrays: Vec<_> = (0..100_000).map(|k| &x + k).collect();
        assert_eq!(cost(&Device::host(), || eval_together(&arrays)).launches, 12_500);
        assert_eq!(arrays[99_999], array![100_000, 100_001]);
    });
}

#[test]
fn a_product_that_is_still_held_shares_a_kernel_with_its_epilogue() {
    isolated(|| {
        for device in opencl_devices() {
            let x = on(&device, array![[1.0f32, -2.0], [3.0, 4.0]]);
            let product = x.dot(&x);
            let rectified = product.maximum(0.0);
            assert_eq!(cost(&device, || (rectified.eval().unwrap(), product.eval().unwrap())).launches, 1);
            assert_eq!(
                (product, rectified),
                (array![[-5.0, -10.0], [15.0, 10.0]], array![[0.0, 0.0], [15.0, 10.0]])
            );
        }
    });
}

#[test]
fn a_slice_of_the_elements_copies_them_at_most_once() {
    let elements: Vec<i32> = (0..12).collect();
    let (address, m) = (elements.as_ptr(), NdArray::from_shape_vec((3, 4), elements).unwrap());
    assert_eq!(m.row(1).as_slice().unwrap().as_ptr(), address.wrapping_add(4));
    for device in devices() {
        let mut turned = on(&device, m.clone()).t();
        assert_eq!(turned.as_slice().unwrap()[..4], [0, 4, 8, 1]);
        assert_eq!(turned.as_slice().unwrap().as_ptr(), turned.as_slice().unwrap().as_ptr());
        turned.set_slice(s![0], turned.row(1));
        assert_eq!(turned.as_slice().unwrap()[..4], [1, 5, 9, 1]);
    }
}
