//! The steps of random programs, each written twice: for the reference, and for ndfuse.

use fastrand::Rng;
use ndarray::{ArrayD, ArrayViewD, Axis as Ax, Dimension, Slice};
use ndfuse::{Complex, DType, Device, Mode, NdArray, SliceElem, broadcast_shapes, concatenate};

use super::any::{Any, DTYPES, with};
use super::elementwise::{pick, tamed};
use super::plain::Value::{self, Pair, Whole};
use super::plain::{Class, Plain, class};

/// Lengths around those of packs, chunks, tiles and work-groups.
const LENS: [usize; 20] = [0, 1, 1, 2, 2, 3, 3, 4, 5, 8, 16, 17, 31, 64, 65, 100, 256, 300, 1025, 9000];
pub const MAX_LEN: usize = 70_000;

/// Makes a variable from one, which it may write to, and another.
pub type Action = Box<dyn Fn(Any, Any, &Device) -> Any>;

pub type Made = (String, Plain, Action);

pub fn random_shape(rng: &mut Rng) -> Vec<usize> {
    let shape =
        |rng: &mut Rng| (0..rng.usize(..5)).map(|_| LENS[rng.usize(..LENS.len())]).collect::<Vec<_>>();
    std::iter::repeat_with(|| shape(rng))
        .find(|shape| shape.iter().map(|&len| len.max(1)).product::<usize>() <= MAX_LEN)
        .unwrap()
}

fn random_dtype(rng: &mut Rng) -> DType {
    if rng.u8(..3) == 0 { DType::F32 } else { DTYPES[rng.usize(..DTYPES.len())] }
}

