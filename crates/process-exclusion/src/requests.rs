//! MemberReplacements: their order, their status and their finalizer.

use std::sync::Arc;

use bulkhead_api::replacement::{self, ClusterReference, FINALIZER, Phase, Status};
use bulkhead_api::{Flavor, Names};
use bulkhead_core::{ApiError, Cache, EventType, Events, Key, Kind, Next, Reconciler, Runtime, call};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

#[derive(Clone)]
pub struct Requests {
    client: Client,
    events: Events,
    by_cluster: Cache<DynamicObject>,
}

/// Ends the requests that no cluster's pass would ever see.
pub struct Strays(pub Requests);

pub fn has_ended(request: &DynamicObject) -> bool {
    Status::of(request).is_some_and(|status| status.phase.is_final())
}

pub fn is_withdrawn(request: &DynamicObject) -> bool {
    request.metadata.deletion_timestamp.is_some() || has_ended(request)
}

fn is_held(request: &DynamicObject) -> bool {
    request.finalizers().iter().any(|name| name == FINALIZER)
}

impl Requests {
    pub fn watch(runtime: &Runtime) -> Self {
        let cluster =
            |request: &DynamicObject| Some(Key::new(request.namespace()?, ClusterReference::of(request)?.name));
        let by_cluster = runtime.watch_kind(Kind::required(replacement::resource()), "", cluster);
        Self { client: runtime.client(), events: runtime.events(), by_cluster }
    }

    /// The cluster's requests that still need something, oldest first.
    pub fn open(&self, names: &Names) -> Vec<Arc<DynamicObject>> {
        let mut requests = self.by_cluster.owned_by(&bulkhead_mysql::key_of(names));
        requests
            .retain(|request| flavor(request) == Some(names.flavor()) && (!is_withdrawn(request) || is_held(request)));
        requests.sort_by_key(|request| request.creation_timestamp());
        requests
    }

    /// This very request, read afresh.
    pub async fn fetch(&self, namespace: &str, name: &str, uid: &str) -> Result<Option<DynamicObject>, ApiError> {
        let request = call(self.api(namespace, &replacement::resource()).get_opt(name)).await?;
        Ok(request.filter(|request| request.metadata.uid.as_deref() == Some(uid)))
    }

    /// Writes the status from the version that was read, and tells of each new phase.
    pub async fn report(&self, request: &mut DynamicObject, phase: Phase, message: &str) -> Result<(), ApiError> {
        let (before, status) = (Status::of(request), Status { phase, message: message.to_owned() });
        if has_ended(request) || before.as_ref() == Some(&status) {
            return Ok(());
        }
        let patch = json!({ "metadata": { "resourceVersion": request.resource_version() }, "status": status });
        let (api, name) = (self.api_of(request), request.name_any());
        *request = call(api.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        if before.is_none_or(|before| before.phase != phase) {
            let type_ = if phase == Phase::Failed { EventType::Warning } else { EventType::Normal };
            let reference = request.object_ref(&replacement::resource());
            self.events.publish(&reference, type_, &format!("Replacement{phase}"), message).await;
        }
        Ok(())
    }

    pub async fn warn_blocked(&self, request: &DynamicObject, phase: Phase, why: &str) {
        let reference = request.object_ref(&replacement::resource());
        self.events.publish_once(&reference, EventType::Warning, "ReplacementBlocked", why, &phase.to_string()).await;
    }

    /// Adds or removes our finalizer.
    pub async fn hold(&self, request: &mut DynamicObject, held: bool) -> Result<(), ApiError> {
        if is_held(request) == held {
            return Ok(());
        }
        let others = request.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER);
        let finalizers: Vec<_> = others.chain(held.then_some(FINALIZER)).collect();
        let patch = json!({ "metadata": { "resourceVersion": request.resource_version(), "finalizers": finalizers } });
        let (api, name) = (self.api_of(request), request.name_any());
        *request = call(api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        Ok(())
    }

    pub async fn end(&self, request: &mut DynamicObject, phase: Phase, message: &str) -> Result<(), ApiError> {
        self.report(request, phase, message).await?;
        self.hold(request, false).await
    }

    fn api_of(&self, request: &DynamicObject) -> Api<DynamicObject> {
        self.api(&request.namespace().unwrap_or_default(), &replacement::resource())
    }

    fn api(&self, namespace: &str, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, resource)
    }
}

fn flavor(request: &DynamicObject) -> Option<Flavor> {
    ClusterReference::of(request)?.flavor()
}

impl Reconciler for Strays {
    async fn reconcile(&self, request: Arc<DynamicObject>) -> anyhow::Result<Next> {
        if has_ended(&request) && !is_held(&request) {
            return Ok(Next::IDLE);
        }
        let message = match ClusterReference::of(&request).zip(flavor(&request)) {
            Some((cluster, flavor)) => {
                let clusters = self.0.api(&request.namespace().unwrap_or_default(), &flavor.resource());
                if call(clusters.get_metadata_opt(&cluster.name)).await?.is_some() {
                    // Nothing wakes this when the cluster goes.
                    return Ok(Next::after(std::time::Duration::from_secs(10)));
                }
                format!("spec.cluster: there is no {} named {} in this namespace", cluster.kind, cluster.name)
            }
            None => "spec.cluster: it names no kind of cluster that Bulkhead runs".to_owned(),
        };
        self.0.end(&mut (*request).clone(), Phase::Failed, &message).await?;
        Ok(Next::IDLE)
    }
}
