//! Matrices with a chosen spectrum, and how far a result is from what it should be.

use ndfuse::prelude::*;
use ndfuse::{Complex, Element, Inexact, Rng};

/// Everything is made and judged in this type, on the host.
pub type Exact = NdArray<Complex<f64>>;

/// The bound on every residual, in units of the side times ε.
pub const BOUND: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spectrum {
    Even,
    /// Falls geometrically to √ε.
    Graded,
    /// All but one within a few ε of each other.
    Clustered,
    /// Three values, each many times.
    Repeated,
    /// Two thirds are zero.
    Deficient,
    NearOverflow,
    NearUnderflow,
}

pub const SPECTRA: [Spectrum; 7] = {
    use Spectrum::*;
    [Even, Graded, Clustered, Repeated, Deficient, NearOverflow, NearUnderflow]
};

/// What a test needs to know of an element type.
#[derive(Clone, Copy)]
pub struct Kind {
    is_complex: bool,
    pub epsilon: f64,
    /// A power of ten that leaves a factor of about 1 / ε to overflow.
    huge: f64,
}

impl Kind {
    pub fn of<T: Inexact>() -> Kind {
        let (epsilon, huge) =
            if size_of::<T::Part>() == 8 { (f64::EPSILON, 1e290) } else { (f32::EPSILON.into(), 1e28) };
        Kind { is_complex: size_of::<T>() > size_of::<T::Part>(), epsilon, huge }
    }

    pub fn scale(self, spectrum: Spectrum) -> f64 {
        match spectrum {
            Spectrum::NearOverflow => self.huge,
            Spectrum::NearUnderflow => self.huge.recip(),
            _ => 1.0,
        }
    }

    /// In falling order, from 1.
    pub fn values(self, spectrum: Spectrum, count: usize) -> Vec<f64> {
        let value = |k: usize| match (spectrum, k as f64 / count as f64) {
            (Spectrum::Graded, share) => self.epsilon.powf(share / 2.0),
            (Spectrum::Clustered, share) => {
                if k == 0 {
                    1.0
                } else {
                    0.25 - 4.0 * share * self.epsilon
                }
            }
            (Spectrum::Repeated, share) => 1.0 / (1.0 + (3.0 * share).floor()),
            (Spectrum::Deficient, _) if 3 * k >= count => 0.0,
            (_, share) => 1.0 - 0.9 * share,
        };
        (0..count).map(value).collect()
    }

    pub fn random(self, shape: &[usize], seed: u64) -> Exact {
        let part = |seed| Rng::seed(seed).normal::<f64>(shape, 0.0, 1.0).cast::<Complex<f64>>();
        (part(2 * seed) + part(2 * seed + 1) * Complex::new(0.0, f64::from(self.is_complex))).eval().unwrap()
    }

    /// Reflects the columns of `x` in some random directions.
    fn mixed(self, mut x: Exact, seed: u64) -> Exact {
        let rows = x.nrows();
        // Later reflections leave more of the rows alone, which spreads the result further from the first ones.
        for (k, first) in (0..rows).step_by(rows.div_ceil(12).min(8)).take(24).enumerate() {
            let v = self
                .random(&[rows - first, 1], seed + 100 * k as u64)
                .pad(&[(first, 0), (0, 0)], Complex::ZERO);
            let gain = Complex::from(2.0 / v.norm_l2().item().unwrap().powi(2));
            x = (&x - (&v * gain) * adjoint(&v).dot(&x)).eval().unwrap();
        }
        x
    }

    /// A matrix with these singular values; or with two equal seeds, a Hermitian one with these eigenvalues.
    pub fn with_values(self, [m, n]: [usize; 2], values: &[f64], seeds: [u64; 2]) -> Exact {
        let diagonal =
            Exact::from_shape_fn((n, m), |(i, j)| if i == j { values[i].into() } else { Complex::ZERO });
        self.mixed(adjoint(&self.mixed(diagonal, seeds[0])), seeds[1])
    }

    /// Asserts that `got` is `expected`, to within the bound for matrices of this `side` and `norm`.
    #[track_caller]
    pub fn assert_near(self, got: &Exact, expected: &Exact, (side, norm): (usize, f64), what: &str) {
        assert_eq!(got.shape(), expected.shape(), "{what}");
        let error = one_norm(&(got - expected));
        let ratio = if error == 0.0 { 0.0 } else { error / norm / side as f64 / self.epsilon };
        assert!(ratio <= BOUND, "{what}: {ratio:.1} n ε");
        if std::env::var_os("NDFUSE_RATIOS").is_some() {
            println!("{ratio:8.3} {what}");
        }
    }

    #[track_caller]
    pub fn assert_orthonormal(self, q: &Exact, what: &str) {
        let [.., rows, cols] = *q.shape() else { panic!("two axes") };
        let gram = adjoint(q).dot(q);
        self.assert_near(&gram, &Exact::eye(cols).broadcast(gram.shape()).unwrap(), (rows, 1.0), what);
    }
}

pub fn adjoint(x: &Exact) -> Exact {
    x.swapped_axes(-1, -2).conj()
}

/// The largest of any matrix in the batch.
pub fn one_norm(x: &Exact) -> f64 {
    x.abs().sum_axis(-2).max().item().unwrap()
}

pub fn exact<T: Element>(x: &NdArray<T>) -> Exact {
    x.to_host().unwrap().cast().eval().unwrap()
}
