use std::{sync::Arc, time::Duration};

use kube::api::DynamicObject;

use crate::Key;

/// A controller's own work.
///
/// Passes over different resources run side by side; passes over one never overlap. A pass for a change starts at once.
/// The first pass, and those on a timer, are routine and take turns.
pub trait Reconciler: Send + Sync + 'static {
    /// How long a pass may take before it is dropped and counted as failed.
    const DEADLINE: Duration = Duration::from_secs(30);

    /// Takes one step towards what `resource` asks for. An error or a panic is logged and retried with a backoff.
    ///
    /// A [`Conflict`](crate::ApiError::Conflict) is no failure: something has changed, and another pass follows soon.
    ///
    /// `resource` comes from a cache and may predate the last pass's writes. The future may be dropped at any await.
    fn reconcile(&self, resource: Arc<DynamicObject>) -> impl Future<Output = anyhow::Result<Next>> + Send;

    /// Whether `resource` is down, so that even its routine passes go ahead of the others'. It must not block.
    fn is_urgent(&self, resource: &DynamicObject) -> bool {
        let _ = resource;
        false
    }

    /// Tells the user that passes are failing, if this controller has a status to write. Called after each panic and
    /// missed deadline, and after each error once errors have lasted, so a repeat must cause no write.
    fn report(&self, resource: &DynamicObject, failure: &Failure) -> impl Future<Output = anyhow::Result<()>> + Send {
        let _ = (resource, failure);
        async { Ok(()) }
    }

    /// Drops whatever is kept in memory for `key`, without blocking. Called after the last pass over a resource: it
    /// was deleted, another took its name, or this replica no longer leads.
    fn forget(&self, key: &Key) {
        let _ = key;
    }
}

/// How a pass failed, in words for the user. The log has the details of a panic, which may quote data.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// It returned this error.
    #[error("the controller keeps failing on this resource: {0:#}")]
    Error(anyhow::Error),
    /// It panicked.
    #[error("the controller panicked on this resource, which is a bug in Bulkhead; its log has the details")]
    Panic,
    /// It was dropped after this long.
    #[error("the controller's work on this resource did not finish within {0:?}, and is being tried again")]
    Deadline(Duration),
}

/// When to look at a resource again, unless something wakes it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Next(pub Duration);

impl Next {
    /// Nothing is awaited but a wake. The late look is for what no watch covers, such as a Secret read by name.
    pub const IDLE: Self = Self(Duration::from_secs(300));

    /// Look again after `delay`.
    pub const fn after(delay: Duration) -> Self {
        Self(delay)
    }
}
