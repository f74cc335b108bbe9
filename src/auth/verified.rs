//! Remembers the tokens that have passed, since checking a signature takes longer than the rest of a call.
//!
//! The table belongs to one set of keys, and is dropped with it: at the next fetch, or when the config changes.

use std::collections::HashMap;
use std::sync::Mutex;

use super::TokenClaims;
use crate::common::{crypto, lock};

const MOST_TOKENS: usize = 10_000;

/// By the token's digest.
#[derive(Default)]
pub struct VerifiedTokens(Mutex<HashMap<String, TokenClaims>>);

impl VerifiedTokens {
    /// The claims may have expired.
    pub fn get(&self, token: &str) -> Option<TokenClaims> {
        let digest = crypto::sha256(token);
        lock(&self.0).get(&digest).cloned()
    }

    pub fn insert(&self, token: &str, claims: TokenClaims) {
        let mut tokens = lock(&self.0);
        if tokens.len() >= MOST_TOKENS {
            tokens.clear();
        }
        tokens.insert(crypto::sha256(token), claims);
    }
}
