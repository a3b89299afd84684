//! Which of a snapshot's delete files apply to a data file.
//!
//! Position deletes apply to data of their own commit or an earlier one, and equality deletes only to earlier data. Both
//! apply only within their partition, unless an equality delete has none. A deletion vector replaces all position deletes.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::avro::malformed;
use super::datum::Datum;
use super::manifest::{FileEntry, Manifest};
use super::metadata::Metadata;
use super::schema::compared_columns;
use super::transform::Transform;
use crate::error::Result;
use crate::messages::delete::Kind;
use crate::messages::{Delete, schema_bytes};
use crate::table::versioned::{damaged, unsupported};

/// The field id of the data file's path in a file of position deletes.
const FILE_PATH_ID: u32 = 2_147_483_546;
/// The `content` of a delete file.
const POSITIONS: i64 = 1;
const EQUALITIES: i64 = 2;

/// A partition spec's id, and the values of its fields.
type PartitionKey = (i64, Vec<Option<Datum>>);

struct DeleteFile {
    sequence_number: i64,
    rows: u64,
    /// For position deletes it lacks its kind, which names the data file.
    delete: Arc<Delete>,
}

#[derive(Default)]
pub(super) struct DeleteIndex {
    /// Those that name one data file, by its path.
    of_file: HashMap<String, Vec<DeleteFile>>,
    of_partition: HashMap<PartitionKey, Vec<DeleteFile>>,
    of_table: Vec<DeleteFile>,
    /// The columns that equality deletes compare, by their ids.
    compared: HashMap<Vec<u32>, Bytes>,
}

impl DeleteIndex {
    pub fn add(&mut self, metadata: &Metadata, manifest: &Manifest, entry: &FileEntry<'_>) -> Result<()> {
        let record = &entry.record;
        let (kind, format) = match (record.get("content").number(), record.get("content_offset").count()) {
            (Some(POSITIONS), Some(offset)) => (Some(Kind::VectorAt(offset)), "puffin"),
            (Some(POSITIONS), None) => (None, "parquet"),
            (Some(EQUALITIES), _) => (Some(Kind::EqualIn(self.compared_by(entry, metadata)?)), "parquet"),
            _ => return Err(unsupported("an unknown kind of delete file")),
        };
        entry.check_format(format)?;
        let spec = metadata.spec(manifest.spec_id)?;
        let bound = |name| record.get(name).of_id(FILE_PATH_ID).text();
        let only_file = bound("lower_bounds").filter(|lower| Some(*lower) == bound("upper_bounds"));
        let files = match (&kind, record.get("referenced_data_file").text().or(only_file)) {
            (Some(Kind::EqualIn(_)), _) if spec.iter().all(|field| field.transform == Transform::Void) => {
                &mut self.of_table
            }
            (None | Some(Kind::VectorAt(_)), Some(path)) => self.of_file.entry(path.to_owned()).or_default(),
            (Some(Kind::VectorAt(_)), None) => return Err(malformed("a deletion vector does not name its data file")),
            _ => self.of_partition.entry((manifest.spec_id, entry.partition.clone())).or_default(),
        };
        let delete = Arc::new(Delete { path: metadata.relative(entry.path).to_owned(), size: entry.size, kind });
        files.push(DeleteFile { sequence_number: entry.sequence_number, rows: entry.rows, delete });
        Ok(())
    }

    fn compared_by(&mut self, entry: &FileEntry<'_>, metadata: &Metadata) -> Result<Bytes> {
        let ids = entry.record.get("equality_ids").items().into_iter().flatten();
        let ids = ids.map(|id| id.number()?.try_into().ok()).collect::<Option<Vec<u32>>>().unwrap_or_default();
        if let Some(known) = self.compared.get(&ids) {
            return Ok(known.clone());
        }
        let columns = schema_bytes(&compared_columns(metadata, &ids)?)?;
        self.compared.insert(ids, columns.clone());
        Ok(columns)
    }

    /// The deletes of a data file with this partition spec, and its number of live rows, if they need not be read for that.
    pub fn of(&self, data: &FileEntry<'_>, spec_id: i64) -> Result<(Vec<Arc<Delete>>, Option<u64>)> {
        let partition = &(spec_id, data.partition.clone());
        let candidates = [self.of_file.get(data.path), self.of_partition.get(partition), Some(&self.of_table)];
        let applies = |file: &&DeleteFile| match file.delete.kind {
            Some(Kind::EqualIn(_)) => file.sequence_number > data.sequence_number,
            _ => file.sequence_number >= data.sequence_number,
        };
        let mut files: Vec<_> = candidates.into_iter().flatten().flatten().filter(applies).collect();
        let vectors = files.iter().filter(|file| matches!(file.delete.kind, Some(Kind::VectorAt(_)))).count();
        if vectors > 1 {
            return Err(damaged(format!("{} has several deletion vectors", data.path)));
        }
        files.retain(|file| vectors == 0 || file.delete.kind.is_some());
        let live_rows = match files[..] {
            [] => Some(data.rows),
            [vector] if vectors == 1 => data.rows.checked_sub(vector.rows),
            _ => None,
        };
        let delete = |file: &&DeleteFile| match file.delete.kind {
            Some(_) => Arc::clone(&file.delete),
            None => {
                Arc::new(Delete { kind: Some(Kind::PositionsOf(data.path.to_owned())), ..Delete::clone(&file.delete) })
            }
        };
        Ok((files.iter().map(delete).collect(), live_rows))
    }
}
