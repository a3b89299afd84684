//! The users, and their passwords and static tokens.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ring::digest::{SHA256, digest};
use ring::hmac::{self, HMAC_SHA256};
use tokio::sync::{OnceCell, Semaphore};

use super::password::{self, hash_with_salt};
use super::throttle::Throttle;
use alula_core::config::{Config, Password, Secret, UserConfig};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::runtime::spawn_blocking;

const SALT_BYTES: usize = 16;

pub(super) struct Users {
    by_name: HashMap<String, Arc<User>>,
    /// By the token's digest, so that the time of a look-up tells nothing of it.
    by_token: HashMap<Vec<u8>, Arc<User>>,
    throttle: Throttle,
    /// One hash at a time, so that a flood of log-ins takes one core.
    hashing: Arc<Semaphore>,
}

pub(super) struct User {
    pub name: Arc<str>,
    pub config: UserConfig,
    cluster_secret: Option<Secret>,
    keys: OnceCell<Keys>,
    /// The right password's tag, once it has been given. Some clients send it with every call.
    proven: OnceLock<hmac::Tag>,
}

struct Keys {
    password_hash: Option<String>,
    signing: hmac::Key,
}

impl Users {
    pub fn new(config: &Config) -> Self {
        let (mut by_name, mut by_token) = (HashMap::new(), HashMap::new());
        for given in &config.users {
            let user = Arc::new(User {
                name: given.name.as_str().into(),
                config: given.clone(),
                cluster_secret: config.cluster_secret.clone(),
                keys: OnceCell::new(),
                proven: OnceLock::new(),
            });
            by_token.extend(given.tokens.iter().map(|token| (fingerprint(&token.0), Arc::clone(&user))));
            by_name.insert(given.name.clone(), user);
        }
        Self { by_name, by_token, throttle: Throttle::default(), hashing: Arc::new(Semaphore::new(1)) }
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn failed_logins(&self) -> u64 {
        self.throttle.failures.load(Relaxed)
    }

    pub fn named(&self, name: &str) -> Option<&Arc<User>> {
        self.by_name.get(name)
    }

    pub fn with_token(&self, token: &str) -> Option<&Arc<User>> {
        self.by_token.get(&fingerprint(token))
    }

    /// An unknown name takes as long as a wrong password, and gets the same answer.
    pub async fn log_in(&self, name: &str, given: &str, address: Option<IpAddr>) -> Result<&Arc<User>> {
        self.throttle.check(address, name)?;
        let user = self.named(name);
        let keys = match user {
            Some(user) => Some(user.keys().await?),
            None => None,
        };
        let known = || {
            let (proven, keys) = (user?.proven.get()?, keys?);
            Some(hmac::verify(&keys.signing, &as_password(given), proven.as_ref()).is_ok())
        };
        let is_known_wrong = match (known(), user) {
            (Some(true), Some(user)) => return Ok(user),
            (verdict, _) => verdict.is_some(),
        };
        let fail = || {
            self.throttle.note_failure(address, name);
            // A name that is nobody's may be a password typed into the wrong field.
            tracing::warn!(
                user = user.map(|user| &*user.name),
                client = address.map(|ip| ip.to_string()),
                "a log-in has failed"
            );
        };
        // Counted before the wait, or any number of guesses could be waiting while the right one passes them.
        if is_known_wrong {
            fail();
        }
        let permit = Arc::clone(&self.hashing).acquire_owned().await;
        if !is_known_wrong {
            self.throttle.check(address, name)?;
        }
        let (is_right, _permit) = if known() == Some(true) {
            (true, permit)
        } else {
            let (given, hash) = (given.to_owned(), keys.and_then(|keys| keys.password_hash.clone()));
            spawn_blocking(move || match hash {
                Some(hash) => Ok((password::matches(&given, &hash), permit)),
                None => hash_with_salt(&given, &[0; SALT_BYTES]).map(|_| (false, permit)),
            })
            .await?
        };
        match user.zip(keys).filter(|_| is_right) {
            Some((user, keys)) => {
                user.proven.get_or_init(|| hmac::sign(&keys.signing, &as_password(given)));
                Ok(user)
            }
            None => {
                if !is_known_wrong {
                    fail();
                }
                Err(refused("the user name or the password is wrong"))
            }
        }
    }
}

impl User {
    /// Every replica derives the same key from the user's credentials, and changing those ends the user's log-ins.
    pub async fn signing_key(&self) -> Result<&hmac::Key> {
        Ok(&self.keys().await?.signing)
    }

    /// Not at the start, which hashing would delay.
    async fn keys(&self) -> Result<&Keys> {
        let derive = || async {
            let password_hash = match self.config.password.clone() {
                // Hashed all the same, or any token would allow quick guesses at the password.
                Some(Password::Plain(Secret(plain))) => {
                    let salt = fingerprint(&format!("alula:{}", self.name));
                    Some(spawn_blocking(move || hash_with_salt(&plain, &salt[..SALT_BYTES])).await?)
                }
                Some(Password::Hash(Secret(hash))) => Some(hash),
                None => None,
            };
            let cluster = self.cluster_secret.as_ref().map_or("", |secret| &secret.0);
            let mut material = hmac::Context::with_key(&hmac::Key::new(HMAC_SHA256, cluster.as_bytes()));
            let tokens = self.config.tokens.iter().map(|token| token.0.as_str());
            for part in [&*self.name, password_hash.as_deref().unwrap_or_default()].into_iter().chain(tokens) {
                material.update(&fingerprint(part));
            }
            Ok(Keys { signing: hmac::Key::new(HMAC_SHA256, material.sign().as_ref()), password_hash })
        };
        self.keys.get_or_try_init(derive).await
    }
}

/// Each kind of signed text has its own start, so that none passes for another.
fn as_password(text: &str) -> Vec<u8> {
    format!("password:{text}").into_bytes()
}

fn fingerprint(text: &str) -> Vec<u8> {
    digest(&SHA256, text.as_bytes()).as_ref().to_vec()
}

pub(super) fn refused(why: &str) -> Error {
    ErrorKind::Unauthenticated.because(why)
}
