//! Splits one prefix into key ranges that are listed side by side. This decides what to ask for; it sends nothing.
//!
//! The *gaps* are the ranges not yet listed. They never overlap, and a name is taken from a page only while a gap
//! holds it, so none is lost or repeated wherever the cuts fall. A cut is a bet, paid for from a `Credit`.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::splitter::{Ceilings, FILL, KeySplitter, shared_bytes};
use crate::error::Result;
use crate::storage::store::{Cursor, Entries, ListPage, Start, endless_listing};

const MOST_GAPS: usize = 64;
const USUAL_PAGE_KEYS: usize = 1000;
const REQUEST: i64 = 1000;
/// What a page of new names earns. With the listing of folders on top, that stays within three requests for each page.
const PAGE_EARNS: i64 = 2500;

/// The requests that a listing may still spend, in thousandths. Each open gap has one set aside, since it needs it.
#[derive(Debug)]
pub struct Credit(AtomicI64);

impl Credit {
    pub fn new(requests: usize) -> Self {
        Self(AtomicI64::new(requests as i64 * REQUEST))
    }

    fn add(&self, amount: i64) {
        self.0.fetch_add(amount, Relaxed);
    }
}

/// Which names one sequence of pages holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub prefix: String,
    pub by_folder: bool,
    /// Only those after the first name, up to and including the second.
    pub range: Option<(String, String)>,
}

/// The folders known to lie in a span, which are the best points to cut it.
#[derive(Debug, Default)]
pub struct Landmarks {
    pub folders: Vec<String>,
    pub per_page: usize,
}

#[derive(Debug, Default)]
struct Gap {
    after: String,
    until: Option<String>,
    /// Continues exactly at `after`.
    cursor: Option<Cursor>,
    request: Option<u64>,
    splitter: Option<Arc<KeySplitter>>,
    /// A page has just ended here, and nobody has looked yet whether the gap is far wider than it.
    may_be_vast: bool,
}

/// A page that has been asked for.
#[derive(Debug)]
pub struct Ticket {
    pub id: u64,
    after: String,
    pub is_by_offset: bool,
}

/// What a store that is paged through has given so far. It may give a folder, or a file, again on any later page.
#[derive(Debug, Default)]
struct Seen {
    names: HashSet<Box<str>>,
    tokens: HashSet<String>,
}

#[derive(Debug)]
pub struct Ranges {
    span: Span,
    landmarks: Landmarks,
    gaps: Vec<Gap>,
    /// The names found, in disjoint pieces, in the order of their arrival.
    pub found: Vec<Arc<Entries>>,
    /// Present once the store is paged through from the beginning, in whatever order it has.
    serial: Option<Seen>,
    has_used_offset: bool,
    next_id: u64,
    /// Replies to earlier requests are from before a fall-back.
    first_valid_id: u64,
    pub page_keys: usize,
    ceilings: Ceilings,
    /// What all names found so far start with.
    stem: Option<String>,
}

