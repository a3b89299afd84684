//! Opens a table of CSV or JSON files for one query, from the start of its listing and of some of its files.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use futures::future::try_join_all;

use super::inference::{QUICK, SchemaNeeds, Wildcard, choose, list, total_bytes};
use super::inferred::{ColumnRules, InferredSchema};
use super::mapping::SchemaMapping;
use super::partitions::same_name;
use super::source::FolderSource;
use crate::error::{Error, ErrorKind, Result};
use crate::format::text::{Chunks, Inference, Syntax, TextFormat};
use crate::messages::TextOptions;
use crate::runtime::checkpoint;
use crate::storage::store::Version;
use crate::storage::{DataFile, FileKind, TableUrls, Traffic};
use crate::table::schema::UnitedSchema;
use crate::table::snapshot::TableSize;
use crate::table::{Sample, Snapshot, Table};

const SAMPLED_FILES: usize = 16;

/// What the starts of some files say of a table. It serves later statements for as long as they would read the same.
#[derive(Debug)]
pub struct TextSample {
    basis: Basis,
    format: Arc<TextFormat>,
    rows_per_byte: f64,
}

#[derive(Debug, PartialEq)]
struct Basis {
    files: Vec<(String, Version)>,
    syntax: Syntax,
    declared: Option<SchemaRef>,
    wants_all: bool,
}

impl TextSample {
    async fn read(files: Vec<DataFile>, basis: Basis, options: &TextOptions) -> Result<Arc<Self>> {
        let syntax = basis.syntax;
        let read_head = async |file: DataFile| {
            let mut chunks = Chunks::open(&Arc::new(file), syntax, options, false)?;
            Ok::<_, Error>((chunks.next().await?, chunks.stored_bytes_read()))
        };
        let heads = try_join_all(files.into_iter().map(read_head)).await?;
        let mut inference = Inference::new(syntax, options, basis.declared.clone());
        for chunk in heads.iter().filter_map(|(chunk, _)| chunk.as_ref()) {
            inference.add(chunk).await?;
        }
        let bytes: u64 = heads.iter().map(|(_, bytes)| bytes).sum();
        let rows_per_byte = inference.rows as f64 / bytes.max(1) as f64;
        Ok(Arc::new(Self { format: Arc::new(inference.finish(basis.wants_all)?), basis, rows_per_byte }))
    }
}

fn urls_of(table: &Table, syntax: Syntax, traffic: &Arc<Traffic>) -> TableUrls {
    let kind = if syntax == Syntax::Csv { FileKind::Csv } else { FileKind::Json };
    TableUrls::new(&table.access.lake.storage, &table.locations, kind, traffic)
}

pub async fn has_text_files(table: &Table, syntax: Syntax, traffic: &Arc<Traffic>) -> Result<bool> {
    let mut listing = urls_of(table, syntax, traffic).files(None, false);
    while let Some(page) = listing.next().await? {
        if !page.is_empty() {
            return Ok(true);
        }
        checkpoint::pass().await;
    }
    Ok(false)
}

pub async fn take_text_snapshot(
    table: &Arc<Table>,
    syntax: Syntax,
    needs: SchemaNeeds,
    traffic: &Arc<Traffic>,
) -> Result<Snapshot> {
    let urls = urls_of(table, syntax, traffic);
    let mut listing = urls.files(None, false);
    let (mut files, is_all_listed) = list(&mut listing, &QUICK).await?;
    if files.is_empty() {
        let paths: Vec<_> = table.locations.iter().map(ToString::to_string).collect();
        let format = if syntax == Syntax::Csv { "CSV" } else { "JSON" };
        return Err(ErrorKind::NotFound.because(format!("there are no {format} files in {}", paths.join(", "))));
    }
    if !table.options.sorted_by.is_empty() {
        return Err(ErrorKind::Unsupported.because("sorted_by is only for Parquet files"));
    }
    files.sort_by(|a, b| a.key().cmp(b.key()));
    let mut inferred = InferredSchema::default();
    files.iter().for_each(|file| inferred.keys.add_path(file.partition_path()));
    listing.look_around(is_all_listed).await?.iter().for_each(|folder| inferred.keys.add_path(folder));
    // Of a listing that goes on, all that is known is that there is more.
    let bytes = total_bytes(&files) * if is_all_listed { 1.0 } else { 2.0 };

    let sampled = if files.len() <= SAMPLED_FILES { files } else { choose(files, SAMPLED_FILES) };
    let is_key = |name: &str| inferred.keys.0.iter().any(|key| same_name(&key.name, name));
    let stored = |declared: &Arc<Schema>| {
        Arc::new(Schema::new(
            declared.fields().iter().filter(|field| !is_key(field.name())).cloned().collect::<Vec<_>>(),
        ))
    };
    let basis = Basis {
        files: sampled.iter().map(|file| (file.url(), file.version.clone())).collect(),
        syntax,
        declared: table.declared.as_ref().map(stored),
        wants_all: needs.wildcard != Wildcard::Absent,
    };
    let known = table.text_sample.lock().clone().filter(|known| known.basis == basis);
    let sample = match known {
        Some(known) => known,
        None => TextSample::read(sampled, basis, &table.options.text).await.inspect_err(|_| urls.outdate())?,
    };
    *table.text_sample.lock() = Some(Arc::clone(&sample));
    let TextSample { format, rows_per_byte, .. } = &*sample;
    let totals = TableSize { rows: (rows_per_byte * bytes) as u64, bytes: bytes as u64 };
    let fields = format.columns.fields();
    if fields.is_empty() {
        return Err(ErrorKind::BadData.because("its files are empty, so it has no columns"));
    }

    // A file's own column counts, and not a folder of its name.
    for field in fields.iter().filter(|field| is_key(field.name())).collect::<Vec<&Arc<Field>>>() {
        inferred.keys.doubt(field.name());
    }
    inferred.columns = UnitedSchema { fields: fields.to_vec(), origins: vec!["".into(); fields.len()], recency: None };
    let source = FolderSource {
        mapping: Arc::new(SchemaMapping::new(inferred, table.declared.as_ref(), ColumnRules::of(table), Vec::new())),
        table: Arc::clone(table),
        urls,
        wildcard: needs.wildcard,
        is_wholly_sampled: true,
        text: Some(Arc::clone(format)),
    };
    Ok(Snapshot { sample: Sample { totals: Some(totals), ..Sample::default() }, ..source.into_snapshot(traffic) })
}
