//! A small file that several servers read and replace. A replacement is atomic, durable, and made only if the file
//! still is what its writer read.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use object_store::{PutMode, UpdateVersion};
use tokio::sync::OnceCell;

use super::store::{Remote, Store, Version, ignores_conditions, version_of};
use super::write::disk_error;
use super::{Location, RequestBound, Storage};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{checkpoint, spawn_blocking, spawn_io};

/// A writer holds the lock for milliseconds, unless it has been suspended.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Four times the largest that is written, since an editor may save it in another encoding.
pub(super) const MAX_DOCUMENT_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub struct Document {
    pub url: String,
    key: String,
    store: Store,
    honours_conditions: OnceCell<()>,
}

/// Tells one content of the file from every other.
#[derive(Clone, Debug)]
pub enum Edition {
    /// Kept open, so that no later file gets its inode.
    File(Arc<File>, Version),
    Object(UpdateVersion),
}

pub enum Fetched {
    Absent,
    Unchanged,
    New(Bytes, Edition),
}

impl Document {
    pub fn new(storage: &Storage, folder: &Location, name: &str) -> Result<Self> {
        if folder.glob.is_some() {
            return Err(Error::invalid(format!("{folder} is a glob; name a folder")));
        }
        let (key, store) = (folder.key_of(name), storage.stores.get(&folder.bucket));
        Ok(Self { url: folder.bucket.url_of(&key), key, store, honours_conditions: OnceCell::new() })
    }

    pub fn is_local(&self) -> bool {
        matches!(self.store, Store::Disk)
    }

    pub async fn fetch(&self, known: Option<Edition>) -> Result<Fetched> {
        let fetched = match self.store.clone() {
            Store::Disk => {
                let path = PathBuf::from(&self.url);
                spawn_blocking(move || read(&path, known.as_ref()).map_err(disk_error)).await
            }
            Store::Remote(remote) => {
                let (key, known, traffic) = (self.key.clone(), known.and_then(object), RequestBound::default());
                spawn_io(async move { remote.fetch(&key, known.as_ref(), &traffic.for_table()).await }).await
            }
        };
        fetched.map_err(|error| error.about(&self.url))
    }

    /// Returns whether the file was still the `read` edition, or still absent. If not, it may be ours all the same,
    /// when a request was repeated because its reply got lost.
    pub async fn replace(&self, read: Option<Edition>, bytes: Bytes) -> Result<bool> {
        let replace = async {
            let Store::Remote(remote) = &self.store else {
                let path = PathBuf::from(&self.url);
                return spawn_blocking(move || write(&path, read.as_ref(), &bytes)).await;
            };
            self.honours_conditions.get_or_try_init(|| self.test_conditions(remote)).await?;
            put(remote, self.key.clone(), bytes, read.and_then(object).map_or(PutMode::Create, PutMode::Update)).await
        };
        replace.await.map_err(|error| error.about(&self.url))
    }

    /// Some stores accept a condition and ignore it, which would lose another writer's changes in silence.
    async fn test_conditions(&self, remote: &Arc<Remote>) -> Result<()> {
        let write = |condition| put(remote, format!("{}.probe", self.key), Bytes::from_static(b"\n"), condition);
        let other = UpdateVersion { e_tag: Some("\"0x1\"".to_owned()), version: Some("1".to_owned()) };
        write(PutMode::Create).await?;
        if write(PutMode::Create).await? || write(PutMode::Update(other)).await? {
            return Err(ignores_conditions());
        }
        Ok(())
    }
}

async fn put(remote: &Arc<Remote>, key: String, bytes: Bytes, condition: PutMode) -> Result<bool> {
    let (remote, traffic) = (Arc::clone(remote), RequestBound::default().for_table());
    spawn_io(async move { remote.put(&key, bytes, condition, &traffic).await }).await
}

fn object(edition: Edition) -> Option<UpdateVersion> {
    if let Edition::Object(version) = edition { Some(version) } else { None }
}

fn read(path: &Path, known: Option<&Edition>) -> io::Result<Fetched> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Fetched::Absent),
        other => other?,
    };
    let metadata = file.metadata()?;
    // An editor may also write in place, which the version shows.
    if let Some(Edition::File(kept, version)) = known
        && *version == version_of(&metadata)
        && kept.metadata().is_ok_and(|kept| kept.ino() == metadata.ino())
    {
        return Ok(Fetched::Unchanged);
    }
    if metadata.len() > MAX_DOCUMENT_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, too_large().message));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Fetched::New(bytes.into(), Edition::File(Arc::new(file), version_of(&metadata))))
}

fn write(path: &Path, expected: Option<&Edition>, bytes: &[u8]) -> Result<bool> {
    let folder = path.parent().unwrap_or(path);
    let made: Vec<_> = folder.ancestors().take_while(|above| !above.exists()).collect();
    fs::create_dir_all(folder).map_err(disk_error)?;
    let _lock = lock(&path.with_added_extension("lock"))?;
    let replace = || {
        if !matches!((read(path, expected)?, expected), (Fetched::Unchanged, _) | (Fetched::Absent, None)) {
            return Ok(false);
        }
        // Under the lock, so one name serves, and what a killed writer left is overwritten.
        let draft = path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        for changed in folder.ancestors().take(made.len() + 1) {
            File::open(changed)?.sync_all()?;
        }
        Ok(true)
    };
    replace().map_err(disk_error)
}

/// The kernel lets go of it when the process dies.
fn lock(path: &Path) -> Result<File> {
    let (file, began) = (File::create(path).map_err(disk_error)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(disk_error(error)),
            Err(_) if began.elapsed() > LOCK_PATIENCE => {
                return Err(ErrorKind::Unavailable.because("another server holds its lock"));
            }
            Err(_) => checkpoint::check()?,
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub(super) fn too_large() -> Error {
    ErrorKind::Exhausted.because(format!("it is over the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20))
}
