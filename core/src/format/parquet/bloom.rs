//! Skips a row group whose Bloom filters have none of the values that a condition asks for.

use std::ops::Range;

use arrow::array::{Array, AsArray};
use arrow::compute::cast_with_options;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::utils::Guarantee;
use datafusion::physical_optimizer::pruning::PruningPredicate;
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use super::columns::ColumnMap;
use super::shapes::BLOOM_FILTER_HEADER;
use crate::kernels::casts::EXACT;
use crate::storage::FileBytes;

/// With more values than this, one nearly always passes.
const MOST_VALUES: usize = 64;
/// The most that is fetched of a filter, and what is where the footer does not give its length.
const MOST_BYTES: u64 = 4 << 20;

struct Probe {
    range: Range<u64>,
    chunk: ColumnChunkMetaData,
    /// As the file stores them.
    values: Vec<Vec<u8>>,
}

pub(super) struct BloomProbe(Vec<Probe>);

impl BloomProbe {
    pub fn new(predicate: &PruningPredicate, columns: &ColumnMap, row_group: usize, file_size: u64) -> Option<Self> {
        let guarantees = predicate.literal_guarantees().iter();
        let guarantees =
            guarantees.filter(|known| known.guarantee == Guarantee::In && known.literals.len() <= MOST_VALUES);
        let probes = guarantees.filter_map(|guarantee| {
            let column = columns.wanted.index_of(guarantee.column.name()).ok()?;
            let stored = columns.stored(column)?.field.data_type();
            let chunk =
                columns.footer.metadata().row_group(row_group).columns().get(columns.leaves_of(column).start)?;
            let start = u64::try_from(chunk.bloom_filter_offset()?).ok().filter(|start| *start < file_size)?;
            let length = chunk.bloom_filter_length().map_or(Some(MOST_BYTES), |length| u64::try_from(length).ok());
            let range = start..(start + length.filter(|length| *length <= MOST_BYTES)?).min(file_size);
            let values =
                guarantee.literals.iter().map(|value| as_stored(value, stored, chunk)).collect::<Option<_>>()?;
            Some(Probe { range, chunk: chunk.clone(), values })
        });
        Some(Self(probes.collect())).filter(|probes| !probes.0.is_empty())
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|probe| probe.range.clone())
    }

    pub fn rules_out(&self, bytes: &FileBytes) -> bool {
        self.0.iter().any(|Probe { range, chunk, values }| {
            let stored = bytes.get_bytes(range.start, range.end.saturating_sub(range.start) as usize);
            if !stored.is_ok_and(|stored| BLOOM_FILTER_HEADER.fits(&stored)) {
                return false;
            }
            let filter =
                Sbbf::read_from_column_chunk(chunk, bytes).ok().flatten().filter(|filter| filter.num_blocks() > 0);
            filter.is_some_and(|filter| !values.iter().any(|value| filter.check(value.as_slice())))
        })
    }
}

/// The bytes that the writer hashed for this value. Floats have none, since equal ones may differ in their bits, and
/// nor do small integers, which writers widen in different ways.
fn as_stored(value: &ScalarValue, stored: &DataType, chunk: &ColumnChunkMetaData) -> Option<Vec<u8>> {
    use DataType::*;
    let value =
        cast_with_options(&value.to_array().ok()?, stored, &EXACT).ok().filter(|value| value.null_count() == 0)?;
    let native = || Some(value.to_data().buffers().first()?.get(..stored.primitive_width()?)?.to_vec());
    match (chunk.column_type(), stored) {
        (Type::INT32, Int32 | UInt32 | Date32) | (Type::INT64, Int64 | UInt64 | Timestamp(..)) => native(),
        (Type::INT32, Decimal128(..)) => Some(native()?[..4].to_vec()),
        (Type::INT64, Decimal128(..)) => Some(native()?[..8].to_vec()),
        (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) => {
            Some(native()?.get(..chunk.column_descr().type_length() as usize)?.iter().rev().copied().collect())
        }
        (Type::BYTE_ARRAY, Utf8View) => Some(value.as_string_view().value(0).into()),
        (Type::BYTE_ARRAY, BinaryView) => Some(value.as_binary_view().value(0).into()),
        (Type::FIXED_LEN_BYTE_ARRAY, FixedSizeBinary(_)) => Some(value.as_fixed_size_binary().value(0).into()),
        _ => None,
    }
}
