//! Program binaries on disk, so that a later process need not compile them.
//!
//! An entry is a checksum followed by the binary, in a file named by a hash of everything the binary
//! depends on. Drivers crash on damaged binaries, so an entry appears only by an atomic rename and is
//! used only if it checks out. No failure here is an error: the program is simply built again.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use twox_hash::XxHash3_128;

use super::private_folder;

/// Room for thousands of programs, without being a burden on a home folder.
const MAX_BYTES: u64 = 256 << 20;
const EXTENSION: &str = "clbin";

pub(super) struct DiskCache {
    folder: PathBuf,
    max_bytes: u64,
    /// Bytes this process may still write before it next looks at the folder's size.
    allowance: AtomicU64,
}

impl DiskCache {
    /// The process's cache, unless it is turned off or its folder is unusable.
    pub fn global() -> Option<&'static DiskCache> {
        static CACHE: LazyLock<Option<DiskCache>> = LazyLock::new(|| {
            let folder = match std::env::var_os("NDFUSE_CACHE_DIR").filter(|folder| !folder.is_empty()) {
                Some(folder) if folder.eq_ignore_ascii_case("off") => return None,
                Some(folder) => std::path::absolute(folder).ok()?,
                None => dirs::cache_dir()?.join("ndfuse"),
            };
            let warn =
                |error: &io::Error| log::warn!("not caching programs in {}: {error}", folder.display());
            DiskCache::open(&folder, MAX_BYTES).inspect_err(warn).ok()
        });
        CACHE.as_ref()
    }

    fn open(folder: &Path, max_bytes: u64) -> io::Result<DiskCache> {
        // Whoever can write a binary here can run code in this process.
        private_folder::create(folder)?;
        Ok(DiskCache { folder: folder.to_owned(), max_bytes, allowance: AtomicU64::new(0) })
    }

    pub fn key(parts: &[&str]) -> u128 {
        XxHash3_128::oneshot(parts.join("\0").as_bytes())
    }

    fn path(&self, key: u128) -> PathBuf {
        self.folder.join(format!("{key:032x}.{EXTENSION}"))
    }

    /// The checksum includes the key, so that an entry under the wrong file name is rejected too.
    fn checksum(key: u128, binary: &[u8]) -> [u8; 16] {
        (XxHash3_128::oneshot(binary) ^ key).to_le_bytes()
    }

    pub fn load(&self, key: u128) -> Option<Vec<u8>> {
        // The file is opened for writing if possible, because Windows requires that to set its modification time.
        let path = self.path(key);
        let mut file =
            File::options().read(true).write(true).open(&path).or_else(|_| File::open(&path)).ok()?;
        let (mut checksum, mut binary) = ([0; 16], Vec::new());
        let read = file
            .read_exact(&mut checksum)
            .and_then(|()| (&file).take(self.max_bytes).read_to_end(&mut binary));
        if read.is_err() || checksum != DiskCache::checksum(key, &binary) {
            log::warn!("ignoring the damaged cache entry {}", path.display());
            return None;
        }
        // Eviction removes the entries with the oldest modification times first.
        _ = file.set_modified(SystemTime::now());
        Some(binary)
    }

    pub fn store(&self, key: u128, binary: &[u8]) {
        let write = || -> io::Result<()> {
            // A file left by a crash has the usual extension, so that eviction removes it in time.
            let mut file =
                tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&self.folder)?;
            file.write_all(&DiskCache::checksum(key, binary))?;
            file.write_all(binary)?;
            file.persist(self.path(key))?;
            let spend = |left: u64| left.checked_sub(binary.len() as u64 + 16);
            if self.allowance.fetch_update(Relaxed, Relaxed, spend).is_err() {
                self.allowance.store(self.max_bytes / 16, Relaxed);
                self.evict(self.max_bytes - self.max_bytes / 16)?;
            }
            Ok(())
        };
        if let Err(error) = write() {
            log::debug!("could not cache a program in {}: {error}", self.folder.display());
        }
    }

    /// Removes the least recently used entries until the rest fit in `room`.
    fn evict(&self, room: u64) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.flatten().filter_map(|entry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            (path.extension()? == EXTENSION).then_some((metadata.modified().ok()?, metadata.len(), path))
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries.iter().rev() {
            total += bytes;
            if total > room {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_within_its_size_and_leaves_other_files_alone() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(&folder.path().join("cache"), 10_000).unwrap();
        fs::write(cache.folder.join("notes.txt"), "mine").unwrap();
        for key in 0..100 {
            cache.store(key, &[7; 500]);
            let total: u64 =
                fs::read_dir(&cache.folder).unwrap().map(|e| e.unwrap().metadata().unwrap().len()).sum();
            assert!(total <= 10_004, "{total} bytes");
        }
        assert!((0..100).filter_map(|key| cache.load(key)).count() >= 15);
        assert!(cache.folder.join("notes.txt").exists());
    }

    #[test]
    fn refuses_an_entry_made_for_other_source() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache::open(&folder.path().join("cache"), MAX_BYTES).unwrap();
        let (old, new) = (DiskCache::key(&["x + 1", "driver"]), DiskCache::key(&["x + 1.0f", "driver"]));
        cache.store(old, b"binary");
        assert_eq!(cache.load(old).unwrap(), b"binary");
        assert_eq!(cache.load(new), None);
        fs::rename(cache.path(old), cache.path(new)).unwrap();
        assert_eq!(cache.load(new), None);
    }

    #[test]
    #[cfg(unix)]
    fn refuses_a_folder_that_others_can_write() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        assert!(DiskCache::open(folder.path(), MAX_BYTES).is_err());
    }
}
