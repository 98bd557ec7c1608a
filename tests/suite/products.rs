//! Matrix products and `einsum`, against plain loops. The elements are whole numbers, so results are exact.

use ndarray::ArrayD;
use ndfuse::prelude::*;
use ndfuse::{Complex, Number, bf16, checked, einsum, f16};

use crate::support::*;

/// Checks `[batch, m, k]` by `[batch, k, n]`, with the operands stored in the given ways. `W` holds the sums.
fn check<T: Number, W: Number>(device: &Device, [batch, m, k, n]: [usize; 4], ways: [u8; 2]) {
    let (a, b) = (small_numbers::<W>(&[batch, m, k], 1), small_numbers::<W>(&[batch, k, n], 2));
    let (left, right, mut want) =
        (a.as_slice().unwrap(), b.as_slice().unwrap(), vec![W::zero(); batch * m * n]);
    for (place, &factor) in left.iter().enumerate() {
        let row = &right[(place / (m * k) * k + place % k) * n..][..n];
        want[place / k * n..][..n].iter_mut().zip(row).for_each(|(sum, &other)| *sum += factor * other);
    }
    let narrow = |array: NdArray<W>| {
        ArrayD::from_shape_vec(array.shape(), array.cast::<T>().to_vec().unwrap()).unwrap()
    };
    let [a, b] = [(a, ways[0]), (b, ways[1])]
        .map(|(array, way)| laid_out(device, &narrow(upload(&Device::host(), &array)), way));
    let want = narrow(NdArray::from_shape_vec((batch, m, n), want).unwrap());
    assert_matches(&a.dot(&b), &want, (T::DTYPE, [batch, m, k, n], ways));
}

#[test]
fn sizes_around_every_tile_edge_in_every_layout() {
    let sides = [1, 2, 3, 7, 8, 9, 16, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 520];
    for device in devices() {
        for seed in seeds(if is_quick(&device) { 45 } else { 3 }) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let [m, k, n] = [(); 3].map(|()| sides[rng.usize(..sides.len())]);
            let (shape, ways) = ([[1, 1, 3][rng.usize(..3)], m, k, n], [rng.u8(..4), rng.u8(..4)]);
            [check::<f32, f32>, check::<f64, f64>, check::<f16, f32>][seed as usize % 3](
                &device, shape, ways,
            );
        }
    }
}

#[test]
fn large_long_and_tiny_products() {
    for device in devices() {
        check::<f32, f32>(&device, [1, 9, 5000, 12], [1, 0]);
        check::<i32, i32>(&device, [500, 3, 4, 2], [0, 1]);
        check::<f32, f32>(&device, [1, 300, 2001, 1], [1, 2]);
        if is_quick(&device) {
            check::<f64, f64>(&device, [2, 13, 2111, 2051], [1, 2]);
            check::<Complex<f32>, Complex<f32>>(&device, [1, 9, 401, 515], [3, 0]);
        }
        for ways in [[0, 0], [0, 1], [1, 0], [1, 1]].into_iter().filter(|_| is_quick(&device)) {
            check::<f32, f32>(&device, [1, 515, 513, 517], ways);
            check::<f32, f32>(&device, [1, 32, 1024, 8192], ways);
            check::<f64, f64>(&device, [2, 384, 200, 514], ways);
            check::<f16, f32>(&device, [1, 264, 1000, 512], ways);
            check::<bf16, f32>(&device, [1, 65, 4001, 67], ways);
        }
    }
}

