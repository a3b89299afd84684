//! Reads the certificates, and finds every mistake in them before the server listens.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{self, RootCertStore, ServerConfig};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};

use super::listener::HANDSHAKE_PATIENCE;
use alula_core::config::{TlsFiles, read_pem};
use alula_core::error::{Error, Result};

pub(super) struct Tls {
    pub flight: ServerTlsConfig,
    /// It lets a client in without a certificate, as a health check has none. The page then asks for one itself.
    pub http: TlsAcceptor,
}

impl Tls {
    pub fn load(files: &TlsFiles) -> Result<Self> {
        let (chain_text, chain) = certificates(&files.cert, "--tls-cert")?;
        let key_text = read_pem(&files.key, "--tls-key")?;
        let key = PrivateKeyDer::from_pem_slice(key_text.as_bytes()).map_err(|_| {
            let problem = match key_text.contains("ENCRYPTED") {
                true => "the key is encrypted; remove its passphrase with `openssl pkey`",
                false => "it holds no private key in PEM format",
            };
            wrong(&files.key, "--tls-key", problem)
        })?;
        let mut flight =
            ServerTlsConfig::new().identity(Identity::from_pem(chain_text, key_text)).timeout(HANDSHAKE_PATIENCE);
        #[allow(deprecated, reason = "gRPC and the stores use it too; the other provider is a second C library")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = match &files.client_ca {
            Some(path) => {
                let ((text, authorities), mut roots) = (certificates(path, "--tls-client-ca")?, RootCertStore::empty());
                flight = flight.client_ca_root(Certificate::from_pem(text));
                roots.add_parsable_certificates(authorities);
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
                verifier.allow_unauthenticated().build().map_err(|error| wrong(path, "--tls-client-ca", error))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let http = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let http = http.and_then(|http| http.with_client_cert_verifier(verifier).with_single_cert(chain, key));
        let http = http.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                wrong(&files.key, "--tls-key", "it is not the key of the first certificate in --tls-cert")
            }
            other => Error::invalid(format!("--tls-cert and --tls-key: {other}")),
        })?;
        Ok(Self { flight, http: Arc::new(http).into() })
    }
}

fn certificates(path: &Path, flag: &str) -> Result<(String, Vec<CertificateDer<'static>>)> {
    let text = read_pem(path, flag)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    match found.ok().filter(|found| !found.is_empty()) {
        Some(found) => Ok((text, found)),
        None => Err(wrong(path, flag, "it holds no certificate in PEM format, or a damaged one")),
    }
}

fn wrong(path: &Path, flag: &str, problem: impl std::fmt::Display) -> Error {
    Error::invalid(format!("{flag}: {}: {problem}", path.display()))
}
