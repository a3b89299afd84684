//! A decoded footer: the file's metadata, its columns as Arrow fields, and which of its statistics hold.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema,
};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData};
use parquet::schema::types::SchemaDescriptor;
use parquet::schema::types::{Type, TypePtr};

use super::decode::{damaged, decode_metadata};
use super::trust::{self, Trust};
use super::types::{self, leaf_type, map_leaves, readable};
use crate::error;
use crate::types::{check_schema, ipc_header, without_ipc_prefix};

#[derive(Debug)]
pub struct Footer {
    metadata: ParquetMetaData,
    /// One field for each top-level column that has a leaf.
    schema: SchemaRef,
    /// The writer has stored its Arrow schema, and that fits the file.
    has_hints: bool,
    /// For each leaf.
    trust: Vec<Trust>,
}

/// The schema by the writer's Arrow schema, and whether there is one. `None` if that is of no use: a tool that rewrites
/// a file may keep the one of the old file.
fn hinted_schema(file: &FileMetaData) -> Option<(Schema, bool)> {
    let keys = file.key_value_metadata();
    let mut has_hints = false;
    for hint in keys.into_iter().flatten().filter(|entry| entry.key == ARROW_SCHEMA_META_KEY) {
        let bytes = BASE64_STANDARD.decode(hint.value.as_ref()?).ok()?;
        ipc_header(without_ipc_prefix(&bytes)).ok()?;
        has_hints = true;
    }
    // The library panics on a type that it does not know.
    let schema = catch_unwind(AssertUnwindSafe(|| parquet_to_arrow_schema(file.schema_descr(), keys))).ok()?.ok()?;
    check_schema(&schema).is_ok().then_some((schema, has_hints))
}

impl Footer {
    pub(super) fn decode(bytes: &[u8], share: impl FnOnce(Schema) -> SchemaRef) -> error::Result<Self> {
        let metadata = decode_metadata(bytes)?;
        let stored = metadata.file_metadata().schema_descr();
        let (inferred, has_hints) = match hinted_schema(metadata.file_metadata()) {
            Some(found) => found,
            None => {
                let plain = readable(stored.root_schema().get_fields(), false).map_err(damaged)?;
                let schema = parquet_to_arrow_schema(&plain, None).map_err(damaged)?;
                check_schema(&schema).map(|()| (schema, false))?
            }
        };
        let (mut leaves, mut hinted) = (stored.columns().iter(), Vec::new());
        let convert = |field: &FieldRef| {
            let field = map_leaves(field, &mut |inferred| {
                hinted.push(inferred.clone());
                leaves.next().map_or_else(|| inferred.clone(), |leaf| leaf_type(leaf, inferred, has_hints))
            });
            types::with_views(field)
        };
        let fields = types::name_apart(inferred.fields().iter().map(convert).collect());
        if hinted.len() != stored.num_columns() {
            return Err(damaged("a map has a key or value without fields"));
        }
        let trust = trust::assess(&metadata, bytes, has_hints.then_some(&hinted));
        Ok(Self { schema: share(Schema::new(fields)), metadata, has_hints, trust })
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }

    pub fn parquet_schema(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn trust(&self, leaf: usize) -> Trust {
        self.trust[leaf]
    }

    /// For each of the schema's fields, its leaves.
    pub fn leaves(&self) -> Vec<Range<usize>> {
        let (stored, mut ranges) = (self.parquet_schema(), Vec::<Range<usize>>::new());
        for leaf in 0..stored.num_columns() {
            match ranges.last_mut() {
                Some(last) if stored.get_column_root_idx(last.start) == stored.get_column_root_idx(leaf) => {
                    last.end += 1;
                }
                _ => ranges.push(leaf..leaf + 1),
            }
        }
        ranges
    }

    /// The schema's fields, with every INT96 timestamp in nanoseconds.
    pub fn fields_in_nanoseconds(&self) -> Fields {
        let mut leaves = self.parquet_schema().columns().iter();
        let mut retype = |data_type: &_| match leaves.next() {
            Some(leaf) => types::with_int96_unit(leaf, data_type, TimeUnit::Nanosecond),
            None => data_type.clone(),
        };
        self.schema.fields().iter().map(|field| map_leaves(field, &mut retype)).collect()
    }

    /// Tells the library how to read one `field`, whose leaves it numbers from zero. It leaves INT96 timestamps and
    /// intervals as their twelve bytes, since it would cut their nanoseconds and months.
    /// A field within `enclosing` structs must have one leaf, and is given as their only field.
    pub fn levels(&self, field: &Field, enclosing: &[FieldRef], first_leaf: usize) -> Result<FieldLevels> {
        let stored = self.parquet_schema();
        let mut root = stored.get_column_root_ptr(first_leaf);
        if !enclosing.is_empty() {
            let is_beside = |leaf: &usize| stored.get_column_root_idx(*leaf) == stored.get_column_root_idx(first_leaf);
            root = only_leaf(&root, &mut (0..first_leaf).rev().take_while(is_beside).count()).unwrap_or(root);
        }
        let alone = readable(&[Arc::clone(&root)], self.has_hints)?;
        let enclose =
            |inner: Field, outer: &FieldRef| Field::clone(outer).with_data_type(DataType::Struct(vec![inner].into()));
        let hint = Fields::from(vec![enclosing.iter().rev().fold(field.clone(), enclose).with_name(root.name())]);
        parquet_to_arrow_field_levels(&alone, ProjectionMask::all(), Some(&hint))
    }
}

/// The type with only the leaf that has so many before it, if it has as many. Those that it passes are counted off.
fn only_leaf(stored: &TypePtr, leaves_before: &mut usize) -> Option<TypePtr> {
    match &**stored {
        Type::GroupType { basic_info, fields } => {
            let fields = vec![fields.iter().find_map(|field| only_leaf(field, leaves_before))?];
            Some(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }))
        }
        Type::PrimitiveType { .. } if *leaves_before == 0 => Some(Arc::clone(stored)),
        Type::PrimitiveType { .. } => {
            *leaves_before -= 1;
            None
        }
    }
}
