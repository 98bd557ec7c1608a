//! Reductions and scans, against exact or `f64` references.

use fastrand::Rng;
use ndarray::{ArrayD, Axis as Ax, Dimension};
use ndfuse::prelude::*;
use ndfuse::{Complex, Number, Real, bf16, checked, f16};

use crate::chains::{Twin, random_shape};
use crate::support::*;

/// Composes maps `t -> a * t + b`, packed as `a << 16 | b`: associative, but any reordering shows.
const NO_MAP: i32 = 1 << 16;

fn compose(f: i32, g: i32) -> i32 {
    (f >> 16).wrapping_mul(g >> 16) << 16 | (f.wrapping_mul(g >> 16).wrapping_add(g) & 0xFFFF)
}

fn compose_traced(f: Expr<i32>, g: Expr<i32>) -> Expr<i32> {
    ((f >> 16) * (g >> 16)) << 16 | ((f * (g >> 16) + g) & 0xFFFF)
}

fn as_map(x: i32) -> i32 {
    x.wrapping_mul(0x3779_B1F3) | NO_MAP
}

/// Applies `fold` to each lane over `axes`, in row-major order.
pub fn fold_lanes<T: Copy, U>(model: &ArrayD<T>, axes: &[usize], fold: impl Fn(&[T]) -> U) -> ArrayD<U> {
    let (lane, kept): (Vec<usize>, Vec<usize>) = (0..model.ndim()).partition(|axis| axes.contains(axis));
    let shape: Vec<usize> = kept.iter().map(|&axis| model.shape()[axis]).collect();
    let len: usize = lane.iter().map(|&axis| model.shape()[axis]).product();
    let elements: Vec<T> = model.view().permuted_axes([kept, lane].concat()).iter().copied().collect();
    let results = (0..shape.iter().product()).map(|row| fold(&elements[row * len..][..len])).collect();
    ArrayD::from_shape_vec(shape, results).unwrap()
}

fn sum(lane: &[i32]) -> i32 {
    lane.iter().fold(0, |sum, &x| sum.wrapping_add(x))
}

fn check_in_order(Twin { array, model }: &Twin, axes: &[usize]) {
    let composed = ((array * 0x3779_B1F3) | NO_MAP).reduce_axis(axes, NO_MAP, compose_traced);
    let expected = fold_lanes(model, axes, |lane| lane.iter().map(|&x| as_map(x)).fold(NO_MAP, compose));
    assert_matches(&composed, &expected, ("compose", array.shape(), array.strides(), axes));
}

fn check_any_order(Twin { array, model }: &Twin, axes: &[usize]) {
    let context = (array.shape(), array.strides(), axes);
    if axes.iter().any(|&axis| array.shape()[axis] == 0) {
        return assert_matches(&array.sum_axis(axes), &fold_lanes(model, axes, sum), context);
    }
    let (total, low) = (array.sum_axis(axes), array.min_axis(axes));
    let best = match axes {
        [axis] => Some(array.argmax_axis(*axis)),
        _ => (axes.len() == array.ndim()).then(|| array.argmax()),
    };
    ndfuse::eval(&[&total, &low, best.as_ref().map_or(&low, |best| best as &dyn ndfuse::Evaluate)]).unwrap();
    assert_matches(&total, &fold_lanes(model, axes, sum), ("sum", context));
    assert_matches(&low, &fold_lanes(model, axes, |lane| *lane.iter().min().unwrap()), ("min", context));
    let first_largest =
        |lane: &[i32]| lane.iter().enumerate().rev().max_by_key(|entry| entry.1).unwrap().0 as i64;
    best.inspect(|best| assert_matches(best, &fold_lanes(model, axes, first_largest), ("argmax", context)));
}

fn check_scan(Twin { array, model }: &Twin, axis: usize) {
    let mut expected = model.mapv(as_map);
    expected.accumulate_axis_inplace(Ax(axis), |&before, x| *x = compose(before, *x));
    let scanned = ((array * 0x3779_B1F3) | NO_MAP).scan(axis, NO_MAP, compose_traced);
    assert_matches(&scanned, &expected, ("scan", array.shape(), array.strides(), axis));
}