/// Products of this size take the largest tiles of a GPU's tensor cores. The sums are exact in `f32`, so the portable
/// product of singles, which the tests above compare with plain loops, must give the same.
#[test]
fn large_products_on_tensor_cores() {
    fn check<T: Number>(device: &Device, [batch, m, k, n]: [usize; 4], way: usize) {
        let mut rng = ndfuse::Rng::seed(way as u64);
        let mut matrices = |rows, cols, is_transposed: bool| {
            let shape = if is_transposed { (batch, cols, rows) } else { (batch, rows, cols) };
            let stored = on(device, rng.integers(shape, -3, 4i32)).cast::<T>().eval().unwrap();
            if is_transposed { stored.permuted_axes([0, 2, 1]) } else { stored }
        };
        let (a, b, c) = (matrices(m, k, way & 1 != 0), matrices(k, n, way & 2 != 0), matrices(m, n, false));
        let want =
            a.cast::<f32>().eval().unwrap().dot(&b.cast::<f32>().eval().unwrap()).eval().unwrap().cast::<T>();
        let (got, want) =
            if way < 4 { (a.dot(&b), want) } else { (a.flip(1).dot(&b) + &c, want.flip(1) + &c) };
        let wrong = got.not_equal(&want).count_nonzero().item().unwrap();
        assert_eq!(wrong, 0, "{:?}", (T::DTYPE, [batch, m, k, n], way));
    }
    let shapes = [
        [1, 4096, 512, 4096],
        [1, 2049, 1001, 3075],
        [1, 1300, 1100, 1540],
        [1, 70_001, 520, 64],
        [37, 300, 700, 290],
        [1, 200, 50_001, 264],
        [1, 9000, 33, 8000],
    ];
    for device in opencl_devices().iter().filter(|device| device.is_gpu()) {
        for (number, shape) in shapes.into_iter().enumerate() {
            (0..4).for_each(|layout| check::<f16>(device, shape, layout + (number + layout) % 2 * 4));
            check::<bf16>(device, shape, number);
            check::<f64>(device, shape, 7 - number);
        }
    }
}

#[test]
#[ignore = "it needs a GPU, to add up four billion products for each element"]
fn a_broadcast_inner_axis_beyond_32_bits() {
    const K: usize = (1 << 32) + 3;
    for device in opencl_devices() {
        let ones = |shape: [usize; 2]| vector(&device, &[1i64]).broadcast(shape).unwrap();
        assert_eq!(ones([2, K]).dot(&ones([K, 2])).to_vec().unwrap(), [K as i64; 4]);
    }
}

#[test]
fn a_few_rows_times_a_large_matrix() {
    for device in devices().into_iter().filter(is_quick) {
        for (number, few) in [1, 2, 7, 12, 16, 40].into_iter().enumerate() {
            let (k, many) = [(2200, 520), (264, 1032), (300, 515)][number % 3];
            for check in [check::<f32, f32>, check::<f64, f64>, check::<f16, f32>] {
                check(&device, [1, few, k, many], [0, number as u8 / 3]);
                check(&device, [1, few, k, many], [number as u8 % 2, 1 - number as u8 / 3]);
                check(&device, [2, many, k, few], [number as u8 % 2, 1]);
            }
        }
        check::<f32, f32>(&device, [1, 64, 140_000, 64], [1, 0]);
    }
}

#[test]
fn every_type() {
    for device in devices() {
        let shape = if is_quick(&device) { [1, 530, 37, 500] } else { [1, 9, 37, 12] };
        let usual = [check::<i8, i32>, check::<bf16, f32>, check::<Complex<f32>, Complex<f32>>];
        #[rustfmt::skip]
        let others = [
            check::<u8, u32>, check::<i16, i32>, check::<u16, u32>, check::<i32, i32>, check::<u32, u32>,
            check::<i64, i64>, check::<u64, u64>, check::<Complex<f64>, Complex<f64>>,
        ];
        usual
            .iter()
            .chain(others.iter().filter(|_| is_quick(&device)))
            .for_each(|check| check(&device, shape, [0, 1]));
    }
}

#[test]
fn follows_the_rules_of_matmul() {
    let shape = |a: &[usize], b: &[usize]| {
        checked(|| NdArray::<f32>::ones(a).dot(&NdArray::ones(b)).eval()).map(|c| c.shape().to_vec())
    };
    assert_eq!(shape(&[3], &[3]).unwrap(), [0; 0]);
    assert_eq!(shape(&[3], &[5, 3, 2]).unwrap(), [5, 2]);
    assert_eq!(shape(&[4, 1, 2, 3], &[5, 3, 6]).unwrap(), [4, 5, 2, 6]);
    assert_eq!(shape(&[0, 2, 3], &[3]).unwrap(), [0, 2]);
    assert_eq!(
        shape(&[2, 3], &[2, 3]).unwrap_err().to_string(),
        "dot: shapes [2, 3] and [2, 3] do not fit together"
    );
    assert!(
        shape(&[], &[1]).is_err()
            && shape(&[2, 1, 1], &[3, 1, 1]).is_err()
            && shape(&[1 << 40, 1], &[1, 1 << 40]).is_err()
    );
    for device in devices() {
        let nothing = on(&device, NdArray::<i32>::zeros((2, 0))).dot(&NdArray::zeros((0, 3)));
        assert_eq!((nothing.device(), nothing.to_vec().unwrap()), (device.clone(), vec![0; 6]));
        // The product's output may not take over the memory of its input.
        let mut x = on(&device, array![[1, 2], [0, 3]]);
        x = x.dot(&x);
        x = x.dot(&x) + &x;
        assert_eq!(x.to_vec().unwrap(), [2, 88, 0, 90]);
    }
}

