//! A partition's values as text, and its `key=value` folders.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::FileLayout;
use crate::error::{Error, ErrorKind, Result};
use crate::text::{abridge, type_name};
use crate::types::column_named;

/// What a folder's name has in place of a NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
/// No slash is left, and each name has a `=`, so no value can lead out of its folder.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// What file systems allow in one name.
const MAX_FOLDER_BYTES: usize = 255;

/// One for each partition column.
pub type PartitionValues = Arc<[Option<String>]>;

/// Finds the columns that `PARTITIONED BY` names.
pub fn partition_columns(schema: &Schema, names: &[String]) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for name in names {
        let column = column_named(schema, name).map_err(|error| error.about("PARTITIONED BY"))?;
        if columns.contains(&column) {
            return Err(Error::invalid(format!("PARTITIONED BY names '{name}' twice")));
        }
        check_type(name, schema.field(column).data_type())?;
        columns.push(column);
    }
    if columns.len() == schema.fields().len() {
        return Err(Error::invalid("PARTITIONED BY must leave at least one column for the files"));
    }
    Ok(columns)
}

fn check_type(name: &str, data_type: &DataType) -> Result<()> {
    let is_exact_number = data_type.is_integer() || data_type.is_decimal();
    let is_plain = matches!(data_type, DataType::Boolean | DataType::Date32 | DataType::Timestamp(..));
    if is_exact_number || is_plain || data_type.is_string() {
        return Ok(());
    }
    Err(ErrorKind::Unsupported.because(format!(
        "partition column '{name}' is a {}; write partitions by text, integers, decimals, booleans, dates or timestamps",
        type_name(data_type)
    )))
}

impl FileLayout {
    /// As Delta's protocol writes them.
    pub fn partition_of(&self, rows: &RecordBatch, row: usize) -> Result<PartitionValues> {
        let options = FormatOptions::new().with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"));
        let text = |column: &usize| {
            let (name, values) = (self.schema.field(*column).name(), rows.column(*column));
            check_type(name, values.data_type())?;
            if values.is_null(row) {
                return Ok(None);
            }
            let text = ArrayFormatter::try_new(values, &options)?.value(row).try_to_string()?;
            if text.is_empty() || text == NULL_FOLDER {
                let cause = format!("partition column '{name}' was given '{text}', which readers would take for NULL");
                return Err(Error::invalid(cause));
            }
            Ok(Some(text))
        };
        self.partition_columns.iter().map(text).collect()
    }

    /// It ends in a slash, unless there are no partitions.
    pub fn folder_of(&self, partition: &PartitionValues) -> Result<String> {
        let mut path = String::new();
        for (key, value) in self.partition_keys.iter().zip(partition.iter()) {
            let [key, value] =
                [key, value.as_deref().unwrap_or(NULL_FOLDER)].map(|it| utf8_percent_encode(it, ESCAPED));
            let folder = format!("{key}={value}");
            // Where a log has the values, the folder's name is only for people.
            if folder.len() > MAX_FOLDER_BYTES && self.statistics.is_none() {
                let folder = abridge(&folder, 60);
                return Err(Error::invalid(format!(
                    "the folder '{folder}' is over the limit of {MAX_FOLDER_BYTES} bytes"
                )));
            }
            path.extend([&folder[..folder.len().min(MAX_FOLDER_BYTES)], "/"]);
        }
        Ok(path)
    }
}
