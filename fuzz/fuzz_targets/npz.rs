#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(mut archive) = ndfuse::io::NpzReader::new(std::io::Cursor::new(bytes)) {
        for name in archive.names() {
            _ = archive.by_name(&name).and_then(|npy| npy.read_as::<f32>()?.to_vec());
        }
    }
});
