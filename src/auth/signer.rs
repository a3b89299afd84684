//! Signs the handles of prepared statements, so that any replica can tell that a handle was given to this user.

use ring::hmac;

use alula_core::error::{ErrorKind, Result};

/// It has no key where nobody logs in. Every handle then passes.
#[derive(Clone, Default)]
pub struct HandleSigner(pub(super) Option<hmac::Key>);

impl HandleSigner {
    pub fn sign(&self, sql: &str) -> Vec<u8> {
        self.0.as_ref().map_or_else(Vec::new, |key| hmac::sign(key, &message(sql)).as_ref().to_vec())
    }

    pub fn verify(&self, sql: &str, signature: &[u8]) -> Result<()> {
        let Some(key) = &self.0 else { return Ok(()) };
        hmac::verify(key, &message(sql), signature).map_err(|_| {
            ErrorKind::Denied.because("the handle was not given to this user; prepare the statement again")
        })
    }
}

/// The same key signs tokens, and the prefix keeps a statement's signature from passing for one of those.
fn message(sql: &str) -> Vec<u8> {
    format!("statement:{sql}").into_bytes()
}
