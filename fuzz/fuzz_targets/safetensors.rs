#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(reader) = ndfuse::io::SafetensorsReader::open(&file) {
        for name in reader.names() {
            _ = reader.read_as::<f32>(&name).and_then(|tensor| tensor.to_vec());
        }
    }
});