#[test]
fn every_subset_of_axes() {
    for device in devices() {
        for rank in 0..=if is_quick(&device) { 5 } else { 4 } {
            let twin = Twin::random(&mut Rng::with_seed(1), &device, &[6, 3, 20, 2, 7][..rank]);
            for subset in 0..1 << rank {
                let axes: Vec<usize> = (0..rank).filter(|axis| subset >> axis & 1 == 1).collect();
                check_any_order(&twin, &axes);
                if device.is_host() || rank == 3 {
                    check_in_order(&twin, &axes);
                }
            }
        }
    }
}

#[test]
fn lengths_around_every_block_size() {
    let edges = [4, 16, 64, 256, 1024, 2048, 4096, 16_384, 32_768, 65_536];
    for device in devices() {
        let all: Vec<usize> =
            edges.iter().flat_map(|&edge| [edge - 1, edge, edge + 1]).chain([100, 1000, 300_007]).collect();
        let lengths = if is_quick(&device) { all } else { vec![17, 4096, 300_007] };
        for len in lengths {
            for rows in
                if device.is_host() { vec![1, 3, 32, 70] } else { vec![if len % 2 == 0 { 36 } else { 3 }] }
            {
                for (shape, axis) in
                    [([rows, len], 1), ([len, rows], 0)].into_iter().filter(|_| rows * len < 2_500_000)
                {
                    let twin = Twin::random(&mut Rng::with_seed(2), &device, &shape);
                    check_any_order(&twin, &[axis]);
                    check_in_order(&twin, &[axis]);
                    check_scan(&twin, axis);
                }
            }
        }
    }
}

#[test]
fn slices_with_long_rows() {
    for (rows, cols) in [(3, 511), (300, 512), (130, 1025), (40, 4096), (17, 9001), (3, 70_000)] {
        let Twin { array, model } =
            Twin::random(&mut Rng::with_seed(5), &Device::host(), &[2, rows, cols + 1]);
        let model = model.slice(ndarray::s![.., .., 1..]).into_dyn().to_owned();
        let twin = Twin { array: array.slice(s![.., .., 1..]), model };
        for axes in [&[2][..], &[1, 2], &[0, 2], &[0, 1, 2]] {
            assert_matches(
                &twin.array.sum_axis(axes),
                &fold_lanes(&twin.model, axes, sum),
                (rows, cols, axes),
            );
            check_any_order(&twin, axes);
        }
    }
}

/// Subtracts each lane's sum, read back through a broadcast.
fn centred(Twin { array, model }: &Twin, axis: usize) -> Twin {
    let sums = fold_lanes(model, &[axis], sum).insert_axis(Ax(axis));
    Twin { array: array.clone(), model: model.clone() }
        .zip(&Twin { array: array.sum_axis(axis).insert_axis(axis), model: sums })
}

#[test]
fn random_chains_with_reductions() {
    for device in devices() {
        for seed in seeds(if device.is_host() {
            1500
        } else if device.is_gpu() {
            100
        } else {
            8
        }) {
            let mut rng = Rng::with_seed(seed);
            let mut shape = random_shape(&mut rng, seed % if device.is_host() { 20 } else { 3 } == 0);
            shape.insert(
                rng.usize(..=shape.len()),
                if shape.iter().product::<usize>() < 5000 { rng.usize(1..40) } else { 2 },
            );
            let (mut twin, mut story) =
                (Twin::random(&mut rng, &device, &shape), vec![format!("seed {seed}: {shape:?}")]);
            let mut held = Vec::new();
            for _ in 0..rng.usize(1..8) {
                let rank = twin.array.ndim();
                let axis = if rng.bool() { rank.saturating_sub(1) } else { rng.usize(..rank.max(1)) };
                let (next, name) = match rng.u8(if rank == 0 { 5..9 } else { 0..9 }) {
                    0 | 1 => (
                        Twin {
                            array: twin.array.sum_axis(axis),
                            model: fold_lanes(&twin.model, &[axis], sum),
                        },
                        format!("sum {axis}"),
                    ),
                    2 | 3 => (centred(&twin, axis), format!("centre {axis}")),
                    4 => {
                        let mut model = twin.model.clone();
                        model.accumulate_axis_inplace(Ax(axis), |&before, x| *x = x.wrapping_add(before));
                        (Twin { array: twin.array.cumsum(axis), model }, format!("cumsum {axis}"))
                    }
                    _ => twin.step(&mut rng),
                };
                held.extend(Some(std::mem::replace(&mut twin, next)).filter(|_| rng.u8(..4) == 0));
                story.push(name);
            }
            if rng.bool() {
                let axes: Vec<usize> = (0..twin.array.ndim()).filter(|_| rng.bool()).collect();
                [check_any_order, check_in_order][rng.usize(..2)](&twin, &axes);
            }
            [twin].iter().chain(&held).for_each(|twin| assert_matches(&twin.array, &twin.model, &story));
        }
    }
}

