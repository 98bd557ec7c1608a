//! Each decomposition, at sizes on both sides of each block size and each change of algorithm.

use ndfuse::linalg::*;
use ndfuse::prelude::*;
use ndfuse::{Complex, Inexact, stack};

use super::matrices::*;
use crate::support::*;

/// A batch with a matrix for each spectrum, divided by its scale again wherever it is compared.
struct Trial<T> {
    kind: Kind,
    a: NdArray<T>,
    /// As rounded, and without the scales.
    unscaled: Exact,
    scales: Exact,
    values: Exact,
    side: (usize, f64),
    name: String,
}

impl<T: Inexact> Trial<T> {
    /// `sign` is given each value's place.
    fn new(
        device: &Device,
        shape: [usize; 2],
        spectra: &[Spectrum],
        seeds: [u64; 2],
        sign: fn(usize) -> f64,
    ) -> Self {
        let kind = Kind::of::<T>();
        let values = |&spectrum| {
            kind.values(spectrum, shape[0].min(shape[1]))
                .into_iter()
                .enumerate()
                .map(|(k, x)| x * sign(k))
                .collect()
        };
        let values: Vec<Vec<f64>> = spectra.iter().map(values).collect();
        let matrices: Vec<Exact> =
            values.iter().map(|values| kind.with_values(shape, values, seeds)).collect();
        let scales = Exact::from_shape_fn((spectra.len(), 1, 1), |(k, _, _)| kind.scale(spectra[k]).into());
        let a = (stack(0, &matrices).unwrap() * &scales).cast::<T>().eval().unwrap();
        let (unscaled, name) = (exact(&a) / &scales, format!("{} {shape:?} on {device}", T::DTYPE));
        let values =
            NdArray::from_vec(values.concat()).reshape((spectra.len(), 1, values[0].len())).unwrap().cast();
        Trial {
            kind,
            a: on(device, a),
            side: (shape[0].max(shape[1]), one_norm(&unscaled)),
            unscaled,
            scales,
            values,
            name,
        }
    }

    #[track_caller]
    fn assert_is_a(&self, product: &Exact, what: &str) {
        self.kind.assert_near(product, &self.unscaled, self.side, &format!("{what} of {}", self.name));
    }

    #[track_caller]
    fn assert_orthonormal(&self, q: &Exact, what: &str) {
        self.kind.assert_orthonormal(q, &format!("{what} of {}", self.name));
    }

    /// Asserts that `x` solves systems that are near those with the right-hand sides `b`.
    #[track_caller]
    fn assert_solves(&self, x: &Exact, b: &Exact, what: &str) {
        let x = x * &self.scales;
        let sizes = x.abs().sum_axis(1).insert_axis(1).cast::<Complex<f64>>();
        self.kind.assert_near(
            &(self.unscaled.dot(&x) / &sizes),
            &(b / sizes),
            self.side,
            &format!("{what} of {}", self.name),
        );
    }

    /// Values as rows, without the scales.
    fn rows(&self, values: &NdArray<T::Part>) -> Exact {
        exact(values).insert_axis(1) / &self.scales
    }
}

fn takes_all(device: &Device) -> bool {
    device.is_gpu() || std::env::var_os("NDFUSE_TEST_HUGE").is_some()
}

/// Each size comes with a level. The host takes those from 1 on, and a driver that compiles slowly only those of 2.
fn sizes<S: Copy>(device: &Device, sizes: &[(S, u8)]) -> Vec<S> {
    let least = if takes_all(device) { 0 } else { 2 - u8::from(is_quick(device)) };
    sizes.iter().filter(|size| size.1 >= least).map(|size| size.0).collect()
}

