//! One span of a listing, which any number of queries read. Whoever runs out of names asks for more.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, WeakShared};
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;

use super::Listing;
use super::ranges::{Ranges, Span, Ticket};
use crate::error::{ErrorKind, Result};
use crate::runtime::{self, Task};
use crate::storage::store::{Entries, PageRequest, Start, Traffic};

#[derive(Debug)]
pub(super) struct Sequence {
    span: Span,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    ranges: Ranges,
    /// Only readers hold a load, so it lives as long as one of them waits for it.
    loads: HashMap<u64, WeakShared<BoxFuture<'static, Result<()>>>>,
}

impl Sequence {
    pub fn new(span: Span, ranges: Ranges) -> Self {
        Self { span, state: Mutex::new(State { ranges, loads: HashMap::new() }) }
    }
}

pub(super) struct Reader {
    listing: Arc<Listing>,
    sequence: Arc<Sequence>,
    traffic: Arc<Traffic>,
    position: usize,
    joined: HashSet<u64>,
    waits: FuturesUnordered<Task<()>>,
}

impl Reader {
    pub fn new(listing: Arc<Listing>, sequence: Arc<Sequence>, traffic: Arc<Traffic>) -> Self {
        Self { listing, sequence, traffic, position: 0, joined: HashSet::new(), waits: FuturesUnordered::new() }
    }

    /// The next names, in no particular order among the pieces. Nothing is asked of the store while some are at hand.
    pub async fn next(&mut self) -> Result<Option<Arc<Entries>>> {
        loop {
            let sequence = Arc::clone(&self.sequence);
            {
                let state = &mut *sequence.state.lock();
                if let Some(entries) = state.ranges.found.get(self.position) {
                    self.position += 1;
                    return Ok(Some(Arc::clone(entries)));
                }
                if state.ranges.is_complete() {
                    return Ok(None);
                }
                self.join_loads(state);
            }
            self.waits.next().await.transpose()?;
        }
    }

    fn join_loads(&mut self, State { ranges, loads }: &mut State) {
        let mut live: HashMap<_, _> = loads.iter().filter_map(|(id, load)| Some((*id, load.upgrade()?))).collect();
        for (ticket, start) in ranges.plan(&self.listing.credit, |id| live.contains_key(&id)) {
            live.insert(ticket.id, self.load(ticket, start).boxed().shared());
        }
        *loads = live.iter().filter_map(|(id, load)| Some((*id, load.downgrade()?))).collect();
        for (_, load) in live.into_iter().filter(|(id, _)| self.joined.insert(*id)) {
            self.waits.push(runtime::spawn_request(load));
        }
    }

    fn load(&self, ticket: Ticket, start: Start) -> impl Future<Output = Result<()>> + use<> {
        let (listing, sequence) = (Arc::clone(&self.listing), Arc::clone(&self.sequence));
        let traffic = Arc::clone(&self.traffic);
        async move {
            let Span { prefix, by_folder, .. } = sequence.span.clone();
            let (root, allow_list) = (listing.location.folder(), listing.location.allow_list.clone());
            let request = PageRequest { root, prefix, by_folder, start, allow_list };
            let page = listing.store.page(request, &traffic).await;
            let mut state = sequence.state.lock();
            state.loads.remove(&ticket.id);
            let page = match page {
                Err(error) if ticket.is_by_offset && error.kind == ErrorKind::Unsupported => None,
                page => Some(page?),
            };
            let before = state.ranges.found.len();
            state.ranges.accept(&ticket, page, &listing.credit)?;
            let (bytes, is_ordered) =
                (state.ranges.found[before..].iter().map(|new| new.bytes()).sum(), state.ranges.is_ordered());
            drop(state);
            listing.note_page(bytes, is_ordered);
            Ok(())
        }
    }

    /// Whether the rest needs no request.
    pub fn is_complete(&self) -> bool {
        self.sequence.state.lock().ranges.is_complete()
    }

    pub fn is_at_end(&self) -> bool {
        let ranges = &self.sequence.state.lock().ranges;
        ranges.is_complete() && self.position == ranges.found.len()
    }

    /// The most keys that a page has had, markers included.
    pub fn page_keys(&self) -> usize {
        self.sequence.state.lock().ranges.page_keys
    }
}
