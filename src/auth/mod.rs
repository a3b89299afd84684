//! Authentication: finds the user and the session of a call from its credentials.
//!
//! The [`Authenticator`] here checks each call. `users` holds the configured users with their passwords and static
//! tokens, `password` makes password hashes, and `throttle` limits the rate of wrong passwords. `token` has the bearer
//! tokens that the server gives out, and `signer` signs the handles of a user's prepared statements.

mod password;
mod signer;
mod throttle;
mod token;
mod users;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use uuid::Uuid;

use crate::query::Caller;
use alula_core::config::Config;
use alula_core::error::Result;
pub use password::hash_password;
pub use signer::HandleSigner;
use token::Claim;
use users::{User, Users, refused};

const ANONYMOUS: &str = "anonymous";
const SHOWN_AGENT_BYTES: usize = 200;
const MAX_REVOKED: u64 = 1_000_000;
/// The cache takes no lifetime of many centuries.
const LONGEST_REVOCATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
/// A call that was under way at the log-out may still renew the token.
const RENEWAL_SLACK: Duration = Duration::from_secs(60);
/// Some drivers leave the padding out.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// What a call shows of itself.
#[derive(Default)]
pub struct Credentials<'a> {
    /// The values of its `authorization` headers.
    pub authorizations: Vec<&'a str>,
    /// The token in its cookie.
    pub cookie: Option<&'a str>,
    pub address: Option<SocketAddr>,
    pub agent: &'a str,
    /// A handshake does, whatever token it brings.
    pub starts_session: bool,
}

impl Credentials<'_> {
    fn of_scheme(&self, wanted: &str) -> Vec<&str> {
        let parts = self.authorizations.iter().filter_map(|value| value.split_once(' '));
        parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(wanted)).map(|(_, rest)| rest.trim()).collect()
    }

    fn caller(&self, user: Arc<str>, is_admin: bool) -> Arc<Caller> {
        let agent = alula_core::text::abridge(self.agent, SHOWN_AGENT_BYTES);
        Arc::new(Caller { user, is_admin, address: self.address, agent })
    }
}

/// Who makes a call, and in which session.
pub struct Identity {
    pub caller: Arc<Caller>,
    pub session: Uuid,
    /// A first token, or one that expires later than the client's.
    pub new_token: Option<String>,
    pub signer: HandleSigner,
}

pub struct Authenticator {
    users: Users,
    token_lifetime: Duration,
    /// Sessions whose user has logged out, for as long as a token of theirs may be valid.
    revoked: Cache<Uuid, ()>,
}

impl Authenticator {
    pub fn new(config: &Config) -> Self {
        let revoked = Cache::builder().max_capacity(MAX_REVOKED).eviction_policy(EvictionPolicy::lru());
        let revoked = revoked.time_to_live(config.token_lifetime.min(LONGEST_REVOCATION) + RENEWAL_SLACK).build();
        Self { users: Users::new(config), token_lifetime: config.token_lifetime, revoked }
    }

    /// This server takes no token of the session any more.
    pub fn revoke(&self, session: Uuid) {
        self.revoked.insert(session, ());
    }

    pub fn needs_login(&self) -> bool {
        !self.users.is_empty()
    }

    pub fn failed_logins(&self) -> u64 {
        self.users.failed_logins()
    }

    pub async fn authenticate(&self, given: &Credentials<'_>) -> Result<Identity> {
        let tokens = [given.of_scheme("Bearer"), Vec::from_iter(given.cookie)].concat();
        if self.users.is_empty() {
            let resumed = tokens.into_iter().find_map(token::anonymous_session).filter(|_| !given.starts_session);
            let session = resumed.unwrap_or_else(Uuid::new_v4);
            let new_token = resumed.is_none().then(|| token::anonymous(session));
            return Ok(Identity {
                caller: given.caller(ANONYMOUS.into(), true),
                session,
                new_token,
                signer: HandleSigner::default(),
            });
        }
        let (user, is_by_signed_token) = self.identify(given).await?;
        let key = user.signing_key().await?;
        // JDBC sends its first token for ever, and keeps the renewed one only in its cookie.
        let own = tokens.into_iter().filter_map(Claim::of).filter(|claim| claim.is_signed_with(key));
        let (revoked, own): (Vec<_>, Vec<_>) = own.partition(|claim| self.revoked.contains_key(&claim.session));
        let newest = own.into_iter().max_by_key(|claim| claim.time_left);
        let time_left = newest.as_ref().and_then(|claim| claim.time_left);
        if is_by_signed_token && time_left.is_none() {
            let cause = if revoked.is_empty() { "the token has expired" } else { "this session has logged out" };
            return Err(refused(&format!("{cause}; log in again")));
        }
        let resumed = newest.map(|claim| claim.session).filter(|_| !given.starts_session);
        let session = resumed.unwrap_or_else(Uuid::new_v4);
        // No driver logs in again by itself, so a token that is in use is renewed.
        let is_fresh = resumed.is_some() && time_left.is_some_and(|left| left > self.token_lifetime / 10 * 9);
        Ok(Identity {
            caller: given.caller(Arc::clone(&user.name), user.config.is_admin),
            session,
            new_token: (!is_fresh).then(|| token::signed(&user.name, session, self.token_lifetime, key)),
            signer: HandleSigner(Some(key.clone())),
        })
    }

    /// Also says whether that rests on a signed token, whose time has yet to be checked.
    async fn identify(&self, given: &Credentials<'_>) -> Result<(&Arc<User>, bool)> {
        if let Some(encoded) = given.of_scheme("Basic").first() {
            let decoded = BASE64.decode(encoded).map_err(|_| refused("the Basic credentials are not in base64"))?;
            // Java's drivers send UTF-8, and older libraries Latin-1.
            let text = String::from_utf8(decoded)
                .unwrap_or_else(|other| other.as_bytes().iter().copied().map(char::from).collect());
            let (name, password) = text.split_once(':').unwrap_or((&text, ""));
            return Ok((self.users.log_in(name, password, given.address.map(|address| address.ip())).await?, false));
        }
        let cookie = given.cookie.filter(|_| given.authorizations.is_empty());
        let Some(token) = given.of_scheme("Bearer").first().copied().or(cookie) else {
            return Err(refused("log in with a user name and password, or with a bearer token"));
        };
        if let Some(user) = self.users.with_token(token) {
            return Ok((user, false));
        }
        if let Some(claim) = Claim::of(token)
            && let Some(user) = self.users.named(&claim.user)
            && claim.is_signed_with(user.signing_key().await?)
        {
            return Ok((user, true));
        }
        Err(refused("the token is not valid; log in again"))
    }
}
