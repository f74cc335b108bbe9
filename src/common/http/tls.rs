//! Which certificate authorities are trusted.

use ureq::tls::{PemItem, RootCerts, TlsConfig};

use super::{HttpError, variable};

pub fn config() -> Result<TlsConfig, HttpError> {
    let Some(path) = variable("SSL_CERT_FILE") else { return Ok(TlsConfig::default()) };
    let fault =
        |cause: String| HttpError::Certificates { setting: "SSL_CERT_FILE", path: path.clone(), cause };
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&std::fs::read(&path).map_err(|error| fault(error.to_string()))?) {
        if let PemItem::Certificate(certificate) = item.map_err(|error| fault(error.to_string()))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(fault("it holds no PEM certificate".to_owned()));
    }
    Ok(TlsConfig::builder().root_certs(RootCerts::from(certificates)).build())
}
