#![no_main]

use ndfuse::sparse::CsrMatrix;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    _ = CsrMatrix::<i8>::load_mtx(&file);
    _ = CsrMatrix::<ndfuse::Complex<f32>>::load_mtx(&file);
});
