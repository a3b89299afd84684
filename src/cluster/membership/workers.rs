//! Which workers there are. Each name of `--workers` is resolved again and again, and each of its addresses is asked.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cluster::transport::Links;
use alula_core::config::{Config, Host};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::messages::{Nothing, Peer, WorkerStatus, given};
use alula_core::runtime::{self, Task};

const ROUND_PAUSE: Duration = Duration::from_secs(1);
/// How long a query waits for the first answers after the start.
const FIRST_ROUND_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Member {
    pub peer: Peer,
    /// Its last answer, or why it cannot be used.
    pub status: Result<WorkerStatus>,
}

impl Member {
    pub fn state(&self) -> &'static str {
        match &self.status {
            Ok(status) if status.is_stopping => "stopping",
            Ok(_) => "ready",
            Err(_) => "unavailable",
        }
    }
}

pub struct Members {
    roll: Arc<Roll>,
    pub distribute_above: usize,
    _watchers: Vec<Task<()>>,
}

struct Roll {
    links: Arc<Links>,
    /// Each with its members, by address.
    hosts: Vec<(Host, Mutex<BTreeMap<String, Member>>)>,
    /// How many hosts have not been through a round yet.
    unheard: watch::Sender<usize>,
}

impl Members {
    /// Must be called on the I/O runtime.
    pub fn watch(config: &Config, links: &Arc<Links>) -> Self {
        let hosts: Vec<_> = config.cluster.workers.iter().map(|host| (host.clone(), Mutex::default())).collect();
        let roll = Arc::new(Roll { links: Arc::clone(links), unheard: watch::Sender::new(hosts.len()), hosts });
        let watch = |host_index| runtime::spawn(Arc::clone(&roll).watch(host_index));
        let _watchers = (0..roll.hosts.len()).map(watch).collect();
        Self { roll, distribute_above: config.cluster.distribute_above, _watchers }
    }

    pub fn links(&self) -> &Arc<Links> {
        &self.roll.links
    }

    pub fn are_expected(&self) -> bool {
        !self.roll.hosts.is_empty()
    }

    pub async fn all(&self) -> Vec<Member> {
        let mut unheard = self.roll.unheard.subscribe();
        let _ = tokio::time::timeout(FIRST_ROUND_PATIENCE, unheard.wait_for(|hosts| *hosts == 0)).await.map(drop);
        self.roll.hosts.iter().flat_map(|(_, members)| members.lock().values().cloned().collect::<Vec<_>>()).collect()
    }

    /// Each process once. With `insist`, if there is none, all are asked again first.
    pub async fn ready(&self, insist: bool) -> Vec<(Peer, WorkerStatus)> {
        let ready = |all: Vec<Member>| {
            let mut seen = HashSet::new();
            let answering = all.into_iter().filter_map(|member| Some((member.peer, member.status.ok()?)));
            answering.filter(|(_, status)| !status.is_stopping && seen.insert(status.id.clone())).collect::<Vec<_>>()
        };
        match ready(self.all().await) {
            none if none.is_empty() && insist => {
                join_all((0..self.roll.hosts.len()).map(|host_index| self.roll.call(host_index))).await;
                ready(self.all().await)
            }
            found => found,
        }
    }

    /// Until it next answers.
    pub fn lose(&self, peer: &Peer, why: &Error) {
        (0..self.roll.hosts.len()).for_each(|host_index| self.roll.note(host_index, peer, Err(why.clone()), false));
    }
}

impl Roll {
    async fn watch(self: Arc<Self>, host_index: usize) -> Result<()> {
        self.call(host_index).await;
        self.unheard.send_modify(|hosts| *hosts -= 1);
        loop {
            tokio::time::sleep(ROUND_PAUSE).await;
            self.call(host_index).await;
        }
    }

    async fn call(&self, host_index: usize) {
        let (host, members) = &self.hosts[host_index];
        let peers: Vec<_> = match tokio::net::lookup_host(&host.address).await {
            Ok(found) => found.map(|address| self.links.peer(host, address.to_string())).collect(),
            Err(error) => {
                // A name server that fails for a moment takes no worker away.
                let known = members
                    .lock()
                    .values()
                    .filter(|it| it.status.is_ok())
                    .map(|it| it.peer.clone())
                    .collect::<Vec<_>>();
                if known.is_empty() {
                    members.lock().retain(|address, _| *address == host.address);
                    let why = ErrorKind::Unavailable.because(error.to_string());
                    return self.note(host_index, &self.links.peer(host, host.address.clone()), Err(why), true);
                }
                known
            }
        };
        members.lock().retain(|address, _| peers.iter().any(|peer| peer.address == *address));
        let ask = async |peer: Peer| {
            let status = self.links.ask(&peer, "Status", Nothing {}).await.and_then(given);
            self.note(host_index, &peer, status, true);
        };
        join_all(peers.into_iter().map(ask)).await;
    }

    fn note(&self, host_index: usize, peer: &Peer, status: Result<WorkerStatus>, may_be_new: bool) {
        let (mut members, worker) = (self.hosts[host_index].1.lock(), peer.address.as_str());
        let was_well = members.get(worker).map(|known| known.status.is_ok());
        match &status {
            _ if was_well.is_none() && !may_be_new => return,
            _ if was_well == Some(status.is_ok()) => {}
            Ok(_) => tracing::info!(worker, "a worker has joined"),
            Err(why) => tracing::warn!(worker, reason = why.message, "a worker is unavailable"),
        }
        members.insert(peer.address.clone(), Member { peer: peer.clone(), status });
    }
}
