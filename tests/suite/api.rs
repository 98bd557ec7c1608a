//! Small cases: constructors, views, printing, and the spellings that must keep compiling.

use ndarray::ArrayD;
use ndfuse::prelude::*;
use ndfuse::{Complex, Float, Number, SliceElem, f16};

use crate::support::*;

#[test]
fn the_readme_example_is_right_on_every_device() {
    for device in devices() {
        let x = on(&device, array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
        let y = (x.flip(1) * 2.0 + x.row(0)).mapv(|v| v * v);
        assert_eq!(y.sum_axis(1).to_vec().unwrap(), [110.0, 434.0]);
    }
}

#[test]
fn views_follow_logical_order() {
    for device in devices() {
        let m = on(&device, array![[1, 2, 3], [4, 5, 6]]);
        assert_eq!(on(&device, array![1, 2, 3, 4]).slice(s![..;-1]) * 3 + 1, array![13, 10, 7, 4]);
        assert_eq!(m.t().reshape(6).unwrap(), array![1, 4, 2, 5, 3, 6]);
        assert_eq!(on(&device, array![10, 20, 30]).slice(s![2..]).item().unwrap(), 30);
        assert_eq!((&m * 2).diag(), array![2, 10]);
        assert_eq!((m.t() + 0).windows((2, 2)).index_axis(0, 1), array![[[2, 5], [3, 6]]]);
        assert_eq!(m.slice(s![1, ..=-2;-1, NewAxis]), array![[5], [4]]);
        assert_eq!(m.slice(&[SliceElem::from(..).step(i64::MIN)]), array![[4, 5, 6]]);
    }
}

#[test]
fn empty_and_zero_dimensional_arrays() {
    for device in devices() {
        let empty = on(&device, NdArray::<f32>::zeros((0, 3))) * 2.0 + array![1.0, 2.0, 3.0];
        assert_eq!((empty.eval().unwrap().shape(), empty.device()), (&[0, 3][..], device.clone()));
        assert_eq!(empty.t().flip(0).flip(1).row(2).to_host().unwrap().into_vec().unwrap(), [0f32; 0]);
        assert_eq!(vector::<u8>(&device, &[]).windows(0).shape(), [1, 0]);
        assert_eq!(vector(&device, &[1, 2]).slice(s![2..1]).mapv_host(|x| x).unwrap(), array![]);
        let scalar = on(&device, NdArray::scalar(2.0)).sqrt().powi(2).round();
        assert_eq!((scalar.shape(), scalar.item().unwrap(), scalar[[]]), (&[][..], 2.0, 2.0));
    }
}

#[test]
fn generated_arrays() {
    for device in devices() {
        assert_eq!(on(&device, NdArray::eye(3)).slice(s![1..]), array![[0u8, 1, 0], [0, 0, 1]]);
        assert_eq!(on(&device, NdArray::range(-100i8, 127, 100)), array![-100, 0, 100]);
        assert_eq!(on(&device, NdArray::linspace(0.1f32, 0.7, 7)).slice(s![..;6]), array![0.1, 0.7]);
        assert_eq!(
            on(&device, NdArray::range(0, i64::MAX, 1)).slice(s![-2..]),
            array![i64::MAX - 2, i64::MAX - 1]
        );
    }
    assert_eq!(NdArray::range(0.0f32, 0.3, 0.1).len(), 3);
    assert_eq!(NdArray::range(-1e308, 1e308, 1e308), array![-1e308, 0.0]);
    assert_eq!(NdArray::range(-3e38f32, 3e38, 2.5e38).len(), 3);
    assert_eq!(NdArray::range(1.0, 0.0, 0.5).len(), 0);
    assert_eq!(NdArray::linspace(3.0, 9.0, 1), array![3.0]);
    assert_eq!(NdArray::linspace(f16::ZERO, f16::ONE, 100_001).get(50_000).unwrap(), f16::from_f32(0.5));
    assert_eq!(NdArray::from_shape_fn(vec![2, 1], |index| index[0] as u8), array![[0], [1]]);
    assert_eq!((1..4).collect::<NdArray<i32>>(), NdArray::from_shape_fn([3], |[i]| i as i32 + 1));
}

#[test]
fn printing_matches_ndarray() {
    let shapes: [&[usize]; 10] =
        [&[], &[3], &[0, 3], &[2, 3], &[2, 2, 2], &[499], &[500], &[12, 50], &[7, 11, 12], &[2, 7, 3, 20]];
    for shape in shapes {
        let model: ArrayD<f32> = counting(shape).mapv(|v| v as f32 / 4.0).reversed_axes();
        let array = upload(&Device::host(), &model.t().to_owned()).t();
        assert_eq!(
            format!("{array} {array:6.1} {array:#} {array:e}"),
            format!("{model} {model:6.1} {model:#} {model:e}")
        );
    }
    assert_eq!(format!("{:?}", array![1.0f32]), "[1.0], shape=[1], strides=[1], dtype=f32, device=host");
}

#[test]
fn generic_code_and_literals_need_no_annotations() {
    fn blend<T: Number>(a: &NdArray<T>, b: &NdArray<T>, weight: T) -> NdArray<T> {
        weight * a + (T::one() - weight) * b.mapv(|v| T::lit(2.0) * v / T::lit(2.0))
    }
    fn gelu<T: Float>(x: &NdArray<T>) -> NdArray<T> {
        x.mapv(|v| T::lit(0.5) * v * ((v / T::SQRT_2()).erf() + T::one()))
    }
    fn is_shareable<T: Send + Sync + 'static>(_: &T) {}

    let x: NdArray<f32> = array![0.0, 8.0];
    assert_eq!(blend(&x, &gelu(&x), 0.25), x);
    assert_eq!((1.0 - 2.0 * &x).abs().clamp(2.0, 9.0).to_vec().unwrap(), [2.0, 9.0]);
    assert_eq!(x.greater(1.0).if_else(&x, -1.0), array![-1.0, 8.0]);
    let mut z = x.cast::<Complex<f32>>() * Complex::i() + 1.0;
    z *= 2.0;
    assert_eq!((0.5 * z.conj()).mapv(|z| (z - 1.0).abs()), x);
    is_shareable(&(x, Device::host(), ndfuse::array![1].item().map(drop)));
}

#[test]
fn devices_are_found_by_name() {
    for (number, device) in Device::all().iter().skip(1).enumerate() {
        assert_eq!(&Device::find(&format!("OpenCL:{number}")).unwrap(), device);
        assert_eq!(Device::find(&device.name()[1..].to_uppercase()).unwrap().name(), device.name());
    }
    assert!(matches!(Device::find("opencl:99"), Err(ndfuse::Error::NoDevice { .. })));
    assert!(
        Device::best().is_gpu() || Device::best().is_host() || std::env::var_os("NDFUSE_DEVICE").is_some()
    );
}