#[test]
fn every_dtype() {
    fn numbers<T: Number>(device: &Device) -> NdArray<T> {
        let x = on(
            device,
            NdArray::from_shape_fn((3, 40), |(i, j)| T::lit(if j == 7 * i + 1 { 3.0 } else { 1.0 })),
        );
        let (sums, products) = (x.sum_axis(1), x.product_axis(1));
        eval_together([&sums, &products]);
        assert_eq!(
            (sums.to_vec().unwrap(), products.to_vec().unwrap()),
            (vec![T::lit(42.0); 3], vec![T::lit(3.0); 3])
        );
        assert_eq!(x.cumsum(1).to_vec().unwrap()[78..82], [41.0, 42.0, 1.0, 2.0].map(T::lit));
        x
    }
    fn reals<T: Real>(device: &Device) {
        let x = numbers::<T>(device);
        let (high, low, best, worst) = (x.max_axis(1), x.min_axis(1), x.argmax_axis(1), x.argmin_axis(1));
        ndfuse::eval(&[&high, &low, &best, &worst]).unwrap();
        assert_eq!(
            (high.to_vec().unwrap(), low.to_vec().unwrap()),
            (vec![T::lit(3.0); 3], vec![T::one(); 3])
        );
        assert_eq!((best, worst), (array![1, 8, 15], array![0, 0, 0]));
    }
    for device in devices() {
        let all: [fn(&Device); 12] = [
            reals::<i8>,
            reals::<i16>,
            reals::<i32>,
            reals::<i64>,
            reals::<u8>,
            reals::<u16>,
            reals::<u32>,
            reals::<u64>,
            reals::<f16>,
            reals::<bf16>,
            reals::<f32>,
            reals::<f64>,
        ];
        all.iter().step_by(if is_quick(&device) { 1 } else { 3 }).for_each(|check| check(&device));
        numbers::<Complex<f32>>(&device);
        let z = numbers::<Complex<f64>>(&device) * Complex::i();
        assert_eq!((z.mean().item().unwrap(), z.norm_l2().item().unwrap()), (Complex::new(0.0, 1.05), 12.0));
        let mask = z.im().greater(2.0);
        assert_eq!((mask.any().item().unwrap(), mask.all().item().unwrap()), (true, false));
        assert_eq!(vector(&device, &[200u8; 100]).sum().item().unwrap(), 32);
    }
}

#[test]
fn nan_and_ties() {
    let nan = f32::NAN;
    for device in devices() {
        for padding in [0, 50_000] {
            let x = vector(&device, &[vec![2.0, 9.0, nan, 4.0, nan], vec![f32::INFINITY; padding]].concat());
            let (high, low, best, worst) = (x.max(), x.min(), x.argmax(), x.argmin());
            ndfuse::eval(&[&high, &low, &best, &worst]).unwrap();
            assert!(high.item().unwrap().is_nan() && low.item().unwrap().is_nan());
            assert_eq!((best.item().unwrap(), worst.item().unwrap()), (2, 2));
        }
        let floor = vector(&device, &[f32::NEG_INFINITY; 99]).flip(0);
        assert_eq!((floor.max().item().unwrap(), floor.argmax().item().unwrap()), (f32::NEG_INFINITY, 0));
    }
}

#[test]
fn nothing_to_reduce() {
    for device in devices() {
        let none = on(&device, NdArray::<f32>::zeros((0, 3)));
        assert_eq!((none.sum_axis(0), none.product().item().unwrap()), (array![0.0, 0.0, 0.0], 1.0));
        assert!(none.mean().item().unwrap().is_nan() && none.var(0.0).item().unwrap().is_nan());
        for result in [none.std(0.0), none.var_axis(0, 1.0), none.norm_l2() / 0.0, none.sum() * f32::INFINITY]
        {
            assert!(result.to_vec().unwrap().iter().all(|x| x.is_nan()), "{result} on {device}");
        }
        assert_eq!(
            (none.max_axis(1).shape(), none.cumsum(0).shape(), none.softmax(0).shape()),
            (&[0][..], &[0, 3][..], &[0, 3][..])
        );
        assert_eq!(none.sum().device(), device);
        assert!(
            checked(|| none.max_axis(0).eval())
                .unwrap_err()
                .to_string()
                .starts_with("max_axis: there is no element")
        );
        assert!(
            checked(|| none.argmin().eval()).is_err() && checked(|| none.sum_axis([1, -1]).eval()).is_err()
        );
    }
}

