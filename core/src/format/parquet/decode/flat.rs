//! Reads a column that is in no list, a window of rows at a time. A window lies within one page, and nothing of it is
//! decompressed or decoded until some of its rows are asked for.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use bytes::Bytes;
use parquet::file::page_index::offset_index::PageLocation;

use super::dictionary::Dictionary;
use super::header::{Content, PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
use super::hybrid::Hybrid;
use super::pages::{Page, Pages, Scratch};
use super::positions::{all_positions, positions_of, spread};
use super::values::{Picks, Values, find_strings};
use super::{cut_short, malformed};
use crate::error::{Error, Result};
use crate::runtime::checkpoint;

/// Rows are skipped in steps of this many, which bounds the memory for their levels.
const SKIP_ROWS: usize = 1 << 16;

pub struct FlatColumn {
    values: Values,
    /// The definition level of a value that is not NULL. Zero if none can be.
    depth: u32,
    pages: Pages,
    /// From the offset index, where only some pages have been downloaded.
    locations: Option<Arc<[PageLocation]>>,
    has_begun: bool,
    dictionary_page: Option<Page>,
    dictionary: Option<Dictionary>,
    page: Option<(Page, Range<usize>)>,
    body: Option<Body>,
    window: Window,
}

/// A page that is being decoded.
struct Body {
    bytes: Bytes,
    /// The next row to decode.
    row: usize,
    levels: Hybrid,
    /// For a page that uses the dictionary.
    indices: Option<Hybrid>,
    /// For a plain page, where the next value starts.
    position: usize,
}

#[derive(Default)]
struct Window {
    rows: Range<usize>,
    nulls: Option<NullBuffer>,
    /// For each value that is not NULL, its index in the dictionary, or where a plain string starts.
    entries: Vec<u32>,
    /// Where its plain values of fixed width start.
    position: usize,
    /// Room for a number for each row, where there are NULLs.
    by_row: Vec<u32>,
}

/// A window's rows as indices into the dictionary. A NULL has the index just past its end.
pub struct Coded<'a> {
    pub indices: &'a [u32],
    pub has_nulls: bool,
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn are_all_below(indices: &[u32], bound: usize) -> bool {
    indices.is_empty() || (indices.iter().fold(0, |most, index| most.max(*index)) as usize) < bound
}

impl FlatColumn {
    pub fn new(values: Values, depth: u32, pages: Pages, locations: Option<Arc<[PageLocation]>>) -> Self {
        let (dictionary_page, dictionary, page, body) = (None, None, None, None);
        Self {
            values,
            depth,
            pages,
            locations,
            has_begun: false,
            dictionary_page,
            dictionary,
            page,
            body,
            window: Window::default(),
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.pages.last_page_bytes + self.dictionary.as_ref().map_or(0, Dictionary::held_bytes)
    }

    /// Moves to the page that holds `row`, and returns where that ends. `None` if its encoding is left to the library.
    pub fn seek(&mut self, row: usize, scratch: &mut Scratch) -> Result<Option<usize>> {
        loop {
            let mut next_row = match &self.page {
                Some((page, rows)) if row < rows.end => {
                    let has_old_levels =
                        matches!(page.header.content, Content::DataV1 { level_encoding, .. } if level_encoding != RLE);
                    let is_ours = matches!(page.header.encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY);
                    return Ok((is_ours && !(self.depth > 0 && has_old_levels)).then_some(rows.end));
                }
                Some((_, rows)) => rows.end,
                None => 0,
            };
            if let Some(locations) = &self.locations {
                let has_dictionary =
                    locations.first().is_some_and(|first| (first.offset as u64) > self.pages.rest.start);
                let before = &locations[..locations.partition_point(|page| page.first_row_index as usize <= row)];
                let ahead = before.last().filter(|page| page.first_row_index as usize > next_row);
                if let Some(page) = ahead.filter(|_| self.has_begun || !has_dictionary) {
                    (self.pages.rest.start, next_row) = (page.offset as u64, page.first_row_index as usize);
                }
            }
            checkpoint::check()?;
            let page = self.pages.next(scratch)?;
            self.has_begun = true;
            match page.header.content {
                Content::Dictionary if self.dictionary_page.is_some() => {
                    return Err(malformed("a column has two dictionaries"));
                }
                Content::Dictionary => self.dictionary_page = Some(page),
                Content::Other => {}
                _ => (self.page, self.body) = (Some((page, next_row..next_row + page.header.values)), None),
            }
        }
    }

    /// The dictionary, if the current page uses it.
    pub fn dictionary(&mut self, scratch: &mut Scratch) -> Result<Option<&Dictionary>> {
        if self.page.as_ref().is_none_or(|(page, _)| page.header.encoding == PLAIN) {
            // A writer that has given up on its dictionary does not come back to it.
            self.dictionary = None;
            return Ok(None);
        }
        if self.dictionary.is_none() {
            let page = self.dictionary_page.ok_or_else(|| malformed("a column lacks its dictionary"))?;
            self.dictionary =
                Some(Dictionary::new(&self.values, self.pages.body(&page, scratch)?, page.header.values)?);
        }
        Ok(self.dictionary.as_ref())
    }

    fn open_page(&mut self, scratch: &mut Scratch) -> Result<Body> {
        let (page, rows) = self.page.as_ref().ok_or_else(|| Error::internal("no page has been sought"))?;
        let bytes = self.pages.body(page, scratch)?;
        let levels = match page.header.content {
            Content::DataV2 { repetition_bytes, definition_bytes, .. } => {
                repetition_bytes..repetition_bytes + definition_bytes
            }
            _ if self.depth > 0 => 4..4 + u32::from_le_bytes(*bytes.first_chunk().ok_or_else(cut_short)?) as usize,
            _ => 0..0,
        };
        // A page of only NULLs may have no width.
        let width = bytes.get(levels.end).map_or(0, |width| usize::from(*width));
        let indices = (page.header.encoding != PLAIN).then(|| Hybrid::new(levels.end + 1..bytes.len(), width));
        Ok(Body {
            row: rows.start,
            position: levels.end,
            levels: Hybrid::new(levels, (u32::BITS - self.depth.leading_zeros()) as usize),
            indices,
            bytes,
        })
    }

    fn load(&mut self, rows: &Range<usize>, scratch: &mut Scratch) -> Result<()> {
        if self.window.rows == *rows {
            return Ok(());
        }
        let dictionary_size = self.dictionary(scratch)?.map(Dictionary::len);
        let mut body = match self.body.take() {
            Some(body) => body,
            None => self.open_page(scratch)?,
        };
        while body.row < rows.start {
            checkpoint::check()?;
            self.advance((rows.start - body.row).min(SKIP_ROWS), &mut body, false).ok_or_else(cut_short)?;
        }
        self.advance(rows.len(), &mut body, true).ok_or_else(cut_short)?;
        if dictionary_size.is_some_and(|size| !are_all_below(&self.window.entries, size)) {
            return Err(malformed("an index lies outside its dictionary"));
        }
        (self.window.rows, self.body) = (rows.clone(), Some(body));
        Ok(())
    }

    /// Steps over the next rows, and makes them the window if they are `wanted`.
    fn advance(&mut self, rows: usize, body: &mut Body, wanted: bool) -> Option<()> {
        let (window, page) = (&mut self.window, &body.bytes[..]);
        let bits = match self.depth {
            0 => None,
            1 => body.levels.read_bits(page, rows)?,
            depth => {
                window.entries.resize(rows, 0);
                body.levels.read(page, &mut window.entries)?;
                let levels = &window.entries;
                let has_nulls = levels.iter().fold(false, |any, level| any | (*level != depth));
                has_nulls.then(|| BooleanBuffer::collect_bool(rows, |row| levels[row] == depth))
            }
        };
        window.nulls = bits.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
        let count = rows - window.nulls.as_ref().map_or(0, NullBuffer::null_count);
        window.entries.resize(count, 0);
        window.position = body.position;
        match (&mut body.indices, self.values.width()) {
            (Some(indices), _) if wanted => indices.read(page, &mut window.entries)?,
            (Some(indices), _) => indices.skip(page, count)?,
            (None, Some(width)) => {
                body.position = Some(body.position + count * width).filter(|end| *end <= page.len())?
            }
            (None, None) => body.position = find_strings(page, body.position, &mut window.entries)?,
        }
        body.row += rows;
        Some(())
    }

    /// For a page that uses the dictionary.
    pub fn coded(&mut self, rows: &Range<usize>, scratch: &mut Scratch) -> Result<Coded<'_>> {
        self.load(rows, scratch)?;
        let Window { nulls, entries, by_row, .. } = &mut self.window;
        let Some(nulls) = nulls else { return Ok(Coded { indices: entries, has_nulls: false }) };
        spread(entries, nulls, self.dictionary.as_ref().map_or(0, Dictionary::len) as u32, by_row);
        Ok(Coded { indices: by_row, has_nulls: true })
    }

    pub fn read(&mut self, rows: &Range<usize>, picks: Picks<'_>, scratch: &mut Scratch) -> Result<ArrayRef> {
        self.load(rows, scratch)?;
        let Window { nulls, entries, position, by_row, .. } = &mut self.window;
        let dictionary = self.dictionary.as_ref().filter(|_| matches!(self.body, Some(Body { indices: Some(_), .. })));
        let (picks, nulls) = match (&*nulls, picks, dictionary) {
            _ if entries.is_empty() => return Ok(new_null_array(&self.values.data_type, picks.len())),
            (None, ..) => (picks, None),
            (Some(nulls), Picks::First(_), Some(dictionary)) => {
                spread(entries, nulls, 0, by_row);
                return dictionary.look_up(by_row, picks, Some(nulls.clone()));
            }
            (Some(nulls), Picks::First(_), None) => {
                all_positions(nulls, by_row);
                (Picks::These(by_row), Some(nulls.clone()))
            }
            (Some(nulls), Picks::These(rows), _) => {
                let picked_nulls = positions_of(rows, nulls, by_row);
                (Picks::These(by_row), Some(picked_nulls))
            }
        };
        match (&self.body, dictionary) {
            (_, Some(dictionary)) => dictionary.look_up(entries, picks, nulls),
            (Some(body), _) if self.values.width().is_some() => {
                self.values.fixed(&body.bytes[*position..], picks, nulls)
            }
            (Some(body), _) => self.values.strings(&body.bytes, entries, picks, nulls),
            (None, _) => Err(Error::internal("no page is open")),
        }
    }
}
