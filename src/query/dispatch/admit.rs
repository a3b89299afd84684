//! How a query takes its slot and its workspace, and gives them up while its reader is not reading.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, timeout};

use super::{Dispatcher, State};
use crate::catalog::SYSTEM_SCHEMA;
use crate::error::Result;
use crate::query::admission::{Admission, Slot};
use crate::sql::QueryPlan;

/// A reader that takes nothing for this long has stalled.
const STALL: Duration = Duration::from_millis(500);

impl Dispatcher {
    /// A look at `system.queries` has slots of its own, so that it is answered while the server is full.
    pub(super) fn lane(&self, statement: &QueryPlan) -> &Arc<Admission> {
        let only_inspects = self.system.was_read.load(Relaxed) && statement.stays_within(SYSTEM_SCHEMA);
        if only_inspects { &self.shared.inspection } else { &self.shared.admission }
    }

    /// Shows the query as queued for as long as it has to wait.
    async fn queued_for<T>(&self, wanted: impl Future<Output = T>) -> T {
        let (query, mut wanted) = (&self.query, std::pin::pin!(wanted));
        let result = match (&mut wanted).now_or_never() {
            Some(result) => result,
            None => {
                query.admitted.lock().waits_since = Some(Instant::now());
                query.state.send_replace(State::Queued);
                wanted.await
            }
        };
        let admitted = &mut *query.admitted.lock();
        admitted.waited += admitted.waits_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        result
    }

    pub(super) async fn take_slot(&self, mut slot: Slot) -> Result<()> {
        self.queued_for(slot.admitted()).await?;
        self.query.admitted.lock().slot = Some(slot);
        self.query.state.send_replace(State::Running);
        Ok(())
    }

    /// In the place of what it has had so far.
    pub(super) async fn take_workspace(&self, units: u32) {
        drop(self.query.admitted.lock().workspace.take());
        if units > 0 {
            let workspace = self.queued_for(self.shared.workspace.take(units)).await;
            self.query.admitted.lock().workspace = workspace;
            self.query.state.send_replace(State::Running);
        }
    }

    /// Waits for the reader. If it stalls, another query has the slot meanwhile.
    pub(super) async fn wait_for_reader(&self, sending: impl Future<Output = Result<()>>) -> Result<()> {
        let mut sending = std::pin::pin!(sending);
        if let Ok(sent) = timeout(STALL, &mut sending).await {
            return sent;
        }
        let leave = self.query.admitted.lock().slot.as_ref().and_then(Slot::leave_to_stall);
        let Some((_leave, lane)) = leave else { return sending.await };
        drop(self.query.admitted.lock().slot.take());
        let units = self.query.admitted.lock().workspace.take().map_or(0, |workspace| workspace.num_permits());
        sending.await?;
        self.take_slot(lane.enter_again(&self.query.caller.user)).await?;
        self.take_workspace(units as u32).await;
        Ok(())
    }
}
