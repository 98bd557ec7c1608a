//! Writes a file so that it is either the old one or all of the new one.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::Result;

/// Has `write` fill a temporary file beside `path`, and then renames that into place.
pub(crate) fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    replace(path, write).map_err(|error| error.in_file(path))
}

fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let existing = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        found => Some(found?),
    };
    if existing.is_some() {
        // A rename would get past a read-only file's protection, so ask for the right to write it.
        let mut file = File::options().write(true).open(path)?;
        if !file.metadata()?.is_file() {
            // A pipe or a device cannot be replaced, and has nothing to lose.
            return write(&mut file);
        }
    }
    let target = followed(path);
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Asked first, so that a missing folder is not reported under the temporary file's name.
    fs::metadata(folder)?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.prefix(".ndfuse-").tempfile_in(folder)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions())?;
    }
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    // On Windows, only the standard library's rename replaces a file that somebody is reading.
    let finished = file.into_temp_path().keep().map_err(|failure| failure.error)?;
    Ok(fs::rename(&finished, &target).inspect_err(|_| _ = fs::remove_file(&finished))?)
}

/// Where symbolic links lead from `path`, whether or not a file is there yet.
fn followed(path: &Path) -> PathBuf {
    /// More than any system follows, so a chain that it has just accepted ends before this.
    const MAX_LINKS: usize = 64;
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().expect("it starts with `path`")
}
