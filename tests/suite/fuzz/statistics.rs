//! The steps of random programs that select, mask, group, slide and join.

use fastrand::Rng;
use ndarray::{Array1, ArrayD, Axis as Ax};
use ndfuse::{DType, NdArray, Padding, stack};

use super::any::{Any, with};
use super::elementwise::tamed;
use super::plain::Value::{self, Real, Whole};
use super::plain::{Class, Plain, class};
use super::steps::{Action, MAX_LEN, Made, build};

/// Each type that a step takes is compiled, so these take one of each kind and size.
const DTYPES: [DType; 6] = [DType::I8, DType::I32, DType::U64, DType::F16, DType::F32, DType::F64];

/// Replaces each lane along `axis` by `len` values.
fn by_lanes(
    x: &ArrayD<Value>,
    axis: usize,
    len: usize,
    work: impl Fn(&[Value]) -> Vec<Value>,
) -> ArrayD<Value> {
    let mut result =
        ArrayD::from_elem([&x.shape()[..axis], &[len], &x.shape()[axis + 1..]].concat(), Whole(0));
    for (mut to, from) in result.lanes_mut(Ax(axis)).into_iter().zip(x.lanes(Ax(axis))) {
        to.assign(&Array1::from(work(&from.to_vec())));
    }
    result
}

fn sum<'a>(values: impl IntoIterator<Item = &'a Value>) -> Value {
    values.into_iter().fold(Whole(0), |sum, &x| sum.plus_product(x, Whole(1)))
}

/// The largest value, or for none what ndfuse gives.
fn largest<'a>(values: impl IntoIterator<Item = &'a Value>, dtype: DType) -> Value {
    let none = Real(if class(dtype) == Class::Float { f64::NAN } else { f64::NEG_INFINITY });
    values.into_iter().copied().max_by(|a, b| a.order(*b)).unwrap_or(none)
}

