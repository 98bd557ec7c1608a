//! Chunked arrays under MPI. Run it with `mpirun`, on any number of ranks; `.ci/run` shows how.
//!
//! The argument `huge` also sends a message of over 2 GiB, which takes 7 GB of memory on each rank.

#[path = "suite/chunked/random.rs"]
mod random;

use std::path::PathBuf;

use ndfuse::chunked::{Chunked, Cluster};
use ndfuse::mpi::traits::*;
use ndfuse::mpi::{self, Threading};
use ndfuse::prelude::*;
use ndfuse::{Error, Result, Rng};

fn data() -> NdArray<f32> {
    Rng::seed(1).normal((20_011, 7), 3.0, 2.0)
}

/// The bits of several reductions, in chunks of several sizes.
fn bits(cluster: &Cluster) -> Result<Vec<u32>> {
    let mut bits = Vec::new();
    for rows in [37, 1000, 3000, 10_006, 30_000] {
        let x = Chunked::from_array(cluster, &data())?.with_chunk_rows(rows);
        let smooth = x.persist()?.map_overlap(2, |x| x.pad(&[(2, 2), (0, 0)], 0.0).rolling(0, 5).max());
        let results = [
            x.sum()?,
            x.mean_axis(0)?,
            x.var_axis(0, 1.0)?,
            smooth.t_dot(&x)?,
            #[cfg(feature = "linalg")]
            x.qr_r()?,
        ];
        for result in results {
            bits.extend(result.iter()?.map(f32::to_bits));
        }
    }
    Ok(bits)
}

fn each_rank_makes_only_its_own_rows(cluster: &Cluster) -> Result<()> {
    let (rank, rows) = (cluster.rank() as i64, 4 * cluster.size());
    let x = Chunked::from_fn(cluster, rows, move |rows| Ok(NdArray::from_elem(rows.len(), rank)))?;
    assert_eq!(x.with_chunk_rows(2).collect()?, NdArray::range(0, rows as i64, 1) / 4);
    Ok(())
}

fn files_are_written_together(cluster: &Cluster, folder: PathBuf) -> Result<()> {
    let (x, path) = (Chunked::from_array(cluster, &data())?.with_chunk_rows(999), folder.join("x.npy"));
    x.save_npy(&path)?;
    (Chunked::<f32>::open_npy(cluster, &path)?.with_chunk_rows(777) * 2.0).save_npy(&path)?;
    assert_eq!(NdArray::load_npy(&path)?, data() * 2.0);
    #[cfg(feature = "zarr")]
    {
        x.save_zarr(folder.join("x.zarr"))?;
        assert_eq!(Chunked::open_zarr(cluster, folder.join("x.zarr"))?.collect()?, data());
    }
    for culprit in 0..cluster.size() {
        let is_culprit = cluster.rank() == culprit;
        let failing =
            x.map_chunks(
                move |x| if is_culprit && x.sum()[[]] != 0.0 { panic!("on purpose") } else { x.clone() },
            );
        assert!(failing.save_npy(&path).is_err());
        assert_eq!(NdArray::load_npy(&path)?, data() * 2.0);
        assert!(Chunked::<f32>::open_npy(cluster, if is_culprit { &folder } else { &path }).is_err());
    }
    Ok(())
}

fn one_failure_reaches_every_rank(cluster: &Cluster) -> Result<()> {
    let x = Chunked::from_array(cluster, &data())?.with_chunk_rows(100).persist()?;
    for culprit in 0..cluster.size() {
        let is_culprit = cluster.rank() == culprit;
        let check = |error: Option<Error>| match error {
            Some(Error::Remote { rank, reason, .. }) => {
                assert!(!is_culprit && rank == culprit && reason.contains("on purpose"))
            }
            own => assert!(is_culprit && own.unwrap().to_string().contains("on purpose")),
        };
        let fail = move |x: &NdArray<f32>| if is_culprit { panic!("on purpose") } else { x.clone() };
        let broken = Chunked::from_fn(cluster, x.shape(), move |rows| match is_culprit {
            true => Err(std::io::Error::other("on purpose").into()),
            false => Ok(NdArray::zeros((rows.len(), 7))),
        })?;
        for failing in [x.map_chunks(fail).rows(1..) * 2.0, x.map_overlap(3, NdArray::clone) + broken] {
            check(failing.sum().err());
            check(failing.persist().err());
            check(failing.collect().err());
        }
        check(x.mapv(|v| if is_culprit { panic!("on purpose") } else { v }).sum().err());
        check(x.reduce_chunks(NdArray::sum, |a, _| fail(a)).err());
        let different = x.with_chunk_rows(if is_culprit { 5 } else { 6 }).sum();
        assert!(cluster.size() == 1 || different.unwrap_err().to_string().contains("the same program"));
    }
    assert_eq!(x.map_overlap(1, NdArray::clone).rows(20_000..20_000).sum()?.item()?, 0.0);
    std::thread::scope(|scope| assert!(scope.spawn(|| x.sum().is_err()).join().unwrap()));
    Ok(())
}

fn a_message_may_pass_two_gibibytes(cluster: &Cluster) -> Result<()> {
    const LEN: usize = (1 << 31) + 5;
    let spread = |x: &NdArray<u8>| x.broadcast(LEN).unwrap();
    let total = Chunked::from_array(cluster, &array![3u8, 4])?
        .with_chunk_rows(1)
        .reduce_chunks(spread, |a, b| a + b)?;
    assert_eq!((total.len(), total.min().item()?, total.max().item()?), (LEN, 7, 7));
    Ok(())
}

fn main() -> Result<()> {
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).unwrap();
    let world = universe.world();
    // A failed assertion must end the other ranks too.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some("on purpose") {
            report(panic);
            std::process::exit(1);
        }
    }));
    let cluster = Cluster::mpi(&world, &Device::host())?;
    assert_eq!((cluster.rank(), cluster.size()), (world.rank() as usize, world.size() as usize));

    assert!(bits(&cluster)? == bits(&Cluster::local(&[Device::host()])?)?);
    (0..100).for_each(|seed| random::check_program(&cluster, seed));
    each_rank_makes_only_its_own_rows(&cluster)?;
    one_failure_reaches_every_rank(&cluster)?;
    let (folder, mut name) = (tempfile::tempdir()?, [0u8; 1024]);
    let own = folder.path().to_str().unwrap().as_bytes();
    name[..own.len()].copy_from_slice(own);
    world.process_at_rank(0).broadcast_into(&mut name[..]);
    files_are_written_together(&cluster, str::from_utf8(&name).unwrap().trim_end_matches('\0').into())?;
    if std::env::args().any(|argument| argument == "huge") {
        a_message_may_pass_two_gibibytes(&cluster)?;
    }
    world.barrier();
    println!("rank {} of {} passed", cluster.rank(), cluster.size());

    let x = Chunked::from_array(&cluster, &array![1])?;
    drop(universe);
    assert!(x.sum().unwrap_err().to_string().contains("MPI has ended"));
    Ok(())
}
