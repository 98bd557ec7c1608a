//! Sparse matrices.

use ndarray::ArrayD;
use ndfuse::prelude::*;
use ndfuse::sparse::CsrMatrix;
use ndfuse::{Complex, Number, f16};

use crate::support::*;

fn check<T: Number>(device: &Device, row_lens: &[usize], cols: usize, width: usize) {
    let mut rng = fastrand::Rng::with_seed(1);
    let places: Vec<usize> = (0..row_lens.len()).flat_map(|row| vec![row; row_lens[row]]).collect();
    let values = small_numbers::<T>(&[places.len()], 2);
    let mut triplets: Vec<_> =
        places.iter().zip(&values).map(|(&row, &value)| (row, rng.usize(..cols), value)).collect();
    rng.shuffle(&mut triplets);
    let (x, mut want) = (small_numbers::<T>(&[cols, width], 3), ArrayD::zeros(vec![row_lens.len(), width]));
    for &(row, col, value) in &triplets {
        (0..width).for_each(|k| want[[row, k]] += value * x[[col, k]]);
    }
    let matrix =
        CsrMatrix::from_triplets((row_lens.len(), cols), &triplets).unwrap().to_device(device).unwrap();
    assert_matches(&matrix.dot(&laid_out(device, &x, 2)), &want, (T::DTYPE, cols, width));
    if row_lens.len() * cols < 1 << 24 {
        assert_matches(
            &matrix.to_dense().to_host().unwrap().dot(&upload(&Device::host(), &x)),
            &want,
            "dense",
        );
    }
}

#[test]
fn products_with_very_uneven_rows() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut lens = vec![0; 1200];
    lens.extend((0..700).map(|_| rng.usize(..9)).chain([1000, 0, 1001, 300, 40, 40, 40, 6000, 1, 0]));
    // Long rows side by side, far apart, and last.
    lens.extend([1100, 1100, 900, 900, 2300]);
    for device in devices() {
        check::<f64>(&device, &lens, 8000, 1);
        check::<f32>(&device, &lens, 8000, 5);
        if is_quick(&device) {
            check::<i32>(&device, &[3, 1_200_000, 0, 2500, 1_100_000], 9_000_000, 1);
            check::<Complex<f64>>(&device, &lens, 8000, 1);
            check::<f16>(&device, &lens, 8000, 70);
            check::<u64>(&device, &[0, 0], 3, 1);
        }
    }
}

#[test]
fn triplets_are_checked_and_added_up() {
    let wrapped = CsrMatrix::from_triplets((1, 2), &[(0, 1, 100i8), (0, 1, 100)]).unwrap();
    assert_eq!((wrapped.nnz(), wrapped.to_dense()), (1, array![[0, -56]]));
    let error = CsrMatrix::from_triplets((1, 2), &[(0, 2, 1.0)]).unwrap_err();
    assert_eq!(error.to_string(), "from_triplets: index 2 is out of range for axis 1 of shape [1, 2]");
    assert!(CsrMatrix::<f32>::from_triplets((1 << 40, 1), &[]).is_err());
    assert!(ndfuse::checked(|| wrapped.dot(&array![1]).eval()).is_err());
}
