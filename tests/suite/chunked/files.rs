//! Chunked arrays from and to files.

use ndfuse::prelude::*;

use super::*;

fn cube() -> NdArray<i16> {
    NdArray::range(-20, 22, 1).reshape((7, 2, 3)).unwrap()
}

fn siblings(file: &Scratch) -> Vec<std::path::PathBuf> {
    let entries =
        std::fs::read_dir(file.as_ref().parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path != file.as_ref()).collect()
}

#[test]
fn every_order_of_npy_opens() {
    let header =
        |text: &str| [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat();
    let data: Vec<u8> = (0..600_000u32).map(|k| (k % 251) as u8).collect();
    for (order, shape) in [
        ("True", "(7, 2, 3)"),
        ("False", "(7, 6)"),
        ("True", "(100000, 3)"),
        ("False", "()"),
        ("True", "(0, 3)"),
    ] {
        let text = format!("{{'descr': '>i2', 'fortran_order': {order}, 'shape': {shape}}}");
        let file = Scratch::holding("a.npy", [header(&text), data.clone()].concat());
        let want = NdArray::<i16>::load_npy(&file).unwrap();
        for rows in [1 + want.len() / 20, 60_000] {
            let x = Chunked::<i16>::open_npy(&host(), &file).unwrap().with_chunk_rows(rows);
            assert_eq!(x.collect().unwrap(), want);
            let copy = Scratch::new("b.npy");
            x.save_npy(&copy).unwrap();
            assert_eq!(NdArray::load_npy(&copy).unwrap(), want);
        }
        assert_refused(Chunked::<f32>::open_npy(&host(), &file), "the data is i16, not f32");
    }
    let short = Scratch::holding("a.npy", header("{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}"));
    assert_refused(Chunked::<u8>::open_npy(&host(), &short), "a.npy: cannot read .npy: it is truncated");
}

type Open = fn(&Scratch) -> ndfuse::Result<Chunked<i16>>;
type Save = fn(&Chunked<i16>, &Scratch) -> ndfuse::Result<()>;

/// Gives the array that was opened before it was saved over.
fn check_saving(file: &Scratch, open: Open, save: Save) -> Chunked<i16> {
    save(&chunked(&host(), &cube(), 3), file).unwrap();
    let x = open(file).unwrap().with_chunk_rows(2);
    let watched = file.as_ref().to_owned();
    let failing = x.map_chunks(move |x| {
        if x.shape()[0] == 1 {
            // This is what a process that was killed now would leave.
            let folder =
                std::fs::read_dir(watched.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
            let partial =
                folder.filter(|path| *path != watched).find(|path| !path.join("zarr.json").exists());
            panic!("partial opens: {}", NdArray::<i16>::load_npy(partial.unwrap()).is_ok());
        }
        x * 2
    });
    assert_refused(save(&failing, file), "partial opens: false");
    assert_eq!((open(file).unwrap().collect().unwrap(), siblings(file)), (cube(), vec![]));
    save(&(x.rows(1..) - x.rows(..6)), file).unwrap();
    assert_eq!(
        (open(file).unwrap().collect().unwrap(), siblings(file)),
        (NdArray::from_elem((6, 2, 3), 6), vec![])
    );
    x
}

#[test]
fn a_npy_file_is_replaced_whole_or_not_at_all() {
    let file = Scratch::new("a.npy");
    let old = check_saving(&file, |file| Chunked::open_npy(&host(), file), |x, file| x.save_npy(file));
    assert_eq!(old.collect().unwrap(), cube());
    assert_refused(old.save_npy(file.as_ref().parent().unwrap()), "not a regular file");
}

#[cfg(feature = "zarr")]
mod zarr {
    use super::*;
    use crate::files::for_python;

    /// The arrays that zarr-python has made.
    fn stores() -> Scratch {
        let (folder, bytes) = (Scratch::new("stores"), include_bytes!("../../fixtures/files/zarr.zip"));
        zip::ZipArchive::new(std::io::Cursor::new(bytes)).unwrap().extract(&folder).unwrap();
        folder
    }

    #[test]
    fn reads_what_python_writes() {
        let stores = stores();
        for name in ["three", "two", "blosc_fortran", "gzip_big_endian", "sharded", "plain"] {
            for rows in [1, 2, 5, 100] {
                let x = Chunked::<i16>::open_zarr(&host(), stores.as_ref().join(name)).unwrap();
                assert_eq!(x.with_chunk_rows(rows).collect().unwrap(), cube(), "{name}");
            }
        }
        assert_refused(
            Chunked::<u8>::open_zarr(&host(), stores.as_ref().join("two")),
            "the data is i16, not u8",
        );
        assert_refused(
            Chunked::<u8>::open_zarr(&host(), stores.as_ref().join("text")),
            "which an array cannot hold",
        );
        assert_refused(Chunked::<u8>::open_zarr(&host(), &stores), "name the folder of one array");
    }

    #[test]
    fn passes_may_run_in_every_thread_of_rayon_at_once() {
        let stores = stores();
        let x = Chunked::<i16>::open_zarr(&host(), stores.as_ref().join("three")).unwrap().with_chunk_rows(1);
        assert!(rayon::broadcast(|_| x.collect().unwrap()).iter().all(|whole| *whole == cube()));
    }

    #[test]
    fn an_absent_chunk_is_filled_and_an_emptied_one_is_an_error() {
        let stores = stores();
        let open = |name| Chunked::<i16>::open_zarr(&host(), stores.as_ref().join(name)).unwrap();
        assert_eq!(open("gap").collect().unwrap(), array![1, 2, 3, -1, -1, -1, 7]);
        let chunks = [
            ("gap", "c/0"),
            ("two", "0.0.0"),
            ("blosc_fortran", "0.0.0"),
            ("sharded", "c/0/0/0"),
            ("plain", "c/0/0/0"),
        ];
        for (name, chunk) in chunks {
            let path = stores.as_ref().join(name).join(chunk);
            let bytes = std::fs::read(&path).unwrap();
            for len in [0, bytes.len() / 2] {
                std::fs::write(&path, &bytes[..len]).unwrap();
                assert_refused(open(name).sum(), "cannot read Zarr: in rows");
            }
        }
    }

    #[test]
    fn every_type_and_shape_reads_back() {
        fn check<T: Element>(array: NdArray<T>, folder: Scratch) {
            chunked(&host(), &array, 3).save_zarr(&folder).unwrap();
            assert_eq!(Chunked::open_zarr(&host(), &folder).unwrap().collect().unwrap(), array);
        }
        macro_rules! each {
            ($($T:ty),*) => { $(check(cube().cast::<$T>(), Scratch::new("a"));)* };
        }
        each!(bool, i8, u64, ndfuse::f16, ndfuse::bf16, f32, ndfuse::Complex<f64>);
        for shape in [&[][..], &[0], &[4, 0], &[100]] {
            check(NdArray::<u8>::ones(shape), Scratch::new("a"));
        }
        check(cube(), for_python("cube.zarr"));
    }

    #[test]
    fn a_store_is_replaced_whole_or_not_at_all() {
        let folder = Scratch::new("a.zarr");
        let old = check_saving(
            &folder,
            |folder| Chunked::open_zarr(&host(), folder),
            |x, folder| x.save_zarr(folder),
        );
        assert_refused(old.sum(), "it has been replaced");
        let parent = folder.as_ref().parent().unwrap();
        assert_refused(
            chunked(&host(), &cube(), 3).save_zarr(parent),
            "is not a Zarr array, so it is left alone",
        );
    }
}
