//! The .npy format.

use ndfuse::io::NpyReader;
use ndfuse::prelude::*;
use ndfuse::{Complex, Element, Error, bf16, f16};

use crate::support::*;

fn file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let len = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &len[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data]
        .concat()
}

fn read<T: Element>(bytes: &[u8]) -> Result<NdArray<T>, Error> {
    NpyReader::new(bytes)?.read()
}

#[test]
fn every_type_survives_a_round_trip() {
    fn round_trip<T: Element>(device: &Device) {
        let m = on(device, array![[0, 1, 2], [3, 4, 100]].cast::<T>());
        let arrays = [m.clone(), m.row(1), m.slice(s![..0]), m.slice(s![1, 1])];
        let mut stream = Vec::new();
        arrays.iter().for_each(|array| array.write_npy(&mut stream).unwrap());
        let mut stream = &stream[..];
        arrays
            .iter()
            .for_each(|array| assert_eq!(&NpyReader::new(&mut stream).unwrap().read::<T>().unwrap(), array));
    }
    macro_rules! each {
        ($($T:ty),*) => { devices().iter().for_each(|device| { $(round_trip::<$T>(device);)* }) };
    }
    each!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex<f32>, Complex<f64>);
}

#[test]
fn writes_the_bytes_that_numpy_does() {
    let mut bytes = Vec::new();
    array![[1i16, 2], [3, 4]].t().write_npy(&mut bytes).unwrap();
    let header = format!("{:<117}\n", "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 2), }");
    assert_eq!(bytes, file(1, &header, &[1, 0, 3, 0, 2, 0, 4, 0]));
}

#[test]
fn reads_every_order_version_and_old_spelling() {
    for version in 1..=3 {
        let fortran = file(
            version,
            "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }\n",
            &[1, 4, 2, 5, 3, 6],
        );
        assert_eq!(read::<u8>(&fortran).unwrap(), array![[1, 2, 3], [4, 5, 6]]);
        assert_eq!(
            NpyReader::new(&fortran[..]).unwrap().read_as::<f64>().unwrap().row(1),
            array![4.0, 5.0, 6.0]
        );
    }
    let old = file(1, "{\"shape\":(1L, 2L),u'fortran_order':False,'descr':u'>i2'}", &[0, 1, 1, 2]);
    assert_eq!(read::<i16>(&old).unwrap(), array![[1, 258]]);
    let complex = file(
        1,
        "{'descr': '>c8', 'fortran_order': False, 'shape': ()}",
        &[1f32.to_be_bytes(), 2f32.to_be_bytes()].concat(),
    );
    assert_eq!(read::<Complex<f32>>(&complex).unwrap().into_vec().unwrap(), [Complex::new(1.0, 2.0)]);
    for descr in ["<f", "float32", "f4", "single"] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (1,)}}");
        assert_eq!(read::<f32>(&file(1, &header, &1.5f32.to_le_bytes())).unwrap(), array![1.5]);
    }
    let flags = file(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (3,)}", &[0, 1, 255]);
    assert_eq!(read::<bool>(&flags).unwrap().cast::<u8>(), array![0, 1, 1]);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let with = |descr: &str, shape: &str| {
        file(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), &[0; 8])
    };
    let cases = [
        (with("'<f4'", "(3,)"), "truncated: shape [3] of f32 takes 12 bytes, but only 8 follow"),
        (with("'<f4'", "(1000000000000,)"), "truncated"),
        (with("'<f4'", "(4294967296, 4294967296)"), "too many elements"),
        (with("'<f4'", "(-1,)"), "a length"),
        (with("'<f4'", &format!("({})", "1,".repeat(33))), "limit of 32"),
        (with("'<f8'", "(1,)"), "the data is f64, not f32"),
        (with("'|O'", "(1,)"), "pickled"),
        (with("'<U2'", "(1,)"), "text"),
        (with("[('x', '<f4')]", "(1,)"), "structured"),
        (file(1, "{'descr': '<f4'}", &[]), "no 'fortran_order'"),
        (file(4, "{}", &[]), "version, 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "past the limit"),
        (b"PK\x03\x04 and so on".to_vec(), ".npz"),
        (b"1.0,2.0\n3.0,4.0\n".to_vec(), "magic"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bad.npy");
    for (bytes, cause) in cases {
        std::fs::write(&path, &bytes).unwrap();
        for error in [read::<f32>(&bytes).unwrap_err(), NdArray::<f32>::load_npy(&path).unwrap_err()] {
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
    let good = with("'<f4'", "(2,)");
    (1..good.len()).for_each(|len| {
        assert!(read::<f32>(&good[..len]).unwrap_err().to_string().contains("truncated"), "{len}")
    });
    assert!(NdArray::<f32>::load_npy("no such.npy").unwrap_err().to_string().starts_with("no such.npy: "));
}

#[test]
fn a_failed_save_keeps_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    array![1, 2].save_npy(&path).unwrap();
    assert!(NdArray::<i32>::zeros(1 << 50).save_npy(&path).is_err());
    assert_eq!(NdArray::<i32>::load_npy(&path).unwrap(), array![1, 2]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
#[cfg(unix)]
fn saving_follows_links_and_keeps_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("x.npy"), folder.path().join("link.npy"));
    array![1].save_npy(&path).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    array![2].save_npy(&link).unwrap();
    assert_eq!(NdArray::<i32>::load_npy(&path).unwrap(), array![2]);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
#[cfg(unix)]
fn saving_through_a_link_to_nothing_writes_its_target() {
    use std::os::unix::fs::symlink;
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    std::fs::create_dir(at("runs")).unwrap();
    // Each link is relative to its own folder.
    symlink("runs/latest.npy", at("result.npy")).unwrap();
    symlink("first.npy", at("runs/latest.npy")).unwrap();
    array![1, 2].save_npy(at("result.npy")).unwrap();
    assert_eq!(NdArray::<i32>::load_npy(at("runs/first.npy")).unwrap(), array![1, 2]);
    assert!(at("result.npy").is_symlink() && at("runs/latest.npy").is_symlink());

    for (link, target) in [("circle.npy", "circle.npy"), ("lost.npy", "missing/x.npy")] {
        symlink(target, at(link)).unwrap();
        assert!(array![1].save_npy(at(link)).is_err() && at(link).is_symlink(), "{link}");
    }
}
