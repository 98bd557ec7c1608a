//! Inside `checked`, no shape, axis or index panics, however large, and each error names what was called.

use ndfuse::prelude::*;
use ndfuse::{
    Error, Mode, Padding, Rng, SliceElem, broadcast_arrays, checked, concatenate, einsum, meshgrid, stack,
};

use crate::allocator::{Shortage, short_of};
use crate::support::*;

type Array = NdArray<f32>;

/// A `match` that first notes the text of the case that it takes.
macro_rules! cases {
    ($number:expr, $source:ident; $($(#[$meta:meta])* $pattern:pat => $case:expr,)*) => {
        match $number {
            $($(#[$meta])* $pattern => {
                *$source = stringify!($case);
                $case
            })*
        }
    };
}

/// The cases that are long expressions.
const LONG: std::ops::RangeInclusive<u8> = 51..=68;

fn call(
    number: u8,
    rng: &mut fastrand::Rng,
    a: &Array,
    b: &Array,
    source: &mut &str,
) -> ndfuse::Result<Array> {
    let sizes = [0, 1, 1, 2, 2, 3, 5, 1 << 20, 1 << 31, 1 << 32, 1 << 62, isize::MAX as usize, usize::MAX];
    let indices = [0, 0, 0, 1, 1, -1, -1, 2, -3, 33, 1 << 31, isize::MAX, isize::MIN];
    let shape: Vec<usize> = (0..[0, 1, 2, 2, 3, 32, 33][rng.usize(..7)])
        .map(|k| if k < 3 { sizes[rng.usize(..sizes.len())] } else { 1 })
        .collect();
    let ([i, j, k], n) =
        ([(); 3].map(|()| indices[rng.usize(..indices.len())]), sizes[rng.usize(..sizes.len())]);
    let (slice, mode) = (
        [SliceElem::from(i..j).step(k), SliceElem::from(j)],
        [Mode::Same, Mode::Valid, Mode::Full][rng.usize(..3)],
    );
    let (slice, picks, mut own) = (&slice[..rng.usize(1..3)], b.cast::<i64>(), a.clone());
    Ok(cases! { number, source;
        0..=3 => Array::ones(shape),
        4 => Rng::seed(0).uniform(shape, 0.0, 1.0),
        5 => Array::eye(n) + Array::linspace(0.0, 1.0, n),
        6 => a.reshape(shape)?,
        7 => a.broadcast(shape)?,
        8 => a.windows(shape),
        9 => a.slice(slice),
        10 => a.flip(i).swapped_axes(j, k),
        11 => a.permuted_axes([i, j]),
        12 => a.insert_axis(i),
        13 => a.index_axis(i, j),
        14 => a.t().flatten() + a.diag().sum(),
        15 => a + b,
        16 => a.sum_axis(i),
        17 => a.argmax_axis(i).cast() + a.var_axis([i, j], 1.0),
        18 => a.cumsum(i).softmax(i),
        19 => (own.slice_mut(slice).assign(b), own).1,
        20 => a.select(i, &picks),
        21 => a.take_along_axis(i, &picks),
        22 => a.scatter_add(i, &picks, 1.0),
        23 => a.pad(&[(n, shape.len())], 0.0),
        24 => a.roll(i, j),
        25 => a.repeat(i, n),
        26 => a.tile(shape),
        27 => concatenate(i, &[a, b, a])?,
        28 => stack(i, &[a, a])?,
        29 => a.sorted(i) + a.argsort(i).cast(),
        30 => a.searchsorted(b).cast(),
        31 => a.dot(b),
        32 => a.correlate(b, mode),
        33 => a.tensordot(b, i, j),
        34 => a.vecdot(b),
        35 => a.outer(b),
        36 => a.tril(i).triu(j),
        37 => a.diff(n.min(3), i),
        38 => a.moveaxis(i, j).squeeze(),
        39 => Array::from_diag(a),
        40 => einsum(["...i,...i", "ij,kl", "i...,...j->ij..."][rng.usize(..3)], &[a, b])?,
        41 => meshgrid(&[a, b, a])?.remove(0),
        42 => a.isin(b).cast(),
        #[cfg(feature = "fft")]
        43 => ndfuse::fft::irfft(&ndfuse::fft::rfft(a, i), j, n),
        #[cfg(feature = "fft")]
        44 => ndfuse::fft::fftshift(&ndfuse::fft::fftfreq(n, 1.0), i),
        45 => a.clamp(b, a.t()),
        46 => broadcast_arrays(&[a, b])?.remove(0),
        47 => a.scatter(i, &picks, b),
        48 => a.mean_axis(i) + a.norm_l2_axis(j).cumprod(k),
        49 => a.less(b).if_else(a, b),
        50 => a.count_nonzero_axis(i).cast() + a.std_axis(j, 0.0),
        51 => (a.top_k(i, n).0, a.bottom_k(j, n).1, own).2,
        52 => (a.median_axis([i, j]), a.quantile(0.3), own).2,
        53 => a.quantiles_axis(i, &[0.0, 0.5]),
        54 => (a.masked(&b.is_nan()).std_axis(i, 1.0), a.skip_nan().median_axis(j), own).2,
        55 => (a.skip_nan().argmax_axis(i), a.skip_nan().min(), own).2,
        56 => a.grouped(i, &picks, n).var(1.0),
        57 => (a.grouped(i, &picks, n).max(), picks.bincount(n), own).2,
        58 => (a.rolling(i, n).mean(), a.rolling(j, n).min(), own).2,
        59 => a.histogram_weighted(&array![0.0, 1.0], b),
        60 => (a.cov(1.0), b.corrcoef(), own).2,
        61 => (a.logsumexp(i), a.log_softmax(j), own).2,
        62 => (a.gradient(i, 1.0), a.trapezoid(j, 1.0), own).2,
        63 => a.pad_with(&[(n, shape.len())], [Padding::Reflect, Padding::Symmetric][rng.usize(..2)]),
        64 => a.cross(b),
        65 => a.kron(b),
        66 => a.is_close(b, 0.0, 0.0).cast(),
        67 => a.interp(&array![0.0, 1.0], &array![0.0, 1.0]),
        68 => Rng::seed(0).choice(shape, &array![1]).cast(),
        _ => a.axis_iter(i).next_back().unwrap_or(own),
    })
}

fn operation(error: &Error) -> Option<&str> {
    match error {
        Error::ShapeMismatch { operation, .. }
        | Error::InvalidShape { operation, .. }
        | Error::AxisOutOfRange { operation, .. }
        | Error::IndexOutOfRange { operation, .. }
        | Error::InvalidArgument { operation, .. } => Some(operation),
        _ => None,
    }
}

#[test]
fn no_argument_panics() {
    // Work that piles up is run, and some of these arrays would then fill the machine.
    isolated(|| short_of(Shortage::Each(1 << 24), try_arguments));
}

fn try_arguments() {
    for seed in seeds(30_000) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut a, mut b) = (array![[1.0, 0.0], [0.0, 1.0]], array![0.0, 1.0]);
        let outcome = std::panic::catch_unwind(move || {
            let (mut is_sound, mut was_vast) = (true, false);
            for _ in 0..4 {
                // Work that piles up is started, and on a vast array would never end. So long expressions stand alone.
                let number = rng.u8(..70);
                was_vast |= a.len() > 1 << 20;
                let alone = |array: Array| {
                    if was_vast && LONG.contains(&number) { Array::ones(array.shape()) } else { array }
                };
                (a, b) = (alone(a), alone(b));
                // Failed arrays go on being used, as they would be inside one `checked`.
                let (mut next, mut source) = (None, "");
                let outcome =
                    checked(|| call(number, &mut rng, &a, &b, &mut source).map(|array| next = Some(array)));
                if is_sound && let Some(operation) = outcome.as_ref().err().and_then(operation) {
                    let symbol = if operation == "add" { "+".into() } else { format!("{operation}(") };
                    assert!(source.contains(&symbol), "{source} gives {outcome:?}");
                }
                is_sound &= outcome.is_ok();
                (a, b) = (next.unwrap_or(b), a);
                _ = a.explain();
                a = alone(a);
            }
        });
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

#[test]
fn coarse_floats_neither_reach_the_end_of_a_range_nor_round_sums_early() {
    use ndfuse::f16;
    let half = f16::from_f32;
    let steps = NdArray::range(half(0.0), half(5000.0), half(1.0));
    assert_eq!((steps.len(), steps.max().item().unwrap()), (4998, half(4996.0)));
    assert!(NdArray::range(0f32, 1e8, 1.0).slice(s![-1]).item().unwrap() < 1e8);

    let product =
        ndfuse::einsum("i,i", &[array![half(0.125)], array![half(60000.0), half(60000.0)]]).unwrap();
    assert_eq!(product.item().unwrap(), half(15000.0));

    let matrix = ndfuse::sparse::CsrMatrix::from_triplets((1, 1), &[(0, 0, f16::ONE); 4096]).unwrap();
    assert_eq!(matrix.diag(), array![half(4096.0)]);

    let options = ndfuse::solvers::CgOptions::default().tolerance(1e-2);
    let solution = ndfuse::solvers::cg(&array![[half(1e-5)]], &array![half(1e-3)], &options).unwrap();
    assert!(solution.converged, "{solution:?}");
}
