//! The API server as a test sees it: clusters to create, edit and read.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchEvent, WatchParams,
};
use kube::{Api, Client};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::ailment::Ailment;
use super::controller::sum;
use super::kubelet::Kubelet;
use super::stand_in::StandIns;
use crate::harness::{eventually, example, run};

pub const DEFINITION: &str = "crds/perconaxtradbclusters.pxc.percona.com.yaml";
/// Every kind that a controller may write, but for its Lease.
const WRITTEN: [&str; 9] = [
    "perconaxtradbclusters",
    "statefulsets",
    "services",
    "poddisruptionbudgets",
    "configmaps",
    "secrets",
    "events",
    "pods",
    "persistentvolumeclaims",
];
const EDIT: &str = "e2e.bulkhead.dev/edit";

#[derive(Clone)]
pub struct Rig {
    client: Client,
    kubelet: Arc<Kubelet>,
}

/// One PerconaXtraDBCluster.
#[derive(Clone)]
pub struct Cluster {
    rig: Rig,
    pub namespace: String,
    pub name: String,
}

impl Rig {
    pub async fn connect() -> Result<Self> {
        // Anywhere else, this would fill somebody's cluster with pods that do not exist.
        ensure!(std::env::var_os("BULKHEAD_RIG").is_some(), "run this through cargo xtask");
        // Each pod takes one file to listen on, and one for each controller.
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
        let client = Client::try_default().await?;
        let kubelet = Arc::new(Kubelet::new(client.clone()));
        let rig = Self { client, kubelet: kubelet.clone() };
        tokio::spawn(async move {
            eprintln!("the kubelet has ended: {:?}", kubelet.run().await);
            std::process::exit(1);
        });
        Ok(rig)
    }

    pub async fn install_definition(&self) -> Result<()> {
        run("kubectl", &["apply", "--server-side", "--filename", DEFINITION], "").await?;
        run("kubectl", &["wait", "--for=condition=Established", "--filename", DEFINITION], "").await.map(drop)
    }

    pub async fn add_namespace(&self, name: &str) -> Result<()> {
        run("kubectl", &["create", "namespace", name], "").await?;
        run("kubectl", &["create", "serviceaccount", "default", "--namespace", name], "").await.map(drop)
    }

    /// The shipped example with `changes`. Its pods are not replaced when it is edited.
    pub async fn create(&self, namespace: &str, name: &str, changes: Value) -> Result<Cluster> {
        let cluster = Cluster { rig: self.clone(), namespace: namespace.into(), name: name.into() };
        let mut manifest = example(changes)?;
        manifest["metadata"]["name"] = name.into();
        manifest["metadata"]["finalizers"] = json!([]);
        manifest["spec"]["updateStrategy"] = "OnDelete".into();
        cluster.api().create(&Default::default(), &serde_json::from_value(manifest)?).await?;
        Ok(cluster)
    }

    /// Requests to write, by the API server's own count. It includes those that failed or changed nothing.
    pub async fn writes(&self) -> Result<f64> {
        sum(self.write_counts().await?.iter().map(String::as_str))
    }

    /// The series behind [`writes`](Self::writes), which say what was written and how it went.
    pub async fn write_counts(&self) -> Result<BTreeSet<String>> {
        let metrics = self.client.request_text(hyper::Request::get("/metrics").body(Vec::new())?).await?;
        let has =
            |line: &str, label, values: &[&str]| values.iter().any(|v| line.contains(&format!(",{label}=\"{v}\"")));
        let writes = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total{")
                && has(line, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
                && has(line, "resource", &WRITTEN)
        });
        let writes: BTreeSet<_> = writes.map(String::from).collect();
        ensure!(!writes.is_empty(), "the API server's metrics do not even show the writes that made the clusters");
        Ok(writes)
    }

    /// Waits for three seconds without a write.
    pub async fn quiet(&self) -> Result<()> {
        eventually("the writes to end", async || {
            let before = self.writes().await?;
            sleep(Duration::from_secs(3)).await;
            let writes = self.writes().await? - before;
            ensure!(writes == 0.0, "there were {writes} more");
            Ok(())
        })
        .await
    }
}

