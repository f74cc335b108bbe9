//! Drives the dispatcher with no process, thread or clock. The test plays the clients, the upstreams and the
//! workers, so it chooses the order of everything.
//!
//! `world` checks every message that the dispatcher sends. `chance` makes moves in seeded random orders, and
//! `stories` in the orders that deserve a name.

mod chance;
mod clients;
mod homes;
mod servers;
mod stories;
mod world;
