//! Who has asked for a query.

use std::net::SocketAddr;
use std::sync::Arc;

#[derive(Debug)]
pub struct Caller {
    pub user: Arc<str>,
    /// Where no user is defined, everybody is the same administrator.
    pub is_admin: bool,
    pub address: Option<SocketAddr>,
    /// What the client calls itself.
    pub agent: String,
}

impl Caller {
    /// One for whom another process vouches.
    pub fn named(user: &str, is_admin: bool) -> Self {
        Self { user: user.into(), is_admin, address: None, agent: String::new() }
    }

    /// Whoever may see a query may also cancel it. Only its own user gets its rows.
    pub fn may_see(&self, owner: &Self) -> bool {
        self.is_admin || self.user == owner.user
    }
}
