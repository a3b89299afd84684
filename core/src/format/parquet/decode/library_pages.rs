//! Gives the `parquet` crate its pages. Its own reader and its decoders allocate whatever a page claims.

use std::sync::{Arc, OnceLock};

use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page as LibraryPage, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::header::Content;
use super::pages::{Page, Pages, Scratch};
use super::{DECODED_VALUE_BYTES, cut_short, malformed};
use crate::error::{Error, Result};
use crate::format::parquet::thrift::varint;
use crate::runtime::meter;

/// What the library makes of fewer values is too little to be worth counting.
const MANY_VALUES: usize = 1 << 20;

pub struct LibraryPages {
    pages: Pages,
    column: ColumnDescPtr,
    /// How many rows the library reads at a time.
    batch_rows: usize,
    scratch: Scratch,
    peeked: Option<Page>,
    failure: Arc<OnceLock<Error>>,
}

#[expect(deprecated, reason = "old files have it")]
fn encoding(number: i64) -> Result<Encoding> {
    use Encoding::*;
    let known = [
        PLAIN,
        PLAIN_DICTIONARY,
        RLE,
        BIT_PACKED,
        DELTA_BINARY_PACKED,
        DELTA_LENGTH_BYTE_ARRAY,
        DELTA_BYTE_ARRAY,
        RLE_DICTIONARY,
        BYTE_STREAM_SPLIT,
    ];
    known.into_iter().find(|it| *it as i64 == number).ok_or_else(|| malformed(format!("unknown encoding {number}")))
}

fn bits_of(most_level: i16) -> usize {
    (i16::BITS - most_level.leading_zeros()) as usize
}

impl LibraryPages {
    pub fn new(pages: Pages, column: ColumnDescPtr, batch_rows: usize, failure: Arc<OnceLock<Error>>) -> Self {
        Self { pages, column, batch_rows, scratch: Scratch::default(), peeked: None, failure }
    }

    fn for_library<T>(&mut self, step: fn(&mut Self) -> Result<T>) -> Result<T, ParquetError> {
        step(self).map_err(|error| ParquetError::General(self.failure.get_or_init(|| error).to_string()))
    }

    fn peek(&mut self) -> Result<Option<Page>> {
        while self.peeked.is_none() && !self.pages.rest.is_empty() {
            self.peeked = Some(self.pages.next(&mut self.scratch)?).filter(|it| it.header.content != Content::Other);
        }
        Ok(self.peeked)
    }

    fn read(&mut self) -> Result<Option<LibraryPage>> {
        let Some(page) = self.peek()? else { return Ok(None) };
        self.peeked = None;
        let buf = self.pages.body(&page, &mut self.scratch)?;
        self.scratch.forget_pages();
        let (values, encoding) = (page.header.values, encoding(page.header.encoding)?);
        let (num_values, statistics) = (values as u32, None);
        Ok(Some(match page.header.content {
            Content::DataV1 { level_encoding, repetition_encoding } => {
                let (def_level_encoding, rep_level_encoding) =
                    (self::encoding(level_encoding)?, self::encoding(repetition_encoding)?);
                let mut rest = &buf[..];
                let repetitions = take_levels(&mut rest, self.column.max_rep_level(), rep_level_encoding, values)?;
                take_levels(&mut rest, self.column.max_def_level(), def_level_encoding, values)?;
                self.check_data(values, repetitions, encoding, rest)?;
                LibraryPage::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics }
            }
            Content::DataV2 { repetition_bytes, definition_bytes, is_compressed, nulls, rows } => {
                let rest = buf.get(repetition_bytes + definition_bytes..).ok_or_else(cut_short)?;
                self.check_data(values, &buf[..repetition_bytes], encoding, rest)?;
                LibraryPage::DataPageV2 {
                    buf,
                    num_values,
                    encoding,
                    num_nulls: nulls as u32,
                    num_rows: rows as u32,
                    def_levels_byte_len: definition_bytes as u32,
                    rep_levels_byte_len: repetition_bytes as u32,
                    is_compressed,
                    statistics,
                }
            }
            _ if values.saturating_mul(self.least_value_bits()) > 8 * buf.len() => return Err(cut_short()),
            _ => LibraryPage::DictionaryPage { buf, num_values, encoding, is_sorted: false },
        }))
    }

    fn least_value_bits(&self) -> usize {
        match self.column.physical_type() {
            Type::BOOLEAN => 1,
            Type::INT32 | Type::FLOAT | Type::BYTE_ARRAY => 32,
            Type::INT64 | Type::DOUBLE => 64,
            Type::INT96 => 96,
            Type::FIXED_LEN_BYTE_ARRAY => 8 * self.column.type_length().max(0) as usize,
        }
    }

    /// `repetitions` are in the hybrid encoding, or else empty.
    fn check_data(&self, values: usize, repetitions: &[u8], encoding: Encoding, mut data: &[u8]) -> Result<()> {
        let lists_of_lengths = match encoding {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => 0,
        };
        for _ in 0..lists_of_lengths {
            // A page of NULLs may have no data at all.
            if !data.is_empty() && skip_deltas(&mut data, values).is_none() {
                return Err(malformed("a page has more lengths than values, or they are cut short"));
            }
        }
        if values > MANY_VALUES {
            let longest_row = longest_row(repetitions, bits_of(self.column.max_rep_level()));
            let value_bytes = DECODED_VALUE_BYTES.max(self.least_value_bits() / 8);
            let batch_bytes = longest_row.saturating_mul(self.batch_rows).min(values).saturating_mul(value_bytes);
            meter::charge(batch_bytes.saturating_add(lists_of_lengths * values * size_of::<i32>()))?;
        }
        Ok(())
    }
}

