//! TLS on the listener.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(clap::Args, Default)]
pub struct Tls {
    /// The server's certificate and those above it, in PEM. With it, the listener speaks only TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
}

impl Tls {
    pub fn load(self) -> Result<Option<ServerConfig>> {
        let Some((certificate, key)) = self.tls_certificate.zip(self.tls_key) else { return Ok(None) };
        let chain = CertificateDer::pem_file_iter(&certificate).and_then(Iterator::collect);
        let chain =
            chain.with_context(|| format!("Cannot read certificates from {}", certificate.display()))?;
        let key = PrivateKeyDer::from_pem_file(&key)
            .with_context(|| format!("Cannot read a key from {}", key.display()))?;
        let provider = CryptoProvider::get_default().context("No TLS provider is installed")?.clone();
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_single_cert(chain, key);
        Ok(Some(config.context("--tls-certificate and --tls-key are not a pair")?))
    }
}
