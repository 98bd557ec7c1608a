//! Files, and their exchange with Python; see `fixtures/exchange.py`.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

/// The bytes of a file that Python has made.
#[allow(unused_macros)]
macro_rules! fixture {
    ($name:expr) => {
        &include_bytes!(concat!("../../fixtures/files/", $name))[..]
    };
}

#[cfg(feature = "csv")]
mod csv;
mod npy;
#[cfg(feature = "image")]
mod pictures;
#[cfg(feature = "safetensors")]
mod safetensors;
mod sparse;

/// A path in a folder of its own, which is removed with it.
pub struct Scratch {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scratch {
    pub fn new(name: &str) -> Scratch {
        let folder = tempfile::tempdir().unwrap();
        Scratch { path: folder.path().join(name), _folder: folder }
    }

    pub fn holding(name: &str, bytes: impl AsRef<[u8]>) -> Scratch {
        let scratch = Scratch::new(name);
        std::fs::write(&scratch, bytes).unwrap();
        scratch
    }
}

impl AsRef<Path> for Scratch {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// Where to write a file that Python is to check. It is kept if `NDFUSE_WRITTEN` names a folder.
pub fn for_python(name: &str) -> Scratch {
    let mut scratch = Scratch::new(name);
    if let Some(folder) = std::env::var_os("NDFUSE_WRITTEN") {
        std::fs::create_dir_all(&folder).unwrap();
        scratch.path = Path::new(&folder).join(name);
    }
    scratch
}

#[track_caller]
pub fn assert_refused(result: ndfuse::Result<impl Debug>, cause: &str) {
    match result {
        Err(error) => assert!(error.to_string().contains(cause), "{error}; expected {cause}"),
        Ok(value) => panic!("got {value:?}; expected {cause}"),
    }
}
