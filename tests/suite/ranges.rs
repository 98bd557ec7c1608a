//! Reductions of floats whose squares or partial products are out of range, and of infinite ones.

use ndfuse::prelude::*;
use ndfuse::{Complex, bf16};

use crate::support::*;

#[test]
fn a_product_does_not_depend_on_the_order_of_combining() {
    for device in devices() {
        let turns = vector(&device, &[16f32, 1.0 / 16.0].repeat(1000));
        assert_eq!(turns.product().item().unwrap(), 1.0, "{device}");
        assert_eq!(turns.cumprod(0).to_vec().unwrap(), [16.0, 1.0].repeat(1000), "{device}");
        let from_zero = on(&device, NdArray::range(0f32, 90.0, 1.0));
        assert_eq!(from_zero.cumprod(0).to_vec().unwrap(), [0.0; 90], "{device}");
        let columns = turns.reshape((2000, 1)).unwrap().tile((1, 40)).eval().unwrap();
        assert_eq!(columns.product_axis(0).to_vec().unwrap(), [1.0; 40], "{device}");
        assert_eq!(turns.cast::<bf16>().product().item().unwrap(), bf16::ONE, "{device}");

        // So many large exponents that their sum does not fit 32 bits.
        let powers = vector(&device, &[2f64.powi(1000), 2f64.powi(-1000)]);
        assert_eq!(powers.repeat(0, 2_200_000).product().item().unwrap(), 1.0, "{device}");
    }
}

#[test]
fn a_product_keeps_its_special_values() {
    let (inf, tiniest) = (f32::INFINITY, f32::from_bits(1));
    let cases = [
        ([-0.0, 3.0, 1e38, 1e38], -0.0),
        ([0.0, inf, 1.0, 1.0], f32::NAN),
        ([-inf, 1e-38, 1e-38, 1e-38], -inf),
        ([f32::NAN, 0.0, 1.0, 1.0], f32::NAN),
        ([1e38, -1e38, 1e38, 1e38], -inf),
        ([1e-38, 1e-38, 1e-38, 1e-38], 0.0),
        ([f32::MAX, 2.0, 0.25, 2.0], f32::MAX),
        ([-3.0, 7.0, -1.5, 0.375], 11.8125),
        ([tiniest, tiniest, 2f32.powi(127), 2f32.powi(127)], 2f32.powi(-44)),
        ([2f32.powi(-100), 2f32.powi(-49), 3.0, 1.0], 3.0 * tiniest),
    ];
    for device in devices() {
        let rows =
            vector(&device, cases.map(|case| case.0).as_flattened()).reshape((cases.len(), 4)).unwrap();
        let flushes = (vector(&device, &[tiniest]) * 2.0).item().unwrap() == 0.0;
        for ((factors, want), got) in cases.iter().zip(rows.product_axis(1).to_vec().unwrap()) {
            let is_right = got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan());
            let has_subnormal = factors.iter().chain([want]).any(|x| x.is_subnormal());
            assert!(is_right || (flushes && has_subnormal), "{factors:?} gives {got} on {device}");
        }
    }
}

#[test]
fn norms_are_right_at_every_scale() {
    for device in devices() {
        // Powers of two keep 3, 4 and 5 exact.
        let scales: Vec<f32> = (-126..=125).map(|n| 2f32.powi(n)).collect();
        let (scale, sides) = (vector(&device, &scales), array![3.0, -4.0]);
        assert_eq!(scale.outer(&sides).norm_l2_axis(1), &scale * 5.0, "{device}");
        let complex = scale.cast::<Complex<f32>>() * Complex::new(3.0, 4.0);
        assert_eq!(complex.insert_axis(1).norm_l2_axis(1), &scale * 5.0, "{device}");
        let scale = vector(&device, &(-1022..=1021).map(|n| 2f64.powi(n)).collect::<Vec<_>>());
        assert_eq!(scale.outer(&sides.cast()).norm_l2_axis(1), &scale * 5.0, "{device}");

        for (element, want) in
            [(2f32.powi(100), 2f32.powi(108)), (2f32.powi(-100), 2f32.powi(-92)), (0.0, 0.0)]
        {
            assert_eq!(vector(&device, &vec![element; 1 << 16]).norm_l2().item().unwrap(), want, "{device}");
        }
        let norm = |pair: [f32; 2]| vector(&device, &pair).norm_l2().item().unwrap();
        assert!((norm([3e19, 4e19]) / 5e19 - 1.0).abs() < 1e-6, "{device}");
        assert_eq!([norm([1.0, f32::NEG_INFINITY]), norm([3e38, 3e38])], [f32::INFINITY; 2], "{device}");
        assert!(norm([f32::NAN, 1e30]).is_nan(), "{device}");
    }
}

#[test]
fn an_infinity_makes_the_variance_nan_wherever_it_stands() {
    for device in devices() {
        for len in if is_quick(&device) { &[1, 2, 3, 17, 100, 1500][..] } else { &[2, 100] } {
            let infinite = NdArray::<f32>::eye(*len).equal(1.0).if_else(f32::INFINITY, 1.0);
            let x = on(&device, infinite.eval().unwrap());
            for spread in [x.var_axis(0, 0.0), x.std_axis(1, 0.0), x.row(-1).var(0.0), x.row(0).var(0.0)] {
                assert!(spread.iter().unwrap().all(f32::is_nan), "{spread} of {len} on {device}");
            }
        }
    }
}

#[test]
fn a_range_has_its_start_however_long_the_step() {
    assert_eq!(NdArray::range(0.0, 1e-300, 1e300), array![0.0]);
    assert_eq!(NdArray::range(0.0, -1e-300, -1e300), array![0.0]);
    assert!(NdArray::range(0.0, -1e-300, 1e300).is_empty());
}