fn random_plain(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Plain {
    let rare = [f64::NAN, f64::INFINITY, -0.0, 1e-40, 3e9, -65504.0, -1e19];
    let mut part =
        || if rng.u16(..200) == 0 { rare[rng.usize(..rare.len())] } else { f64::from(rng.i8(-40..40)) / 8.0 };
    Plain::new(dtype, ArrayD::from_shape_simple_fn(shape, || Pair(Complex::new(part(), part()))).view())
}

/// An array stored on the device, one left on the host, or a generated one.
pub fn source(rng: &mut Rng, shape: Vec<usize>) -> Made {
    let (dtype, kind, len) = (random_dtype(rng), rng.u8(..6), shape.iter().product::<usize>());
    let text = format!("source {kind} of {dtype}, {shape:?}");
    if kind == 0 {
        let values = ArrayD::from_shape_vec(&shape[..], (0..len as i128).map(Whole).collect()).unwrap();
        let range = move |_, _, device: &Device| {
            Any::from(NdArray::range(0, len as i32, 1).reshape(&shape).unwrap().to_device(device).unwrap())
                .cast(dtype)
        };
        return (text, Plain::new(dtype, values.view()), Box::new(range));
    }
    let plain = random_plain(rng, dtype, &shape);
    let copy = plain.clone();
    let host = Device::host();
    (
        text,
        plain,
        Box::new(
            move |_, _, device| with!(any a = Any::of(&copy) => a.to_device(if kind == 1 { &host } else { device }).unwrap().into()),
        ),
    )
}

/// An array of `shape` whose elements are `element` of their indices.
pub fn build(shape: &[usize], mut element: impl FnMut(&mut [usize]) -> Value) -> ArrayD<Value> {
    ArrayD::from_shape_fn(shape, |mut index| element(index.slice_mut()))
}

/// `shift` changes its offsets and scalars, and nothing else.
pub fn step(rng: &mut Rng, a: &Plain, b: &Plain, shift: usize) -> Option<Made> {
    let (x, dtype, shape) = (&a.values, a.dtype, a.values.shape().to_vec());
    let (is_number, is_real) = (dtype != DType::Bool, matches!(class(dtype), Class::Integer | Class::Float));
    let made = |text: String, dtype, values: ArrayViewD<'_, Value>, action: Action| {
        Some((text, Plain::new(dtype, values), action))
    };
    match rng.u8(..12) {
        0 => {
            let like = if rng.bool() {
                shape.iter().map(|&len| if rng.u8(..4) == 0 { 1 } else { len }).collect()
            } else {
                random_shape(rng)
            };
            return Some(source(rng, like));
        }
        1 => {
            let to = random_dtype(rng);
            return made(format!("a as {to}"), to, x.view(), Box::new(move |a, _, _| a.cast(to)));
        }
        2..=4 => {
            // Repeats make code of every length.
            let ((text, meaning), both) =
                (pick(rng, dtype), broadcast_shapes(&shape, b.values.shape()).ok()?);
            let times = if rng.u8(..8) == 0 && x.len() < 10_000 { rng.usize(2..40) } else { 1 };
            let (mut values, others) = (x.broadcast(&both[..])?.to_owned(), b.values.broadcast(&both[..])?);
            (0..times).for_each(|_| {
                values.zip_mut_with(&others, |a, b| *a = meaning(*a, b.cast(dtype)).cast(dtype))
            });
            let label = format!("{text}, {times} times");
            let widen = move |a: Any| with!(any a = a => Any::from(a.broadcast(&both).unwrap()));
            return made(
                label,
                dtype,
                values.view(),
                Box::new(move |a, b, _| (0..times).fold(widen(a), |a, _| a.formula(&text, &b))),
            );
        }
        _ if shape.is_empty() => {
            return made(
                "a[None]".into(),
                dtype,
                x.view().insert_axis(Ax(0)),
                Box::new(|a, _, _| with!(any a = a => a.insert_axis(0).into())),
            );
        }
        _ => {}
    }

    let (axis, other) = (rng.usize(..shape.len()), rng.usize(..shape.len()));
    let len = shape[axis];
    let resized = |len: usize| [&shape[..axis], &[len], &shape[axis + 1..]].concat();
    let start = if rng.bool() { rng.usize(..=len.min(3)) } else { rng.usize(..=len) };
    let start = (start + shift) % (len + 1);
    let (end, stride) = (len - rng.usize(..=(len - start).min(2)), [1, 1, -1, 2, -3][rng.usize(..5)]);
    // Only a whole flip keeps packs aligned.
    let (start, end, stride) = if rng.u8(..3) == 0 { (0, len, -1) } else { (start, end, stride) };
    let (range, mut slice) = (Slice::from(start..end).step_by(stride), vec![SliceElem::from(..); axis]);
    slice.push(SliceElem::from(start..end).step(stride));
    let indices: Vec<i64> = if len > 0 {
        (0..LENS[rng.usize(..17)]).map(|_| rng.i64(0..len as i64)).collect()
    } else {
        Vec::new()
    };
    let (tame_text, tame) = tamed(dtype);
    let (tamed, tame_any) = (|| x.mapv(tame), move |a: Any| a.formula(tame_text, &a));
    let (zero, one) = (Whole(0), Whole(1));
    let along = |text: &str| format!("{text} along {axis}");
    macro_rules! engine {
        ($kind:ident, |$a:ident| $body:expr) => { Box::new(move |a, _, _| with!($kind $a = a => $body.into())) };
        (tamed, $kind:ident, |$a:ident| $body:expr) => { Box::new(move |a, _, _| with!($kind $a = tame_any(a) => $body.into())) };
    }

    match rng.u8(..34) {
        // Two variables seldom have shapes that let one kernel take a part of one and reduce the other.
        32.. if is_number => {
            const TERMS: usize = 100;
            let kept = if rng.bool() { len } else { start };
            let (rows, head) = ([&resized(kept)[..], &[TERMS]].concat(), Slice::from(..kept));
            slice[axis] = SliceElem::from(..kept);
            made(
                along(&format!("the first {kept}, plus sums of ones,")),
                dtype,
                tamed().slice_axis(Ax(axis), head).mapv(|x| x.plus_product(Whole(TERMS as i128), one)).view(),
                engine!(tamed, number, |a| a.slice(&slice) + NdArray::ones(&rows).sum_axis(-1)),
            )
        }
        24.. => super::statistics::step(rng, a, axis, shift),
        0 | 1 => made(
            along(&format!("{range:?}")),
            dtype,
            x.slice_axis(Ax(axis), range),
            engine!(any, |a| a.slice(&slice)),
        ),
        2 | 3 => {
            let mut swapped = x.view();
            swapped.swap_axes(axis, other);
            made(
                along(&format!("swap with {other}")),
                dtype,
                swapped,
                engine!(any, |a| a.swapped_axes(axis, other)),
            )
        }
        4 if shape.len() < 5 => {
            let wider = [&shape[..axis], &[LENS[rng.usize(..15)]], &shape[axis..]].concat();
            let values = x.view().insert_axis(Ax(axis));
            let values = values.broadcast(&wider[..]).filter(|values| values.len() <= MAX_LEN)?;
            made(
                format!("broadcast to {wider:?}"),
                dtype,
                values,
                engine!(any, |a| a.insert_axis(axis).broadcast(&wider).unwrap()),
            )
        }
        5 => {
            let factor = (1..=rng.usize(1..70)).rev().find(|&factor| x.len().is_multiple_of(factor))?;
            let new = if rng.bool() { [factor, x.len() / factor] } else { [x.len() / factor, factor] };
            made(
                format!("reshape to {new:?}"),
                dtype,
                x.to_shape(&new[..]).ok()?.view(),
                engine!(any, |a| a.reshape(new).unwrap()),
            )
        }
        6..=8 if is_number => {
            let axes =
                if axis == other || rng.bool() { vec![axis] } else { vec![axis.max(other), axis.min(other)] };
            let sum = |values: ArrayD<Value>, &axis: &usize| {
                values.fold_axis(Ax(axis), zero, |sum, &x| sum.plus_product(x, one))
            };
            let values = axes.iter().fold(tamed(), sum);
            let kept: Vec<usize> =
                (0..shape.len()).map(|k| if axes.contains(&k) { 1 } else { shape[k] }).collect();
            let values = values.to_shape(&kept[..]).ok()?;
            made(
                format!("sum over {axes:?}"),
                dtype,
                values.view(),
                engine!(tamed, number, |a| a.sum_axis(&axes).reshape(&kept).unwrap()),
            )
        }
        9 | 10 if is_real && len > 0 => {
            let best = |lane: ndarray::ArrayView1<'_, Value>| {
                (0..len).rev().max_by(|&i, &j| lane[i].order(lane[j])).unwrap()
            };
            if rng.bool() {
                return made(
                    along("argmax"),
                    DType::I64,
                    x.map_axis(Ax(axis), |lane| Whole(best(lane) as i128)).view(),
                    engine!(real, |a| a.argmax_axis(axis)),
                );
            }
            // Adding zero hides which of two equal zeros won.
            let values =
                x.map_axis(Ax(axis), |lane| zero.plus_product(lane[best(lane)], one)).insert_axis(Ax(axis));
            let action =
                move |a, _, _: &Device| with!(real a = a => Any::from(a.max_axis(axis).insert_axis(axis)));
            made(
                along("max"),
                dtype,
                values.view(),
                Box::new(move |a, b: Any, device| action(a, (), device).formula("a + 0", &b)),
            )
        }
        11 | 12 if is_number => {
            let mut values = tamed();
            values.accumulate_axis_inplace(Ax(axis), |&before, x| *x = before.plus_product(*x, one));
            made(along("cumsum"), dtype, values.view(), engine!(tamed, number, |a| a.cumsum(axis)))
        }
        13 | 14 => {
            // The source overlaps the target, unless it is a constant.
            let (mut values, from) = (x.clone(), Slice::from(0..end - start).step_by(-stride));
            let (mut source, is_fill) = (slice.clone(), rng.u8(..3) == 0);
            source[axis] = SliceElem::from(0..end - start).step(-stride);
            values
                .slice_axis_mut(Ax(axis), range)
                .zip_mut_with(&x.slice_axis(Ax(axis), from), |to, &from| {
                    *to = if is_fill { Whole(shift as i128) } else { from }
                });
            made(
                along(&format!("write {range:?}, fill: {is_fill}")),
                dtype,
                values.view(),
                Box::new(move |a, b, _| {
                    drop(b);
                    with!(any a = a => {
                        let (value, mut a) = (if is_fill { NdArray::scalar(shift as u8).cast() } else { a.slice(&source) }, a);
                        a.slice_mut(&slice).assign(value);
                        a.into()
                    })
                }),
            )
        }
        15 if indices.len() * (x.len() / len.max(1)) <= MAX_LEN => {
            let values = x.select(Ax(axis), &indices.iter().map(|&index| index as usize).collect::<Vec<_>>());
            made(
                along(&format!("select {}", indices.len())),
                dtype,
                values.view(),
                engine!(any, |a| a.select(axis, &indices.clone().into())),
            )
        }
        16 => {
            let values = build(&shape, |index| {
                index[axis] = (index[axis] + len - start) % len;
                x[&*index]
            });
            made(
                along(&format!("roll by {start}")),
                dtype,
                values.view(),
                engine!(any, |a| a.roll(axis, start)),
            )
        }
        17 => {
            let widths: Vec<_> = (0..shape.len()).map(|k| if k == axis { (2, 1) } else { (0, 0) }).collect();
            let values = build(&resized(len + 3), |index| {
                index[axis] = index[axis].wrapping_sub(2);
                *x.get(&*index).unwrap_or(&zero)
            });
            made(along("pad"), dtype, values.view(), engine!(any, |a| a.pad(&widths, Default::default())))
        }
        18 => {
            let values = ndarray::concatenate(Ax(axis), &[x.slice_axis(Ax(axis), range), x.view()]).ok()?;
            made(
                along(&format!("concatenate {range:?}")),
                dtype,
                values.view(),
                engine!(any, |a| concatenate(axis, &[a.slice(&slice), a]).unwrap()),
            )
        }
        19 if is_real => {
            let mut values = x.clone();
            for mut lane in values.lanes_mut(Ax(axis)) {
                let mut sorted = lane.to_vec();
                sorted.sort_by(|a, b| a.order(*b));
                lane.assign(&ndarray::Array1::from(sorted));
            }
            made(along("sorted"), dtype, values.view(), engine!(real, |a| a.sorted(axis)))
        }
        20 if is_number => {
            let mut values = tamed();
            indices.iter().for_each(|&index| {
                values.index_axis_mut(Ax(axis), index as usize).mapv_inplace(|x| x.plus_product(one, one))
            });
            let add: Action =
                engine!(tamed, number, |a| a.scatter_add(axis, &indices.clone().into(), NdArray::ones(())));
            made(along("scatter_add"), dtype, values.view(), add)
        }
        21 | 22 if is_number && shape.len() > 1 => {
            let ([.., rows, inner], last, x) = (&shape[..], shape.len() - 1, tamed()) else { unreachable!() };
            let square = [&shape[..last], &[*rows]].concat();
            if square.iter().product::<usize>() * inner.max(&1) > 4 * MAX_LEN {
                return None;
            }
            let values = build(&square, |index| {
                let (i, j) = (index[last - 1], index[last]);
                let mut at = |row, k| {
                    (index[last - 1], index[last]) = (row, k);
                    x[&*index]
                };
                (0..*inner).fold(zero, |sum, k| sum.plus_product(at(i, k), at(j, k)))
            });
            made(
                "a @ a.mT".into(),
                dtype,
                values.view(),
                // Whether a sum of products starts from zero is open, and shows in a zero's sign.
                engine!(tamed, number, |a| a.dot(&a.swapped_axes(-1, -2)) + NdArray::zeros(())),
            )
        }
        23 if is_number && shape.len() <= 3 => {
            let (x, mask): (_, Vec<usize>) =
                (tamed(), (0..shape.len()).map(|k| if k == axis { 3 } else { 1 }).collect());
            let values = build(&shape, |index| {
                let middle = index[axis];
                (0..3).fold(zero, |sum, k| {
                    index[axis] = (middle + k).wrapping_sub(1);
                    sum.plus_product(*x.get(&*index).unwrap_or(&zero), one)
                })
            });
            made(
                along("correlate"),
                dtype,
                values.view(),
                engine!(tamed, number, |a| a.correlate(&NdArray::ones(&mask), Mode::Same)),
            )
        }
        _ => None,
    }
}
