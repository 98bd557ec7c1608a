//! Running out of memory or of threads is an error or a slower run, and never ends the process.

use ndfuse::prelude::*;
use ndfuse::sparse::CsrMatrix;
use ndfuse::{Error, Mode, Result, Rng, concatenate, f16, stack};

use crate::allocator::{LARGE, Shortage, short_of};
use crate::support::*;

type Array = NdArray<f32>;
type Work<'a> = (&'a str, &'a (dyn Fn(&Array) -> Result<Array> + Sync));

const LEN: usize = 1 << 18;

fn input() -> Array {
    Rng::seed(3).integers(LEN, -4, 5).cast::<f32>().eval().unwrap()
}

/// Runs each work with ever more memory, until it succeeds.
fn sweep(shortage: fn(usize) -> Shortage, works: &[Work]) {
    let (x, elements) = (input(), input().to_vec().unwrap());
    for (name, work) in works {
        let attempt = |bytes: usize| {
            Device::host().release_cached_memory();
            // A fresh thread has no working memory left from earlier runs.
            let outcome = on_fresh_thread(|| short_of(shortage(bytes), || work(&x)?.eval()));
            assert!(x.to_vec().unwrap() == elements, "{name} with {bytes} bytes");
            match outcome {
                Err(Error::OutOfMemory { .. }) => None,
                outcome => Some((bytes, outcome.unwrap())),
            }
        };
        let (bytes, got) =
            std::iter::successors(Some(LARGE), |bytes| Some(bytes * 3 / 2)).find_map(attempt).unwrap();
        assert!(bytes > LARGE && got == work(&x).unwrap(), "{name} with {bytes} bytes");
    }
}

fn on_fresh_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn sweep_everything(shortage: fn(usize) -> Shortage) {
    let folder = tempfile::tempdir().unwrap();
    let (mtx, npy) = (folder.path().join("a.mtx"), folder.path().join("a.npy"));
    let lines: String = (0..50_000).map(|k| format!("{} {} 1\n", k % 3 * k % 40_000 + 1, k + 1)).collect();
    std::fs::write(
        &mtx,
        format!("%%MatrixMarket matrix coordinate real general\n40000 {LEN} 50000\n{lines}"),
    )
    .unwrap();
    input().save_npy(&npy).unwrap();
    let square = |x: &Array| x.reshape((512, 512));
    let many = vec![array![1.0f32]; 2000];
    sweep(
        shortage,
        &[
            ("transpose", &|x| Ok(square(x)?.t() + 1.0)),
            ("softmax", &|x| Ok(x.reshape((8, LEN / 8))?.softmax(1))),
            ("variance", &|x| Ok(square(x)?.var_axis(0, 0.0))),
            ("scan", &|x| Ok(x.signum().cumprod(0))),
            ("filter", &|x| x.filter(&x.greater(0.0))),
            ("product", &|x| Ok(square(x)?.dot(&square(x)?.t()))),
            ("product of halves", &|x| square(x).map(|m| m.cast::<f16>().dot(&m.cast()).cast())),
            ("integer product", &|x| {
                let wide = x.reshape((4, LEN / 4))?.cast::<i32>();
                Ok(wide.dot(&wide.t()).cast())
            }),
            ("convolution", &|x| Ok(x.convolve(&x.slice(s![4..]), Mode::Valid))),
            ("sort", &|x| Ok(x.sorted(0))),
            ("sort of rows", &|x| Ok((x.reshape((4, LEN / 4))?.cast::<f64>() / 7.0).argsort(1).cast())),
            ("unique", &|x| x.unique()),
            ("top_k", &|x| Ok(x.top_k(0, LEN / 4).0)),
            ("quantiles", &|x| Ok(x.signum().quantiles_axis(0, &[0.1, 0.6]))),
            ("groups", &|x| Ok(x.grouped(0, &NdArray::range(0, LEN as i64, 1), LEN).sum())),
            ("rolling", &|x| Ok(x.rolling(0, 100).max())),
            ("scatter", &|x| Ok(x.scatter_add(0, &x.cast(), x))),
            ("join", &|x| concatenate(0, &[x, &stack(0, &many)?.flatten()])),
            ("closure", &|x| x.mapv_host(f32::abs)),
            ("iterator", &|_| Ok((0..LEN).filter(|k| k % 3 > 0).map(|k| k as f32).collect())),
            ("load_npy", &|_| NdArray::load_npy(&npy)),
            ("load_mtx", &|x| Ok(CsrMatrix::load_mtx(&mtx)?.dot(x))),
            #[cfg(feature = "fft")]
            ("transform", &|x| Ok(ndfuse::fft::irfft(&ndfuse::fft::rfft(x, 0), 0, LEN))),
            #[cfg(feature = "fft")]
            ("prime transform", &|x| Ok(ndfuse::fft::rfft(&x.slice(s![..50_021]), 0).abs())),
            #[cfg(feature = "ndarray")]
            ("ndarray view", &|_| Ok(ndarray::aview0(&1f32).broadcast(LEN).unwrap().into())),
        ],
    );
}

#[test]
fn large_requests_are_refused() {
    isolated(|| sweep_everything(Shortage::Each));
}

#[test]
fn memory_runs_out_part_of_the_way() {
    // Other threads could take the room that was found for a dependency.
    if is_child() {
        sweep_everything(Shortage::Total)
    } else {
        drop(passed(spawn_self(&[("RAYON_NUM_THREADS", "1")])))
    }
}

#[test]
fn a_kernel_that_works_in_place_loses_nothing_without_working_memory() {
    isolated(|| {
        let works: [fn(Array) -> Array; 2] =
            [|x| x.softmax(1), |x| (&x - x.var_axis(1, 0.0).insert_axis(1)).abs()];
        for work in works {
            let rows = || input().reshape((8, LEN / 8)).unwrap();
            let (want, pending) = (work(rows()).to_vec().unwrap(), work(rows()));
            let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
            let outcome = pool.install(|| short_of(Shortage::Each(LARGE), || pending.eval()));
            assert!(matches!(outcome, Err(Error::OutOfMemory { .. })));
            assert!(pending.to_vec().unwrap() == want);
        }
    });
}

#[cfg(feature = "serde")]
#[test]
fn deserialising_gives_an_error() {
    isolated(|| {
        let text = serde_json::to_string(&input()).unwrap();
        let error = short_of(Shortage::Each(LARGE), || serde_json::from_str::<Array>(&text)).unwrap_err();
        assert!(error.to_string().starts_with("out of memory"), "{error}");
    });
}

#[test]
#[cfg_attr(windows, ignore = "the test harness needs a thread there")]
fn the_host_works_on_one_thread_if_no_other_can_start() {
    if !is_child() {
        return drop(passed(spawn_self(&[("RUST_MIN_STACK", "100000000000000000")])));
    }
    assert!(std::thread::Builder::new().spawn(|| ()).is_err());
    let x = NdArray::range(0, 1 << 20, 1).eval().unwrap();
    assert_eq!(x.flip(0).sorted(0), x);
    assert_eq!(x.mapv_host(|n: i32| n % 2).unwrap().sum().item().unwrap(), 1 << 19);
    let triplets: Vec<_> = (0..100_000).map(|k| (k % 7, 0, 1)).collect();
    assert_eq!(
        CsrMatrix::from_triplets((7, 1), &triplets).unwrap().to_dense().sum().item().unwrap(),
        100_000
    );
}
