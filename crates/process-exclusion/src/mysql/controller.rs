//! One pass over a cluster: start the oldest request, or take a step of the one under way.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_api::ClusterApi;
use bulkhead_api::replacement::{Phase, Spec};
use bulkhead_core::{Cache, Key, Next, Reconciler, Runtime, call};
use bulkhead_mysql::agents::Fleet;
use bulkhead_mysql::key_of;
use bulkhead_mysql::pods::Pods;
use bulkhead_mysql::record::{Record, Records};
use bulkhead_mysql::replacement::{Outcome, Replacement, Stage};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};

use super::observe::Site;
use super::{Observed, Step, begin, plan};
use crate::metrics::Metrics;
use crate::requests::{self, Requests};

const AT_ONCE: Next = Next::after(Duration::from_millis(10));
/// Claims and volumes are not watched.
const SOON: Next = Next::after(Duration::from_millis(250));
const IN_A_WHILE: Next = Next::after(Duration::from_secs(2));

pub struct Controller<A> {
    client: Client,
    fleet: Fleet,
    requests: Requests,
    metrics: Metrics,
    records: Cache<ConfigMap>,
    pods: Cache<Pod>,
    api: PhantomData<A>,
}

impl<A: ClusterApi> Reconciler for Controller<A> {
    async fn reconcile(&self, cluster: Arc<DynamicObject>) -> anyhow::Result<Next> {
        self.pass(&Site { client: &self.client, names: &A::names(&cluster) }).await
    }

    fn is_urgent(&self, cluster: &DynamicObject) -> bool {
        !self.requests.open(&A::names(cluster)).is_empty()
    }

    fn forget(&self, key: &Key) {
        self.fleet.forget(key);
        self.metrics.blocked.set(key, false);
    }
}

impl<A: ClusterApi> Controller<A> {
    pub fn new(runtime: &Runtime, requests: Requests, metrics: Metrics) -> Self {
        let label = A::FLAVOR.label();
        Self {
            client: runtime.client(),
            fleet: Fleet::new(runtime.client(), runtime.waker()),
            requests,
            metrics,
            records: runtime.watch(label, move |object| Key::from_label(object, label)),
            pods: runtime.watch(label, move |object| Key::from_label(object, label)),
            api: PhantomData,
        }
    }

    async fn pass(&self, site: &Site<'_>) -> anyhow::Result<Next> {
        let (names, mut open) = (site.names, self.requests.open(site.names));
        let cached = self.records.get(names.namespace(), &names.record()).as_deref().map(Record::parse).transpose()?;
        let has_traces = |record: &Record| {
            record.notes.replacement.is_some()
                || !record.membership.held_out.is_empty()
                || record.membership.members.contains_key(&names.spare())
        };
        if open.is_empty() && !cached.as_ref().is_some_and(has_traces) {
            self.forget(&key_of(site.names));
            return Ok(Next::IDLE);
        }
        let records = Records::new(self.client.clone(), names);
        let mut record =
            records.fetch().await?.filter(|record| record.membership.order.is_some() && !record.is_restored());
        let under_way = record.as_ref().and_then(|record| record.replacement().cloned());
        open.retain(|request| {
            under_way.as_ref().is_none_or(|active| request.uid().as_ref() != Some(&active.request_uid))
        });
        for request in open {
            let mut request = (*request).clone();
            match (&under_way, &mut record) {
                _ if requests::is_withdrawn(&request) => self.requests.end(&mut request, Phase::Cancelled, "").await?,
                (Some(active), _) => {
                    self.requests
                        .report(&mut request, Phase::Queued, &format!("{} is under way", active.request))
                        .await?;
                }
                (None, Some(record)) => return self.start(site, &records, record, request).await.map(|()| AT_ONCE),
                (None, None) => {
                    self.requests.report(&mut request, Phase::Queued, "Bulkhead has not started this cluster").await?;
                }
            }
        }
        match (under_way, record) {
            (Some(replacement), Some(mut record)) => self.advance(site, &records, &mut record, &replacement).await,
            // The record was rebuilt or copied in mid-replacement. One with no request undoes what is left.
            (None, Some(mut record)) if has_traces(&record) => {
                let undo =
                    Replacement::new("unknown".into(), String::new(), record.uid().to_owned(), names.member(0), None);
                open_slot(site, &records, &mut record, undo).await.map(|()| AT_ONCE)
            }
            _ => Ok(Next::IDLE),
        }
    }

