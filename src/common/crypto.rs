//! Digests and unguessable names.

use aws_lc_rs::digest;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(digest::digest(&digest::SHA256, bytes.as_ref()).as_ref())
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // The library's own generator takes tens of milliseconds to seed, which the first client would pay.
    crate::os::fill_random(&mut bytes).expect("the system gives random bytes");
    bytes
}

/// 128 random bits, in hex.
pub fn token() -> String {
    hex(&random::<16>())
}

/// A short name that no other will have. It is no credential.
pub fn unique_name() -> String {
    hex(&random::<8>())
}
