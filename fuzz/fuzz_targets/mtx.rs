#![no_main]

use ndfuse::sparse::CsrMatrix;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A valid matrix of a billion empty rows really takes gigabytes, and longer numbers are refused.
    if bytes.split(|byte| !byte.is_ascii_digit()).any(|digits| (7..=10).contains(&digits.len())) {
        return;
    }
    _ = CsrMatrix::<i8>::read_mtx(bytes);
    _ = CsrMatrix::<ndfuse::Complex<f32>>::read_mtx(bytes);
});
