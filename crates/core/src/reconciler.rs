use std::{sync::Arc, time::Duration};

use kube::api::DynamicObject;

use crate::{Key, digest::random};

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

    /// For a resource that has been stuck for `so_far`. Its looks grow rare with nothing kept in memory, and drift
    /// apart from those of others that fell ill with it.
    pub fn backing_off(so_far: Duration, shortest: Self, longest: Self) -> Self {
        let share = 800 + (random() % 200) as u32;
        Self((so_far / 2).clamp(shortest.0, longest.0) * share / 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_resource_is_looked_at_ever_more_rarely() {
        let after = |seconds| Next::after(Duration::from_secs(seconds));
        for (so_far, least, most) in [(0, 4, 5), (40, 16, 20), (86_400, 24, 30)] {
            let next = Next::backing_off(Duration::from_secs(so_far), after(5), after(30));
            assert!((after(least)..after(most)).contains(&next), "{so_far}: {next:?}");
        }
    }
}