impl Ranges {
    pub fn new(span: Span, landmarks: Landmarks, is_ordered: bool) -> Self {
        let (after, until) = span.range.clone().filter(|_| is_ordered).unzip();
        Self {
            span,
            landmarks,
            gaps: vec![Gap { after: after.unwrap_or_default(), until, ..Gap::default() }],
            found: Vec::new(),
            serial: (!is_ordered).then(Seen::default),
            has_used_offset: false,
            next_id: 0,
            first_valid_id: 0,
            page_keys: 0,
            ceilings: Ceilings::default(),
            stem: None,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    pub fn is_ordered(&self) -> bool {
        self.serial.is_none()
    }

    /// The requests to make now. `is_live` says whether anybody still waits for an earlier one.
    pub fn plan(&mut self, credit: &Credit, is_live: impl Fn(u64) -> bool) -> Vec<(Ticket, Start)> {
        let mut tickets = Vec::new();
        self.ask(credit, &is_live, &mut tickets);
        let can_cut = |ranges: &Self| ranges.gaps.len() < MOST_GAPS && credit.0.load(Relaxed) >= 2 * REQUEST;
        // Each sweep cuts every gap once at most, so that they share the credit. Leaps come first: they find most.
        let mut sweep = |ranges: &mut Self, find_cut: fn(&mut Self, usize) -> Option<Gap>| {
            let before = ranges.gaps.len();
            for index in (0..before).rev() {
                let Some(upper) = can_cut(ranges).then(|| find_cut(ranges, index)).flatten() else { continue };
                let lower = &mut ranges.gaps[index];
                let is_within = upper.after > lower.after && lower.until.as_ref().is_none_or(|end| upper.after < *end);
                if is_within && upper.after.starts_with(&ranges.span.prefix) {
                    let until = lower.until.replace(upper.after.clone());
                    ranges.gaps.insert(index + 1, Gap { until, ..upper });
                    credit.add(-REQUEST);
                    ranges.ask(credit, &|_| true, &mut tickets);
                }
            }
            ranges.gaps.len() > before
        };
        if self.is_ordered() {
            sweep(self, Self::leap);
            while sweep(self, Self::step) {}
        }
        tickets
    }

    fn ask(&mut self, credit: &Credit, is_live: &dyn Fn(u64) -> bool, tickets: &mut Vec<(Ticket, Start)>) {
        for gap in self.gaps.iter_mut().filter(|gap| !gap.request.is_some_and(is_live)) {
            let start = match &gap.cursor {
                Some(cursor) => Start::Next(cursor.clone()),
                None if gap.after.is_empty() => Start::Beginning,
                None => Start::After(gap.after.clone()),
            };
            let is_by_offset = matches!(start, Start::After(_));
            self.has_used_offset |= is_by_offset;
            gap.request = Some(self.next_id);
            tickets.push((Ticket { id: self.next_id, after: gap.after.clone(), is_by_offset }, start));
            // The first request of a span is needed whatever it finds, and its gap pays it back by closing.
            credit.add(-REQUEST);
            self.next_id += 1;
        }
    }

    fn next_landmark(&self, gap: &Gap) -> Option<usize> {
        let index = self.landmarks.folders.partition_point(|folder| *folder <= gap.after);
        let folder = self.landmarks.folders.get(index)?;
        gap.until.as_ref().is_none_or(|until| folder < until).then_some(index)
    }

    /// A cut far ahead, which finds other families of names, or the end.
    fn leap(&mut self, index: usize) -> Option<Gap> {
        let is_due = std::mem::take(&mut self.gaps[index].may_be_vast);
        let gap = Some(&self.gaps[index]).filter(|_| is_due && self.landmarks.folders.is_empty())?;
        let from = self.stem.as_ref()?.len();
        Some(Gap { after: gap.splitter.as_ref()?.midpoint(&gap.after, gap.until.as_deref(), from)?, ..Gap::default() })
    }

    /// A cut about one page ahead.
    fn step(&mut self, index: usize) -> Option<Gap> {
        let gap = &self.gaps[index];
        match self.next_landmark(gap) {
            Some(position) => {
                let ahead = ((self.landmarks.per_page as f64 * FILL) as usize).saturating_sub(1);
                Some(Gap { after: self.landmarks.folders.get(position + ahead)?.clone(), ..Gap::default() })
            }
            None => Some(Gap {
                after: gap.splitter.as_ref()?.next(&gap.after)?,
                splitter: gap.splitter.clone(),
                ..Gap::default()
            }),
        }
    }

    /// Takes in a reply. `None` is a store's refusal of an offset.
    pub fn accept(&mut self, ticket: &Ticket, page: Option<ListPage>, credit: &Credit) -> Result<()> {
        if ticket.id < self.first_valid_id || self.is_complete() {
            return Ok(());
        }
        // A listing by folder that starts within a folder may name that folder again.
        let is_ordered = |page: &ListPage| {
            let first = page.entries.iter().find(|entry| !(entry.is_folder() && ticket.after.starts_with(entry.name)));
            page.was_ordered && first.is_none_or(|first| *first.name > *ticket.after)
        };
        match page {
            Some(page) if self.is_ordered() && is_ordered(&page) => self.accept_ordered(ticket, &page, credit),
            Some(page) if !self.is_ordered() || !self.has_used_offset => self.accept_serial(page)?,
            _ => {
                self.serial = Some(self.seen_so_far());
                self.first_valid_id = self.next_id;
                self.gaps = vec![Gap::default()];
            }
        }
        Ok(())
    }

    fn seen_so_far(&self) -> Seen {
        let names = self.found.iter().flat_map(|entries| entries.iter().map(|entry| Box::from(entry.name)));
        Seen { names: names.collect(), tokens: HashSet::new() }
    }

    fn accept_serial(&mut self, page: ListPage) -> Result<()> {
        let mut seen = self.serial.take().unwrap_or_else(|| self.seen_so_far());
        if let Some(Cursor::Token(token)) = &page.next
            && !seen.tokens.insert(token.clone())
        {
            self.serial = Some(seen);
            return Err(endless_listing());
        }
        let is_within = |name: &str| self.span.range.as_ref().is_none_or(|(from, to)| **from < *name && *name <= **to);
        let is_new = |name: &str| is_within(name) && !seen.names.contains(name);
        let entries: Entries = page.entries.iter().filter(|entry| is_new(entry.name)).collect();
        if page.next.is_some() {
            seen.names.extend(entries.iter().map(|entry| Box::from(entry.name)));
        } else {
            seen = Seen::default();
        }
        self.serial = Some(seen);
        self.found.extend((!entries.is_empty()).then(|| Arc::new(entries)));
        self.page_keys = self.page_keys.max(page.keys);
        self.gaps = page.next.map(|cursor| Gap { cursor: Some(cursor), ..Gap::default() }).into_iter().collect();
        Ok(())
    }

    fn accept_ordered(&mut self, ticket: &Ticket, page: &ListPage, credit: &Credit) {
        let ListPage { entries, next, .. } = page;
        let reach = entries.last_name().unwrap_or_default().max(&ticket.after);
        let splitter = next.as_ref().and_then(|_| self.learn_from(entries));
        let (mut new, open_before) = (Vec::new(), self.gaps.len());
        self.gaps.retain_mut(|gap| {
            let is_own = gap.request.take_if(|id| *id == ticket.id).is_some();
            if gap.after < ticket.after {
                return true;
            }
            let end = gap.until.as_ref().map_or(entries.len(), |until| entries.rank(until));
            new.extend((entries.rank(&gap.after)..end).map(|index| entries.get(index)));
            if next.is_none() || gap.until.as_deref().is_some_and(|until| until <= reach) {
                return false;
            }
            if *gap.after < *reach || (is_own && gap.after == reach) {
                (gap.after, gap.cursor, gap.may_be_vast) = (reach.to_owned(), next.clone(), true);
                gap.splitter.clone_from(&splitter);
            }
            true
        });
        self.page_keys = self.page_keys.max(page.keys);
        let full_page = if next.is_some() { page.keys.max(1) } else { self.page_keys.max(USUAL_PAGE_KEYS) };
        let earned = new.len() as i64 * PAGE_EARNS / full_page as i64;
        credit.add(earned + (open_before - self.gaps.len()) as i64 * REQUEST);
        self.found.extend((!new.is_empty()).then(|| Arc::new(new.into_iter().collect())));
    }

    /// Notes how far a full page reaches, in folders and in names.
    fn learn_from(&mut self, entries: &Entries) -> Option<Arc<KeySplitter>> {
        let (first, last) = (entries.iter().next()?.name, entries.last_name()?);
        let stem = self.stem.get_or_insert_with(|| first.to_owned());
        stem.truncate(stem.floor_char_boundary(shared_bytes(stem, first).min(shared_bytes(stem, last))));
        let rank = |name: &str| self.landmarks.folders.partition_point(|folder| **folder <= *name);
        // The folders at both ends are in the page only in part, which on average makes one.
        let folders = rank(last) - rank(first);
        self.landmarks.per_page = folders + usize::from(folders > 4);
        if folders > 1 { None } else { KeySplitter::measure(entries, &mut self.ceilings).map(Arc::new) }
    }
}