#[test]
fn sums_do_not_stall() {
    for device in devices() {
        let ones = |shape: &[usize]| on(&device, NdArray::<f32>::ones(shape));
        assert_eq!(ones(&[1 << 25]).sum().item().unwrap(), (1 << 25) as f32);
        for cols in [2, 64] {
            let mut tall = ones(&[4097, cols]);
            tall.slice_mut(s![0]).fill((1 << 24) as f32);
            assert!((tall.sum_axis(0).get(1).unwrap() / 16_781_312.0 - 1.0).abs() < 2e-5);
        }
        assert_eq!(ones(&[3000]).cast::<f16>().sum().item().unwrap(), f16::from_f32(3000.0));
        assert_eq!(
            ones(&[3000]).cast::<f16>().reduce(f16::ZERO, |a, b| a + b * f16::ONE).item().unwrap(),
            f16::from_f32(3000.0)
        );
        assert_eq!(ones(&[3000]).cast::<bf16>().cumsum(0).get(2047).unwrap(), bf16::from_f32(2048.0));
        assert_eq!(
            vector(&device, &[f16::from_f32(1000.0); 100]).mean().item().unwrap(),
            f16::from_f32(1000.0)
        );
    }
}

#[test]
fn statistics_when_the_mean_dwarfs_the_spread() {
    let mut rng = Rng::with_seed(3);
    let mut model = ArrayD::from_shape_simple_fn(vec![3001, 40], || 1e6 + rng.f32());
    model[[0, 0]] = 0.0;
    let variance = |lane: &[f32]| {
        let mean = lane.iter().map(|&x| f64::from(x)).sum::<f64>() / lane.len() as f64;
        lane.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / (lane.len() - 1) as f64
    };
    for device in devices() {
        let x = upload(&device, &model);
        for axes in [&[0][..], &[1], &[0, 1]] {
            let (got, want) = (x.var_axis(axes, 1.0).to_vec().unwrap(), fold_lanes(&model, axes, variance));
            for (got, (index, want)) in got.into_iter().zip(want.indexed_iter()) {
                assert!(
                    (f64::from(got) / want - 1.0).abs() < 2e-6,
                    "{got} is not {want} at {:?} over {axes:?} on {device}",
                    index.slice()
                );
            }
        }
        assert!(x.row(0).slice(s![..1]).std(1.0).item().unwrap().is_nan());
    }
}

#[test]
fn the_same_bits_at_any_thread_count_offset_and_program() {
    let mut rng = Rng::with_seed(4);
    let elements: Vec<f32> = (0..400_001).map(|_| rng.f32() - 0.3).collect();
    let results = |x: &NdArray<f32>| {
        let (tall, wide) = (x.reshape((10_000, 40)).unwrap(), x.reshape((4, 100_000)).unwrap());
        [x.sum(), x.cumsum(0), tall.sum_axis(0), tall.cumsum(0), wide.var_axis(1, 0.0)]
            .map(|y| y.to_vec().unwrap())
    };
    let x = NdArray::from_vec(elements[1..].to_vec());
    let with_threads = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| results(&x))
    };
    assert!(with_threads(1) == with_threads(2) && with_threads(1) == with_threads(7));

    isolated(|| {
        for device in devices() {
            let (aligned, shifted) = (on(&device, x.clone()), vector(&device, &elements).slice(s![1..]));
            let specialised = aligned.sum().item().unwrap();
            (1..9).for_each(|len| drop(aligned.slice(s![..len * 40_000]).sum().item()));
            // The generic program is the only one left for this offset.
            assert_eq!(shifted.sum().item().unwrap(), specialised);

            let short = aligned.reshape((2500, 10, 16)).unwrap();
            assert!(short.sum_axis(2).max_axis(1) == short.sum_axis(2).eval().unwrap().max_axis(1));
        }
    });
}

