//! Marks rows as deleted without writing their files anew, in a table that asks for deletion vectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Draft, protocol};
use crate::error::Result;
use crate::runtime::checkpoint;
use crate::storage::write::{NewFile, Staging};
use crate::table::delta::actions::{AddedFile, DeletionVector, malformed};
use crate::table::versioned::{positions_of, vector_bytes};

/// A file of vectors starts with its format's version.
const FORMAT: u8 = 1;
/// A reader fetches the whole file for each vector in it.
const FILE_BYTES: usize = 8 << 20;

/// A data file of the base, which the draft adds again with a new vector.
pub(super) struct Marked {
    pub add: Value,
    pub vector_file: String,
}

impl Draft {
    /// Whether so many more rows of the file are better marked. Beyond half, little is left to write anew.
    pub(super) fn marks_rows(&self, file: &AddedFile, count: u64) -> bool {
        self.metadata.is_set("delta.enableDeletionVectors")
            && protocol::has_feature(&self.protocol, "deletionVectors")
            && !self.added.contains_key(&*file.path)
            && file.rows.is_some_and(|rows| file.deleted_rows + count <= rows / 2)
    }

    /// The draft must have removed the files.
    pub(super) async fn mark(
        &mut self,
        files: Vec<(Arc<AddedFile>, RoaringBitmap)>,
        staging: &Arc<Staging>,
    ) -> Result<()> {
        let mut files = files.into_iter().peekable();
        while files.peek().is_some() {
            let ((id, name), mut bytes) = (self.origin.writer.next_vector_file()?, vec![FORMAT]);
            while let Some((file, mut positions)) = files.next_if(|_| bytes.len() < FILE_BYTES) {
                checkpoint::pass().await;
                if let Some(earlier) = &file.vector {
                    positions |= positions_of(&self.origin.reader, earlier).await?;
                }
                let stored = vector_bytes(&positions)?;
                let vector = DeletionVector {
                    storage_type: "u".to_owned(),
                    path_or_inline_dv: z85::encode(id),
                    offset: Some(bytes.len() as u64),
                    size_in_bytes: Some(stored.len() as u64),
                    cardinality: positions.len(),
                };
                let (length, checksum) = (stored.len() as u32, crc32fast::hash(&stored));
                bytes.extend([&length.to_be_bytes()[..], &stored, &checksum.to_be_bytes()].concat());
                let marked = Marked { add: add_with(&file, &vector)?, vector_file: name.clone() };
                self.marked.insert(Arc::clone(&file.path), Arc::new(marked));
            }
            let mut file = NewFile::new(&self.origin.destination, name, staging);
            file.write(bytes.into()).await?;
            file.stage().await?;
        }
        self.state = Arc::default();
        Ok(())
    }
}

fn add_with(file: &AddedFile, vector: &DeletionVector) -> Result<Value> {
    // Raw, so that each bound keeps its very digits.
    let mut statistics: BTreeMap<String, Box<RawValue>> =
        serde_json::from_str(file.statistics.as_deref().unwrap_or_default()).map_err(malformed)?;
    statistics.insert("tightBounds".to_owned(), to_raw_value(&false).map_err(malformed)?);
    let mut add = file.as_action();
    add["modificationTime"] = file.modification_time.into();
    add["stats"] = serde_json::to_string(&statistics).map_err(malformed)?.into();
    add["deletionVector"] = json!(vector);
    Ok(add)
}
