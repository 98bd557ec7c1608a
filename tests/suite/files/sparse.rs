//! Matrix Market files, and SciPy's sparse archives.

use ndfuse::prelude::*;
use ndfuse::sparse::CsrMatrix;
use ndfuse::{Complex, Number};

use super::*;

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

fn matrix() -> NdArray<f64> {
    let rows = [[1.5, 0., 0., 2., 0., 0.], [0.; 6], [0., -3., 0., 0., 4., 0.], [5., 0., 0., 0., 0., 0.1]];
    NdArray::from(rows)
}

#[test]
fn a_pattern_may_carry_values() {
    assert_eq!(
        load::<i32>(market("coordinate pattern general", "1 2 1\n1 2 7.5\n")).unwrap(),
        array![[0, 1]]
    );
}

#[test]
fn saved_matrix_market_files_read_back_exactly() {
    fn check<T: Number>(values: &[T]) {
        let (file, columns) = (Scratch::new("a.mtx"), Vec::from_iter(0..values.len()));
        let matrix = CsrMatrix::from_csr((2, 9), &[0, 0, values.len()], &columns, values).unwrap();
        matrix.save_mtx(&file).unwrap();
        let back = CsrMatrix::<T>::load_mtx(&file).unwrap();
        assert_eq!(format!("{:?}", back.to_csr()), format!("{:?}", matrix.to_csr()));
    }
    // The first would change if it were read by way of `f64`.
    check(&[7.038531e-26f32, -0.0, f32::MAX, 1e-45, f32::NAN, f32::NEG_INFINITY]);
    check(&[0.1 + 0.2, 5e-324]);
    check(&[i64::MIN, 0]);
    check(&[u64::MAX]);
    check(&[ndfuse::f16::EPSILON]);
    check(&[Complex::new(0.1f32, -1e-9)]);
    CsrMatrix::from_dense(&matrix()).unwrap().save_mtx(for_python("a.mtx")).unwrap();
}

#[cfg(feature = "npz")]
mod archives {
    use ndfuse::io::NpzWriter;

    use super::*;

    #[test]
    fn gzip_is_read_and_written() {
        let packed = fixture!("a.mtx.gz");
        assert_eq!(load::<f64>(packed).unwrap(), matrix());
        (2..packed.len())
            .for_each(|len| assert!(CsrMatrix::<f64>::read_mtx(&packed[..len]).is_err(), "{len}"));
        let file = for_python("a.mtx.gz");
        CsrMatrix::from_dense(&matrix()).unwrap().save_mtx(&file).unwrap();
        assert!(std::fs::read(&file).unwrap().starts_with(b"\x1f\x8b"));
        assert_eq!(CsrMatrix::load_mtx(&file).unwrap().to_dense(), matrix());
    }

    #[test]
    fn every_format_of_scipy_loads() {
        let all = [
            fixture!("csr.npz"),
            fixture!("csc.npz"),
            fixture!("coo.npz"),
            fixture!("bsr.npz"),
            fixture!("dia.npz"),
        ];
        for file in all.map(|bytes| Scratch::holding("a.npz", bytes)) {
            assert_eq!(CsrMatrix::load_npz(&file).unwrap().to_dense(), matrix());
            assert_eq!(CsrMatrix::load_npz(&file).unwrap().to_dense(), matrix().cast::<f32>());
            assert_refused(CsrMatrix::<i32>::load_npz(&file), "does not fit i32");
        }
    }

    #[test]
    fn a_saved_archive_loads() {
        let file = for_python("a.npz");
        for device in crate::support::devices() {
            CsrMatrix::from_dense(&matrix()).unwrap().to_device(&device).unwrap().save_npz(&file).unwrap();
            assert_eq!(CsrMatrix::load_npz(&file).unwrap().to_dense(), matrix());
        }
        let (file, halves) = (Scratch::new("a.npz"), matrix().cast::<ndfuse::bf16>());
        CsrMatrix::from_dense(&halves).unwrap().save_npz(&file).unwrap();
        assert_eq!(CsrMatrix::load_npz(&file).unwrap().to_dense(), halves);
    }

    #[test]
    fn a_bad_archive_is_refused_with_its_cause() {
        let load = |format: &str, members: &[(&str, &[i64])]| {
            let mut archive = NpzWriter::new(std::io::Cursor::new(Vec::new()));
            archive.add_array("format", &NdArray::from(format.as_bytes().to_vec())).unwrap();
            for (name, numbers) in [("shape", &[2, 2][..]), ("data", &[7])].iter().chain(members) {
                archive.add_array(name, &NdArray::from(numbers.to_vec())).unwrap();
            }
            CsrMatrix::<i8>::load_npz(Scratch::holding("a.npz", archive.finish().unwrap().get_ref()))
        };
        assert_eq!(load("coo", &[("coords", &[1, 0])]).unwrap().to_dense(), array![[0, 0], [7, 0]]);
        assert_refused(load("coo", &[("row", &[0]), ("col", &[2])]), "(0, 2) lies outside");
        assert_refused(load("coo", &[("row", &[0, 1]), ("col", &[1])]), "2 rows and 1 columns for 1 values");
        assert_refused(load("coo", &[("row", &[-1]), ("col", &[1])]), "`row` holds -1");
        assert_refused(load("csr", &[("indices", &[0])]), "no `indptr`");
        for starts in [&[0, 1][..], &[0, 1, 2], &[0, 1, 0], &[1, 1, 1], &[]] {
            assert_refused(load("csc", &[("indices", &[0]), ("indptr", starts)]), "`indptr` must have 3");
        }
        assert_refused(load("dia", &[("offsets", &[0])]), "`data` has shape [1]");
        assert_refused(load("lil", &[]), "its format is \"lil\"");
        assert_refused(
            CsrMatrix::<f32>::load_npz(Scratch::holding("a.npz", include_bytes!("../../fixtures/plain.npz"))),
            "no `format`",
        );
    }
}
