//! The controller that owns the clusters of one API: parsing, finalizers and the status, around [`Owner`].

mod process;
mod status;

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_api::status::{State, Status, stood_for};
use bulkhead_api::{Cluster, ClusterApi, Finalizer, Names};
use bulkhead_core::{ApiError, EventType, Events, Failure, Key, Next, Reconciler, Runtime, call};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

pub use self::process::run;
use crate::owner::{Note, Owner, Subject};

/// For what no watch covers: Secrets, claims, and a wait that has lasted long enough to be called a fault.
const WHILE_UNREADY: Next = Next::after(Duration::from_secs(5));

/// Often enough that a silent agent goes on being tried, and a mended Secret is soon seen.
const WHILE_STUCK: Next = Next::after(Duration::from_secs(30));

struct Controller<A> {
    client: Client,
    events: Events,
    owner: Owner,
    api: PhantomData<A>,
}

impl<A: ClusterApi> Reconciler for Controller<A> {
    async fn reconcile(&self, resource: Arc<DynamicObject>) -> anyhow::Result<Next> {
        let (names, reference) = (A::names(&resource), resource.object_ref(&A::FLAVOR.resource()));
        if let Some(workload) = self.owner.foreign_workload(&names).await? {
            let note = format!("Another operator made the {workload}, so Bulkhead leaves this cluster alone");
            self.events.publish_once(&reference, EventType::Warning, "ManagedElsewhere", &note, "").await;
            return Ok(Next::IDLE);
        }
        let parsed = A::parse(&resource);
        if resource.metadata.deletion_timestamp.is_some() {
            return self.finalize(&resource, &names, parsed.as_ref().ok()).await;
        }

        let subject = Subject {
            names: &names,
            reference: &reference,
            generation: resource.metadata.generation,
            edited: is_edited::<A>(&resource),
            cluster: parsed.as_ref().ok(),
        };
        let health = self.owner.reconcile(&subject).await?;
        if health.provisional {
            return Ok(Next::after(Duration::from_millis(500)));
        }
        let status = status::build::<A>(&resource, parsed.as_ref(), &health, Timestamp::now());
        self.write_status(&resource, &status).await?;
        Ok(match status.state {
            State::Ready | State::Paused => Next::after(self.owner.rest(&Key::of(&*resource))).max(WHILE_UNREADY),
            _ => {
                let refused = health.notes.iter().any(|note| matches!(note, Note::Refusal(_)));
                let longest = if refused {
                    Next::IDLE
                } else if health.doubtful {
                    WHILE_UNREADY
                } else {
                    WHILE_STUCK
                };
                Next::backing_off(stood_for(&status.conditions, Timestamp::now()), WHILE_UNREADY, longest)
            }
        })
    }

    fn is_urgent(&self, resource: &DynamicObject) -> bool {
        is_edited::<A>(resource) || self.owner.is_down(&A::names(resource))
    }

    async fn report(&self, resource: &DynamicObject, failure: &Failure) -> anyhow::Result<()> {
        if self.owner.foreign_workload(&A::names(resource)).await?.is_some() {
            return Ok(());
        }
        self.write_status(resource, &status::failing::<A>(resource, failure, Timestamp::now())).await
    }

    fn forget(&self, key: &Key) {
        self.owner.forget(key);
    }
}

impl<A: ClusterApi> Controller<A> {
    fn new(runtime: &Runtime, agent_image: String) -> Self {
        Self {
            client: runtime.client(),
            events: runtime.events(),
            owner: Owner::new(runtime, A::FLAVOR.label(), agent_image),
            api: PhantomData,
        }
    }

    async fn finalize(
        &self,
        resource: &DynamicObject,
        names: &Names,
        cluster: Option<&Cluster>,
    ) -> anyhow::Result<Next> {
        let finalizers = A::finalizers(resource);
        let asks = |wanted| finalizers.contains(&wanted);
        if finalizers.is_empty() {
            return Ok(Next::IDLE);
        }
        // The cache may still show a finalizer that the user has taken back, or a resource that was made again.
        let fresh = call(self.api(resource).get_opt(&resource.name_any())).await?;
        if fresh.is_none_or(|fresh| fresh.resource_version() != resource.resource_version()) {
            return Ok(WHILE_UNREADY);
        }
        // A StatefulSet with pods would make deleted claims again.
        if (asks(Finalizer::DeletePodsInOrder) || asks(Finalizer::DeleteClaims))
            && let Some(pod) = self.owner.stop_in_order(names).await?
        {
            self.write_status(resource, &status::deleting::<A>(resource, &pod, Timestamp::now())).await?;
            return Ok(WHILE_UNREADY);
        }
        if asks(Finalizer::DeleteClaims) {
            self.owner.delete_data(names, cluster.map(|cluster| cluster.users_secret.as_str())).await?;
        }
        if let Some(tls) =
            cluster.and_then(|cluster| cluster.tls.as_ref()).filter(|_| asks(Finalizer::DeleteCertificates))
        {
            self.owner.delete_secrets(names, vec![&tls.secret, &tls.internal_secret]).await?;
        }
        let others: Vec<_> = resource.finalizers().iter().filter(|name| A::finalizer(name).is_none()).collect();
        let patch = json!({ "metadata": { "resourceVersion": resource.resource_version(), "finalizers": others } });
        unless_outdated(
            call(self.api(resource).patch(&resource.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await,
        )?;
        Ok(Next::IDLE)
    }

    /// Writes only from the version that was read, so that each change of state is told exactly once.
    async fn write_status(&self, resource: &DynamicObject, status: &Status) -> anyhow::Result<()> {
        let (stored, wanted) = (A::status(resource), A::Status::from(status.clone()));
        if wanted == stored {
            return Ok(());
        }
        let before: Status = stored.into();
        let patch = json!({
            "metadata": { "resourceVersion": resource.resource_version() },
            "status": replacing(&resource.data["status"], json!(wanted)),
        });
        let written =
            call(self.api(resource).patch_status(&resource.name_any(), &PatchParams::default(), &Patch::Merge(patch)))
                .await;
        if unless_outdated(written)? && status.state != before.state {
            let type_ = if status.state == State::Error { EventType::Warning } else { EventType::Normal };
            let cause = status.message.first().map(|message| format!(": {message}")).unwrap_or_default();
            let note = match before.state {
                State::Unknown => format!("The cluster is {}{cause}", status.state),
                before => format!("The cluster went from {before} to {}{cause}", status.state),
            };
            self.events.publish(&resource.object_ref(&A::FLAVOR.resource()), type_, "ClusterStateChanged", &note).await;
        }
        Ok(())
    }

    fn api(&self, resource: &DynamicObject) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &resource.namespace().unwrap_or_default(), &A::FLAVOR.resource())
    }
}

fn is_edited<A: ClusterApi>(resource: &DynamicObject) -> bool {
    let status: Status = A::status(resource).into();
    status.observed_generation != resource.metadata.generation
}

/// Whether the write happened. If the resource has changed or gone, its watch event is on the way.
fn unless_outdated<T>(written: Result<T, ApiError>) -> Result<bool, ApiError> {
    match written {
        Ok(_) => Ok(true),
        Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(fields)) = (old, &mut new) {
        for (name, old) in old {
            let field = fields.entry(name).or_insert(Value::Null);
            *field = replacing(old, field.take());
        }
    }
    new
}
