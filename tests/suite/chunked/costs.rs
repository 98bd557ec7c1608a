//! What chunked arrays read, move and hold.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ndfuse::prelude::*;

use super::*;

/// Stored ones, and the number of rows that have been asked for.
fn counted(cluster: &Cluster, rows: usize, cols: usize) -> (Chunked<f32>, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    let make = move |rows: std::ops::Range<usize>| {
        counter.fetch_add(rows.len(), Relaxed);
        NdArray::ones((rows.len(), cols)).eval()
    };
    (Chunked::from_fn(cluster, (rows, cols), make).unwrap(), count)
}

#[test]
fn a_source_is_read_once_for_each_pass() {
    let (x, count) = counted(&host(), 100, 2);
    let x = x.with_chunk_rows(10);
    let y = &x * &x + &x;
    assert_eq!(count.load(Relaxed), 0);
    assert_eq!((y.t_dot(&x).unwrap()[[0, 0]], count.swap(0, Relaxed)), (200.0, 100));
    assert_eq!(
        ((y + x.map_overlap(1, NdArray::clone)).sum().unwrap()[[]], count.swap(0, Relaxed)),
        (600.0, 118)
    );
    assert_eq!((x.rows(95..).sum().unwrap()[[]], count.swap(0, Relaxed)), (10.0, 5));
}

#[test]
fn a_long_chain_runs_and_drops() {
    let start = chunked(&host(), &array![1i64, 2], 1);
    let x = (0..50_000).fold(start, |x, _| &x + &x - &x);
    assert_eq!(x.collect().unwrap(), array![1, 2]);
}

#[test]
fn progress_counts_each_chunk_once() {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let list = Arc::clone(&reports);
    let cluster = host().progress(move |done, total| list.lock().unwrap().push((done, total)));
    chunked(&cluster, &NdArray::<u8>::ones(95), 10).sum().unwrap();
    assert_eq!(*reports.lock().unwrap(), Vec::from_iter((0..=10).map(|done| (done, 10))));
}

#[test]
fn streaming_stays_within_the_limit_and_fuses() {
    isolated(|| {
        const LIMIT: usize = 4 << 20;
        for device in devices() {
            let (cluster, file) = (
                Cluster::local(std::slice::from_ref(&device)).unwrap().memory_limit(LIMIT),
                Scratch::new("a.npy"),
            );
            let x = counted(&cluster, 1 << 15, 256).0.with_chunk_rows(512);
            let saving = cost(&device, || (&x * 2.0).save_npy(&file).unwrap());
            let x = Chunked::<f32>::open_npy(&cluster, &file).unwrap().with_chunk_rows(512);
            let summing =
                cost(&device, || assert_eq!((&x * &x + 1.0).sum().unwrap()[[]], 5.0 * (1 << 23) as f32));
            assert!(saving.extra_peak.max(summing.extra_peak) <= LIMIT as u64, "{saving:?} {summing:?}");
            // A sum takes two launches for each chunk, and the host one more to combine the results.
            assert!(
                summing.launches <= if device.is_host() { 3 * 64 } else { 2 * 64 } && summing.programs <= 3,
                "{summing:?}"
            );
            assert_refused(
                x.with_chunk_rows(5000).sum(),
                "past the memory limit of 4194304; use with_chunk_rows",
            );
            assert_refused(x.persist(), "past the memory limit");
        }
    });
}

#[test]
fn a_persisted_loop_moves_only_results_and_halos() {
    isolated(|| {
        let all = devices();
        let cluster = Cluster::local(&all).unwrap().memory_limit((8 << 20) / all.len());
        let (x, count) = counted(&cluster, 8192, 256);
        let mut x = x.with_chunk_rows(1024).persist().unwrap();
        let live = || all.iter().map(|device| device.stats().bytes_live).collect::<Vec<_>>();
        assert!(live().iter().all(|&bytes| bytes >= (8 << 20) / all.len() as u64 / 2), "{:?}", live());
        let mut step = || {
            x = x.map_overlap(1, |x| (x + x.flip(1)) * 0.5).persist().unwrap();
            assert_eq!(x.sum().unwrap()[[]], (1 << 21) as f32);
        };
        step();
        let before = live();
        let steps = cost(&all[all.len() - 1], || (0..10).for_each(|_| step()));
        // Seven borders have a row of 1 KiB on either side.
        assert!(steps.uploaded <= 10 * 7 * 1024 && steps.downloaded <= 10 * 8 * 1024, "{steps:?}");
        assert_eq!((live(), count.load(Relaxed)), (before, 8192));
    });
}
