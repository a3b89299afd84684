//! The folder in which `CREATE TABLE` keeps its tables, each in a folder of its own.
//!
//! A table's folder has a marker while the catalog does not list it: before its creation is complete, and after it is
//! dropped. Only a folder with a marker is ever deleted, so a server with the wrong catalog deletes no table.
//!
//! One server may finish a creation while another's `VACUUM` takes its folder. So `VACUUM` first leaves a claim there
//! and then reads the catalog, and a creation first changes the catalog and then looks for a claim. One sees the other.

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
const CLAIM: &str = "_vacuuming";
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

    /// Whether no `VACUUM` has taken the folder of a new table.
    pub async fn is_intact(&self, folder: &str) -> Result<bool> {
        // In this order, since the claim is the last to go.
        Ok(!self.destination.has(&claim_in(folder)).await? && self.destination.has(&marker_in(folder)).await?)
    }

    pub async fn unmark(&self, folder: &str) -> Result<()> {
        self.destination.remove(&[marker_in(folder)]).await
    }

    /// Deletes the folders that were marked before the retention period, unless they are `listed` or in use. Returns
    /// how many files they had.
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
        for folder in doomed.keys() {
            self.destination.put(&claim_in(folder), Bytes::new(), IfPresent::Replace).await?;
        }
        let (listed, claims) = (listed.await?, Vec::from_iter(doomed.keys().map(|folder| claim_in(folder))));
        doomed.retain(|folder, _| !listed.contains(*folder));
        for file in &files {
            if let Some((folder, name)) = file.name.split_once('/').filter(|(_, name)| ![MARKER, CLAIM].contains(name))
            {
                doomed.get_mut(folder).into_iter().for_each(|names| names.push(format!("{folder}/{name}")));
            }
        }
        for (folder, names) in &doomed {
            self.destination.remove(names).await?;
            self.unmark(folder).await?;
        }
        self.destination.remove(&claims).await?;
        Ok(doomed.values().map(|names| names.len() as u64).sum())
    }
}

fn claim_in(folder: &str) -> String {
    format!("{folder}/{CLAIM}")
}

fn marker_in(folder: &str) -> String {
    format!("{folder}/{MARKER}")
}
