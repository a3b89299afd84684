//! What the server keeps for one session, and what a transaction can take back of it.

use std::sync::Arc;

use tokio::time::Instant;
use uuid::Uuid;

use crate::catalog::{Edit, Temporary, TransactionLog};
use crate::sql::Options;
use alula_core::error::{ErrorKind, Result};

/// What no other session sees.
#[derive(Clone, Default)]
pub(super) struct Own {
    pub options: Options,
    pub temporary: Temporary,
}

pub(super) struct Transaction {
    /// The id of the server process, and then a random part.
    pub id: Vec<u8>,
    pub start: Own,
    /// A statement holds this too, which tells the transaction that it began in from any later one.
    pub log: Arc<TransactionLog>,
    /// The driver began it, and believes it open whatever SQL says, so `COMMIT` and `ROLLBACK` begin the next.
    pub is_drivers: bool,
}

pub(super) struct State {
    pub own: Own,
    pub transaction: Option<Transaction>,
    /// A table or view was changed outside any transaction since the last `COMMIT` or `ROLLBACK`.
    pub has_lasting_change: bool,
    /// If not, a transaction that the client names is another server's.
    pub has_had_transaction: bool,
    pub last_used: Instant,
}

impl Default for State {
    fn default() -> Self {
        Self {
            own: Own::default(),
            transaction: None,
            has_lasting_change: false,
            has_had_transaction: false,
            last_used: Instant::now(),
        }
    }
}

impl State {
    /// Within a transaction, this goes on with that one.
    pub fn begin(&mut self, server_id: Uuid, is_drivers: bool) -> &Transaction {
        (self.has_lasting_change, self.has_had_transaction) = (false, true);
        let id = format!("{server_id}/{}", Uuid::new_v4()).into_bytes();
        let start = self.own.clone();
        let open = self.transaction.get_or_insert(Transaction { id, start, log: Arc::default(), is_drivers });
        open.is_drivers |= is_drivers;
        open
    }

    pub fn end(&mut self, by_driver: bool) {
        self.has_lasting_change = false;
        let goes_on = self.transaction.take().filter(|ended| ended.is_drivers && !by_driver);
        self.transaction = goes_on.map(|ended| Transaction { start: self.own.clone(), log: Arc::default(), ..ended });
    }

    /// Changes a table or view for a statement that began in the transaction with this `log`, or outside any.
    pub fn edit(&mut self, edit: &Edit, log: Option<&Arc<TransactionLog>>) -> Result<()> {
        match (log, &mut self.transaction) {
            (None, None) => self.own.temporary.edit(edit)?,
            (Some(log), Some(open)) if Arc::ptr_eq(log, &open.log) => self.own.temporary.edit(edit)?,
            (Some(_), _) => {
                return Err(
                    ErrorKind::Changed.because("the transaction ended while the statement ran, so it had no effect")
                );
            }
            // It is committed at once, so it must also hold after a rollback.
            (None, Some(open)) => {
                let mut edited = self.own.temporary.clone();
                edited.edit(edit)?;
                if open.start.temporary.edit(edit).is_err() {
                    let message = format!("the open transaction has changed '{}'; end it first", edit.name());
                    return Err(ErrorKind::Changed.because(message));
                }
                self.own.temporary = edited;
            }
        }
        self.has_lasting_change = self.transaction.is_none();
        Ok(())
    }

    /// What is, and what a rollback would bring back.
    pub fn now_and_at_start(&mut self) -> impl Iterator<Item = &mut Own> {
        std::iter::once(&mut self.own).chain(self.transaction.as_mut().map(|open| &mut open.start))
    }
}
