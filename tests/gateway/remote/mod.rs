//! Remote upstreams.
