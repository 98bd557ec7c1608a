//! Chunked arrays beside their floors, on `Device::best()`. `streaming.py` makes the file, and adds Dask.
//!
//!     cargo bench --bench streaming -- file PATH [CHUNK_ROWS]    the mean and covariance of a .npy file of `f32`
//!     cargo bench --bench streaming -- loops                     streaming from memory, and steps of k-means and of a stencil
//!
//! With the feature `mpi`, `scaling` times those steps and a covariance under `mpirun`.

#[allow(dead_code)]
mod common;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Instant;

use ndfuse::chunked::{Chunked, Cluster};
use ndfuse::prelude::*;
use ndfuse::{Result, Rng, concatenate};

const LIMIT: usize = 256 << 20;
const CENTRES: usize = 64;

type Array = NdArray<f32>;

/// The median of five runs in milliseconds, after one to warm up, and the last result.
fn timed<R>(mut work: impl FnMut() -> Result<R>) -> Result<(f64, R)> {
    let (mut times, mut result) = (Vec::new(), work()?);
    for _ in 0..5 {
        let started = Instant::now();
        result = work()?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    Ok((times[2], result))
}

fn assert_near(got: &Array, want: &Array) -> Result<()> {
    let (got, want) = (got.to_host()?, want.to_host()?);
    assert!((got - &want).abs().max().item()? <= 1e-4 * want.abs().max().item()?);
    Ok(())
}

/// Reads the file into small buffers, on every core.
fn read_all(path: &str) -> Result<()> {
    let (len, threads) = (std::fs::metadata(path)?.len(), rayon::current_num_threads() as u64);
    let read_share = |context: rayon::BroadcastContext| {
        let (mut file, mut buffer, share) = (File::open(path)?, vec![0; 1 << 20], len.div_ceil(threads));
        file.seek(SeekFrom::Start(context.index() as u64 * share))?;
        let mut part = file.take(share);
        while part.read(&mut buffer)? > 0 {}
        Ok(())
    };
    rayon::broadcast(read_share).into_iter().collect()
}

fn file(device: &Device, path: &str, chunk_rows: Option<&&str>) -> Result<()> {
    let x =
        Chunked::<f32>::open_npy(&Cluster::local(std::slice::from_ref(device))?.memory_limit(LIMIT), path)?;
    let x = chunk_rows.map_or(x.clone(), |rows| x.with_chunk_rows(rows.parse().expect("a number of rows")));
    let (reading, ()) = timed(|| read_all(path))?;
    let (mean_time, mean) = timed(|| x.mean_axis(0))?;
    let centred = &x - &mean;
    let (covariance_time, scatter) = timed(|| centred.t_dot(&centred))?;
    let peak = device.stats().bytes_peak >> 20;

    let whole = Array::load_npy(path)?.to_device(device)?;
    let (mean_floor, whole_mean) = timed(|| whole.mean_axis(0).eval()?.to_host())?;
    let (covariance_floor, whole_scatter) = timed(|| {
        let centred = &whole - &mean;
        centred.t().dot(&centred).eval()?.to_host()
    })?;
    assert_near(&mean, &whole_mean).and(assert_near(&scatter, &whole_scatter))?;
    println!("mean {mean_time} {reading} {mean_floor} {peak} {}", common::checksum(&mean)?);
    println!(
        "covariance {covariance_time} {reading} {covariance_floor} {peak} {}",
        common::checksum(&scatter.diag())?
    );
    Ok(())
}

/// For each centre, the sum of the points that are nearest to it, and then their number.
fn assigned(points: &Array, centres: &Array) -> Array {
    let nearest = (points.insert_axis(1) - centres).powi(2).sum_axis(2).argmin_axis(1);
    let groups = points.grouped(0, &nearest, CENTRES);
    concatenate(1, &[groups.sum(), groups.count().cast().insert_axis(1)])
        .expect("both have a row for each centre")
}

fn diffused(u: &Array) -> Array {
    let mut next = u.clone();
    let around = u.slice(s![..-2, 1..-1])
        + u.slice(s![2.., 1..-1])
        + u.slice(s![1..-1, ..-2])
        + u.slice(s![1..-1, 2..]);
    next.set_slice(s![1..-1, 1..-1], around * 0.25);
    next
}

fn random(rows: usize, cols: usize) -> Array {
    Rng::seed(1).uniform((rows, cols), 0.0, 1.0)
}

/// What [`assigned`] gives, by plain loops.
fn assigned_by_loops(points: &[f32], centres: &[f32]) -> Result<Array> {
    let dims = centres.len() / CENTRES;
    let mut totals = vec![0f64; CENTRES * (dims + 1)];
    for point in points.chunks(dims) {
        let distance = |centre: &[f32]| point.iter().zip(centre).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        let distances = centres.chunks(dims).map(distance).enumerate();
        let (nearest, _) = distances.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are centres");
        let total = &mut totals[nearest * (dims + 1)..];
        total.iter_mut().zip(point.iter().chain([&1.0])).for_each(|(sum, &x)| *sum += f64::from(x));
    }
    Ok(NdArray::from_shape_vec((CENTRES, dims + 1), totals)?.cast())
}

/// What [`diffused`] gives for a square, by plain loops.
fn diffused_by_loops(u: &[f32]) -> Result<Array> {
    let (side, mut next) = (u.len().isqrt(), u.to_vec());
    for at in (1..side - 1).flat_map(|row| row * side + 1..(row + 1) * side - 1) {
        next[at] = (u[at - side] + u[at + side] + u[at - 1] + u[at + 1]) * 0.25;
    }
    NdArray::from_shape_vec((side, side), next)
}

fn loops(device: &Device) -> Result<()> {
    let cluster = Cluster::local(std::slice::from_ref(device))?;
    let row = |name: &str, (ours, got): (f64, Array), (floor, whole): (f64, Array), want: Array| {
        println!("| {name} | {ours:.3} | {floor:.3} | {:.2} |", ours / floor);
        assert_near(&got, &want).and(assert_near(&whole, &want))
    };
    println!("| Work on {device} | Chunked, ms | Whole, ms | Ratio |\n|---|---|---|---|");
    let on_host = random(1 << 22, 64).eval()?;
    let x = Chunked::from_array(&cluster, &on_host)?;
    row(
        "Sum of 1 GiB from the host",
        timed(|| x.sum())?,
        timed(|| on_host.to_device(device)?.sum().eval()?.to_host())?,
        Array::scalar(on_host.iter()?.map(f64::from).sum::<f64>() as f32),
    )?;

    let points = random(1 << 22, 16).to_device(device)?.eval()?;
    let (centres, x) = (points.slice(s![..CENTRES]).to_host()?, Chunked::from_array(&cluster, &points)?);
    let want = assigned_by_loops(&points.to_vec()?, &centres.to_vec()?)?;
    for chunk_rows in [x.chunk_rows(), 4 * x.chunk_rows(), 8 * x.chunk_rows()] {
        let x = x.with_chunk_rows(chunk_rows).persist()?;
        row(
            &format!("A step of k-means, in {} chunks", points.shape()[0] / chunk_rows),
            timed(|| x.reduce_chunks(|points| assigned(points, &centres), |a, b| a + b))?,
            timed(|| assigned(&points, &centres).eval()?.to_host())?,
            want.clone(),
        )?;
    }

    let plate = random(8192, 8192).to_device(device)?.eval()?;
    let u = Chunked::from_array(&cluster, &plate)?.persist()?;
    let (ours, next) =
        timed(|| u.map_overlap(1, diffused).persist().and_then(|next| device.finish().map(|()| next)))?;
    let whole = timed(|| diffused(&plate).eval().and_then(|next| device.finish().map(|()| next)))?;
    row("A step of a stencil", (ours, next.collect()?), whole, diffused_by_loops(&plate.to_vec()?)?)
}

#[cfg(feature = "mpi")]
fn scaling(device: &Device) -> Result<()> {
    let (universe, _) =
        ndfuse::mpi::initialize_with_threading(ndfuse::mpi::Threading::Funneled).expect("MPI starts once");
    let cluster = Cluster::mpi(&universe.world(), device)?;
    let stored = |rows, cols| Chunked::from_array(&cluster, &random(rows, cols))?.persist();
    let (table, points, u, centres) =
        (stored(1 << 22, 64)?, stored(1 << 22, 16)?, stored(8192, 8192)?, random(CENTRES, 16).eval()?);
    let (covariance, scatter) = timed(|| table.t_dot(&table))?;
    let (kmeans, sums) = timed(|| points.reduce_chunks(|points| assigned(points, &centres), |a, b| a + b))?;
    let (stencil, next) = timed(|| u.map_overlap(1, diffused).persist())?;
    // It is the same for any number of ranks.
    let checksum = common::checksum(&scatter)? + common::checksum(&sums)? + common::checksum(&next.sum()?)?;
    if cluster.rank() == 0 {
        println!("| {} | {covariance:.0} | {kmeans:.0} | {stencil:.0} | {checksum}", cluster.size());
    }
    Ok(())
}

fn main() -> Result<()> {
    let (arguments, device) = (common::arguments(), Device::try_best()?);
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["file", path, rows @ ..] => file(&device, path, rows.first()),
        #[cfg(feature = "mpi")]
        ["scaling"] => scaling(&device),
        _ => loops(&device),
    }
}
