//! The bearer tokens that the server gives out. Each names a session and, if anybody has to log in, its user.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::hmac;
use uuid::Uuid;

const ANONYMOUS_PREFIX: &str = "alula-";
/// With the version of the format, which is `alula1.USER.SESSION.EXPIRY.SIGNATURE`.
const SIGNED_PREFIX: &str = "alula1.";

pub(super) fn anonymous(session: Uuid) -> String {
    format!("{ANONYMOUS_PREFIX}{session}")
}

/// A token of another form could be shared by many clients.
pub(super) fn anonymous_session(token: &str) -> Option<Uuid> {
    token.strip_prefix(ANONYMOUS_PREFIX)?.parse().ok()
}

pub(super) fn signed(user: &str, session: Uuid, lifetime: Duration, key: &hmac::Key) -> String {
    let text = format!("{SIGNED_PREFIX}{}.{session}.{}", BASE64.encode(user), (now() + lifetime).as_millis());
    format!("{text}.{}", BASE64.encode(hmac::sign(key, text.as_bytes())))
}

/// What a signed token says of itself.
pub(super) struct Claim<'a> {
    pub user: String,
    pub session: Uuid,
    /// `None` once it has expired.
    pub time_left: Option<Duration>,
    text: &'a str,
    signature: Vec<u8>,
}

impl<'a> Claim<'a> {
    pub fn of(token: &'a str) -> Option<Self> {
        let (text, signature) = token.rsplit_once('.')?;
        let mut parts = text.strip_prefix(SIGNED_PREFIX)?.split('.');
        Some(Self {
            user: String::from_utf8(BASE64.decode(parts.next()?).ok()?).ok()?,
            session: parts.next()?.parse().ok()?,
            time_left: Duration::from_millis(parts.next()?.parse().ok()?).checked_sub(now()),
            text,
            signature: BASE64.decode(signature).ok()?,
        })
    }

    pub fn is_signed_with(&self, key: &hmac::Key) -> bool {
        hmac::verify(key, self.text.as_bytes(), &self.signature).is_ok()
    }
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
