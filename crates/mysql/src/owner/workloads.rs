//! Brings a cluster's StatefulSets, Services and disruption budgets in line with its spec.

use std::fmt::Debug;

use anyhow::{Context, ensure};
use bulkhead_api::{Cluster, Component, Names, quantity};
use bulkhead_core::{ApiError, Cache, delete};
use bulkhead_protocol::pod::{MemberSettings, SETTINGS_ANNOTATION};
use futures::future::join_all;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};

use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Note, Owner, Subject};
use crate::pods::Pods;
use crate::record::Record;
use crate::replacement::Replacement;
use crate::resources;

impl Owner {
    /// Returns the StatefulSets as they now stand.
    pub(super) async fn apply_workloads(
        &self,
        subject: &Subject<'_>,
        cluster: &Cluster,
        record: &Record,
        replicas: u32,
        pods: &Pods,
        notes: &mut Vec<Note>,
    ) -> anyhow::Result<Vec<StatefulSet>> {
        ensure!(
            cluster.paused
                || pods.of(Component::Members).all(|pod| uses_tls(pod).is_none_or(|tls| tls == cluster.tls.is_some())),
            "spec.tls.enabled: members with and without TLS cannot talk. Set spec.pause, wait for the pods to go, then unset it"
        );
        let proxies = cluster.proxy.as_ref().filter(|_| !cluster.paused).map_or(0, |proxy| proxy.size);
        let mut sets = vec![resources::members_stateful_set(cluster, replicas, &self.agent_image)];
        sets.extend(resources::proxy_stateful_set(cluster, proxies, &self.agent_image));
        for set in &mut sets {
            let Some(live) = self.sets.get(cluster.names.namespace(), &set.name_any()) else { continue };
            ensure!(
                claim_names(set) == claim_names(&live),
                "volumeSpec, sidecarPVCs: {} was made with the claims {:?}, and claims cannot be added or removed",
                set.name_any(),
                claim_names(&live)
            );
            let size = |set: &StatefulSet| set.spec.as_ref().and_then(|spec| spec.replicas);
            if size(set) < size(&live) {
                self.confirm(subject).await?;
            }
            if keep_claim_templates(set, &live) {
                notes.push(Note::Ignored(format!(
                    "the changed claims of {} (a claim's size and class are set when the cluster is made)",
                    set.name_any()
                )));
            }
        }
        let replacement = record.replacement();
        if record.membership.members.contains_key(&cluster.names.spare()) {
            let (member, node) = replacement.map(|it| (it.member.as_str(), it.node.as_deref())).unwrap_or_default();
            sets.push(resources::spare_stateful_set(&cluster.names, &sets[0], member, node));
        }
        // Another member may live on that node, and a recovery would need it.
        let needs_all = replicas > 1 && pods.are_down();
        if let Some(node) = replacement.and_then(Replacement::avoided_node).filter(|_| !needs_all) {
            resources::keep_off(&mut sets[0], node);
        }
        let (services, budgets) = (resources::services(cluster, replicas), resources::disruption_budgets(cluster));
        // Each kind is tried to the end, so that one refusal holds up nothing else.
        let (sets, services, budgets) = futures::join!(
            self.apply_all(subject, &self.sets, &sets),
            self.apply_all(subject, &self.services, &services),
            self.apply_all(subject, &self.budgets, &budgets),
        );
        services.and(budgets).and(sets)
    }

    /// Applies `wanted`, and deletes the cluster's other objects of that kind.
    async fn apply_all<K>(&self, subject: &Subject<'_>, cache: &Cache<K>, wanted: &[K]) -> anyhow::Result<Vec<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let (names, existing) = (subject.names, cache.owned_by(&subject.key()));
        let applied = join_all(wanted.iter().map(async |object| {
            let live = existing.iter().find(|live| live.meta().name == object.meta().name);
            self.applier
                .apply(object, live.map(|live| &**live))
                .await
                .with_context(|| format!("cannot apply the {} {}", K::kind(&()), object.name_any()))
        }))
        .await;
        // The first error by position, since the first to arrive would change the status from pass to pass.
        let applied = applied.into_iter().collect::<anyhow::Result<_>>()?;
        // A user may have copied our label. Only what the resource owns is ours to delete.
        let owned = |live: &K| {
            live.owner_references().iter().any(|owner| owner.name == names.cluster() && owner.controller == Some(true))
        };
        for live in existing {
            if owned(&live) && wanted.iter().all(|object| object.name_any() != live.name_any()) {
                self.confirm(subject).await?;
                self.delete(names, &*live).await?;
            }
        }
        Ok(applied)
    }

    /// Deletes this very object, and not a later one of the same name.
    pub(super) async fn delete<K>(&self, names: &Names, object: &K) -> Result<(), ApiError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        delete(&self.api::<K>(names), &object.name_any(), object.uid().unwrap_or_default(), None).await
    }
}

fn uses_tls(pod: &Pod) -> Option<bool> {
    serde_json::from_str::<MemberSettings>(pod.annotations().get(SETTINGS_ANNOTATION)?)
        .ok()
        .map(|settings| settings.tls)
}

fn claim_names(set: &StatefulSet) -> Vec<String> {
    set.spec.iter().flat_map(|spec| &spec.volume_claim_templates).flatten().map(ResourceExt::name_any).collect()
}

/// Claim templates are immutable, and a refusal over them would block every other change. Returns whether the wanted
/// ones differ in substance.
fn keep_claim_templates(wanted: &mut StatefulSet, live: &StatefulSet) -> bool {
    let substance = |templates: &Option<Vec<PersistentVolumeClaim>>| -> Vec<_> {
        let size = |claim: &PersistentVolumeClaim| {
            quantity::bytes(claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?)
        };
        let class = |claim: &PersistentVolumeClaim| {
            claim.spec.as_ref().map(|spec| (spec.storage_class_name.clone(), spec.access_modes.clone()))
        };
        templates.iter().flatten().map(|claim| (claim.name_any(), size(claim), class(claim))).collect()
    };
    let (Some(wanted), Some(live)) = (&mut wanted.spec, &live.spec) else { return false };
    let differ = substance(&wanted.volume_claim_templates) != substance(&live.volume_claim_templates);
    if differ {
        wanted.volume_claim_templates = live.volume_claim_templates.clone();
    }
    differ
}
