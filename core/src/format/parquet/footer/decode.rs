//! Has the `parquet` crate decode a footer, once a walk has shown that it is within the limits.
//!
//! The crate decodes in one call, and takes at most 32,768 row groups. So it is given a long list of those in runs.

use std::ops::Range;

use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

use crate::error::{Error, ErrorKind, Result};
use crate::format::parquet::shapes::{FILE_METADATA, ROW_GROUP, SCHEMA_ELEMENT, Shape};
use crate::format::parquet::thrift;
use crate::format::parquet::thrift::Input;
use crate::runtime::{checkpoint, meter};
use crate::types::MAX_TYPE_DEPTH;

const MAX_SCHEMA_ELEMENTS: usize = 1_000_000;
/// The crate gives each leaf a copy of its path.
const MAX_PATH_BYTES: usize = 256 << 20;

const RUN_BYTES: usize = 256 << 10;
/// It divides 32,768. A run has ordinals in all its row groups or in none, and a writer may stop giving them there.
const RUN_ROW_GROUPS: usize = 1024;

/// About what the crate makes of a leaf in a row group, and of a schema's element.
const CHUNK_BYTES: usize = 448;
const ELEMENT_BYTES: usize = 512;
/// It keeps a key or a value of one byte in so many.
const KEY_VALUE_GROWTH: usize = 16;

pub(super) fn damaged(cause: impl ToString) -> Error {
    ErrorKind::BadData.because(cause.to_string())
}

/// What the walk finds.
#[derive(Default)]
struct Outline {
    elements: usize,
    leaves: usize,
    path_bytes: usize,
    key_value_bytes: usize,
    /// Where the list of row groups lies, with its header.
    list: Option<Range<usize>>,
    /// Where each run of them lies, and how many it has.
    runs: Vec<(Range<usize>, usize)>,
    /// Why the walk has ended, unless the footer is malformed.
    failure: Option<Error>,
}

/// A group of which not all children have come yet.
struct OpenGroup {
    children_left: i64,
    /// Of its own path.
    path_bytes: usize,
}

impl Outline {
    fn of(footer: &[u8]) -> Result<Self> {
        const SCHEMA: i64 = 2;
        const ROW_GROUPS: i64 = 4;
        const KEY_VALUES: i64 = 5;
        let mut outline = Self::default();
        let position = |input: &Input<'_>| footer.len() - input.0.len();
        let walked = Input(footer).fields(|input, id, kind| {
            let (shape, start) = (Shape::of_field(FILE_METADATA, id), position(input));
            match id {
                _ if !shape.has_kind(kind) => None,
                SCHEMA => outline.walk_schema(input),
                ROW_GROUPS if outline.list.is_some() => None,
                ROW_GROUPS => outline.walk_row_groups(input, position),
                KEY_VALUES => shape.skip(input, kind).map(|()| outline.key_value_bytes += position(input) - start),
                _ => shape.skip(input, kind),
            }
        });
        match walked {
            Some(()) => Ok(outline),
            None => Err(outline.failure.unwrap_or_else(|| damaged("its footer is malformed"))),
        }
    }

    fn check(&mut self, outcome: Result<()>) -> Option<()> {
        outcome.map_err(|error| self.failure = Some(error)).ok()
    }

    fn limit(&mut self, what: &str, amount: usize, most: usize) -> Option<()> {
        let excess = || ErrorKind::Exhausted.because(format!("the schema {what}; the limit is {most}"));
        self.check(if amount > most { Err(excess()) } else { Ok(()) })
    }

    /// The elements are a tree, each before its children.
    fn walk_schema(&mut self, input: &mut Input<'_>) -> Option<()> {
        let mut open: Vec<OpenGroup> = Vec::new();
        input.items(|input, index, kind| {
            let (name_bytes, children) = read_element(input).filter(|_| kind == thrift::STRUCT)?;
            let above = open.last_mut().map_or(0, |parent| {
                parent.children_left -= 1;
                parent.path_bytes
            });
            let path_bytes = above + name_bytes + size_of::<String>();
            self.elements += 1;
            if children > 0 {
                open.push(OpenGroup { children_left: children, path_bytes });
            } else {
                self.leaves += 1;
                self.path_bytes += path_bytes;
                while open.pop_if(|group| group.children_left == 0).is_some() {}
            }
            self.limit("is nested too deeply", open.len(), MAX_TYPE_DEPTH)?;
            self.limit("has too many columns and groups", self.elements, MAX_SCHEMA_ELEMENTS)?;
            self.limit("has too many bytes in its columns' paths", self.path_bytes, MAX_PATH_BYTES)?;
            if index % 4096 == 4095 { self.check(checkpoint::check()) } else { Some(()) }
        })?;
        open.is_empty().then_some(())
    }

