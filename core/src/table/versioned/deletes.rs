//! Finds a data file's deleted rows. Every kind of delete becomes a set of row positions, which the decoder skips.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use arrow::row::{RowConverter, Rows, SortField};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::{MetadataReader, TableColumns, damaged, missing, unsupported};
use crate::error::{Error, Result};
use crate::format::parquet::{ColumnMap, OpenFile};
use crate::format::{FileTask, without_ids};
use crate::messages::delete::Kind;
use crate::messages::{Delete, given, schema_of};
use crate::runtime::checkpoint;

/// What a deletion vector starts with, in both formats.
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
/// For one data file.
const FILES_AT_ONCE: usize = 16;

/// What one delete says of a data file.
pub(super) enum Loaded {
    Positions(RoaringBitmap),
    /// The columns that it compares, as a message, and the values that it deletes.
    Keys(Bytes, Arc<Rows>),
}

/// Needs nothing of the data file, so it can run beside the request for that one's footer.
pub(super) async fn load(reader: &Arc<MetadataReader>, task: &FileTask) -> Result<Vec<Loaded>> {
    let loads: Vec<_> = task.deletes.iter().map(|delete| load_one(reader, delete)).collect();
    stream::iter(loads).buffer_unordered(FILES_AT_ONCE).try_collect().await
}

async fn load_one(reader: &Arc<MetadataReader>, delete: &Delete) -> Result<Loaded> {
    let cache = &reader.lake.metadata;
    let (reader, path, size) = (Arc::clone(reader), delete.path.clone(), delete.size);
    let url = reader.folder.url_of(&path)?;
    let about_file = |error: Error| error.about(&url);
    Ok(match given(delete.kind.as_ref())? {
        Kind::InlineVector(bytes) => Loaded::Positions(parse_vector(bytes)?),
        // One file holds the vectors of many data files.
        Kind::VectorAt(offset) => {
            let fetch = async move {
                let Some(bytes) = reader.folder.fetch(&path).await? else {
                    return Err(missing(&reader.folder.url_of(&path)?));
                };
                Ok((bytes.clone(), bytes.len()))
            };
            let file = cache.get_or_load(url.clone(), fetch).await?;
            Loaded::Positions(vector_at(&file, *offset).and_then(parse_vector).map_err(about_file)?)
        }
        Kind::PositionsOf(data_path) => {
            let by_path = cache.get_or_load(url, read_positions(reader, path, size)).await?;
            Loaded::Positions(by_path.get(data_path).cloned().unwrap_or_default())
        }
        Kind::EqualIn(columns) => {
            let key = format!("{url} {}", crc32fast::hash(columns));
            let keys = cache.get_or_load(key, read_keys(reader, path, size, columns.clone())).await?;
            Loaded::Keys(columns.clone(), keys)
        }
    })
}

