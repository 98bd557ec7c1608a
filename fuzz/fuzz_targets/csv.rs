#![no_main]

use ndfuse::io::{CsvOptions, read_csv};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, text)) = bytes.split_first() else { return };
    let plain = CsvOptions::default();
    let options = match choice % 8 {
        0 => plain.header(choice > 127),
        1 => plain.decimal_comma(choice > 127),
        2 => plain.delimiter(b" ,;\t#0.a"[usize::from(choice / 32)]),
        3 => plain.skip_rows(usize::from(choice / 32)),
        4 => plain.columns(&["a"]),
        _ => plain,
    };
    _ = read_csv::<ndfuse::Complex<f32>>(text, &options);
    // Whatever reads as integers reads as the same floats.
    let floats = read_csv::<f64>(text, &options);
    if let Ok(integers) = read_csv::<i32>(text, &options) {
        assert_eq!(floats.unwrap().values, integers.values.cast());
    }
});
