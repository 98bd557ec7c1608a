#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = ndfuse::io::NpyReader::new(bytes).and_then(|npy| npy.read_as::<f32>()?.to_vec());
});
