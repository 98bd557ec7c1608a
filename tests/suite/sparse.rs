//! Sparse matrices and Matrix Market files.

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

fn load<T: Number>(bytes: impl AsRef<[u8]>) -> ndfuse::Result<NdArray<T>> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    CsrMatrix::load_mtx(&file).map(|matrix| matrix.to_dense())
}

fn market(kind: &str, body: &str) -> String {
    format!("%%MatrixMarket matrix {kind}\n{body}")
}

#[test]
fn every_kind_of_matrix_market_file() {
    let real = |kind, body| load::<f64>(market(kind, body)).unwrap();
    assert_eq!(real("array real general", "2 3\n1\n4\n2\n5\n3\n6"), array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(real("array real symmetric", "2 2\n1\n2\n3\n"), array![[1.0, 2.0], [2.0, 3.0]]);
    assert_eq!(real("array integer skew-symmetric", "2 2\n7\n"), array![[0.0, -7.0], [7.0, 0.0]]);
    assert_eq!(real("coordinate pattern symmetric", "2 2 2\n2 1\n2 2\n"), array![[0.0, 1.0], [1.0, 1.0]]);
    assert_eq!(real("coordinate real general", "1 2 0\n"), array![[0.0, 0.0]]);
    let hermitian = load::<Complex<f32>>(market("coordinate complex hermitian", "2 2 1\n2 1 1 2\n")).unwrap();
    assert_eq!(hermitian.im(), array![[0.0, -2.0], [2.0, 0.0]]);
    assert_eq!(
        load::<i64>(market("array integer general", "1 1\n9007199254740993")).unwrap(),
        array![[9007199254740993]]
    );

    let untidy = "\u{feff}%%matrixmarket\tMATRIX Coordinate REAL General \r\n%caf\u{e9}\r\n\r\n  1 2\t2 \r\n\r\n1 2 +.15D1 % x\r\n%\r\n1\t2\t1e0\r\n\r\n";
    let utf16: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        (load::<f32>(untidy).unwrap(), load::<f32>(utf16).unwrap()),
        (array![[0.0, 2.5]], array![[0.0, 2.5]])
    );
}

#[test]
fn a_bad_file_names_its_line() {
    let cases = [
        (
            "coordinate real general",
            "2000000000 2000000000 2000000000\n1 1 1\n",
            "line 3: the file ends after 1 of",
        ),
        ("array real general", "2000000000 2000000000\n", "line 2: the file ends after 0 of"),
        ("coordinate real general\r2 2 1\r1 1 1", "", "line 1: its lines end in a carriage return"),
        ("coordinate real general", "2 2 1\n% c\n0 1 1\n", "line 4: the row 0"),
        ("coordinate real general", "2 2 1\n1 1 1,5\n", "line 3: 1,5 is not a number"),
        ("coordinate real general", "2 2 1\n1 1\n", "line 3: expected 3 numbers"),
        ("coordinate real general", "2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more"),
        ("coordinate real general", "2 2 1\n1 1 1e99\n", "line 3: the value does not fit f32"),
        ("coordinate complex general", "2 2 1\n1 1 1 1\n", "line 3: the value does not fit f32"),
        ("coordinate real symmetric", "2 3 0\n", "line 2: a matrix of 2 by 3"),
        ("coordinate real general", "9999999999 1 0\n", "line 2: the size"),
        ("coordinate quaternion general", "", "line 1: expected real"),
        ("", "", "line 1: expected `%%MatrixMarket"),
    ];
    for (kind, body, hint) in cases {
        let error = load::<f32>(market(kind, body)).unwrap_err().to_string();
        assert!(error.contains(hint), "{error}");
    }
}

#[test]
fn values_are_read_exactly_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = |value: &str| {
        let path = folder.path().join("a.mtx");
        std::fs::write(&path, format!("%%MatrixMarket matrix array real general\n1 1\n{value}\n")).unwrap();
        path
    };
    assert_eq!(CsrMatrix::load_mtx(file("9007199254740993")).unwrap().diag(), array![9007199254740993i64]);
    assert_eq!(CsrMatrix::load_mtx(file("inf")).unwrap().diag(), array![f64::INFINITY]);
    let error = CsrMatrix::<f64>::load_mtx(file("1e999")).unwrap_err().to_string();
    assert!(error.contains("line 3: 1e999 is too large"), "{error}");
}