/// Takes a first version's levels off the front, and returns them if they are in the hybrid encoding.
fn take_levels<'a>(page: &mut &'a [u8], most_level: i16, encoding: Encoding, values: usize) -> Result<&'a [u8]> {
    let levels = match encoding {
        _ if most_level == 0 => Some(&[][..]),
        Encoding::RLE => page
            .split_off(..size_of::<u32>())
            .and_then(|length| page.split_off(..u32::from_le_bytes(length.try_into().ok()?) as usize)),
        _ => page.split_off(..(values * bits_of(most_level)).div_ceil(8)).map(|_| &[][..]),
    };
    levels.ok_or_else(|| malformed("a page's levels overrun it"))
}

/// The most values that one row has, by their repetition levels. A row starts at each zero.
fn longest_row(mut levels: &[u8], bits: usize) -> usize {
    let (mut longest, mut current) = (0, 0_usize);
    while let Some(header) = varint(&mut levels) {
        let (count, is_packed) = ((header >> 1) as usize, header & 1 == 1);
        let bytes = if is_packed { count.saturating_mul(bits) } else { bits.div_ceil(8) };
        let run = levels.split_off(..bytes.min(levels.len())).unwrap_or_default();
        let is_set = |bit: usize| run[bit / 8] >> (bit % 8) & 1 == 1;
        if is_packed {
            for level in 0..run.len() * 8 / bits.max(1) {
                current = if (level * bits..(level + 1) * bits).any(is_set) { current.saturating_add(1) } else { 1 };
                longest = longest.max(current);
            }
        } else if count > 0 {
            current = if run.iter().any(|byte| *byte != 0) { current.saturating_add(count) } else { 1 };
            longest = longest.max(current);
        }
    }
    longest
}

/// Takes numbers in `DELTA_BINARY_PACKED` off the front. `None` if they claim to be more than `most`.
fn skip_deltas(data: &mut &[u8], most: usize) -> Option<()> {
    let mut number = || usize::try_from(varint(data)?).ok();
    let (block_values, miniblocks, count, _first) = (number()?, number()?, number()?, number()?);
    let miniblock_values = block_values.checked_div(miniblocks).filter(|it| *it > 0 && count <= most)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        varint(data)?;
        for bits in data.split_off(..miniblocks)? {
            if left > 0 {
                // The last may lack its padding.
                let bytes = miniblock_values.checked_mul(usize::from(*bits))? / 8;
                data.split_off(..bytes.min(data.len()))?;
                left = left.saturating_sub(miniblock_values);
            }
        }
    }
    Some(())
}

impl Iterator for LibraryPages {
    type Item = Result<LibraryPage, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for LibraryPages {
    fn get_next_page(&mut self) -> Result<Option<LibraryPage>, ParquetError> {
        self.for_library(Self::read)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        let metadata = |Page { header, .. }: Page| {
            let is_dict = header.content == Content::Dictionary;
            let num_rows = if let Content::DataV2 { rows, .. } = header.content { Some(rows) } else { None };
            PageMetadata { num_rows, num_levels: (!is_dict).then_some(header.values), is_dict }
        };
        Ok(self.for_library(Self::peek)?.map(metadata))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.for_library(Self::peek)?;
        self.peeked = None;
        Ok(())
    }
}
