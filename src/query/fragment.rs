//! What a process does for another's query. A worker's fragment is a query of its own, and is bounded and stopped like any.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::{Attachment, Caller, Engine, Registry, Request};
use crate::cluster::{Fragments, Resources};
use crate::sql::{Change, Options};
use alula_core::error::Result;
use alula_core::messages::{Fragment, KillOrder, Report, WorkerStatus};

impl Engine {
    /// It takes no slot: its server has given it one, and it could wait for a fragment that waits for it.
    pub fn run_fragment(&self, fragments: &Fragments, order: Fragment) -> Result<(Attachment, mpsc::Receiver<Report>)> {
        let mut options = Options::default();
        options.apply(Change::parse("timezone", order.time_zone.as_deref())?);
        let (call, dispatcher) = self.register(Request {
            sql: format!("-- a share of the query {}", order.query_id).into(),
            parameters: Default::default(),
            caller: Arc::new(Caller::named(&order.user, false)),
            session: order.id.as_str().into(),
            options,
            temporary: Default::default(),
            transaction: None,
            has_lost_transaction: false,
            deadline: None,
        })?;
        let (scope, spills) = (Arc::clone(&call.query.scope), Arc::clone(&call.query.spills));
        let (sender, reports) = mpsc::channel(1);
        // A fragment's plan names its functions.
        let context = dispatcher.with_resources(dispatcher.planner.functions());
        let running = context.map(|context| fragments.take_on(order, Resources { scope, context, spills }, sender));
        self.supervise(&call.query, dispatcher.span, false, async { running?.await });
        Ok((call, reports))
    }

    /// Without what only the configuration knows.
    pub fn status(&self) -> WorkerStatus {
        WorkerStatus {
            memory_bytes: self.shared.resources.memory_pool.reserved() as u64,
            queries: self.registry().live() as u32,
            is_stopping: !self.is_ready(),
            ..WorkerStatus::default()
        }
    }
}

impl Registry {
    /// `KILL QUERY`, from this server or another. Returns when the query has stopped.
    pub async fn kill(&self, order: &KillOrder) -> Result<()> {
        let caller = Caller::named(&order.user, order.is_admin);
        let victim = self.find(&order.query_id, &caller)?;
        victim.cancel_for(&caller, "KILL QUERY");
        let _ = victim.ended().await;
        Ok(())
    }
}