#[test]
fn scans_of_generated_and_broadcast_input() {
    for device in devices() {
        let counts = on(&device, NdArray::<i32>::ones((1000, 2048))).cumsum(0);
        assert_matches(
            &counts,
            &ArrayD::from_shape_fn(vec![1000, 2048], |index| index[0] as i32 + 1),
            "ones",
        );
        let steps = on(&device, NdArray::<i32>::eye(300)).cumsum(0);
        assert_matches(
            &steps,
            &ArrayD::from_shape_fn(vec![300, 300], |index| i32::from(index[0] >= index[1])),
            "eye",
        );
        let Twin { array, model } = Twin::random(&mut Rng::with_seed(6), &device, &[70]);
        let twin = Twin {
            array: array.broadcast((5001, 70)).unwrap(),
            model: model.broadcast(vec![5001, 70]).unwrap().to_owned(),
        };
        check_scan(&twin, 0);
        check_any_order(&twin, &[0]);
    }
}

#[test]
fn scans_of_many_long_lanes() {
    for device in devices() {
        let cases: &[_] = if is_quick(&device) {
            &[([1200, 8191], 1), ([1200, 12_288], 1), ([301, 140_004], 0)]
        } else {
            &[([300, 8191], 1)]
        };
        for (shape, axis) in cases {
            let twin = Twin::random(&mut Rng::with_seed(2), &device, shape);
            check_scan(&twin, *axis);
        }
    }
}

#[test]
fn long_scans_after_code_of_any_length() {
    for device in devices() {
        let lengths = if is_quick(&device) { vec![13, 14, 15, 28, 29, 30, 31] } else { vec![14, 30] };
        for additions in lengths {
            let y = (0..additions).fold(vector(&device, &[0; 10_000]), |y, _| y + 1).abs().cumsum(0);
            assert!(
                y.to_vec().unwrap().into_iter().eq((1..=10_000).map(|k| k * additions)),
                "{additions} on {device}"
            );
        }
    }
}

#[test]
fn folds_that_a_closure_ignores() {
    for device in devices() {
        let x = vector(&device, &vec![2; 1 << 17]);
        let ignored = (&x - x.max() + 1).sum();
        assert_eq!(x.zip_map(&ignored, |a, _| a).sum().item().unwrap(), 1 << 18);
        assert_eq!((x.zip_map(&ignored, |a, _| a).get(9).unwrap(), ignored.item().unwrap()), (2, 1 << 17));
    }
}

/// A whole array takes the path for small ones, and a slice does not.
#[test]
fn small_folds_have_the_same_bits_wherever_they_start() {
    let lanes = [1, 3, 16, 17, 63, 100, 1024, 1025, 4096, 4097, 9001, 65_536, 65_537, 131_072];
    for (rows, lane) in [1, 2, 40].into_iter().flat_map(|rows| lanes.map(|lane| (rows, lane))) {
        let rows = rows.min(131_072 / lane);
        let longer = ndfuse::Rng::seed(3).uniform((rows + 1, lane), 0.99f32, 1.01).eval().unwrap();
        let slice = longer.slice(s![1..]);
        let whole = NdArray::from_shape_vec((rows, lane), slice.to_vec().unwrap()).unwrap();
        let folds = |x: &NdArray<f32>| {
            [x.sum_axis(1), x.product_axis(1), x.mean_axis(1), x.max_axis(1) - x.min_axis(1), x.sum()]
                .map(|folded| folded.to_vec().unwrap())
        };
        assert_eq!(folds(&whole), folds(&slice), "{rows} by {lane}");
    }
}

/// Holding the sums keeps them off the path for small arrays.
#[test]
fn small_column_folds_have_the_same_bits_as_planned_ones() {
    for rows in [2, 5, 16, 17, 33, 100, 256, 257] {
        for cols in [31, 32, 33, 64, 100, 511, 600, 2100] {
            let x =
                ndfuse::Rng::seed(3).uniform((rows + 1, cols), 0.99f32, 1.01).eval().unwrap().slice(s![1..]);
            for fold in [|x: &NdArray<f32>| x.sum_axis(0), |x: &NdArray<f32>| x.product_axis(0)] {
                let held = fold(&x);
                assert_eq!(
                    (&held * 2.0).to_vec().unwrap(),
                    (fold(&x) * 2.0).to_vec().unwrap(),
                    "{rows} by {cols}"
                );
            }
        }
    }
}