impl Cluster {
    pub async fn patch(&self, patch: Value) -> Result<()> {
        self.api().patch(&self.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    pub async fn status(&self) -> Result<Value> {
        Ok(self.api().get(&self.name).await?.data["status"].take())
    }

    pub async fn ready(&self) -> Result<()> {
        eventually(&format!("{} to be ready", self.name), async || {
            let status = self.status().await?;
            if status["state"] != "ready" {
                sleep(Duration::from_millis(400)).await; // Many wait at once.
                bail!("it is {}: {}", status["state"], status["message"]);
            }
            Ok(())
        })
        .await
    }

    /// Waits for the status to name this cause, and no other.
    pub async fn names(&self, ailment: Ailment) -> Result<()> {
        eventually(&format!("{} to name its cause", self.name), async || {
            let status = self.status().await?;
            let message = status["message"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let message = message.collect::<Vec<_>>().join("; ");
            let named: Vec<_> = Ailment::ALL.into_iter().filter(|any| message.contains(any.cause())).collect();
            ensure!(status["state"] != "ready" && named == [ailment], "it is {}: {message}", status["state"]);
            Ok(())
        })
        .await
    }

    pub fn stand_ins(&self) -> Result<Arc<StandIns>> {
        self.rig.kubelet.stand_ins(&self.namespace, &self.name).context("the cluster has no pods")
    }

    /// Kills every server, and says so in the members' pods.
    pub async fn crash(&self) -> Result<()> {
        self.stand_ins()?.crash();
        self.set_readiness("False").await
    }

    pub async fn recovered(&self) -> Result<()> {
        timeout(Duration::from_secs(150), self.stand_ins()?.serving()).await.context("no order came")?;
        self.set_readiness("True").await
    }

    async fn set_readiness(&self, status: &str) -> Result<()> {
        let patch = Patch::Strategic(json!({ "status": { "conditions": [{ "type": "Ready", "status": status }] } }));
        let pods = Api::<Pod>::namespaced(self.rig.client.clone(), &self.namespace);
        for ordinal in 0..3 {
            pods.patch_status(&format!("{}-pxc-{ordinal}", self.name), &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }

    /// Changes the members' pod template.
    pub async fn edit(&self, mark: &str) -> Result<()> {
        self.patch(json!({ "spec": { "pxc": { "annotations": { EDIT: mark } } } })).await
    }

    /// Edits the spec ten times a second, until dropped.
    pub async fn flap(self) -> Result<()> {
        let mut pace = tokio::time::interval(Duration::from_millis(100));
        pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        for count in 0_u64.. {
            pace.tick().await;
            self.edit(&format!("flap-{count}")).await?;
        }
        Ok(())
    }

    /// Makes an edit, and returns once the StatefulSet has it.
    pub async fn takes_an_edit(&self) -> Result<Latency> {
        self.time(async |mark| self.edit(mark).await).await
    }

    /// The same change, made to the StatefulSet itself.
    pub async fn takes_a_direct_patch(&self) -> Result<Latency> {
        self.time(async |mark| {
            let patch = json!({ "spec": { "template": { "metadata": { "annotations": { EDIT: mark } } } } });
            self.sets().patch(&format!("{}-pxc", self.name), &PatchParams::default(), &Patch::Merge(patch)).await?;
            Ok(())
        })
        .await
    }

    async fn time(&self, change: impl AsyncFnOnce(&str) -> Result<()>) -> Result<Latency> {
        let (name, mark) = (format!("{}-pxc", self.name), bulkhead_protocol::Id::random().to_string());
        // The object's own version may be too old to watch from.
        let field = format!("metadata.name={name}");
        let version = self
            .sets()
            .list_metadata(&ListParams::default().fields(&field))
            .await?
            .metadata
            .resource_version
            .unwrap_or_default();
        let only = WatchParams::default().fields(&field).timeout(150);
        let mut events = pin!(self.sets().watch(&only, &version).await?);
        // The watch took the idle connection, and the change must not be timed with the handshake of another.
        self.sets().get_metadata(&name).await?;
        let sent = Instant::now();
        let seen = async {
            while let Some(event) = events.try_next().await? {
                let seen = Instant::now();
                if let WatchEvent::Modified(set) = event
                    && json!(set.spec)["template"]["metadata"]["annotations"][EDIT] == mark
                {
                    return Ok(seen);
                }
            }
            bail!("the change never reached {name}")
        };
        let (accepted, seen) = futures::try_join!(async { change(&mark).await.map(|()| Instant::now()) }, seen)?;
        Ok(Latency { since_sent: seen - sent, since_accepted: seen.saturating_duration_since(accepted) })
    }

    fn sets(&self) -> Api<StatefulSet> {
        Api::namespaced(self.rig.client.clone(), &self.namespace)
    }

    fn api(&self) -> Api<DynamicObject> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("pxc.percona.com", "v1", "PerconaXtraDBCluster"));
        Api::namespaced_with(self.rig.client.clone(), &self.namespace, &kind)
    }
}

/// How long a change took to show in a watch of the StatefulSet.
pub struct Latency {
    pub since_sent: Duration,
    /// Leaves out the time that the API server took over the user's own request.
    pub since_accepted: Duration,
}