/// A stored vector has its length before it, and its checksum after.
fn vector_at(file: &[u8], offset: u64) -> Result<&[u8]> {
    let framed = || {
        let (length, rest) = file.get(usize::try_from(offset).ok()?..)?.split_first_chunk()?;
        let (vector, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some((vector, u32::from_be_bytes(*rest.first_chunk()?)))
    };
    match framed() {
        Some((vector, checksum)) if crc32fast::hash(vector) == checksum => Ok(vector),
        Some(_) => Err(damaged("a deletion vector fails its checksum")),
        None => Err(damaged("a deletion vector lies outside its file")),
    }
}

fn parse_vector(vector: &[u8]) -> Result<RoaringBitmap> {
    let malformed = || damaged("a deletion vector is malformed");
    let bitmaps = RoaringTreemap::deserialize_from(vector.strip_prefix(&VECTOR_MAGIC).ok_or_else(malformed)?);
    let bitmaps = bitmaps.map_err(|_| malformed())?;
    position(bitmaps.max().unwrap_or(0))?;
    Ok(bitmaps.bitmaps().next().map(|(_, lowest)| lowest.clone()).unwrap_or_default())
}

/// Of a deletion vector.
pub async fn positions_of(reader: &Arc<MetadataReader>, vector: &Delete) -> Result<RoaringBitmap> {
    match load_one(reader, vector).await? {
        Loaded::Positions(positions) => Ok(positions),
        Loaded::Keys(..) => Err(Error::internal("an equality delete has no positions")),
    }
}

pub fn vector_bytes(positions: &RoaringBitmap) -> Result<Vec<u8>> {
    let mut bytes = VECTOR_MAGIC.to_vec();
    let written = RoaringTreemap::from_bitmaps([(0, positions.clone())]).serialize_into(&mut bytes);
    written.map(|()| bytes).map_err(|error| Error::internal(error.to_string()))
}

/// A delete of the rows at these positions.
pub fn inline_vector(positions: &RoaringBitmap) -> Result<Delete> {
    Ok(Delete { path: String::new(), size: 0, kind: Some(Kind::InlineVector(vector_bytes(positions)?.into())) })
}

fn position(row: impl TryInto<u32>) -> Result<u32> {
    row.try_into().map_err(|_| unsupported("a delete outside the first 2^32 rows of a file"))
}

/// An Iceberg file of position deletes, by the path of each data file.
async fn read_positions(
    reader: Arc<MetadataReader>,
    path: String,
    size: u64,
) -> Result<(HashMap<String, RoaringBitmap>, usize)> {
    let open = reader.open_parquet(reader.folder.file(&path, size, 0)?).await?;
    let fields = vec![Field::new("file_path", DataType::Utf8View, true), Field::new("pos", DataType::Int64, true)];
    let mut by_path = HashMap::<String, RoaringBitmap>::new();
    let take = |batch: RecordBatch| {
        let (paths, rows) = (batch.column(0).as_string_view(), batch.column(1).as_primitive::<Int64Type>());
        for (path, row) in paths.iter().zip(rows) {
            let (path, row) = path.zip(row).ok_or_else(|| damaged("a position delete lacks its file or its row"))?;
            match by_path.get_mut(path) {
                Some(deleted) => _ = deleted.insert(position(row)?),
                None => _ = by_path.insert(path.to_owned(), [position(row)?].into()),
            }
        }
        Ok(())
    };
    let read = reader.read_parquet(&open, ColumnMap::by_name(&open, fields)?, take);
    read.await.map_err(|error| error.about(open.task.file.url()))?;
    let bytes = by_path.iter().map(|(path, deleted)| path.len() + deleted.serialized_size()).sum();
    Ok((by_path, bytes))
}

/// The columns that an equality delete compares, and what turns their values into bytes. Two NULLs give the same bytes.
fn key_encoding(stored: &[u8]) -> Result<(TableColumns, RowConverter)> {
    let stored = schema_of(stored)?;
    let schema = Arc::new(Schema::new(stored.fields().iter().map(without_ids).collect::<Vec<_>>()));
    let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone())).collect();
    Ok((TableColumns { schema, stored, needs_ids: true }, RowConverter::new(fields)?))
}

/// An Iceberg file of equality deletes.
async fn read_keys(reader: Arc<MetadataReader>, path: String, size: u64, stored: Bytes) -> Result<(Rows, usize)> {
    let open = reader.open_parquet(reader.folder.file(&path, size, 0)?).await?;
    let (compared, converter) = key_encoding(&stored)?;
    let columns = compared.map_all(&open)?;
    if (0..compared.schema.fields().len()).any(|column| columns.constant(column).is_some()) {
        return Err(damaged("an equality delete lacks a column that it compares").about(open.task.file.url()));
    }
    let mut keys = converter.empty_rows(0, 0);
    reader.read_parquet(&open, columns, |batch| Ok(converter.append(&mut keys, batch.columns())?)).await?;
    let bytes = keys.size();
    Ok((keys, bytes))
}

/// Where there are equality deletes, this reads the columns that they compare.
pub(super) async fn deleted_rows(
    reader: &MetadataReader,
    open: &OpenFile,
    deletes: Vec<Loaded>,
) -> Result<RoaringBitmap> {
    let mut deleted = RoaringBitmap::new();
    let mut by_columns = HashMap::<Bytes, Vec<Arc<Rows>>>::new();
    for delete in deletes {
        checkpoint::pass().await;
        match delete {
            Loaded::Positions(positions) => deleted |= positions,
            Loaded::Keys(columns, keys) => by_columns.entry(columns).or_default().push(keys),
        }
    }
    for (stored, files) in by_columns {
        let mut keys = HashSet::with_capacity(files.iter().map(|keys| keys.num_rows()).sum());
        for (count, key) in files.iter().flat_map(|keys| keys.iter()).enumerate() {
            keys.insert(key.data());
            if count % 4096 == 0 {
                checkpoint::pass().await;
            }
        }
        let (compared, converter) = key_encoding(&stored)?;
        let mut next_row = 0_usize;
        let take = |batch: RecordBatch| {
            for key in &converter.convert_columns(batch.columns())? {
                if keys.contains(key.data()) {
                    deleted.insert(position(next_row)?);
                }
                next_row += 1;
            }
            Ok(())
        };
        reader.read_parquet(open, compared.map_all(open)?, take).await?;
    }
    Ok(deleted)
}
