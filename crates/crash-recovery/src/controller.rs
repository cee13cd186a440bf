use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_api::{ClusterApi, Component};
use bulkhead_core::{Cache, EventType, Events, Key, Next, Reconciler, Runtime};
use bulkhead_mysql::agents::Fleet;
use bulkhead_mysql::pods::{self, Pods};
use bulkhead_mysql::record::{Outage, Record, Records};
use bulkhead_mysql::recovery::{Mandate, Plan, Recovery, request};
use bulkhead_protocol::Id;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Client, Resource, ResourceExt};

use crate::metrics::Metrics;
use crate::outage::{self, Finding};

/// Members come back one by one, so a wait is worth an Event only once it has lasted.
const WORTH_TELLING: Duration = Duration::from_secs(10);
const DURING_AN_OUTAGE: Next = Next::after(Duration::from_secs(2));
/// Often enough that a silent agent goes on being tried.
const WHILE_ONE_IS_SILENT: Next = Next::after(Duration::from_secs(60));

pub struct Controller<A> {
    client: Client,
    events: Events,
    fleet: Fleet,
    metrics: Metrics,
    records: Cache<ConfigMap>,
    pods: Cache<Pod>,
    api: PhantomData<A>,
}

impl<A: ClusterApi> Reconciler for Controller<A> {
    async fn reconcile(&self, resource: Arc<DynamicObject>) -> anyhow::Result<Next> {
        self.pass(&resource).await
    }

    fn is_urgent(&self, resource: &DynamicObject) -> bool {
        Pods::new(&A::names(resource), self.pods.owned_by(&Key::of(resource))).are_down()
    }

    fn forget(&self, key: &Key) {
        self.fleet.forget(key);
        self.metrics.down.set(key, false);
    }
}

impl<A: ClusterApi> Controller<A> {
    pub fn new(runtime: &Runtime, metrics: Metrics) -> Self {
        let label = A::FLAVOR.label();
        Self {
            client: runtime.client(),
            events: runtime.events(),
            fleet: Fleet::new(runtime.client(), runtime.waker()),
            metrics,
            api: PhantomData,
            records: runtime.watch(label, move |object| Key::from_label(object, label)),
            pods: runtime.watch(label, move |object| Key::from_label(object, label)),
        }
    }

    async fn pass(&self, resource: &DynamicObject) -> anyhow::Result<Next> {
        let (key, names) = (Key::of(resource), A::names(resource));
        let record = self.records.get(names.namespace(), &names.record()).as_deref().map(Record::parse).transpose()?;
        // A cluster that is not created yet, or that another operator runs, has no order on record.
        let Some(mut record) = record.filter(|record| record.membership.order.is_some()) else { return Ok(Next::IDLE) };
        let records = Records::new(self.client.clone(), &names);
        let pods = Pods::new(&names, self.pods.owned_by(&key));
        // A pause that its owner has refused, or not seen yet, stops nothing.
        let paused = A::is_paused(resource) && pods.of(Component::Members).all(pods::is_terminating);
        if paused || resource.metadata.deletion_timestamp.is_some() {
            self.forget(&key);
            records.write(&mut record, |record| record.notes.outage = None).await?;
            return Ok(Next::IDLE);
        }

        let agents = self.fleet.follow(&names, &pods, &record.membership).await?;
        let recovery = Recovery {
            records: &records,
            agents: &agents,
            events: &self.events,
            resource: &resource.object_ref(&A::FLAVOR.resource()),
            mandate: if A::auto_recovery(resource) { Mandate::Recover } else { Mandate::Report },
            annotation: resource.annotations().get(request::ANNOTATION).map(String::as_str),
        };
        let reports = agents.members();
        let ready = pods.of(Component::Members).filter(|pod| pods::is_ready(pod)).map(ResourceExt::name_any).collect();
        let finding = outage::find(&record.membership, &recovery.plan(&record, &reports), &reports, &ready);
        self.note(&recovery, &mut record, finding).await?;
        self.metrics.down.set(&key, record.notes.outage.is_some());

        let plan = recovery.advance(&mut record).await?;
        let Some(outage) = &record.notes.outage else {
            return Ok(if agents.reports().len() == pods.count() { Next::IDLE } else { WHILE_ONE_IS_SILENT });
        };
        if let Plan::Wait(wait) = plan
            && let Some(way_out) =
                request::way_out(&wait, &record, &names.for_kubectl()).filter(|_| length(outage) > WORTH_TELLING)
        {
            let note = format!("{wait}. {way_out}");
            self.events.publish_once(recovery.resource, EventType::Warning, "RecoveryWaiting", &note, &note).await;
        }
        Ok(DURING_AN_OUTAGE)
    }

    /// An outage is in the record before its first Event and until after its last, and the Events are named after it.
    /// So each is published once, whenever a controller dies and however many run.
    async fn note(&self, recovery: &Recovery<'_>, record: &mut Record, finding: Finding) -> anyhow::Result<()> {
        if let Finding::Down { crash } = finding {
            let new = Outage { id: Id::random(), since_ms: Timestamp::now().as_millisecond(), crash };
            recovery.records.write(record, |record| record.notes.outage.get_or_insert(new).crash |= crash).await?;
        }
        let Some(outage) = record.notes.outage.clone() else { return Ok(()) };
        let key = outage.id.to_string();
        if outage.crash {
            let note = "No member has a quorum, so the cluster takes no queries";
            self.events
                .publish_once(recovery.resource, EventType::Warning, "FullClusterCrashDetected", note, &key)
                .await;
        }
        if finding == Finding::Serving {
            if outage.crash {
                let note = format!(
                    "The cluster serves again, {:.1} s after the crash was detected",
                    length(&outage).as_secs_f64()
                );
                self.events
                    .publish_once(recovery.resource, EventType::Normal, "FullClusterCrashRecovered", &note, &key)
                    .await;
            }
            recovery.records.write(record, |record| record.notes.outage = None).await?;
            if outage.crash {
                self.metrics.count_recovery(length(&outage));
            }
        }
        Ok(())
    }
}

fn length(outage: &Outage) -> Duration {
    Duration::from_millis((Timestamp::now().as_millisecond() - outage.since_ms).try_into().unwrap_or_default())
}
