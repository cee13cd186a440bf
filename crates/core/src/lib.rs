//! What every Bulkhead controller needs, built so that a fault stays with the object, kind or namespace that had it.
//!
//! ```text
//! API server ──► a watch for each kind and namespace ──► Cache ──┐
//!                                      anything else ──► Waker ──┴─► a task for each resource ──► Reconciler
//!                                                                    (while this pod holds the Lease)
//! ```
//!
//! A controller starts a [`Runtime`], asks it for the [`Cache`]s that it reads, and hands it a [`Reconciler`]. It
//! writes through the [`Applier`], [`Events`] and [`call`], all of which have deadlines.

#![warn(missing_docs)]

mod apply;
mod backoff;
mod cache;
mod call;
mod client;
mod digest;
mod events;
mod health;
mod key;
mod kind;
mod lease;
mod metrics;
mod options;
mod packed;
mod reconciler;
mod routine;
mod runner;
mod runtime;
mod term;
#[cfg(test)]
mod tests;
mod waker;
mod watch;

pub use apply::Applier;
pub use cache::Cache;
pub use call::{ApiError, call, delete};
pub use events::{EventType, Events};
pub use key::Key;
pub use kind::Kind;
pub use metrics::Flags;
pub use options::{LogFormat, Options};
pub use reconciler::{Failure, Next, Reconciler};
pub use runtime::Runtime;
pub use waker::Waker;
