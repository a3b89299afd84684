//! Which of a file's statistics hold, by Parquet's specification and by what its writer is known to get wrong.

use arrow::datatypes::DataType;
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use crate::format::parquet::thrift;
use crate::format::parquet::thrift::Input;

/// What may be believed of one leaf column.
#[derive(Clone, Copy, Debug)]
pub struct Trust {
    /// No value lies outside the bounds.
    pub has_bounds: bool,
    /// Bounds are values of some rows, unless a row group's statistics say otherwise.
    pub are_exact: bool,
    pub null_counts: NullCounts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NullCounts {
    Right,
    /// So only a zero is certain.
    TooHigh,
    Unknown,
}

#[derive(Clone, Copy)]
enum Writer {
    /// Arrow's C++ library, which is pyarrow's too, with its major version. Up to 3 it gave none.
    Arrow(u32),
    /// Before it gave its version.
    EarlyDuckDb,
    DuckDb,
    Polars,
    Other,
}

impl Writer {
    fn of(created_by: &str) -> Self {
        let (name, version) = created_by.split_once(" version ").unwrap_or((created_by, ""));
        match name {
            "parquet-cpp" => Self::Arrow(3),
            "parquet-cpp-arrow" => Self::Arrow(version.split('.').next().and_then(|it| it.parse().ok()).unwrap_or(3)),
            "DuckDB" if version.is_empty() => Self::EarlyDuckDb,
            "DuckDB" => Self::DuckDb,
            _ if name.starts_with("Polars") => Self::Polars,
            _ => Self::Other,
        }
    }
}

/// For each leaf. `hints` are the leaves' types in the writer's Arrow schema.
pub(super) fn assess(metadata: &ParquetMetaData, footer: &[u8], hints: Option<&Vec<DataType>>) -> Vec<Trust> {
    let file = metadata.file_metadata();
    let writer = Writer::of(file.created_by().unwrap_or_default());
    let mut is_flagged = vec![false; file.schema_descr().num_columns()];
    let are_flags_known = find_inexact_flags(footer, &mut is_flagged).is_some();
    let of_leaf = |(index, leaf): (usize, &ColumnDescriptor)| {
        let is_bytes = matches!(leaf.physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
        let may_be_dictionary = hints.is_none_or(|hints| matches!(hints[index], DataType::Dictionary(..)));
        let is_written_wrongly = match writer {
            // Decimals were compared by their bytes, each as signed (PARQUET-1655, PARQUET-2003).
            Writer::Arrow(..4) if is_bytes && leaf.sort_order() == SortOrder::SIGNED => true,
            // Of a dictionary, only the first batch was counted (ARROW-12513, GH-15042, GH-34106).
            Writer::Arrow(..12) => leaf.physical_type() == Type::BYTE_ARRAY && may_be_dictionary,
            _ => false,
        };
        let is_order_known = match file.column_order(index) {
            ColumnOrder::TYPE_DEFINED_ORDER(_) => true,
            // DuckDB compares by type, and says so only since 1.5.
            ColumnOrder::UNDEFINED => has_one_order(leaf) || matches!(writer, Writer::DuckDb | Writer::EarlyDuckDb),
            ColumnOrder::UNKNOWN => false,
        };
        let mut statistics = metadata.row_groups().iter().filter_map(|row_group| row_group.column(index).statistics());
        Trust {
            has_bounds: !is_written_wrongly && is_order_known && statistics.all(|it| are_sound(it, leaf)),
            // The library keeps the flags only of bytes.
            are_exact: is_bytes || (are_flags_known && !is_flagged[index]),
            null_counts: match writer {
                _ if is_written_wrongly => NullCounts::Unknown,
                // They added up the counts of row groups, and of pages.
                Writer::EarlyDuckDb | Writer::Polars => NullCounts::TooHigh,
                _ => NullCounts::Right,
            },
        }
    };
    file.schema_descr().columns().iter().map(|leaf| &**leaf).enumerate().map(of_leaf).collect()
}

/// Before there were column orders, all was compared as signed, which is right for these alone.
fn has_one_order(leaf: &ColumnDescriptor) -> bool {
    match leaf.physical_type() {
        Type::BOOLEAN => true,
        Type::INT32 | Type::INT64 => leaf.sort_order() == SortOrder::SIGNED,
        _ => false,
    }
}

/// Whether the bounds, if there are any, are whole and in the order of the column's type.
fn are_sound(statistics: &Statistics, leaf: &ColumnDescriptor) -> bool {
    let (min, max) = (statistics.min_bytes_opt(), statistics.max_bytes_opt());
    if min.is_none() && max.is_none() {
        return true;
    }
    let are_plausible = match (statistics, leaf.sort_order()) {
        (Statistics::Int32(bounds), SortOrder::SIGNED) => bounds.min_opt() <= bounds.max_opt(),
        (Statistics::Int64(bounds), SortOrder::SIGNED) => bounds.min_opt() <= bounds.max_opt(),
        (Statistics::FixedLenByteArray(_) | Statistics::ByteArray(_), SortOrder::SIGNED) => {
            min.into_iter().chain(max).all(|bound| is_whole_number(bound, leaf))
        }
        (Statistics::ByteArray(_), _) => min <= max,
        _ => true,
    };
    are_plausible && (has_one_order(leaf) || !statistics.is_min_max_deprecated())
}

/// Whether the bounds of all pages are whole, which `Trust` says only of row groups.
pub fn has_whole_page_bounds(index: &ColumnIndexMetaData, leaf: &ColumnDescriptor) -> bool {
    match index {
        ColumnIndexMetaData::BYTE_ARRAY(pages) | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(pages)
            if leaf.sort_order() == SortOrder::SIGNED =>
        {
            pages.min_values_iter().chain(pages.max_values_iter()).flatten().all(|bound| is_whole_number(bound, leaf))
        }
        _ => true,
    }
}

/// A decimal that is cut short is another number.
fn is_whole_number(bound: &[u8], leaf: &ColumnDescriptor) -> bool {
    if leaf.physical_type() == Type::FIXED_LEN_BYTE_ARRAY {
        return bound.len() == leaf.type_length() as usize;
    }
    let most_bits = leaf.type_precision() as usize * 10 / 3 + 1;
    (1..=most_bits.div_ceil(8)).contains(&bound.len())
}

/// Marks each leaf of which some row group says that a bound is not exact.
fn find_inexact_flags(footer: &[u8], is_flagged: &mut [bool]) -> Option<()> {
    // The ids of the fields that lead from the file's metadata to a column chunk's statistics.
    const ROW_GROUPS: i64 = 4;
    const COLUMNS: i64 = 1;
    const METADATA: i64 = 3;
    const STATISTICS: i64 = 12;
    const BOUNDS: [i64; 4] = [1, 2, 5, 6];
    const EXACT_FLAGS: [i64; 2] = [7, 8];
    let read_statistics = |input: &mut Input<'_>, is_flagged: &mut bool| {
        let (mut has_bound, mut is_inexact) = (false, false);
        input.fields(|input, id, kind| {
            has_bound |= BOUNDS.contains(&id);
            is_inexact |= EXACT_FLAGS.contains(&id) && kind == thrift::FALSE;
            input.skip_field(kind)
        })?;
        // A chunk of NULLs has no bounds, and may say that they are not exact.
        *is_flagged |= has_bound && is_inexact;
        Some(())
    };
    let mut read_chunk = |input: &mut Input<'_>, leaf: usize| {
        let is_flagged = is_flagged.get_mut(leaf)?;
        input.field(METADATA, |input| input.field(STATISTICS, |input| read_statistics(input, is_flagged)))
    };
    Input(footer).field(ROW_GROUPS, |input| {
        input.items(|input, _, _| input.field(COLUMNS, |input| input.items(|input, leaf, _| read_chunk(input, leaf))))
    })
}
