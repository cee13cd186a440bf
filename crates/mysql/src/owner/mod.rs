//! One pass of the controller that owns a cluster's objects and its status.

mod health;
mod misplaced;
mod namesake;
mod primary;
mod teardown;
mod updates;
mod workloads;

use std::time::Duration;

use bulkhead_api::cluster::Storage;
use bulkhead_api::{Cluster, Component, Flavor, Labels, Names};
use bulkhead_core::{ApiError, Applier, Cache, Events, Key, Runtime, call};
use futures::TryFutureExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, Resource, ResourceExt};

pub use health::{Group, Health, Note};

use crate::agents::{Agents, Fleet, MemberReports};
use crate::pods::Pods;
use crate::record::{Record, Records};
use crate::recovery::{Mandate, Plan, Recovery};
use crate::secrets::{Due, Schedule, Secrets};
use crate::{key_of, scaling};

pub struct Owner {
    client: Client,
    applier: Applier,
    events: Events,
    fleet: Fleet,
    agent_image: String,
    sets: Cache<StatefulSet>,
    services: Cache<Service>,
    budgets: Cache<PodDisruptionBudget>,
    records: Cache<ConfigMap>,
    pods: Cache<Pod>,
    secrets: Schedule,
}

/// The resource that a pass is about.
pub struct Subject<'a> {
    pub names: &'a Names,
    pub reference: &'a ObjectReference,
    pub generation: Option<i64>,
    /// Whether the status is about an older spec.
    pub edited: bool,
    /// None while the spec is refused. What already runs is then looked after, and not changed.
    pub cluster: Option<&'a Cluster>,
}

impl Subject<'_> {
    fn key(&self) -> Key {
        key_of(self.names)
    }

    fn uid(&self) -> &str {
        self.reference.uid.as_deref().unwrap_or_default()
    }
}

impl Owner {
    /// `label` holds the cluster's name on every object of this API.
    pub fn new(runtime: &Runtime, label: &'static str, agent_image: String) -> Self {
        Self {
            client: runtime.client(),
            applier: runtime.applier(),
            events: runtime.events(),
            fleet: Fleet::new(runtime.client(), runtime.waker()),
            agent_image,
            sets: runtime.watch(label, move |object| Key::from_label(object, label)),
            services: runtime.watch(label, move |object| Key::from_label(object, label)),
            budgets: runtime.watch(label, move |object| Key::from_label(object, label)),
            records: runtime.watch(label, move |object| Key::from_label(object, label)),
            pods: runtime.watch(label, move |object| Key::from_label(object, label)),
            secrets: Schedule::default(),
        }
    }

    pub fn forget(&self, key: &Key) {
        self.fleet.forget(key);
        self.secrets.forget(key);
    }

    /// Whether no member is ready, or none that the primary Service leads to.
    pub fn is_down(&self, names: &Names) -> bool {
        let pods = Pods::new(names, self.pods.owned_by(&key_of(names)));
        pods.are_down() || (names.flavor() == Flavor::Ps && primary::is_unreachable(&pods))
    }

    /// How long a settled cluster can go without a pass.
    pub fn rest(&self, key: &Key) -> Duration {
        self.secrets.rest(key)
    }

    /// A StatefulSet or pod of the cluster that somebody else made, if there is one.
    pub async fn foreign_workload(&self, names: &Names) -> Result<Option<String>, ApiError> {
        if self.sets.contains(names.namespace(), &names.members()) {
            return Ok(None);
        }
        // What Bulkhead made for a namesake is refused in words of its own.
        let foreign = |labels: &Labels| Flavor::ALL.iter().all(|flavor| !labels.contains_key(flavor.label()));
        for name in [names.members(), names.proxy(), format!("{}-proxysql", names.cluster())] {
            if call(self.api::<StatefulSet>(names).get_opt(&name)).await?.is_some_and(|set| foreign(set.labels())) {
                return Ok(Some(format!("StatefulSet {name}")));
            }
        }
        // Operators delete a StatefulSet and keep its pods, to change what is immutable in it.
        let members = ListParams::default().labels(&names.selector_text(Component::Members));
        let pods = call(self.api::<Pod>(names).list_metadata(&members)).await?;
        Ok(pods.iter().find(|pod| foreign(pod.labels())).map(|pod| format!("pod {}", pod.name_any())))
    }

