//! The second stage: whether this caller may run this statement.

use std::ops::Deref;

use super::Dispatcher;
use crate::sql::{BoundStatement, SessionChange, TransactionStep};
use alula_core::error::{ErrorKind, Result};

/// A dispatcher whose statement has passed `authorize`, which is the only way to get one.
#[derive(Clone, Copy)]
pub(super) struct Authorized<'a>(&'a Dispatcher);

impl Dispatcher {
    /// Every user reads every table. Whose queries a user may kill is checked by the server that runs them.
    pub(super) fn authorize(&self, statement: &BoundStatement) -> Result<Authorized<'_>> {
        if matches!(statement, BoundStatement::EditShared(_)) && !self.request.caller.is_admin {
            return Err(ErrorKind::Denied.because(
                "only an administrator changes the tables and views that all share; write TEMP for your own",
            ));
        }
        if matches!(statement, BoundStatement::Write(_)) && !self.request.caller.is_admin {
            let cause = "only an administrator writes tables and files; a TEMP table or a temporary upload is your own";
            return Err(ErrorKind::Denied.because(cause));
        }
        let needs_transaction = match statement {
            BoundStatement::ChangeSession(SessionChange::Transaction(TransactionStep::Commit)) => {
                self.planner.catalog.takes_writes()
            }
            other => matches!(other, BoundStatement::Write(_)),
        };
        if needs_transaction && self.request.has_lost_transaction {
            let cause = "the transaction was begun on another server, or before a restart; connect again to write";
            return Err(ErrorKind::NotFound.because(cause));
        }
        Ok(Authorized(self))
    }
}

impl Deref for Authorized<'_> {
    type Target = Dispatcher;

    fn deref(&self) -> &Dispatcher {
        self.0
    }
}
