//! Replaces a file or a folder atomically, so that a failure leaves the old one whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::Result;

const PREFIX: &str = ".ndfuse-";

/// Has `write` fill a temporary file beside `path`, and then renames that into place.
pub(crate) fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let replace = || {
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            // A pipe or a device cannot be replaced, and has nothing to lose.
            return write(&mut File::options().write(true).open(path)?);
        }
        let mut replacement = Replacement::begin(path)?;
        write(replacement.file.as_file_mut())?;
        replacement.finish()
    };
    replace().map_err(|error| error.in_file(path))
}

/// A temporary file that is to replace another file. It is removed if it is dropped before [`finish`](Self::finish).
pub(crate) struct Replacement {
    file: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    pub fn begin(path: &Path) -> Result<Replacement> {
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Ok(other) if !other.is_file() => return Err(io::Error::other("it is not a regular file").into()),
            // A rename would bypass a read-only file's protection, so the file is opened for writing as a check.
            found => Some(found.and_then(|found| File::options().write(true).open(path).map(|_| found))?),
        };
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = builder.prefix(PREFIX).tempfile_in(existing_folder(path)?)?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Replacement { file, target: followed(path) })
    }

    /// The temporary file's name, for [`beside`].
    pub fn name(&self) -> String {
        name_of(self.file.path())
    }

    pub fn finish(self) -> Result<()> {
        self.file.as_file().sync_all()?;
        // On Windows, only the standard library's rename replaces a file that somebody is reading.
        let finished = self.file.into_temp_path().keep().map_err(|failure| failure.error)?;
        Ok(fs::rename(&finished, &self.target).inspect_err(|_| _ = fs::remove_file(&finished))?)
    }
}

/// Like [`Replacement`], for a folder.
#[cfg(feature = "zarr")]
pub(crate) struct FolderReplacement {
    folder: tempfile::TempDir,
    target: PathBuf,
}

#[cfg(feature = "zarr")]
impl FolderReplacement {
    pub fn begin(path: &Path) -> Result<FolderReplacement> {
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(existing_folder(path)?)?;
        Ok(FolderReplacement { folder, target: followed(path) })
    }

    pub fn name(&self) -> String {
        name_of(self.folder.path())
    }

    pub fn finish(self) -> Result<()> {
        let (new, target) = (self.folder.path(), &self.target);
        let Ok(existing) = fs::metadata(target) else { return Ok(fs::rename(new, target)?) };
        fs::set_permissions(new, existing.permissions())?;
        // After the exchange the old folder has the temporary name, so dropping the `TempDir` removes it.
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        if rustix::fs::renameat_with(
            rustix::fs::CWD,
            new,
            rustix::fs::CWD,
            target,
            rustix::fs::RenameFlags::EXCHANGE,
        )
        .is_ok()
        {
            return Ok(());
        }
        // Where two names cannot be swapped, there is a moment at which the old folder is whole but has another name.
        let aside = new.with_extension("old");
        fs::rename(target, &aside)?;
        fs::rename(new, target).inspect_err(|_| _ = fs::rename(&aside, target))?;
        _ = fs::remove_dir_all(aside);
        Ok(())
    }
}

fn name_of(temporary: &Path) -> String {
    temporary.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The path of `name` in the folder where `path` is saved.
pub(crate) fn beside(path: &Path, name: &str) -> PathBuf {
    followed(path).with_file_name(name)
}

/// The folder where `path` is saved. It is checked first, so that the error for a missing folder does not name a
/// temporary file.
fn existing_folder(path: &Path) -> Result<PathBuf> {
    let folder = beside(path, ".");
    Ok(fs::metadata(&folder).map(|_| folder)?)
}

/// Where symbolic links lead from `path`, whether or not a file is there yet.
fn followed(path: &Path) -> PathBuf {
    /// More links than any system follows, so a chain that the system has accepted ends within this many.
    const MAX_LINKS: usize = 64;
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    // Collecting the components drops a trailing slash, which would keep `read_link` from seeing a link to a folder.
    std::iter::successors(Some(path.components().collect()), next)
        .take(MAX_LINKS)
        .last()
        .expect("it starts with `path`")
}
