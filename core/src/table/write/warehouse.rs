//! The folder in which `CREATE TABLE` keeps its tables, each in a folder of its own.
//!
//! A table's folder has a marker while the catalog does not list it: before its creation is complete, and after it is
//! dropped. Only a folder with a marker is ever deleted, so a server with the wrong catalog deletes no table.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::error::Result;
use crate::storage::Location;
use crate::storage::write::{Destination, IfPresent};
use crate::table::Lake;

const MARKER: &str = "_unlisted";
const MARKER_TEXT: &[u8] = b"No catalog lists this table. VACUUM deletes its folder after the retention period.\n";
const MOST_NAME_LETTERS: usize = 64;

#[derive(Debug)]
pub struct Warehouse {
    lake: Arc<Lake>,
    root: Location,
    destination: Destination,
}

impl Warehouse {
    pub fn new(lake: &Arc<Lake>, root: Location) -> Self {
        Self { destination: Destination::new(&lake.storage, &root), lake: Arc::clone(lake), root }
    }

    /// A name that no other table has had. It only hints at the table's, which may be any text and may change.
    pub fn new_folder(table: &str) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' };
        let stem: String = table.chars().take(MOST_NAME_LETTERS).map(plain).collect();
        let stem = Some(stem.trim_matches('_')).filter(|stem| !stem.is_empty()).unwrap_or("table");
        format!("{stem}-{}", &uuid::Uuid::new_v4().simple().to_string()[20..])
    }

    pub fn location_of(&self, folder: &str) -> Result<Location> {
        self.root.child(folder)
    }

    /// The retention period starts anew.
    pub async fn mark_unlisted(&self, folder: &str) -> Result<()> {
        self.destination.put(&marker_in(folder), Bytes::from_static(MARKER_TEXT), IfPresent::Replace).await.map(drop)
    }

    pub async fn is_marked(&self, folder: &str) -> Result<bool> {
        self.destination.has(&marker_in(folder)).await
    }

    pub async fn unmark(&self, folder: &str) -> Result<()> {
        self.destination.remove(&[marker_in(folder)]).await
    }

    /// Deletes the folders that were marked before the retention period, unless they are `listed` or in use. Returns how
    /// many files they had.
    pub async fn vacuum(
        &self,
        retention: Duration,
        listed: impl Future<Output = Result<HashSet<String>>>,
    ) -> Result<u64> {
        let cutoff = i128::from(chrono::Utc::now().timestamp_millis()) - retention.as_millis() as i128;
        let (files, mut doomed) = (self.destination.list().await?, BTreeMap::<&str, Vec<String>>::new());
        for marker in files.iter().filter(|file| i128::from(file.modified) <= cutoff) {
            if let Some((folder, MARKER)) = marker.name.split_once('/')
                && self.lake.pins.of(&self.location_of(folder)?.folder_url()).is_empty()
            {
                doomed.insert(folder, Vec::new());
            }
        }
        // Only now, so that a table whose creation has just ended is in it.
        let listed = listed.await?;
        doomed.retain(|folder, _| !listed.contains(*folder));
        for file in &files {
            if let Some((folder, name)) = file.name.split_once('/').filter(|(_, name)| *name != MARKER) {
                doomed.get_mut(folder).into_iter().for_each(|names| names.push(format!("{folder}/{name}")));
            }
        }
        for (folder, names) in &doomed {
            // Another server may still be creating a table that has no log. It fails when it finds its marker gone.
            if !names.iter().any(|name| name.contains("/_delta_log/")) {
                self.unmark(folder).await?;
            }
            self.destination.remove(names).await?;
            self.unmark(folder).await?;
        }
        Ok(doomed.values().map(|names| names.len() as u64).sum())
    }
}

fn marker_in(folder: &str) -> String {
    format!("{folder}/{MARKER}")
}