pub fn step(rng: &mut Rng, a: &Plain, axis: usize, shift: usize) -> Option<Made> {
    let (dtype, shape) = (a.dtype, a.values.shape().to_vec());
    let len = Some(shape[axis]).filter(|&len| len > 0 && DTYPES.contains(&dtype))?;
    let ((tame_text, tame), is_float) = (tamed(dtype), class(dtype) == Class::Float);
    let (x, tamed) = (&a.values, a.values.mapv(tame));
    let size = 1 + (rng.usize(..len.min(300)) + shift) % len;
    let labels: Vec<i64> = (0..len).map(|_| rng.i64(0..size as i64)).collect();
    let (made_labels, members) = (NdArray::from_vec(labels.clone()), |lane: &[Value]| {
        let mut members = vec![Vec::new(); size];
        labels.iter().zip(lane).for_each(|(&label, &x)| members[label as usize].push(x));
        members
    });
    macro_rules! engine {
        ($kinds:tt, $input:ident, |$a:ident| $body:expr) => {
            Box::new(move |a: Any, _, _: &_| with!($kinds $a = engine!($input a) => Any::from($body))) as Action
        };
        ($input:ident, |$a:ident| $body:expr) => { engine!({I8 I32 U64 F16 F32 F64}, $input, |$a| $body) };
        (plain $a:ident) => { $a };
        (tamed $a:ident) => { $a.formula(tame_text, &$a) };
    }

    let (text, result, values, action) = match rng.u8(..12) {
        kind @ 0..2 => {
            let top = |lane: &[Value]| {
                let mut order: Vec<usize> = (0..len).collect();
                order.sort_by(|&i, &j| lane[j].order(lane[i]));
                order[..size].iter().map(|&at| if kind == 0 { lane[at] } else { Whole(at as i128) }).collect()
            };
            let (result, action) = match kind {
                0 => (dtype, engine!(plain, |a| a.top_k(axis, size).0)),
                _ => (DType::I64, engine!(plain, |a| a.top_k(axis, size).1)),
            };
            ("top_k", result, by_lanes(x, axis, size, top), action)
        }
        2 if is_float => {
            let median = |lane: &[Value]| {
                let mut kept: Vec<f64> = lane.iter().map(|x| x.real()).filter(|&x| x != 1.0).collect();
                kept.sort_by(f64::total_cmp);
                vec![Real(
                    kept.len()
                        .checked_sub(1)
                        .map_or(f64::NAN, |last| (kept[last / 2] + kept[last.div_ceil(2)]) / 2.0),
                )]
            };
            let action = engine!({F16 F32 F64}, tamed, |a| a.masked(&a.not_equal(NdArray::ones(()))).median_axis(axis).insert_axis(axis));
            ("masked median", dtype, by_lanes(&tamed, axis, 1, median), action)
        }
        3 => {
            let is_counted = |x: Value| x.order(Whole(2)).is_lt();
            let best = |lane: &[Value]| {
                let counted = (0..len).rev().filter(|&at| is_counted(lane[at]));
                vec![Whole(counted.max_by(|&i, &j| lane[i].order(lane[j])).map_or(-1, |at| at as i128))]
            };
            let action = engine!(plain, |a| a
                .masked(&a.less(NdArray::scalar(2).cast()))
                .argmax_axis(axis)
                .insert_axis(axis));
            ("masked argmax", DType::I64, by_lanes(x, axis, 1, best), action)
        }
        4 => {
            let sums = by_lanes(&tamed, axis, size, |lane| members(lane).iter().map(sum).collect());
            ("grouped sum", dtype, sums, engine!(tamed, |a| a.grouped(axis, &made_labels, size).sum()))
        }
        5 => {
            let most = by_lanes(&tamed, axis, size, |lane| {
                members(lane).iter().map(|own| largest(own, dtype)).collect()
            });
            ("grouped max", dtype, most, engine!(tamed, |a| a.grouped(axis, &made_labels, size).max()))
        }
        6 if x.len() * size <= 20 * MAX_LEN => {
            let sums = by_lanes(&tamed, axis, len - size + 1, |lane| lane.windows(size).map(sum).collect());
            ("rolling sum", dtype, sums, engine!(tamed, |a| a.rolling(axis, size).sum()))
        }
        7 if x.len() * size <= 20 * MAX_LEN => {
            let most = by_lanes(&tamed, axis, len - size + 1, |lane| {
                lane.windows(size).map(|own| largest(own, dtype)).collect()
            });
            ("rolling max", dtype, most, engine!(tamed, |a| a.rolling(axis, size).max()))
        }
        8 => {
            let edges = if rng.bool() { [0.0, 1.0, 2.0, 3.0] } else { [0.0, 1.0, 1.0, 4.0] };
            let is_in =
                |x: f64, bin: usize| edges[bin] <= x && (x < edges[bin + 1] || (bin == 2 && x == edges[3]));
            let counts =
                build(&[3], |bin| Whole(x.iter().filter(|x| is_in(x.real(), bin[0])).count() as i128));
            (
                "histogram",
                DType::I64,
                counts,
                engine!(plain, |a| a.histogram(&NdArray::from_vec(edges.to_vec()).cast())),
            )
        }
        9 => {
            let padding =
                [Padding::Edge, Padding::Reflect, Padding::Symmetric, Padding::Wrap][rng.usize(..4)];
            let (before, last) = (rng.usize(..9) as isize, len as isize - 1);
            let source = |mut at: isize| loop {
                at = match padding {
                    _ if (0..=last).contains(&at) => return at as usize,
                    Padding::Reflect if last > 0 => {
                        if at < 0 {
                            -at
                        } else {
                            2 * last - at
                        }
                    }
                    Padding::Symmetric => {
                        if at < 0 {
                            -1 - at
                        } else {
                            2 * last + 1 - at
                        }
                    }
                    Padding::Wrap => at.rem_euclid(last + 1),
                    _ => at.clamp(0, last),
                }
            };
            let padded = by_lanes(x, axis, len + before as usize + size, |lane| {
                (-before..(len + size) as isize).map(|at| lane[source(at)]).collect()
            });
            let widths: Vec<_> =
                (0..shape.len()).map(|k| if k == axis { (before as usize, size) } else { (0, 0) }).collect();
            ("pad_with", dtype, padded, engine!(plain, |a| a.pad_with(&widths, padding)))
        }
        10 if shape.len() < 5 => {
            let (mut flipped, at) = (x.view(), rng.usize(..=shape.len()));
            flipped.invert_axis(Ax(axis));
            let stacked = ndarray::stack(Ax(at), &[x.view(), flipped, x.view()]).ok()?;
            ("stack", dtype, stacked, engine!(plain, |a| stack(at, &[&a, &a.flip(axis), &a]).unwrap()))
        }
        11 => {
            let kept: Vec<Value> = x.iter().copied().filter(|x| x.real() > 0.0).collect();
            let action = engine!(plain, |a| a.filter(&a.greater(NdArray::zeros(()))).unwrap());
            ("filter", dtype, Array1::from(kept).into_dyn(), action)
        }
        _ => return None,
    };
    Some((format!("{text} of {size} along {axis}"), Plain::new(result, values.view()), action))
}
