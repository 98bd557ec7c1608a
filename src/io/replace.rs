//! Writes a file so that it is either the old one or all of the new one.

use std::fs::{self, File};
use std::path::Path;

use crate::error::Result;

/// Has `write` fill a temporary file beside `path`, and then renames that into place.
pub(super) fn replace_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.is_some() {
        // A rename would get past a read-only file's protection, so ask for the right to write it.
        let mut file = File::options().write(true).open(path)?;
        if !file.metadata()?.is_file() {
            // A pipe or a device cannot be replaced, and has nothing to lose.
            return write(&mut file);
        }
    }
    // Replace what a symbolic link points to, not the link.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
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
    file.persist(&target).map_err(|failure| failure.error)?;
    Ok(())
}
