//! Skips the pages of a row group whose bounds show that no row in them can pass the filters.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array, UInt64Array};
use arrow::compute::take;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_optimizer::pruning::PruningPredicate;
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, RowGroupMetaData,
};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{SchemaDescriptor, Type};

use super::columns::ColumnMap;
use super::decode::flat_values;
use super::footer::{NullCounts, has_whole_page_bounds};
use super::row_group::byte_range;
use super::shapes::{COLUMN_INDEX, OFFSET_INDEX};
use super::statistics::{Bound, RowGroupStatistics};
use crate::error::Result;
use crate::storage::{DataFile, FileBytes};

/// A smaller row group is as a rule one page.
const LEAST_ROWS: i64 = 4096;
const MOST_INDEX_BYTES: u64 = 4 << 20;

type Locations = HashMap<usize, Arc<[PageLocation]>>;

pub(super) struct PagePruner {
    predicate: Arc<PruningPredicate>,
    columns: Arc<ColumnMap>,
    row_group: usize,
    /// The predicate's columns that have an index, with the ranges of their offsets and their bounds.
    judged: Vec<(usize, [Range<u64>; 2])>,
    /// The columns of which single pages can be fetched, with the range of their offsets.
    located: Vec<(usize, Range<u64>)>,
}

impl PagePruner {
    pub fn new(
        predicate: Arc<PruningPredicate>,
        columns: &Arc<ColumnMap>,
        row_group: usize,
        file_size: u64,
        downloads: bool,
    ) -> Option<Self> {
        let metadata =
            Some(columns.footer.metadata().row_group(row_group)).filter(|group| group.num_rows() >= LEAST_ROWS)?;
        let statistics = RowGroupStatistics::of(columns, row_group..row_group + 1);
        let range = |offset: Option<i64>, length: Option<i32>| {
            let (start, length) = (u64::try_from(offset?).ok()?, u64::try_from(length?).ok()?);
            Some(start..start + length).filter(|range| length <= MOST_INDEX_BYTES && range.end <= file_size)
        };
        let chunk_of = |column| columns.leaves_of(column).next().map(|leaf| metadata.column(leaf));
        let offsets = |chunk: &ColumnChunkMetaData| range(chunk.offset_index_offset(), chunk.offset_index_length());
        let judge = |used: datafusion::physical_expr::expressions::Column| {
            let column =
                columns.wanted.index_of(used.name()).ok().filter(|column| statistics.has_true_bounds(*column))?;
            let chunk = chunk_of(column)?;
            Some((column, [offsets(chunk)?, range(chunk.column_index_offset(), chunk.column_index_length())?]))
        };
        let judged: Vec<_> = collect_columns(predicate.orig_expr()).into_iter().filter_map(judge).collect();
        let flat = (0..columns.wanted.fields().len())
            .filter(|column| downloads && flat_values(columns, row_group, *column).is_some());
        let located = flat.filter_map(|column| Some((column, offsets(chunk_of(column)?)?))).collect();
        (!judged.is_empty()).then(|| Self { predicate, columns: Arc::clone(columns), row_group, judged, located })
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let judged = self.judged.iter().flat_map(|(_, ranges)| ranges);
        judged.chain(self.located.iter().map(|(_, range)| range)).cloned()
    }

    fn metadata(&self) -> &RowGroupMetaData {
        self.columns.footer.metadata().row_group(self.row_group)
    }

    /// The library decodes only a whole file's indexes, so it is given a file of this one chunk.
    fn decode(
        &self,
        column: usize,
        ranges: &[Range<u64>],
        bytes: &FileBytes,
    ) -> Option<(ParquetMetaData, Arc<[PageLocation]>)> {
        let read = |range: &Range<u64>| bytes.get_bytes(range.start, (range.end - range.start) as usize).ok();
        let parts: Vec<_> = ranges.iter().map(read).collect::<Option<_>>()?;
        parts.iter().zip([OFFSET_INDEX, COLUMN_INDEX]).all(|(part, shape)| shape.fits(part)).then_some(())?;
        let (chunk, rows) = (self.metadata().column(self.columns.leaves_of(column).start), self.metadata().num_rows());
        let root = Type::group_type_builder("").with_fields(vec![chunk.column_descr().self_type_ptr()]).build().ok()?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let moved = chunk.clone().into_builder().set_offset_index_offset(Some(0));
        let moved = moved.set_column_index_offset(parts.get(1).map(|_| parts[0].len() as i64)).build().ok()?;
        let group = RowGroupMetaData::builder(Arc::clone(&schema))
            .set_num_rows(rows)
            .add_column_metadata(moved)
            .build()
            .ok()?;
        let (alone, file) =
            (ParquetMetaData::new(FileMetaData::new(1, rows, None, None, schema, None), vec![group]), parts.concat());
        let decoder = ParquetMetaDataPushDecoder::try_new_with_metadata(file.len() as u64 + 8, alone).ok()?;
        let mut decoder = decoder.with_page_index_policy(PageIndexPolicy::Optional);
        decoder.push_range(0..file.len() as u64, file.into()).ok()?;
        let DecodeResult::Data(indexed) = decoder.try_decode().ok()? else { return None };
        let pages: Arc<[_]> = indexed.offset_index()?.first()?.first()?.page_locations().as_slice().into();
        let ascend = pages.is_sorted_by(|a, b| a.first_row_index < b.first_row_index && a.offset < b.offset);
        (ascend && pages.first()?.first_row_index == 0 && pages.last()?.first_row_index < rows)
            .then_some((indexed, pages))
    }