    /// An error is one that another try may clear. Whatever needs a person is a fault in the result.
    pub async fn reconcile(&self, subject: &Subject<'_>) -> anyhow::Result<Health> {
        let mut notes = Vec::new();
        let pods = Pods::new(subject.names, self.pods.owned_by(&subject.key()));
        let due = |cluster| self.secrets.due(&subject.key(), cluster, subject.generation, !pods.are_all_ready());
        let due = subject.cluster.map_or(Due::No, due);
        let mut cluster = subject.cluster;
        if let Some(wanted) = cluster {
            let checked = match due {
                Due::First => self.ensure_secrets(subject, wanted, &mut notes).await,
                Due::AfterEdit => Secrets::new(self.client.clone(), subject.names).refuse_vault(wanted).await,
                Due::Routine | Due::No => Ok(()),
            };
            cluster = faults_into(&mut notes, checked)?.map(|()| wanted);
        }
        let records = Records::new(self.client.clone(), subject.names);
        let record = self.open_record(subject, cluster, &records, &pods, &mut notes).await;
        let Some(mut record) = faults_into(&mut notes, record)?.flatten() else {
            return Ok(Health::of(subject, &pods, None, None, notes));
        };
        let agents = self.fleet.follow(subject.names, &pods, &record.membership).await?;
        // Asked first, since an agent that is heard later in the pass may be missing from what was planned before.
        let provisional = agents.awaits_first_report(&pods);
        if subject.names.flavor() == Flavor::Ps {
            faults_into(&mut notes, self.label_primary(subject.names, &pods, &agents).await)?;
        }

        // After a controller's start each first report brings a pass, and only the last need compare every object.
        if let Some(cluster) = cluster.filter(|_| subject.edited || !provisional) {
            let replicas = match cluster.paused {
                true => 0,
                // Members that have not been heard yet would be taken for a lost quorum.
                false if provisional => self.replicas(subject.names, &record),
                false => self.scale(cluster, &records, &mut record, &pods, &agents).await?,
            };
            let applied = self.apply_workloads(subject, cluster, &record, replicas, &pods, &mut notes).await;
            if let Some(sets) = faults_into(&mut notes, applied)? {
                self.replace_misplaced(subject.names, &sets, &pods, &agents).await?;
                self.update_pods(subject, cluster, &sets, &pods, &agents, &mut notes).await?;
            }
        }
        let mut plan = Plan::Idle;
        if !subject.cluster.is_some_and(|cluster| cluster.paused) {
            let (events, resource) = (&self.events, subject.reference);
            let recovery = Recovery {
                records: &records,
                agents: &agents,
                events,
                resource,
                mandate: Mandate::Start,
                annotation: None,
            };
            plan = recovery.advance(&mut record).await?;
        }
        // Last, so that neither an edit nor a start waits for it.
        if let Some(cluster) = cluster.filter(|_| matches!(due, Due::AfterEdit | Due::Routine)) {
            let checked = self.ensure_secrets(subject, cluster, &mut notes).await;
            faults_into(&mut notes, checked)?;
        }
        Ok(Health { provisional, ..Health::of(subject, &pods, Some(&agents), Some((record, plan)), notes) })
    }

    /// Until the Secrets are all in order, every pass begins by reading them again.
    async fn ensure_secrets(
        &self,
        subject: &Subject<'_>,
        cluster: &Cluster,
        notes: &mut Vec<Note>,
    ) -> anyhow::Result<()> {
        let secrets = Secrets::new(self.client.clone(), subject.names);
        let outcome = self.refuse_namesake(subject.names).and_then(|()| secrets.ensure(cluster)).await;
        match outcome {
            Ok(None) => self.secrets.found_in_order(subject.key(), cluster, subject.generation),
            Ok(Some(_)) | Err(_) => self.secrets.forget(&subject.key()),
        }
        notes.extend(outcome?.map(|awaited| Note::Fault(awaited.to_string())));
        Ok(())
    }

