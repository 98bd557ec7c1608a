//! Value semantics, and what writes cost.

use ndfuse::prelude::*;

use crate::support::*;

#[test]
fn adding_the_transpose_in_place_reads_the_old_values() {
    for device in devices() {
        let mut x = on(&device, array![[1, 5], [7, 2]]);
        x += x.t();
        assert_eq!(x, array![[2, 12], [12, 4]]);

        for n in [128, 400] {
            let model = counting(&[n, n]);
            let mut x = upload(&device, &model);
            x += x.t();
            assert_matches(&x, &(&model + &model.t()), n);
        }
    }
}

#[test]
fn a_pending_result_does_not_see_a_later_write() {
    for device in devices() {
        let mut x = on(&device, array![3, 4, 5]);
        let y = &x * 2;
        x.set(0, 0).unwrap();
        let z = &x * 2;
        x.slice_mut(s![1..]).fill(1);
        assert_eq!((x, y, z), (array![0, 1, 1], array![6, 8, 10], array![0, 8, 10]));
    }
}

#[test]
fn writing_to_a_view_leaves_its_parent_and_its_repeats_alone() {
    for device in devices() {
        let m = on(&device, array![[1, 2], [3, 4]]);
        let mut row = m.row(0);
        row += 10;
        let mut repeated = on(&device, array![1, 2]).broadcast((2, 2)).unwrap();
        repeated.set([0, 0], 9).unwrap();
        let mut windows = on(&device, array![1, 2, 3]).windows(2);
        windows.slice_mut(s![0]).fill(0);
        assert_eq!((m, row), (array![[1, 2], [3, 4]], array![11, 12]));
        assert_eq!((repeated, windows), (array![[9, 2], [1, 2]], array![[0, 0], [2, 3]]));
    }
}

#[test]
fn a_write_to_a_host_operand_reaches_the_device() {
    for device in opencl_devices() {
        let (x, mut host) = (on(&device, array![1, 2]), array![10, 20]);
        assert_eq!(&x + &host, array![11, 22]);
        host.set(0, 30).unwrap();
        assert_eq!(&x + &host, array![31, 22]);
        host *= 2;
        assert_eq!(&x + &host, array![61, 42]);
    }
}

#[test]
fn unshared_arrays_are_updated_without_allocating() {
    isolated(|| {
        for device in devices() {
            let make = || vector(&device, &[1.0f32; 1 << 16]).reshape((256, 256)).unwrap();
            let (mut x, y, mut turned) = (make(), make(), make().t());
            let cost = cost(&device, || {
                x = (std::mem::replace(&mut x, y.clone()) * 2.0).eval().unwrap();
                x += &y;
                x.eval().unwrap();
                x.slice_mut(s![3, ..]).fill(0.0);
                let above = x.row(3);
                x.slice_mut(s![4, ..]).assign(above + 1.0);
                let mut column = x.slice_mut(s![.., 5]);
                column += 1.0;
                turned += 1.0;
                ndfuse::eval(&[&x, &turned]).unwrap();
            });
            assert_eq!((cost.extra_peak, cost.launches), (0, 6), "{device}");
            assert_eq!(
                [[0, 0], [3, 0], [4, 0], [4, 5]].map(|index| x.get(index).unwrap()),
                [3.0, 0.0, 1.0, 2.0]
            );
            assert_eq!(turned.get([1, 2]).unwrap(), 2.0);
        }
    });
}

#[test]
fn an_overlapping_write_costs_its_region() {
    isolated(|| {
        for device in devices() {
            let mut x = vector(&device, &(0..100_000).collect::<Vec<i32>>());
            let cost = cost(&device, || {
                let shifted = x.slice(s![..100]) * 2;
                x.slice_mut(s![1..101]).assign(&shifted);
                x.eval().unwrap();
            });
            assert_eq!(cost.extra_peak, 400, "{device}");
            assert_eq!(x.slice(s![99..102]), array![196, 198, 101]);
        }
    });
}

#[test]
fn a_million_sets_copy_nothing() {
    isolated(|| {
        let mut x = NdArray::from_shape_vec((1000, 1000), vec![0u32; 1_000_000]).unwrap();
        let cost = cost(&Device::host(), || {
            (0..1_000_000).for_each(|k| x.set([k / 1000, k % 1000], k as u32).unwrap())
        });
        assert_eq!((cost.extra_peak, cost.launches), (0, 0));
        assert!(x.into_vec().unwrap().into_iter().eq(0..1_000_000));
    });
}
