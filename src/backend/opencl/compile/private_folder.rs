//! Folders that other users cannot write to.

use std::path::Path;
use std::{fs, io};

/// Makes the folder if it is missing, and fails unless it is private.
pub(super) fn create(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    if is_private(folder)? { Ok(()) } else { Err(io::Error::other("other users can write to it")) }
}

#[cfg(unix)]
fn is_private(folder: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let metadata = fs::metadata(folder)?;
    // SAFETY: geteuid has no conditions.
    Ok(metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0)
}

/// Whether this user or the system owns the folder, and no group of ordinary users may write to it or to its files.
#[cfg(windows)]
fn is_private(folder: &Path) -> io::Result<bool> {
    use std::os::windows::ffi::OsStrExt;
    use std::ptr::null_mut;

    use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE, LocalFree};
    use windows_sys::Win32::Security::Authorization::{GetNamedSecurityInfoW, SE_FILE_OBJECT};
    use windows_sys::Win32::Security::*;

    /// The rights to add or write a file, to add a folder, and to change who has rights.
    const WRITING: u32 = GENERIC_ALL | GENERIC_WRITE | 0x2 | 0x4 | 0x4_0000 | 0x8_0000;
    const ALLOWS: u8 = 0;
    const SYSTEM: [WELL_KNOWN_SID_TYPE; 2] = [WinLocalSystemSid, WinBuiltinAdministratorsSid];
    const CROWDS: [WELL_KNOWN_SID_TYPE; 6] = [
        WinWorldSid,
        WinAuthenticatedUserSid,
        WinInteractiveSid,
        WinBuiltinUsersSid,
        WinBuiltinGuestsSid,
        WinAccountDomainUsersSid,
    ];

    let name: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
    let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), null_mut());
    let (wanted, none) = (OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, null_mut());
    // SAFETY: the name ends in a NUL. The owner and the list point into the descriptor, which is freed last. An entry's
    // mask and SID are read only after its header has shown it to be an `ACCESS_ALLOWED_ACE`.
    unsafe {
        let status = GetNamedSecurityInfoW(
            name.as_ptr(),
            SE_FILE_OBJECT,
            wanted,
            &mut owner,
            none,
            &mut list,
            null_mut(),
            &mut descriptor,
        );
        if status != 0 {
            return Err(io::Error::from_raw_os_error(status.cast_signed()));
        }
        let is_one_of = |sid: PSID, kinds: &[_]| kinds.iter().any(|&kind| IsWellKnownSid(sid, kind) != 0);
        let lets_a_crowd_write = |index: u16| {
            let mut entry = null_mut();
            let is_read = GetAce(list, index.into(), &mut entry) != 0;
            let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
            !is_read
                || ((*entry).Header.AceType == ALLOWS
                    && (*entry).Mask & WRITING != 0
                    && is_one_of((&raw mut (*entry).SidStart).cast(), &CROWDS))
        };
        // The pseudo-handle -4 always stands for this process's token. `user` has room for a `TOKEN_USER` and the SID
        // that follows it.
        let (token, mut user, mut used) = (std::ptr::without_provenance_mut(-4isize as usize), [0u64; 16], 0);
        // A folder without an owner or an access control list, as on FAT, is open to all.
        let is_private = !owner.is_null()
            && !list.is_null()
            && GetTokenInformation(
                token,
                TokenUser,
                user.as_mut_ptr().cast(),
                size_of_val(&user) as u32,
                &mut used,
            ) != 0
            && (EqualSid(owner, (*user.as_ptr().cast::<TOKEN_USER>()).User.Sid) != 0
                || is_one_of(owner, &SYSTEM))
            && !(0..(*list).AceCount).any(lets_a_crowd_write);
        LocalFree(descriptor);
        Ok(is_private)
    }
}