    /// A resource that is applied again takes over the record with the volumes. If those were deleted too, nothing is
    /// left for the record to protect, and it would only make a new cluster wait for them.
    async fn open_record(
        &self,
        subject: &Subject<'_>,
        cluster: Option<&Cluster>,
        records: &Records,
        pods: &Pods,
        notes: &mut Vec<Note>,
    ) -> anyhow::Result<Option<Record>> {
        let cached = self.records.get(subject.names.namespace(), &subject.names.record());
        let cached = cached.as_deref().map(Record::parse).transpose()?;
        let Some(cluster) =
            cluster.filter(|_| cached.as_ref().is_none_or(|record| record.notes.resource != subject.uid()))
        else {
            return Ok(cached);
        };
        if let Some(mut record) = records.fetch().await? {
            if record.notes.resource == subject.uid() {
                return Ok(Some(record));
            }
            let mut claims = Vec::new();
            for claim in record.membership.members.keys().map(|member| Names::claim_of(member)) {
                claims.extend(call(self.api::<PersistentVolumeClaim>(subject.names).get_opt(&claim)).await?);
            }
            let leaving = |claim: &PersistentVolumeClaim| claim.metadata.deletion_timestamp.is_some();
            let outlives_pods = matches!(cluster.members.storage, Storage::HostPath(_)) || !claims.iter().all(leaving);
            let running = pods.of(Component::Members).any(|pod| !crate::pods::is_terminating(pod));
            if outlives_pods || running {
                records.write(&mut record, |record| record.notes.resource = subject.uid().to_owned()).await?;
                return Ok(Some(record));
            }
            if !claims.is_empty() || pods.of(Component::Members).next().is_some() {
                notes.push(Note::Delay("waiting for the pods and claims of the deleted cluster to go".into()));
                return Ok(None);
            }
            records.delete(&record).await?;
        }
        records.create(cluster.members.size, subject.uid()).await.map(Some)
    }

    /// Records who belongs to the cluster, and returns how many members' pods there should be.
    async fn scale(
        &self,
        cluster: &Cluster,
        records: &Records,
        record: &mut Record,
        pods: &Pods,
        agents: &Agents,
    ) -> anyhow::Result<u32> {
        let live = self.replicas(&cluster.names, record);
        let plan = |reports: &MemberReports| {
            scaling::plan(&scaling::Observed {
                membership: &record.membership,
                name: &|ordinal| cluster.names.member(ordinal),
                size: cluster.members.size,
                replicas: live,
                pods: &pods.of(Component::Members).map(ResourceExt::name_any).collect(),
                reports,
            })
        };
        let mut planned = plan(&agents.members());
        if planned.replicas < live || planned.members.len() < record.membership.members.len() {
            planned = plan(&agents.ask_members().await); // A held report may be from a member that has just died.
        }
        let scaling::Plan { members, replicas } = planned;
        if members != record.membership.members {
            let revision = record.membership.revision + 1;
            records
                .write(record, |record| (record.membership.members, record.membership.revision) = (members, revision))
                .await?;
            agents.brief(&record.membership);
        }
        Ok(replicas)
    }

    /// How many members' pods the StatefulSet asks for now.
    fn replicas(&self, names: &Names, record: &Record) -> u32 {
        let live = self.sets.get(names.namespace(), &names.members()).and_then(|set| set.spec.as_ref()?.replicas);
        live.map_or(record.size(names), i32::unsigned_abs)
    }

    /// A replica that was cut off can lead with a spec that has since been taken back, so nothing is stopped or deleted
    /// on the cache's word.
    async fn confirm(&self, subject: &Subject<'_>) -> Result<(), ApiError> {
        let Subject { names, generation, .. } = *subject;
        let api =
            Api::<DynamicObject>::namespaced_with(self.client.clone(), names.namespace(), &names.flavor().resource());
        let fresh = call(api.get_metadata(names.cluster())).await?.metadata;
        if (fresh.uid.as_deref(), fresh.generation) != (Some(subject.uid()), generation) {
            return Err(ApiError::Conflict("the spec has changed".into()));
        }
        Ok(())
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, names: &Names) -> Api<K> {
        Api::namespaced(self.client.clone(), names.namespace())
    }
}

/// Turns an error that needs a person into a note, so that the rest of the pass can go on.
fn faults_into<T>(notes: &mut Vec<Note>, outcome: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) => {
            notes.push(match error.downcast_ref() {
                None => Note::Fault(format!("{error:#}")),
                Some(ApiError::Refused(_)) => Note::Refusal(format!("{error:#}")),
                Some(_) => return Err(error),
            });
            Ok(None)
        }
    }
}
