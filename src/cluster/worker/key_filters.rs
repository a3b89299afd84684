//! Key filters across stages.
//!
//! A broadcast build side is the same on every worker. So a worker's own join can tell that worker's tasks of the stages
//! below which keys matter, and nothing has to be sent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion_distributed::{BroadcastExec, NetworkBoundaryExt, NetworkBroadcastExec, NetworkCoalesceExec};

use crate::cluster::Plan;
use crate::cluster::operators::{BroadcastGuard, Node};
use crate::optimizer::physical::{Offers, StageBoundaries};
use alula_core::scan::KeyFilter;

#[derive(Debug, Default)]
pub(super) struct CrossStageFilters {
    /// The addresses of the filters that have all of a build side's keys. Holding one would have its join fill it.
    whole: HashSet<usize>,
    pub by_stage: HashMap<usize, Offers>,
}

impl CrossStageFilters {
    pub fn inheriting(offers: &Offers) -> Self {
        Self { whole: offers.iter().map(|(_, filter)| Arc::as_ptr(filter).addr()).collect(), ..Self::default() }
    }
}

impl StageBoundaries for CrossStageFilters {
    fn note_join(&mut self, build_side: &Plan, filters: &[Arc<KeyFilter>]) {
        for address in filters.iter().map(|filter| Arc::as_ptr(filter).addr()) {
            // A filter that is gone may have had this address.
            _ = if build_side.is::<NetworkBroadcastExec>() {
                self.whole.insert(address)
            } else {
                self.whole.remove(&address)
            };
        }
    }

    fn pass_on(&mut self, leaf: &Plan, offers: &Offers) {
        if let Some(exchange) = leaf.as_network_boundary().filter(|_| !leaf.is::<NetworkCoalesceExec>()) {
            let whole = offers.iter().filter(|(_, filter)| self.whole.contains(&Arc::as_ptr(filter).addr()));
            self.by_stage.insert(exchange.input_stage().num(), whole.cloned().collect());
        }
    }

    fn moves_rows(&self, node: &Plan) -> bool {
        node.is::<BroadcastExec>() || node.is::<Node<BroadcastGuard>>()
    }
}
