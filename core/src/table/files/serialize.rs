//! What a query knows of a table, as a message, so that a worker reads its files exactly as the coordinator would.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;

use super::inference::Wildcard;
use super::inferred::{ColumnRules, InferredSchema};
use super::mapping::SchemaMapping;
use super::partitions::{PartitionKey, PartitionKeys, PartitionKind};
use super::source::FolderSource;
use crate::config::TableOptions;
use crate::error::Result;
use crate::format::text::TextFormat;
use crate::messages::{self, given, schema_bytes, schema_of};
use crate::storage::{AllowList, FileKind, Location, RequestBound, TableUrls};
use crate::table::definition::Table;
use crate::table::lake::Lake;
use crate::table::schema::UnitedSchema;
use crate::table::snapshot::Snapshot;
use crate::table::versioned;

/// How a table gets at files.
#[derive(Clone, Debug)]
pub struct FileAccess {
    pub lake: Arc<Lake>,
    /// A worker without one reads whatever its coordinator names.
    pub allow_list: Option<Arc<AllowList>>,
}

impl FileAccess {
    pub(in crate::table) fn locate(&self, url: &str) -> Result<Location> {
        match &self.allow_list {
            Some(allow_list) => allow_list.admit(url),
            None => Location::parse(url, Path::new("/")),
        }
    }
}

impl Snapshot {
    /// It has no sample, and lists nothing.
    pub fn from_message(message: messages::Table, access: &FileAccess, bound: &RequestBound) -> Result<Self> {
        if let Some(table) = message.versioned {
            return versioned::from_message(message.name, table, access, &bound.for_table());
        }
        let lake = &access.lake;
        let locations = message.urls.iter().map(|url| access.locate(url)).collect::<Result<_>>()?;
        let declared = message.declared.as_deref().map(schema_of).transpose()?;
        let options = TableOptions { matches_by_name: !message.uses_ids, ..TableOptions::default() };
        let table = Arc::new(Table::new(message.name, access, locations, declared, options));
        table.reader.set_nanoseconds(message.has_nanoseconds);
        let (inferred, traffic) = (InferredSchema::from_message(given(message.inferred)?)?, bound.for_table());
        let sampled = message.sampled.iter().map(|schema| schema_of(schema)).collect::<Result<_>>()?;
        let mut wildcards = [Wildcard::Absent, Wildcard::Plain, Wildcard::Hidden].into_iter();
        let source = FolderSource {
            mapping: Arc::new(SchemaMapping::new(inferred, table.declared.as_ref(), ColumnRules::of(&table), sampled)),
            urls: TableUrls::new(&lake.storage, &table.locations, FileKind::Parquet, &traffic),
            wildcard: given(wildcards.find(|wildcard| *wildcard as u32 == message.wildcard))?,
            is_wholly_sampled: false,
            text: message.text.map(TextFormat::from_message).transpose()?.map(Arc::new),
            table,
        };
        Ok(source.into_snapshot(&traffic))
    }
}

impl InferredSchema {
    pub fn to_message(&self) -> Result<messages::InferredSchema> {
        let UnitedSchema { fields, origins, recency } = &self.columns;
        let key = |key: &PartitionKey| messages::PartitionKey {
            name: key.name.clone(),
            kind: key.kind as u32,
            is_doubted: key.is_doubted,
        };
        Ok(messages::InferredSchema {
            columns: schema_bytes(&Schema::new(fields.clone()))?,
            origins: origins.iter().map(ToString::to_string).collect(),
            recency: recency.clone().map(|(highest_id, modified_nanos, url)| messages::Recency {
                highest_id,
                modified_nanos,
                url: url.to_string(),
            }),
            keys: self.keys.0.iter().map(key).collect(),
        })
    }

    pub fn from_message(message: messages::InferredSchema) -> Result<Self> {
        let key = |messages::PartitionKey { name, kind, is_doubted }| {
            let mut kinds =
                [PartitionKind::Null, PartitionKind::Integer, PartitionKind::Date, PartitionKind::Text].into_iter();
            Ok(PartitionKey { name, kind: given(kinds.find(|known| *known as u32 == kind))?, is_doubted })
        };
        let columns = UnitedSchema {
            fields: schema_of(&message.columns)?.fields().to_vec(),
            origins: message.origins.into_iter().map(Arc::from).collect(),
            recency: message.recency.map(|newest| (newest.highest_id, newest.modified_nanos, newest.url.into())),
        };
        Ok(Self { columns, keys: PartitionKeys(message.keys.into_iter().map(key).collect::<Result<_>>()?) })
    }
}
