//! A certificate authority that lasts for one test, so that no private key is kept in the repository.

use std::net::TcpStream;
use std::sync::Arc;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

const SEQUENCE: u8 = 0x30;

pub struct Authority {
    certificate: Vec<u8>,
    server: Arc<ServerConfig>,
    /// The PEM of a certificate that the server takes from a client, and of its key.
    pub client: [String; 2],
}

impl Authority {
    pub fn new(wants_certificate: bool) -> Authority {
        let [own, servers, clients] = [(); 3].map(|()| Ed25519KeyPair::generate().unwrap());
        let key = PrivateKeyDer::Pkcs8(servers.to_pkcs8v1().unwrap().as_ref().to_vec().into());
        let chain = vec![certificate("server", &servers, &own).into()];
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let (root, mut roots) = (certificate("authority", &own, &own), RootCertStore::empty());
        roots.add(root.clone().into()).unwrap();
        let verifier = match wants_certificate {
            true => WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                .build()
                .unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let server =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let server = server.with_client_cert_verifier(verifier).with_single_cert(chain, key).unwrap();
        let client = [
            pem("CERTIFICATE", &certificate("client", &clients, &own)),
            pem("PRIVATE KEY", clients.to_pkcs8v1().unwrap().as_ref()),
        ];
        Authority { certificate: root, server: Arc::new(server), client }
    }

    pub fn pem(&self) -> String {
        pem("CERTIFICATE", &self.certificate)
    }

    pub fn accept(&self, socket: TcpStream) -> StreamOwned<ServerConnection, TcpStream> {
        StreamOwned::new(ServerConnection::new(Arc::clone(&self.server)).unwrap(), socket)
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}

/// The least X.509 certificate (RFC 5280) for `localhost` and `mcp.test`.
fn certificate(subject: &str, key: &Ed25519KeyPair, signer: &Ed25519KeyPair) -> Vec<u8> {
    let oid = |bytes: &[u8]| der(0x06, &[bytes]);
    let bits = |bytes: &[u8]| der(0x03, &[&[0], bytes]);
    let name = |text: &str| {
        let common_name = der(SEQUENCE, &[&oid(&[85, 4, 3]), &der(0x0c, &[text.as_bytes()])]);
        der(SEQUENCE, &[&der(0x31, &[&common_name])])
    };
    let ed25519 = der(SEQUENCE, &[&oid(&[43, 101, 112])]);
    let hosts = der(SEQUENCE, &[&der(0x82, &[b"localhost"]), &der(0x82, &[b"mcp.test"])]);
    let alternative_names = der(SEQUENCE, &[&oid(&[85, 29, 17]), &der(0x04, &[&hosts])]);
    let version_3 = der(0xa0, &[&der(0x02, &[&[2]])]);
    let serial = der(0x02, &[&[1]]);
    let validity = der(SEQUENCE, &[&der(0x17, &[b"000101000000Z"]), &der(0x18, &[b"99991231235959Z"])]);
    let public_key = der(SEQUENCE, &[&ed25519, &bits(key.public_key().as_ref())]);
    let extensions = der(0xa3, &[&der(SEQUENCE, &[&alternative_names])]);
    let signed = der(
        SEQUENCE,
        &[
            &version_3,
            &serial,
            &ed25519,
            &name("authority"),
            &validity,
            &name(subject),
            &public_key,
            &extensions,
        ],
    );
    der(SEQUENCE, &[&signed, &ed25519, &bits(signer.sign(&signed).as_ref())])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    let head = match u16::try_from(contents.len()).unwrap().to_be_bytes() {
        [0, short @ ..128] => vec![tag, short],
        [0, long] => vec![tag, 0x81, long],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, contents].concat()
}