#[test]
fn elementwise_work_joins_the_kernel() {
    isolated(|| {
        for device in opencl_devices() {
            let (a, bias) =
                (small_numbers::<f32>(&[20, 24], 1), NdArray::range(0.0, 20.0, 1.0).eval().unwrap());
            let (here, there) = (upload(&Device::host(), &a), upload(&device, &a));
            let layer = |x: &NdArray<f32>| (x.dot(&x.t()) + bias.flip(0)).maximum(0.0).cast::<i16>();
            let (y, want) = (layer(&there), layer(&here).to_vec().unwrap());
            assert!(y.explain().starts_with("kernel 1 of 1") && y.explain().contains("matrix product"));
            assert_eq!(cost(&device, || assert_eq!(y.to_vec().unwrap(), want)).launches, 1);

            // One that is still held is stored by the same kernel, and so computed only once.
            let product = there.dot(&there.t());
            assert_eq!(
                cost(&device, || ((&product + 1.0).eval().unwrap(), product.eval().unwrap())).launches,
                1
            );
        }
    });
}

/// Products of views that `reshape` has to copy, in a stack of `images` images of `side` x `side`.
fn reshaped_operands<T: Number>(device: &Device, images: usize, side: usize) -> Vec<[NdArray<T>; 2]> {
    let array = |shape: &[usize]| upload(device, &small_numbers::<f32>(shape, 3)).cast::<T>().eval().unwrap();
    let x = array(&[images, side + 2, side + 2, 16]);
    let pixels = images * side * side;
    let columns = |x: &NdArray<T>| x.windows((1, 3, 3, 16)).reshape((pixels, 144)).unwrap();
    let heads = || array(&[3, side, 5, 32]).permuted_axes([0, 2, 1, 3]);
    let repeated =
        array(&[3, 1, side, 32]).broadcast((3, 5, side, 32)).unwrap().reshape((15, side, 32)).unwrap();
    vec![
        [columns(&x), array(&[144, 72])],
        [columns(&x.flip(1)).t(), array(&[pixels, 64])],
        [array(&[2, 65, 144]), columns(&x).t()],
        [heads(), heads().swapped_axes(2, 3)],
        [heads().reshape((15, side, 32)).unwrap(), repeated.swapped_axes(1, 2)],
    ]
}

#[test]
fn a_device_reads_reshaped_views_in_place() {
    fn check<T: Number>(device: &Device, images: usize, side: usize) {
        let operands = || reshaped_operands::<T>(device, images, side);
        for (case, ([a, b], [stored_a, stored_b])) in operands().into_iter().zip(operands()).enumerate() {
            let [stored_a, stored_b] = [stored_a, stored_b].map(|x| x.to_owned().eval().unwrap());
            let (got, want) = (a.dot(&b), stored_a.dot(&stored_b));
            assert!(got.explain().starts_with("kernel 1 of 1"), "{}", got.explain());
            assert!(got.to_vec().unwrap() == want.to_vec().unwrap(), "{:?}", (T::DTYPE, case, side));
        }
    }
    for device in opencl_devices() {
        check::<f32>(&device, 2, 9);
        for (images, side) in [(3, 21), (40, 90)].into_iter().filter(|_| device.is_gpu()) {
            for check in [check::<f32>, check::<f64>, check::<f16>, check::<i16>] {
                check(&device, images, side);
            }
        }
    }
}

#[test]
fn a_convolution_by_windows_agrees_with_the_host() {
    let convolve = |device: &Device, channels: usize, skipped: usize| {
        let x = upload(device, &small_numbers::<f32>(&[2, 11, 12, channels + skipped], 1));
        let w = upload(device, &small_numbers::<f32>(&[9 * channels, 10], 2));
        let padded = x.pad(&[(0, 0), (1, 1), (1, 1), (0, 0)], 0.0).slice(s![.., .., .., skipped..]);
        let windows = padded.windows((1, 3, 3, channels)).slice(s![.., ..;2, ..;2, .., .., .., .., ..]);
        windows.reshape((72, 9 * channels)).unwrap().dot(&w).to_vec().unwrap()
    };
    for device in opencl_devices() {
        // Only the first two can be read in packs.
        for (channels, skipped) in [(8, 0), (8, 40), (3, 0), (8, 1)] {
            assert_eq!(convolve(&device, channels, skipped), convolve(&Device::host(), channels, skipped));
        }
    }
}