    /// The rows that must be read.
    pub fn keep(&self, bytes: &FileBytes) -> Option<Vec<Range<usize>>> {
        let decode =
            |(column, ranges): &(usize, [Range<u64>; 2])| Some((*column, self.decode(*column, ranges, bytes)?));
        let indexes: HashMap<_, _> = self.judged.iter().filter_map(decode).collect();
        let starts = indexes.values().flat_map(|(_, pages)| pages.iter().map(|page| page.first_row_index));
        let mut cuts: Vec<_> = starts.chain([self.metadata().num_rows()]).map(|row| row as usize).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let segments = Segments { pruner: self, indexes, rows: cuts.windows(2).map(|cut| cut[0]..cut[1]).collect() };
        let verdicts = self.predicate.prune(&segments).ok().filter(|verdicts| !verdicts.is_empty())?;
        let mut kept: Vec<Range<usize>> = Vec::new();
        for (rows, _) in segments.rows.into_iter().zip(verdicts).filter(|(_, keep)| *keep) {
            match kept.last_mut() {
                Some(last) if last.end == rows.start => last.end = rows.end,
                _ => kept.push(rows),
            }
        }
        Some(kept)
    }

    /// The bytes that hold the `kept` rows, and where the pages are of the columns that are fetched only in part.
    pub fn pages_of(
        &self,
        kept: &[Range<usize>],
        bytes: &FileBytes,
        file: &DataFile,
    ) -> Result<(Vec<Range<u64>>, Locations)> {
        let locate = |(column, range): &(usize, Range<u64>)| {
            Some((*column, self.decode(*column, std::slice::from_ref(range), bytes)?.1))
        };
        let (locations, mut ranges): (Locations, _) = (self.located.iter().filter_map(locate).collect(), Vec::new());
        for column in 0..self.columns.wanted.fields().len() {
            for leaf in self.columns.leaves_of(column) {
                let chunk = byte_range(self.metadata().column(leaf), file)?;
                let Some(pages) = locations.get(&column) else {
                    ranges.push(chunk);
                    continue;
                };
                let offset = |page: usize| {
                    pages.get(page).map_or(chunk.end, |page| (page.offset as u64).clamp(chunk.start, chunk.end))
                };
                let pages_before = |row: usize| pages.partition_point(|page| (page.first_row_index as usize) < row);
                // The dictionary comes before the first page.
                ranges.push(chunk.start..offset(0));
                ranges.extend(
                    kept.iter().map(|rows| offset(pages_before(rows.start + 1) - 1)..offset(pages_before(rows.end))),
                );
            }
        }
        Ok((ranges, locations))
    }
}

/// A row group cut wherever a page of some column starts.
struct Segments<'a> {
    pruner: &'a PagePruner,
    indexes: HashMap<usize, (ParquetMetaData, Arc<[PageLocation]>)>,
    rows: Vec<Range<usize>>,
}

impl Segments<'_> {
    fn page_of_each(&self, pages: &[PageLocation]) -> UInt32Array {
        let page_of =
            |rows: &Range<usize>| pages.partition_point(|page| page.first_row_index as usize <= rows.start) as u32 - 1;
        UInt32Array::from_iter_values(self.rows.iter().map(page_of))
    }

    fn bounds(&self, column: &Column, bound: Bound) -> Option<ArrayRef> {
        let columns = &self.pruner.columns;
        let column = columns.wanted.index_of(column.name()).ok()?;
        let (Some(stored), Some((indexed, pages))) = (columns.stored(column), self.indexes.get(&column)) else {
            let whole = RowGroupStatistics::of(columns, self.pruner.row_group..self.pruner.row_group + 1)
                .bounds(column, bound)?;
            return take(&whole, &UInt32Array::from_value(0, self.rows.len()), None).ok();
        };
        let leaf = indexed.file_metadata().schema_descr().column(0);
        if !has_whole_page_bounds(indexed.column_index()?.first()?.first()?, &leaf) {
            return None;
        }
        let field = &stored.field;
        let converter =
            StatisticsConverter::from_column_index(0, field, indexed.file_metadata().schema_descr()).ok()?;
        let values = match bound {
            Bound::Min => converter.data_page_mins(indexed.column_index()?, indexed.offset_index()?, &[0]),
            Bound::Max => converter.data_page_maxes(indexed.column_index()?, indexed.offset_index()?, &[0]),
        };
        let values = columns.widen(column, &values.ok().filter(|values| values.len() == pages.len())?).ok()?;
        take(&values, &self.page_of_each(pages), None).ok()
    }
}

impl PruningStatistics for Segments<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, Bound::Min)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, Bound::Max)
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    /// Of a part of a page, the count is known only where the page has no NULLs or nothing else.
    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let columns = &self.pruner.columns;
        let column = columns.wanted.index_of(column.name()).ok()?;
        let (indexed, pages) = self.indexes.get(&column)?;
        if !columns.stored(column)?.enclosing.is_empty() {
            return None;
        }
        let is_right = columns.null_counts(column) == NullCounts::Right;
        let counts =
            indexed.column_index()?.first()?.first()?.null_counts().filter(|counts| counts.len() == pages.len())?;
        let count = |(page, rows): (&u32, &Range<usize>)| {
            let page = *page as usize;
            let end = pages.get(page + 1).map_or(self.pruner.metadata().num_rows(), |next| next.first_row_index);
            if counts[page] == 0 {
                Some(0)
            } else {
                (is_right && counts[page] == end - pages[page].first_row_index).then_some(rows.len() as u64)
            }
        };
        Some(Arc::new(self.page_of_each(pages).values().iter().zip(&self.rows).map(count).collect::<UInt64Array>()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.rows.iter().map(|rows| rows.len() as u64))))
    }

    fn contained(&self, _column: &Column, _values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
