#![no_main]

use ndfuse::NdArray;
use ndfuse::io::NpzWriter;

// Random bytes would fail the archive's checksums, so they are the shapes and elements of its members instead.
libfuzzer_sys::fuzz_target!(|input: (u8, [(Vec<u8>, Vec<i8>); 7])| {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut archive = NpzWriter::new(file.as_file());
    let format = [b"csr", b"csc", b"coo", b"bsr", b"dia"][usize::from(input.0 % 5)];
    archive.add_array("format", &NdArray::from(format.to_vec())).unwrap();
    let names = [
        "shape",
        "data",
        "indices",
        "indptr",
        "offsets",
        "row",
        if input.0 < 128 { "col" } else { "coords" },
    ];
    for (name, (shape, elements)) in names.into_iter().zip(input.1) {
        let (shape, flat): (Vec<usize>, _) =
            (shape.into_iter().map(usize::from).collect(), NdArray::from(elements));
        archive.add_array(name, &flat.reshape(shape).unwrap_or(flat)).unwrap();
    }
    archive.finish().unwrap();
    _ = ndfuse::sparse::CsrMatrix::<u8>::load_npz(&file);
});