#[rustfmt::skip]
const SIDES: [(usize, u8); 16] = [
    (1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (16, 1), (17, 2), (32, 1), (33, 1), (64, 1),
    (65, 1), (127, 0), (129, 2), (256, 0), (259, 0), (530, 0),
];

#[rustfmt::skip]
const RECTANGLES: [([usize; 2], u8); 14] = [
    ([1, 1], 1), ([5, 1], 1), ([1, 6], 1), ([7, 4], 1), ([16, 16], 1), ([17, 21], 2), ([64, 64], 1),
    ([70, 65], 2), ([129, 300], 0), ([259, 259], 0), ([2047, 3], 1), ([2051, 18], 2), ([40_001, 70], 0),
    ([20, 2100], 1),
];

const REGULAR: [Spectrum; 6] = {
    use Spectrum::*;
    [Even, Graded, Clustered, Repeated, NearOverflow, NearUnderflow]
};

fn factors<T: Inexact>(device: &Device) {
    for n in sizes(device, &SIDES) {
        let general = Trial::<T>::new(device, [n, n], &REGULAR, [1, 2], |_| 1.0);
        let b = general.kind.random(&[n, 3], 3).cast::<T>().eval().unwrap();
        general.assert_solves(&exact(&solve(&general.a, &b).unwrap()), &exact(&b), "solve");
        general.assert_solves(&exact(&inv(&general.a).unwrap()), &Exact::eye(n), "inv");
        let (signs, logs) = slogdet(&general.a).unwrap();
        let expected =
            general.values.ln().sum_axis(2).insert_axis(2) + general.scales.ln() * Complex::from(n as f64);
        let is_near = (exact(&logs).flatten() - expected.flatten()).abs().less(0.01 * n as f64);
        assert!(
            is_near.all().item().unwrap()
                && exact(&signs).abs().is_close(1.0, 1e-5, 0.0).all().item().unwrap()
        );

        let any = Trial::<T>::new(device, [n, n], &SPECTRA, [4, 5], |_| 1.0);
        let lu = Lu::new(&any.a).unwrap();
        let places = lu.permutation().to_host().unwrap().argsort(1).insert_axis(2);
        any.assert_is_a(
            &exact(&lu.l()).dot(&(exact(&lu.u()) / &any.scales)).take_along_axis(1, &places),
            "LU",
        );
        assert!(exact(&lu.l()).abs().max().item().unwrap() < 1.5);

        let positive = Trial::<T>::new(device, [n, n], &REGULAR, [6, 6], |_| 1.0);
        let l = exact(&cholesky(&positive.a).unwrap()) / positive.scales.sqrt();
        positive.assert_is_a(&l.dot(&adjoint(&l)), "cholesky");
        assert_eq!(l, l.tril(0));
        positive.assert_solves(
            &exact(&Cholesky::new(&positive.a).unwrap().solve(&b)),
            &exact(&b),
            "Cholesky",
        );

        for (triangle, unscaled) in
            [(Triangle::Lower, positive.unscaled.tril(0)), (Triangle::Upper, positive.unscaled.triu(0))]
        {
            let trial = Trial { unscaled, ..Trial::<T>::new(device, [n, n], &REGULAR, [6, 6], |_| 1.0) };
            trial.assert_solves(
                &exact(&solve_triangular(&trial.a, &b, triangle).unwrap()),
                &exact(&b),
                "solve_triangular",
            );
        }
    }
}

fn eigenvalues<T: Inexact>(device: &Device) {
    for n in sizes(device, &SIDES) {
        let trial =
            Trial::<T>::new(device, [n, n], &SPECTRA, [7, 7], |k| if k % 3 == 1 { -1.0 } else { 1.0 });
        // The upper triangle is not read.
        let Eigh { values, vectors, .. } = eigh(&trial.a.tril(0)).unwrap();
        let (values, vectors) = (trial.rows(&values), exact(&vectors));
        trial.assert_is_a(&(&vectors * &values).dot(&adjoint(&vectors)), "eigh");
        trial.assert_orthonormal(&vectors, "eigh's vectors");
        assert_eq!(values.re(), values.re().sorted(2));
        let expected = trial.values.re().sorted(2).cast();
        trial.kind.assert_near(&trial.rows(&eigvalsh(&trial.a).unwrap()), &expected, trial.side, "eigvalsh");

        if n < 200 {
            let trial = Trial::<T>::new(device, [n, n], &SPECTRA, [8, 9], |_| 1.0);
            let Eig { values, vectors, .. } = eig(&trial.a).unwrap();
            let (values, vectors) = (exact(&values).insert_axis(1) / &trial.scales, exact(&vectors));
            trial.kind.assert_near(
                &trial.unscaled.dot(&vectors),
                &(&vectors * values),
                trial.side,
                &format!("eig of {}", trial.name),
            );
            assert!(vectors.norm_l2_axis(1).is_close(1.0, 1e-5, 0.0).all().item().unwrap());
        }
    }
}

fn orthogonal<T: Inexact>(device: &Device) {
    for [m, n] in sizes(device, &RECTANGLES) {
        let spectra = if m > 10_000 { &SPECTRA[4..5] } else { &SPECTRA };
        let (trial, k) = (Trial::<T>::new(device, [m, n], spectra, [10, 11], |_| 1.0), m.min(n));
        for is_full in [false, true].into_iter().filter(|&is_full| !is_full || m.max(n) < 400) {
            let Qr { q, r, .. } = if is_full { qr_full(&trial.a) } else { qr(&trial.a) }.unwrap();
            let (q, r) = (exact(&q), exact(&r) / &trial.scales);
            assert_eq!((q.shape()[2], &r), (if is_full { m } else { k }, &r.triu(0)));
            trial.assert_is_a(&q.dot(&r), "qr");
            trial.assert_orthonormal(&q, "qr's q");

            let Svd { u, s, vt, .. } = if is_full { svd_full(&trial.a) } else { svd(&trial.a) }.unwrap();
            let (u, s, vt) = (exact(&u), trial.rows(&s), exact(&vt));
            assert_eq!([u.shape()[2], vt.shape()[1]], if is_full { [m, n] } else { [k, k] });
            trial.assert_is_a(&(u.slice(s![.., .., ..k]) * &s).dot(&vt.slice(s![.., ..k])), "svd");
            trial.assert_orthonormal(&u, "svd's u");
            trial.assert_orthonormal(&adjoint(&vt), "svd's vt");
            assert!(s.re() == s.re().sorted(2).flip(2) && s.re().min().item().unwrap() >= 0.0);
        }
        trial.kind.assert_near(
            &trial.rows(&svdvals(&trial.a).unwrap()),
            &trial.values,
            trial.side,
            "svdvals",
        );

        // The residual of the least squares is orthogonal to the columns.
        let b = trial.kind.random(&[m, 2], 12).cast::<T>().eval().unwrap();
        let LeastSquares { x, rank, .. } = lstsq(&trial.a, &b).unwrap();
        let counted = trial.values.re().greater(m.max(n) as f64 * trial.kind.epsilon);
        assert_eq!(rank.to_vec().unwrap(), counted.count_nonzero_axis(2).to_vec().unwrap(), "{}", trial.name);
        let x = exact(&x) * &trial.scales;
        let size = (x.abs().sum_axis(1).insert_axis(1) + one_norm(&exact(&b))).cast::<Complex<f64>>();
        let along = |y: &Exact| adjoint(&trial.unscaled).dot(y) / &size;
        trial.kind.assert_near(
            &along(&trial.unscaled.dot(&x)),
            &along(&exact(&b)),
            trial.side,
            &format!("lstsq of {}", trial.name),
        );
    }
}

/// A GPU factors a single matrix differently at each of these heights, and updates it with its largest tiles.
fn large<T: Inexact>(device: &Device) {
    let kind = Kind::of::<T>();
    for n in [70, 1027, 2101, 4203].into_iter().filter(|_| device.is_gpu()) {
        let a = on(device, kind.random(&[n, n], 1).cast::<T>()).eval().unwrap();
        let largest = |x: NdArray<T>| x.cast::<Complex<f64>>().abs().max().item().unwrap();
        let assert_small = |error: NdArray<T>, what: &str| {
            let size = largest(error) / (n as f64 * kind.epsilon);
            assert!(size < BOUND, "{what} of {} {n}: {size} n ε", T::DTYPE);
        };
        let adjoint = |x: &NdArray<T>| x.cast::<Complex<f64>>().conj().cast::<T>().t();
        let lu = Lu::new(&a).unwrap();
        assert_small(lu.l().dot(&lu.u()) - a.select(0, &lu.permutation()), "LU");
        assert!(largest(lu.l()) < 1.5);
        let Qr { q, r, .. } = qr(&a).unwrap();
        assert_small(q.dot(&r) - &a, "qr");
        assert_small(adjoint(&q).dot(&q) - NdArray::eye(n), "qr's q");
        let positive = a.dot(&adjoint(&a)) / T::from(n).unwrap() + NdArray::eye(n);
        let l = cholesky(&positive).unwrap();
        assert_small(l.dot(&adjoint(&l)) - positive, "cholesky");
    }
}

/// Each check for each type. A driver that compiles slowly gets only the first and the last.
macro_rules! tests {
    ($($check:ident),*) => {$(
        mod $check {
            use super::*;

            fn run(check: fn(&Device), is_always: bool) {
                devices().iter().filter(|device| is_always || is_quick(device) || takes_all(device)).for_each(check);
            }

            #[test]
            fn singles() {
                run($check::<f32>, true);
            }

            #[test]
            fn doubles() {
                run($check::<f64>, false);
            }

            #[test]
            fn complex_singles() {
                run($check::<Complex<f32>>, false);
            }

            #[test]
            fn complex_doubles() {
                run($check::<Complex<f64>>, true);
            }
        }
    )*};
}

tests!(factors, eigenvalues, orthogonal, large);
