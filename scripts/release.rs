//! A user's program that touches every feature. `scripts/release` builds it outside the checkout.

use ndfuse::chunked::{Chunked, Cluster};
use ndfuse::io::{NpzReader, NpzWriter, SafetensorsReader, SafetensorsWriter};
use ndfuse::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::best();
    let a = array![[2.0f32, 0.0], [1.0, 4.0]].to_device(&device)?;
    let expected = array![[2.0f32, 0.0], [1.0, 4.0]];

    let identity = ndfuse::linalg::inv(&a)?.dot(&a).to_device(&Device::host())?;
    approx::assert_abs_diff_eq!(identity, NdArray::eye(2), epsilon = 1e-6);
    assert_eq!(ndfuse::fft::rfft(&a, 1).re().to_vec()?, [2.0, 2.0, 5.0, -3.0]);
    assert_eq!(NdArray::from(ndarray::array![[2.0f32, 0.0], [1.0, 4.0]]), expected);
    assert_eq!(serde_json::from_str::<NdArray<f32>>(&serde_json::to_string(&a)?)?, expected);

    let mut archive = NpzWriter::new(std::io::Cursor::new(Vec::new()));
    archive.add_array("a", &a)?;
    assert_eq!(NpzReader::new(archive.finish()?)?.names(), ["a"]);

    let mut weights = SafetensorsWriter::new();
    weights.add_array("a", &a)?;
    weights.save("a.safetensors")?;
    assert_eq!(SafetensorsReader::open("a.safetensors")?.read::<f32>("a")?, expected);

    a.save_csv("a.csv")?;
    assert_eq!(NdArray::<f32>::load_csv("a.csv")?, expected);

    a.cast::<u8>().save_image("a.png")?;
    assert_eq!(NdArray::<u8>::load_image("a.png")?.to_vec()?, [2, 0, 1, 4]);

    let universe = ndfuse::mpi::initialize().ok_or("MPI was already started")?;
    let cluster = Cluster::mpi(&universe.world(), &device)?;
    Chunked::from_array(&cluster, &a)?.save_zarr("a.zarr")?;
    assert_eq!(Chunked::<f32>::open_zarr(&cluster, "a.zarr")?.collect()?.to_vec()?, expected.to_vec()?);

    println!("every feature works on {device}");
    Ok(())
}