    fn walk_row_groups(&mut self, input: &mut Input<'_>, position: impl Fn(&Input<'_>) -> usize) -> Option<()> {
        let list_start = position(input);
        input.items(|input, index, kind| {
            let start = position(input);
            ROW_GROUP.skip(input, kind)?;
            match self.runs.last_mut() {
                Some((run, count)) if run.len() < RUN_BYTES && index % RUN_ROW_GROUPS != 0 => {
                    (run.end, *count) = (position(input), *count + 1);
                    Some(())
                }
                _ => {
                    self.runs.push((start..position(input), 1));
                    self.check(checkpoint::check())
                }
            }
        })?;
        self.list = Some(list_start..position(input));
        Some(())
    }

    fn decoded_bytes(&self) -> usize {
        let row_groups = self.runs.iter().map(|(_, count)| count).sum::<usize>();
        let chunks = row_groups.saturating_mul(self.leaves.max(1));
        // A long value takes only its own bytes.
        let key_values =
            self.key_value_bytes.saturating_mul(KEY_VALUE_GROWTH).min(self.key_value_bytes * 2 + (64 << 20));
        chunks.saturating_mul(CHUNK_BYTES).saturating_add(self.elements * ELEMENT_BYTES + self.path_bytes + key_values)
    }
}

/// The bytes of its name, and its number of children.
fn read_element(input: &mut Input<'_>) -> Option<(usize, i64)> {
    const NAME: i64 = 4;
    const CHILDREN: i64 = 5;
    let (mut name_bytes, mut children) = (0, 0);
    input.fields(|input, id, kind| {
        let (shape, before) = (Shape::of_field(SCHEMA_ELEMENT, id), input.0.len());
        match id {
            CHILDREN if shape.has_kind(kind) => {
                children = input.integer().filter(|it| (0..=i32::MAX.into()).contains(it))?
            }
            NAME => shape.skip(input, kind).map(|()| name_bytes = before - input.0.len())?,
            _ => shape.skip(input, kind)?,
        }
        Some(())
    })?;
    Some((name_bytes, children))
}

fn decode_with(bytes: &[u8], options: ParquetMetaDataOptions) -> Result<ParquetMetaData> {
    let decode =
        |options: &ParquetMetaDataOptions| ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(options));
    // The library refuses a whole file for one malformed statistic.
    let without_statistics = || options.clone().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
    decode(&options).or_else(|_| decode(&without_statistics())).map_err(damaged)
}

/// A footer of just these row groups. It has version 1, no rows, and no schema.
fn footer_of_run(row_groups: &[u8], count: usize) -> Vec<u8> {
    let mut footer = vec![0x15, 2, 0x26, 0, 0x19, 0xf0 | thrift::STRUCT];
    prost::encoding::encode_varint(count as u64, &mut footer);
    footer.extend_from_slice(row_groups);
    footer.push(0);
    footer
}

pub(super) fn decode_metadata(footer: &[u8]) -> Result<ParquetMetaData> {
    let outline = Outline::of(footer)?;
    meter::charge(outline.decoded_bytes())?;
    let (Some(list), 2..) = (outline.list, outline.runs.len()) else {
        return decode_with(footer, ParquetMetaDataOptions::new());
    };
    let without_row_groups = [&footer[..list.start], &[thrift::STRUCT], &footer[list.end..]].concat();
    let file = decode_with(&without_row_groups, ParquetMetaDataOptions::new())?;
    let options = ParquetMetaDataOptions::new().with_schema(file.file_metadata().schema_descr_ptr());
    let mut row_groups = Vec::new();
    for (run, count) in outline.runs {
        checkpoint::check()?;
        row_groups.extend(
            decode_with(&footer_of_run(&footer[run], count), options.clone())?.into_builder().take_row_groups(),
        );
    }
    Ok(file.into_builder().set_row_groups(row_groups).build())
}
