//! Writes a checkpoint: all actions that still count at a version, as one Parquet file.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use serde_json::{Value, json};

use super::raw_log::each_action;
use super::{Committed, Origin, now, protocol, vacuum};
use crate::error::Result;
use crate::format::write::{Codec, FileEncoding, ParquetEncoding};
use crate::runtime::checkpoint::pass;
use crate::storage::write::{IfPresent, NewFile, Staging};
use crate::table::delta::actions::malformed;
use crate::table::delta::actions::unescaped;
use crate::table::delta::log::{FOLDER, Log, Segment};
use crate::table::schema::map_of;

const DEFAULT_INTERVAL: i64 = 10;
const BATCH_ACTIONS: usize = 256;
const ROW_GROUP_ACTIONS: usize = 64 * BATCH_ACTIONS;

/// Each action as a line of JSON, by its kind and what it is about. A later one takes an earlier one's place.
type Reconciled = BTreeMap<(&'static str, String), String>;

impl Committed {
    pub(super) async fn write_checkpoint_if_due(&self, staging: &Arc<Staging>) -> Result<()> {
        let Self { draft, version } = self;
        let interval = draft.metadata.property("delta.checkpointInterval").and_then(|text| text.parse().ok());
        let is_due = *version > 0 && version % interval.filter(|it| *it > 0).unwrap_or(DEFAULT_INTERVAL) == 0;
        // Such a table's checkpoints are of another form, and are left to its other writers.
        if !is_due || protocol::has_feature(&draft.protocol, "v2Checkpoint") {
            return Ok(());
        }
        let Origin { reader, destination, .. } = &*draft.origin;
        let Some(log) = Log::since_last_checkpoint(&reader.folder).await? else { return Ok(()) };
        // Another writer may have made a later one by now.
        let Ok(Segment { checkpoint, commits }) = log.segment(*version) else { return Ok(()) };
        let expiry = now().saturating_sub(vacuum::retention_of(&draft.metadata)?);
        let mut actions = Reconciled::new();
        for file in checkpoint.iter().chain(&commits) {
            let take = |kind: &str, fields| {
                reconcile(&mut actions, kind, fields, expiry);
                Ok(())
            };
            each_action(reader, file, take).await?;
        }
        let name = format!("{FOLDER}{version:020}.checkpoint.parquet");
        write(&actions, NewFile::new(destination, name, staging)).await?;
        let hint = json!({ "version": version, "size": actions.len() }).to_string();
        destination.put(&format!("{FOLDER}_last_checkpoint"), hint.into(), IfPresent::Replace).await.map(drop)
    }
}

/// A `remove` from before the `expiry` is no longer needed by anyone's `VACUUM`.
fn reconcile(actions: &mut Reconciled, kind: &str, mut fields: Value, expiry: i64) {
    let key = match kind {
        "add" | "remove" => {
            fields["dataChange"] = false.into();
            let (path, vector) = (fields["path"].as_str().unwrap_or_default(), &fields["deletionVector"]);
            // Writers differ in what they escape.
            let path = unescaped(path).unwrap_or(path.into());
            ("file", format!("{path} {} {}", vector["pathOrInlineDv"], vector["offset"]))
        }
        "txn" => ("app", fields["appId"].to_string()),
        "domainMetadata" => ("domain", fields["domain"].to_string()),
        "metaData" => ("about", "metadata".to_owned()),
        "protocol" => ("about", "protocol".to_owned()),
        _ => return,
    };
    let has_expired = kind == "remove" && fields["deletionTimestamp"].as_i64().unwrap_or(0) < expiry;
    if has_expired || fields["removed"] == true {
        actions.remove(&key);
    } else {
        actions.insert(key, json!({ kind: fields }).to_string());
    }
}

async fn write(actions: &Reconciled, mut file: NewFile) -> Result<()> {
    let schema = Arc::new(checkpoint_schema());
    let encoding =
        Arc::new(FileEncoding::Parquet(ParquetEncoding::new(Arc::clone(&schema), &schema, Codec::Snappy, false)?));
    let (mut assembler, mut decoder) = (encoding.start_file()?, ReaderBuilder::new(schema).build_decoder()?);
    for row_group in Vec::from_iter(actions.values()).chunks(ROW_GROUP_ACTIONS) {
        let mut batches = Vec::new();
        for lines in row_group.chunks(BATCH_ACTIONS) {
            pass().await;
            lines.iter().try_for_each(|line| decoder.decode(line.as_bytes()).map(drop)).map_err(malformed)?;
            batches.extend(decoder.flush().map_err(malformed)?);
        }
        file.write(assembler.append(Arc::clone(&encoding).encode(batches).await?)?).await?;
    }
    file.write(assembler.finish()?.0).await?;
    file.finish().await
}

fn checkpoint_schema() -> Schema {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let record = |fields: &[(&str, DataType)]| {
        DataType::Struct(fields.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true)).collect())
    };
    let (texts, map) = (|| DataType::new_list(Utf8, true), || map_of(Utf8, Utf8));
    let vector = record(&[
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ]);
    let of_file = [
        ("path", Utf8),
        ("partitionValues", map()),
        ("size", Int64),
        ("dataChange", Boolean),
        ("deletionVector", vector),
    ];
    let add = [&of_file[..], &[("modificationTime", Int64), ("stats", Utf8), ("tags", map())]].concat();
    let remove = [&of_file[..], &[("deletionTimestamp", Int64), ("extendedFileMetadata", Boolean)]].concat();
    let metadata = record(&[
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", record(&[("provider", Utf8), ("options", map())])),
        ("schemaString", Utf8),
        ("partitionColumns", texts()),
        ("configuration", map()),
        ("createdTime", Int64),
    ]);
    let protocol = record(&[
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", texts()),
        ("writerFeatures", texts()),
    ]);
    let kinds = [
        ("txn", record(&[("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        ("add", record(&add)),
        ("remove", record(&remove)),
        ("metaData", metadata),
        ("protocol", protocol),
        ("domainMetadata", record(&[("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)])),
    ];
    Schema::new(kinds.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec())
}
