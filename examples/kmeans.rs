//! k-means clustering by Lloyd's algorithm.
//!
//!     cargo run --release --example kmeans [points.npy [clusters]]
//!
//! The file holds one point per row. Without one, eight built-in blobs are used.

use std::time::Instant;

use ndfuse::prelude::*;

fn blobs() -> NdArray<f32> {
    let mut rng = fastrand::Rng::with_seed(1);
    NdArray::from_shape_fn((200_000, 3), |(point, axis)| {
        (point >> axis & 1) as f32 * 4.0 + rng.f32() + rng.f32()
    })
}

fn run(points: NdArray<f32>, k: usize) -> ndfuse::Result<()> {
    let device = Device::try_best()?;
    let points = points.to_device(&device)?;
    let (started, clusters) = (Instant::now(), NdArray::range(0, k as i64, 1).insert_axis(1));
    let mut centres = points.slice(s![..k, ..]);

    for round in 1..=100 {
        // Neither the differences nor the memberships are ever stored: each fuses into its reduction.
        let distances = (points.insert_axis(1) - &centres).powi(2).sum_axis(2);
        let members = distances.argmin_axis(1).equal(&clusters).cast::<f32>();
        let counts = members.sum_axis(1).insert_axis(1);
        let means = (members.insert_axis(2) * &points).sum_axis(1) / &counts;
        let moved = counts.greater(0.0).if_else(means, &centres).eval()?;

        let shift = (&moved - &centres).norm_l2().item()?;
        centres = moved;
        if shift < 1e-4 || round == 100 {
            println!("{round} rounds over {:?} on {device} in {:.2?}", points.shape(), started.elapsed());
            println!("mean squared distance: {:.4}", distances.min_axis(1).mean().item()?);
            break;
        }
    }
    println!("centres:\n{centres:.2}");
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let points =
        args.next().map_or_else(|| Ok(blobs()), NdArray::load_npy_as).map_err(|error| error.to_string())?;
    let k = args.next().map_or(Ok(8), |arg| arg.parse())?;
    Ok(ndfuse::checked(|| run(points, k)).map_err(|error| error.to_string())?)
}
