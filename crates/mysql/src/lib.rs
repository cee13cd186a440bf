//! What the MySQL controllers share.
//!
//! ```text
//! record ─┐                  ┌─ recovery   gives a cluster its quorum
//! pods  ──┼─► pure planners ─┼─ scaling    changes who belongs to it
//! agents ─┘                  └─ rollout    replaces outdated pods
//! ```
//!
//! [`owner`] puts these together with the [`resources`] and [`secrets`] of a cluster, and [`controller`] serves an
//! API with that.

pub mod agents;
pub mod controller;
#[cfg(test)]
mod fixtures;
pub mod owner;
pub mod pods;
pub mod record;
pub mod recovery;
pub mod replacement;
pub mod resources;
pub mod rollout;
pub mod scaling;
pub mod secrets;

/// The key under which caches hold the objects of this cluster.
pub fn key_of(names: &bulkhead_api::Names) -> bulkhead_core::Key {
    bulkhead_core::Key::new(names.namespace(), names.cluster())
}
