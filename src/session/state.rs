//! What the server keeps for one session, and what a transaction can take back of it.

use std::sync::Arc;

use tokio::time::Instant;

use crate::catalog::{Temporary, UndoLog};
use crate::plan::Options;

/// What no other session sees.
#[derive(Clone, Default)]
pub(super) struct Own {
    pub options: Options,
    pub temporary: Temporary,
}

/// Changes take effect at once, so committing only forgets how to undo them.
#[derive(Clone)]
pub(super) struct Transaction {
    pub id: String,
    pub start: Own,
    pub undo: Arc<UndoLog>,
    /// The driver began it, and believes it open whatever SQL says, so `COMMIT` and `ROLLBACK` begin the next.
    pub is_drivers: bool,
}

pub(super) struct State {
    pub own: Own,
    pub transaction: Option<Transaction>,
    /// A table or view was changed outside any transaction since the last `COMMIT` or `ROLLBACK`.
    pub has_lasting_change: bool,
    pub last_used: Instant,
}

impl Default for State {
    fn default() -> Self {
        Self { own: Own::default(), transaction: None, has_lasting_change: false, last_used: Instant::now() }
    }
}

impl State {
    /// Within a transaction, this goes on with that one.
    pub fn begin(&mut self, is_drivers: bool) -> &Transaction {
        self.has_lasting_change = false;
        let (id, start) = (uuid::Uuid::new_v4().to_string(), self.own.clone());
        let open = self.transaction.get_or_insert(Transaction { id, start, undo: Arc::default(), is_drivers });
        open.is_drivers |= is_drivers;
        open
    }

    pub fn end(&mut self, by_driver: bool) {
        self.has_lasting_change = false;
        let goes_on = self.transaction.take().filter(|ended| ended.is_drivers && !by_driver);
        self.transaction = goes_on.map(|ended| Transaction { start: self.own.clone(), undo: Arc::default(), ..ended });
    }

    /// What is, and what a rollback would bring back.
    pub fn now_and_at_start(&mut self) -> impl Iterator<Item = &mut Own> {
        std::iter::once(&mut self.own).chain(self.transaction.as_mut().map(|open| &mut open.start))
    }
}
