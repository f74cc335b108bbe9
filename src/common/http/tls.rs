//! Which certificate authorities are trusted, and the certificate that we show.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, TlsConfig};

use super::HttpError;
use crate::common::TlsFiles;

/// Reading the system's store takes milliseconds, so it is done once. A machine may have no store at all.
static USUAL_ROOTS: LazyLock<Vec<CertificateDer<'static>>> = LazyLock::new(|| {
    [&rustls_native_certs::load_native_certs().certs, webpki_root_certs::TLS_SERVER_ROOT_CERTS].concat()
});

/// A PEM file, and the setting that names it.
struct PemFile<'a>(&'static str, &'a Path);

impl PemFile<'_> {
    fn fault(&self, cause: impl Display) -> HttpError {
        HttpError::Certificates {
            setting: self.0,
            path: self.1.display().to_string(),
            cause: cause.to_string(),
        }
    }

    fn read(&self) -> Result<Vec<u8>, HttpError> {
        let bytes = std::fs::read(self.1).map_err(|error| self.fault(error))?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, HttpError> {
        match CertificateDer::pem_slice_iter(&self.read()?).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(self.fault("it holds no PEM certificate")),
            found => found.map_err(|error| self.fault(error)),
        }
    }
}

pub fn config(files: &TlsFiles) -> Result<TlsConfig, HttpError> {
    let variable = |name| std::env::var(name).ok().filter(|path| !path.is_empty());
    let named_by = |name| variable(name).map(|path| PemFile(name, Path::new(&path)).certificates());
    let mut roots = named_by("SSL_CERT_FILE").unwrap_or_else(|| Ok(USUAL_ROOTS.clone()))?;
    // Node goes on without a file that it cannot read, so a stale value stops nothing in the client either.
    roots.extend(named_by("NODE_EXTRA_CA_CERTS").and_then(Result::ok).unwrap_or_default());
    if let Some(path) = &files.ca_file {
        roots.extend(PemFile("tls.caFile", path).certificates()?);
    }
    let roots = BTreeSet::from_iter(roots.iter().map(AsRef::as_ref));
    let config = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .root_certs(roots.into_iter().map(|der| Certificate::from_der(der).to_owned()).into())
        .client_cert(client_certificate(files)?);
    Ok(config.build())
}

fn client_certificate(files: &TlsFiles) -> Result<Option<ClientCert>, HttpError> {
    let Some(path) = &files.cert_file else { return Ok(None) };
    let chain = PemFile("tls.certFile", path).certificates()?;
    let key_file = PemFile("tls.keyFile", files.key_file.as_ref().unwrap_or(path));
    let (pem, no_key) = (key_file.read()?, || key_file.fault("it holds no unencrypted PEM key"));
    // ureq panics on a key that does not fit its certificate.
    let key = PrivateKeyDer::from_pem_slice(&pem).map_err(|_| no_key())?;
    CertifiedKey::from_der(chain.clone(), key, &rustls::crypto::aws_lc_rs::default_provider())
        .map_err(|error| key_file.fault(format!("it is not the key of the certificate ({error})")))?;
    let chain = Vec::from_iter(chain.iter().map(|der| Certificate::from_der(der).to_owned()));
    Ok(Some(ClientCert::new_with_certs(&chain, PrivateKey::from_pem(&pem).map_err(|_| no_key())?)))
}
