//! Argon2id hashes. Each takes 19 MiB and tens of milliseconds, so they are made on a thread of their own.

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};

use alula_core::error::{Error, Result};

/// With a random salt.
pub fn hash_password(password: &str) -> Result<String> {
    hash_with_salt(password, uuid::Uuid::new_v4().as_bytes())
}

pub(super) fn hash_with_salt(password: &str, salt: &[u8]) -> Result<String> {
    let hash: Result<PasswordHash, _> = Argon2::default().hash_password_with_salt(password.as_bytes(), salt);
    hash.map(|hash| hash.to_string()).map_err(|error| Error::internal(format!("cannot hash the password: {error}")))
}

pub(super) fn matches(password: &str, hash: &str) -> bool {
    PasswordHash::new(hash).is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
}