    /// The request is read after the record, so one that has ended never starts again.
    async fn start(
        &self,
        site: &Site<'_>,
        records: &Records,
        record: &mut Record,
        cached: DynamicObject,
    ) -> anyhow::Result<()> {
        let (name, uid) = (cached.name_any(), cached.uid().unwrap_or_default());
        let fresh = self.requests.fetch(site.names.namespace(), &name, &uid).await?;
        let Some(mut request) = fresh.filter(|request| !requests::is_withdrawn(request)) else { return Ok(()) };
        let admitted = match Spec::parse(&request) {
            Ok(spec) => site.refusal(&spec, &record.membership).await?.map_or(Ok(spec), Err),
            refused => refused,
        };
        let spec = match admitted {
            Ok(spec) => spec,
            Err(why) => {
                self.requests.end(&mut request, Phase::Failed, &why).await?;
                self.metrics.count(Phase::Failed);
                return Ok(());
            }
        };
        self.requests.hold(&mut request, true).await?;
        let node = call(site.api::<Pod>().get_opt(&spec.member)).await?.and_then(|pod| pod.spec?.node_name);
        let replacement = Replacement::new(name, uid, record.uid().to_owned(), spec.member, node);
        open_slot(site, records, record, replacement).await
    }

    async fn advance(
        &self,
        site: &Site<'_>,
        records: &Records,
        record: &mut Record,
        replacement: &Replacement,
    ) -> anyhow::Result<Next> {
        let pods = Pods::new(site.names, self.pods.owned_by(&key_of(site.names)));
        let agents = self.fleet.follow(site.names, &pods, &record.membership).await?;
        if agents.awaits_first_report(&pods) {
            return Ok(SOON);
        }
        let mut request =
            self.requests.fetch(site.names.namespace(), &replacement.request, &replacement.request_uid).await?;
        let (withdrawn, now) = (request.as_ref().is_none_or(requests::is_withdrawn), Timestamp::now());
        let may_go_short =
            request.as_ref().is_some_and(|r| Spec::parse(r).is_ok_and(|spec| spec.allow_reduced_capacity));
        let membership = record.membership.clone();
        let look = async || {
            let seen = site.observe(&agents, &membership, replacement, now).await?;
            anyhow::Ok(plan(&Observed { withdrawn, may_go_short, ..seen }))
        };
        let step = look().await?;
        // Reports are not of one instant. What two looks in a row agree on was all true between them.
        if !matches!(step, Step::Wait(_) | Step::Blocked(_)) && look().await? != step {
            return Ok(AT_ONCE);
        }
        self.metrics.blocked.set(&key_of(site.names), matches!(step, Step::Blocked(_)));
        let phase = replacement.phase();
        match &step {
            Step::Wait(why) | Step::Blocked(why) => {
                let blocked = matches!(step, Step::Blocked(_));
                if let Some(request) = &mut request {
                    self.requests.report(request, phase, why).await?;
                    if blocked {
                        self.requests.warn_blocked(request, phase, why).await;
                    }
                }
                let brisk = !blocked && (replacement.stage != Stage::Adding || replacement.steady.is_some());
                return Ok(if brisk { SOON } else { IN_A_WHILE });
            }
            Step::Record(next) => {
                let (membership, replacement) = (**next).clone();
                records
                    .write(record, |record| {
                        (record.membership, record.notes.replacement) = (membership, Some(replacement))
                    })
                    .await?;
                agents.brief(&record.membership);
            }
            Step::DeletePod { name, uid } => site.delete_pod(name, uid.clone()).await?,
            Step::DeleteClaim { name, claim } => site.delete_claim(name, claim.clone()).await?,
            Step::ChangeVolume { name, version, change } => site.change_volume(name, version, change).await?,
            Step::Finish(outcome, left) => {
                let (phase, message) = ending(replacement, outcome, left);
                // First, so that it cannot be taken for a request that has yet to start.
                if let Some(request) = &mut request {
                    self.requests.end(request, phase, &message).await?;
                }
                records.write(record, |record| record.notes.replacement = None).await?;
                self.metrics.count(phase);
            }
        }
        Ok(AT_ONCE)
    }
}

async fn open_slot(
    site: &Site<'_>,
    records: &Records,
    record: &mut Record,
    replacement: Replacement,
) -> anyhow::Result<()> {
    let membership = begin(site.names, &record.membership);
    records
        .write(record, |record| (record.membership, record.notes.replacement) = (membership, Some(replacement)))
        .await
}

fn ending(replacement: &Replacement, outcome: &Outcome, left: &[String]) -> (Phase, String) {
    let (phase, mut message) = match outcome {
        Outcome::Succeeded => (Phase::Succeeded, format!("{} serves from a new volume", replacement.member)),
        Outcome::Failed(why) => (Phase::Failed, why.clone()),
        Outcome::Cancelled => (Phase::Cancelled, "the request was withdrawn".to_owned()),
    };
    for volume in left {
        message += &format!(". The PersistentVolume {volume} is retained, since it may hold writes that no member has");
    }
    (phase, message)
}
