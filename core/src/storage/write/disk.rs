//! Writes, lists and deletes local files. All of it blocks.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{IfPresent, StoredFile};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::checkpoint;
use crate::storage::store::version_of;

/// Of a file's name, so much goes into its hidden one. The whole might leave no room for the rest.
const SHOWN_NAME_BYTES: usize = 100;

/// A file under a hidden name, which is deleted if it is dropped.
pub struct HiddenFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl HiddenFile {
    pub fn create(root: &str, name: &str) -> Result<Self> {
        let path = Path::new(root).join(name);
        let (folder, own_name) = (path.parent().unwrap_or(&path), name.rsplit('/').next().unwrap_or(name));
        refuse_links(Path::new(root), folder)?;
        let prefix = format!(".{}.", &own_name[..own_name.floor_char_boundary(SHOWN_NAME_BYTES)]);
        let create = || {
            make_folder(folder)?;
            // The library's default would let no other user read the file. The umask still applies.
            let for_all = Permissions::from_mode(0o666);
            tempfile::Builder::new().prefix(&prefix).suffix(".tmp").permissions(for_all).tempfile_in(folder)
        };
        // Another statement may remove the folder just then, since it is empty.
        let file =
            create().or_else(|error| if error.kind() == io::ErrorKind::NotFound { create() } else { Err(error) });
        Ok(Self { file: file.map_err(disk_error)?, path })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.as_file().write_all(bytes).map_err(disk_error)?;
        start_writing_back(self.file.as_file(), bytes.len());
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.as_file().sync_all().map_err(disk_error)
    }

    /// Gives it its name, durably. Returns false if another file was kept.
    pub fn publish(self, if_present: IfPresent) -> Result<bool> {
        let renamed = match if_present {
            IfPresent::Keep => self.file.persist_noclobber(&self.path),
            IfPresent::Replace => self.file.persist(&self.path),
        };
        match renamed {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(failure) => Err(disk_error(failure.error)),
            Ok(_) => sync_parent(&self.path).map(|()| true).map_err(disk_error),
        }
    }
}

/// Has the kernel start to write the last bytes to the disk, so that little is left to wait for at the end. The advice
/// drops no page that is still dirty, so the file stays cached.
#[cfg(target_os = "linux")]
fn start_writing_back(mut file: &File, bytes: usize) {
    use std::io::Seek;
    if let Ok(end) = file.stream_position()
        && let Some(length) = std::num::NonZero::new(bytes as u64)
    {
        _ = rustix::fs::fadvise(file, end - length.get(), Some(length), rustix::fs::Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
fn start_writing_back(_file: &File, _bytes: usize) {}

fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

fn make_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|above| !above.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(sync_parent)
}

fn refuse_links(root: &Path, folder: &Path) -> Result<()> {
    match folder.ancestors().take_while(|above| *above != root).find(|above| above.is_symlink()) {
        Some(link) => Err(ErrorKind::Denied.because(format!("{} is a link, which no write follows", link.display()))),
        None => Ok(()),
    }
}

/// Where a path that may not exist yet leads, through any links.
pub fn real_path(path: &Path) -> PathBuf {
    let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

pub fn list(root: &str) -> Result<Vec<StoredFile>> {
    let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in unless_absent(fs::read_dir(format!("{root}{folder}")))?.into_iter().flatten() {
            checkpoint::check()?;
            let entry = entry.map_err(disk_error)?;
            // Such a name is not one of ours.
            let Ok(name) = entry.file_name().into_string() else { continue };
            match unless_absent(entry.metadata())? {
                Some(found) if found.is_dir() => folders.push(format!("{folder}{name}/")),
                Some(found) if found.is_file() => {
                    let modified = version_of(&found).modified_nanos / 1_000_000;
                    files.push(StoredFile { name: format!("{folder}{name}"), modified });
                }
                _ => {}
            }
        }
    }
    Ok(files)
}

pub fn remove(root: &str, names: &[String]) -> Result<()> {
    let root = Path::new(root);
    for path in names.iter().map(|name| root.join(name)) {
        checkpoint::check()?;
        refuse_links(root, path.parent().unwrap_or(root))?;
        unless_absent(fs::remove_file(&path))?;
        // This stops at the first folder that still holds something.
        _ = path.ancestors().skip(1).take_while(|above| *above != root).try_for_each(fs::remove_dir);
    }
    Ok(())
}

fn unless_absent<T>(outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(disk_error),
    }
}

pub fn disk_error(error: io::Error) -> Error {
    use io::ErrorKind::*;
    match error.kind() {
        PermissionDenied | ReadOnlyFilesystem => ErrorKind::Denied,
        StorageFull | QuotaExceeded | FileTooLarge => ErrorKind::Exhausted,
        NotADirectory | IsADirectory | InvalidFilename | InvalidInput | AlreadyExists => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    }
    .because(error.to_string())
}
