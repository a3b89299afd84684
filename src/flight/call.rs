//! What the headers of one call say: whose session it belongs to, which driver makes it, and when its client stops waiting.

use std::time::Duration;

use tokio::time::Instant;
use tonic::Response;
use tonic::metadata::MetadataMap;

use super::wire::Wire;
use crate::session::{Session, Sessions};

const COOKIE: &str = "arrow_flight_session_id";
/// We end a call this much before its deadline: at the deadline, `tonic` would answer with a bare CANCELLED.
const HEAD_START: Duration = Duration::from_millis(5);

pub(super) struct Call<'a> {
    pub session: Session<'a>,
    pub wire: Wire,
    pub deadline: Option<Instant>,
}

impl<'a> Call<'a> {
    pub fn new(sessions: &'a Sessions, headers: &MetadataMap) -> Self {
        let values = |name| headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        let bearers = values("authorization").filter_map(|value| value.strip_prefix("Bearer "));
        let cookies =
            values("cookie").flat_map(|value| value.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        let cookies = cookies.filter(|(name, _)| *name == COOKIE).map(|(_, token)| token.trim_matches('"'));
        let timeout = values("grpc-timeout").find_map(parse_timeout);
        Self {
            session: sessions.resume(bearers.chain(cookies)),
            wire: values("user-agent").next().map(Wire::of).unwrap_or_default(),
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout - HEAD_START.min(timeout / 4))),
        }
    }

    /// Tells a new session its token in both ways: ADBC adopts the header, and JDBC the cookie.
    pub fn respond<T>(&self, message: T) -> Response<T> {
        let mut response = Response::new(message);
        if self.session.is_new {
            let token = &self.session.token;
            for (name, value) in
                [("authorization", format!("Bearer {token}")), ("set-cookie", format!("{COOKIE}={token}"))]
            {
                if let Ok(value) = value.parse() {
                    response.metadata_mut().insert(name, value);
                }
            }
        }
        response
    }
}

fn parse_timeout(header: &str) -> Option<Duration> {
    let (digits, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}