/// The sum, over every value of every letter, of the product of the operands' elements.
fn einsum_by_loops(
    inputs: &[&str],
    output: &str,
    arrays: &[ArrayD<i64>],
    len: impl Fn(u8) -> usize,
) -> ArrayD<i64> {
    let mut result = ArrayD::zeros(output.bytes().map(&len).collect::<Vec<_>>());
    for index in ndarray::indices(
        (b'a'..=b'e')
            .map(|letter| if inputs.concat().contains(letter as char) { len(letter) } else { 1 })
            .collect::<Vec<_>>(),
    ) {
        let at = |letters: &str| {
            letters.bytes().map(|letter| index[usize::from(letter - b'a')]).collect::<Vec<_>>()
        };
        result[&at(output)[..]] +=
            inputs.iter().zip(arrays).map(|(letters, array)| array[&at(letters)[..]]).product::<i64>();
    }
    result
}

#[test]
fn random_einsums() {
    for device in devices() {
        for seed in seeds(if device.is_host() { 300 } else { 3 }) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let lens = [(); 5].map(|()| [0, 1, 2, 2, 3, 3, 4, 5, 5, 9][rng.usize(..10)]);
            let len = |letter: u8| lens[usize::from(letter - b'a')];
            let inputs: Vec<String> = (0..rng.usize(1..5))
                .map(|_| (0..rng.usize(..4)).map(|_| rng.char('a'..='e')).collect())
                .collect();
            let mut letters: Vec<char> =
                ('a'..='e').filter(|&letter| inputs.concat().contains(letter) && rng.bool()).collect();
            rng.shuffle(&mut letters);
            let (inputs, output) =
                (inputs.iter().map(String::as_str).collect::<Vec<_>>(), String::from_iter(letters));
            let arrays: Vec<_> = inputs
                .iter()
                .map(|letters| small_numbers(&letters.bytes().map(len).collect::<Vec<_>>(), rng.u64(..)))
                .collect();
            let spec = format!("{} -> {output}", inputs.join(", "));
            let got = einsum(&spec, &arrays.iter().map(|array| upload(&device, array)).collect::<Vec<_>>())
                .unwrap();
            assert_matches(&got, &einsum_by_loops(&inputs, &output, &arrays, len), spec);
        }
    }
}

#[test]
fn einsum_notation_order_and_errors() {
    let [a, b] =
        [&[2, 1, 3, 4][..], &[5, 4, 2]].map(|shape| upload(&Device::host(), &small_numbers::<i32>(shape, 1)));
    assert_eq!(einsum("...ij,...jk", &[&a, &b]).unwrap(), a.dot(&b));
    assert_eq!(einsum("cBa", &[&b]).unwrap(), b.permuted_axes([1, 2, 0]));
    assert_eq!(einsum("i,i", &[array![2], array![1, 2, 3]]).unwrap().item().unwrap(), 12);
    let thousandth = array![f16::from_f32(1.0 / 1024.0)];
    assert_eq!(
        einsum("ij,k->", &[&NdArray::ones((512, 256)), &thousandth]).unwrap().item().unwrap().to_f32(),
        128.0
    );
    // From left to right, this would store 10¹² elements.
    let (tall, vector) = (NdArray::<f64>::ones((1_000_000, 2)), NdArray::<f64>::ones(1_000_000));
    assert_eq!(einsum("ij,kj,k->i", &[&tall, &tall, &vector]).unwrap().get(7).unwrap(), 2e6);
    let cases = [
        ("ij", "does not name"),
        ("ijk,k", "2 operands"),
        ("iij", "differ"),
        ("ijk->l", "'l'"),
        ("i1k", "'1'"),
        ("...k->k", "`...`"),
    ];
    for (spec, hint) in cases {
        assert!(einsum(spec, &[&b]).unwrap_err().to_string().contains(hint), "{spec}");
    }
}
