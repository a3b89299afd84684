//! Reads the actions in a log's files as plain JSON, with every field that their writer gave them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;
use serde_json::Value;

use crate::error::Result;
use crate::runtime::checkpoint;
use crate::storage::DataFile;
use crate::table::delta::actions::{checkpoint_columns, malformed};
use crate::table::versioned::MetadataReader;

/// The kinds of action that make up a table's state.
const LASTING_KINDS: [&str; 6] = ["add", "remove", "metaData", "protocol", "txn", "domainMetadata"];

/// Calls `take` with the kind and the fields of each action in a commit or a checkpoint.
pub async fn each_action(
    reader: &MetadataReader,
    file: &Arc<DataFile>,
    mut take: impl FnMut(&str, Value) -> Result<()>,
) -> Result<()> {
    let mut take_line = |line: serde_json::Result<serde_json::Map<String, Value>>| {
        let mut actions = line.map_err(|error| malformed(error).about(file.url()))?.into_iter();
        actions.try_for_each(|(kind, fields)| if fields.is_object() { take(&kind, fields) } else { Ok(()) })
    };
    if file.name().ends_with(".json") {
        for line in serde_json::Deserializer::from_slice(&file.read_whole().await?).into_iter() {
            checkpoint::pass().await;
            take_line(line)?;
        }
        return Ok(());
    }
    let open = reader.open_parquet(Arc::clone(file)).await?;
    let take_rows = |rows: RecordBatch| {
        // A partition's NULL would otherwise lose its key.
        let mut text = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
        text.write(&rows).map_err(malformed)?;
        serde_json::Deserializer::from_slice(&text.into_inner())
            .into_iter()
            .try_for_each(|line| checkpoint::check().and_then(|()| take_line(line)))
    };
    reader.read_parquet(&open, checkpoint_columns(&open, &LASTING_KINDS)?, take_rows).await
}
