//! A member moves to another node and volume, and nothing healthy leaves before its replacement serves.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::crashes::{kill_servers, recovers};
use crate::ensure_eq;
use crate::harness::{Database, Lab, Load, NODES, eventually, helm, throughout};

const CONTROLLER: &str = "bulkhead-process-exclusion";
const ZONE: &str = "topology.kubernetes.io/zone";

pub struct Request<'a> {
    database: &'a Database,
    name: String,
}

/// Where a member is.
#[derive(Debug, PartialEq)]
struct Place {
    node: String,
    volume: String,
}

impl<'a> Request<'a> {
    pub async fn make(database: &'a Database, member: &str) -> Result<Self> {
        let mut manifest: Value =
            serde_saphyr::from_str(&std::fs::read_to_string("deploy/examples/member-replacement.yaml")?)?;
        let name = format!("replace-{member}");
        let cluster = json!({ "kind": database.lab.engine.resource().kind, "name": database.name });
        (manifest["metadata"]["name"], manifest["spec"]) =
            (json!(name), json!({ "cluster": cluster, "member": member }));
        database.lab.apply(&manifest).await?;
        Ok(Self::named(database, member))
    }

    pub fn named(database: &'a Database, member: &str) -> Self {
        Self { database, name: format!("memberreplacement/replace-{member}") }
    }

    /// Waits for this phase, with these words in the message, and returns the message.
    pub async fn reaches(&self, phase: &str, words: &str) -> Result<String> {
        eventually(&format!("{phase}, saying {words:?}"), async || {
            let status = self.database.lab.get(&self.name).await?["status"].take();
            let message = status["message"].as_str().unwrap_or_default();
            ensure!(status["phase"] == phase && message.contains(words), "it is {status}");
            Ok(message.to_owned())
        })
        .await
    }

    pub async fn delete(&self) -> Result<()> {
        self.database.lab.kubectl(&["delete", &self.name, "--timeout=150s"]).await.map(drop)
    }
}

async fn place(database: &Database, member: &str) -> Result<Place> {
    let claim = database.lab.get(&format!("pvc/datadir-{member}")).await?;
    let volume = claim["spec"]["volumeName"].as_str().context("its claim is not bound")?.to_owned();
    Ok(Place { node: database.node_of(member).await?, volume })
}

async fn free_node(database: &Database) -> Result<&'static str> {
    let mut taken = Vec::new();
    for member in database.members().await? {
        taken.push(database.node_of(&member).await?);
    }
    NODES.into_iter().find(|node| !taken.iter().any(|other| other == node)).context("every node has a member")
}

/// Waits until there is a claim and a volume for each member and no other, with the class's own reclaim policy.
async fn nothing_is_left(database: &Database) -> Result<()> {
    let lab = &database.lab;
    let wanted: Vec<_> =
        database.members().await?.iter().map(|member| format!("datadir-{member} Bound Delete")).collect();
    eventually("the other volumes to go", async || {
        let ours = format!("{{range .items[?(@.spec.claimRef.namespace==\"{}\")]}}", lab.namespace);
        let path = format!("-o=jsonpath={ours}{{.spec.claimRef.name}} {{.status.phase}} {{.spec.persistentVolumeReclaimPolicy}},{{end}}");
        let mut volumes: Vec<_> = lab.kubectl(&["get", "pv", &path]).await?.split_terminator(',').map(String::from).collect();
        volumes.sort();
        ensure_eq!(volumes, wanted);
        ensure!(!lab.versions("statefulsets,pods,pvc").await?.contains("spare"), "the spare is still there");
        Ok(())
    })
    .await
}

async fn has_moved(database: &Database, member: &str, before: &Place) -> Result<()> {
    let after = place(database, member).await?;
    ensure!(after.node != before.node && after.volume != before.volume, "it went from {before:?} to {after:?}");
    ensure!(!database.log(member).await?.contains("copying from"), "there was a second state transfer");
    nothing_is_left(database).await
}

/// `BULKHEAD_E2E_PENDING_SECONDS` makes the wait longer.
pub async fn the_writer_stays_while_its_replacement_is_pending_and_then_moves(lab: Lab) -> Result<()> {
    let database =
        Database::create(&lab, json!({ "pxc": { "affinity": { "antiAffinityTopologyKey": "none" } } })).await?;
    let (load, [writer, other, _]) = (Load::start(&database).await?, database.by_role().await?);
    let (before, pods) = (place(&database, &writer).await?, database.incarnations().await?);
    // Only the old member's own node has room.
    let elsewhere: Vec<_> = NODES.into_iter().filter(|node| *node != before.node).collect();
    lab.kubectl(&[&["cordon"], &elsewhere[..]].concat()).await?;
    let request = Request::make(&database, &writer).await?;
    request.reaches("Adding", "were unschedulable").await?;
    let queued = Request::make(&database, &other).await?;
    queued.reaches("Queued", "is under way").await?;
    queued.delete().await?;

    let seconds = std::env::var("BULKHEAD_E2E_PENDING_SECONDS").map_or(Ok(12), |seconds| seconds.parse())?;
    throughout(seconds, "the old member to stay", async || {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        ensure_eq!((&database.writer().await?, &place(&database, &writer).await?), (&writer, &before));
        ensure_eq!(database.incarnations().await?[&writer], pods[&writer]);
        database.ready().await.map(drop)
    })
    .await?;
    ensure_eq!(lab.events("ReplacementBlocked").await?.len(), 1);
    let metrics = lab.metrics(CONTROLLER).await?;
    ensure!(metrics.contains(&format!("blocked{{cluster_namespace=\"{}\"", lab.namespace)), "{metrics}");

    lab.kubectl(&[&["uncordon"], &elsewhere[..]].concat()).await?;
    request.reaches("Succeeded", "").await?;
    has_moved(&database, &writer, &before).await?;
    ensure_eq!(load.so_far().failed_connections, 0);
    recovers(&database, load, 0).await
}

/// The local cluster's volumes belong to a node, which is narrower than a zone.
pub async fn a_member_of_three_zones_moves_within_its_own_and_a_lost_node_names_the_way_out(lab: Lab) -> Result<()> {
    for (node, zone) in NODES.into_iter().zip(["a", "b", "c", "c"]) {
        lab.kubectl(&["label", "--overwrite", "node", node, &format!("{ZONE}={zone}")]).await?;
    }
    let database =
        Database::create(&lab, json!({ "pxc": { "affinity": { "antiAffinityTopologyKey": ZONE } } })).await?;
    let (load, mut member) = (Load::start(&database).await?, String::new());
    for candidate in database.members().await? {
        if NODES[2..].contains(&database.node_of(&candidate).await?.as_str()) {
            member = candidate;
        }
    }
    let before = place(&database, &member).await?;
    let request = Request::make(&database, &member).await?;
    request.reaches("Succeeded", "").await?;
    has_moved(&database, &member, &before).await?;
    request.delete().await?;

    let before = place(&database, &member).await?;
    lab.move_controllers(&[&before.node]).await?;
    lab.on_nodes("power-off", &[&before.node]).await?;
    lab.kubectl(&["cordon", &before.node]).await?; // Kubernetes itself takes most of a minute to keep pods off it.
    let request = Request::make(&database, &member).await?;
    let message = request.reaches("Excluding", "surely off").await?;
    load.progress().await?;
    lab.kubectl(&message.split_once("kubectl ").context("no command")?.1.split(' ').collect::<Vec<_>>()).await?;
    request.reaches("Succeeded", "").await?;
    lab.on_nodes("power-on", &[&before.node]).await?;
    has_moved(&database, &member, &before).await?;
    recovers(&database, load, 1).await
}

pub async fn volumes_that_bind_at_once_are_handed_over_while_the_controller_keeps_dying(lab: Lab) -> Result<()> {
    let storage = json!({ "persistentVolumeClaim": { "storageClassName": "immediate" } });
    let database = Database::create(&lab, json!({ "pxc": { "volumeSpec": storage } })).await?;
    let (load, member) = (Load::start(&database).await?, database.member(1));
    let (before, request) = (place(&database, &member).await?, Request::make(&database, &member).await?);
    let selector = format!("--selector=app.kubernetes.io/instance={CONTROLLER}");
    let kill_at_each_stage = async {
        let mut last = Value::Null;
        loop {
            let stage = stage(&database).await?;
            if std::mem::replace(&mut last, stage) != last {
                lab.system().kubectl(&["delete", "pods", &selector, "--now", "--wait=false"]).await?;
            }
        }
    };
    tokio::select! {
        failed = kill_at_each_stage => return failed,
        ended = request.reaches("Succeeded", "") => ended?,
    };
    has_moved(&database, &member, &before).await?;
    recovers(&database, load, 0).await
}

async fn stage(database: &Database) -> Result<Value> {
    let record = database.lab.get(&database.record()).await?;
    let mut notes: Value = serde_json::from_str(record["data"]["notes.json"].as_str().context("no notes")?)?;
    Ok(notes["replacement"]["stage"].take())
}

pub async fn a_pod_that_cannot_start_gets_its_old_volume_back(lab: Lab) -> Result<()> {
    let database = Database::create(&lab, json!({})).await?;
    let (load, member, spare_node) = (Load::start(&database).await?, database.member(1), free_node(&database).await?);
    let (before, request) = (place(&database, &member).await?, Request::make(&database, &member).await?);
    eventually("the spare's node", async || database.node_of(&format!("{}-spare-9", database.name)).await).await?;
    lab.kubectl(&["cordon", spare_node]).await?;
    request.reaches("Moving", "cannot be scheduled").await?;
    request.reaches("Failed", "back on its old volume").await?;
    recovers(&database, load, 0).await?;
    ensure_eq!(place(&database, &member).await?, before);
    nothing_is_left(&database).await
}

pub async fn a_request_is_cancelled_and_another_outlasts_a_crash_in_each_phase(lab: Lab) -> Result<()> {
    let database = Database::create(&lab, json!({})).await?;
    let (load, member) = (Load::start(&database).await?, database.member(1));
    let before = place(&database, &member).await?;
    Request::make(&database, "nobody").await?.reaches("Failed", "is not one of").await?;
    let request = Request::make(&database, &member).await?;
    request.reaches("Adding", "has to stay in sync").await?;
    request.delete().await?;
    ensure_eq!((&place(&database, &member).await?, lab.events("ReplacementCancelled").await?.len()), (&before, 1));
    nothing_is_left(&database).await?;

    let request = Request::make(&database, &member).await?;
    let mut boots = 0;
    for (phase, words) in [("Adding", "has to stay in sync"), ("Excluding", ""), ("Moving", "")] {
        request.reaches(phase, words).await?;
        lab.on_nodes("power-off", &NODES).await?;
        lab.on_nodes("power-on", &NODES).await?;
        load.progress().await?;
        boots += 1;
    }
    request.reaches("Succeeded", "").await?;
    ensure!(place(&database, &member).await?.node != before.node, "it did not move");
    nothing_is_left(&database).await?;
    recovers(&database, load, boots).await
}

pub async fn the_only_member_moves_with_all_its_writes(lab: Lab) -> Result<()> {
    let flags = json!({ "pxcSize": true, "proxySize": true });
    let database = Database::create(&lab, json!({ "unsafeFlags": flags, "pxc": { "size": 1 } })).await?;
    let (load, member) = (Load::start(&database).await?, database.member(0));
    let before = place(&database, &member).await?;
    Request::make(&database, &member).await?.reaches("Succeeded", "").await?;
    has_moved(&database, &member, &before).await?;
    kill_servers(&database, &[member]).await?;
    recovers(&database, load, 0).await
}

pub async fn with_no_room_a_member_is_rebuilt_only_when_asked(lab: Lab) -> Result<()> {
    let database = Database::create(&lab, json!({})).await?;
    let (load, member, spare_node) = (Load::start(&database).await?, database.member(1), free_node(&database).await?);
    let before = place(&database, &member).await?;
    lab.kubectl(&["cordon", spare_node]).await?;
    let request = Request::make(&database, &member).await?;
    request.reaches("Adding", "cannot be scheduled").await?;
    lab.kubectl(&["patch", &request.name, "--type=merge", r#"--patch={"spec":{"allowReducedCapacity":true}}"#]).await?;
    request.reaches("Moving", "cannot be scheduled").await?;
    load.progress().await?;
    ensure_eq!(lab.get(&format!("pv/{}", before.volume)).await?["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    lab.kubectl(&["uncordon", spare_node]).await?;
    request.reaches("Succeeded", "").await?;
    ensure_eq!(database.node_of(&member).await?, spare_node);
    nothing_is_left(&database).await?;
    recovers(&database, load, 0).await
}

pub async fn a_request_that_could_not_finish_is_refused_with_nothing_changed(lab: Lab) -> Result<()> {
    let alone = |name: &str| {
        let spec = json!({ "unsafeFlags": { "pxcSize": true }, "pxc": { "size": 1 }, "haproxy": { "enabled": false } });
        lab.engine.example(json!({ "metadata": { "name": name }, "spec": spec }))
    };
    let mut scratch = alone("scratch")?;
    scratch["spec"]["pxc"]["volumeSpec"] = json!({ "emptyDir": {} });
    let (scratch, durable) = (Database::apply(&lab, &scratch).await?, Database::apply(&lab, &alone("durable")?).await?);
    futures::try_join!(scratch.ready(), durable.ready())?;
    lab.kubectl(&["wait", "statefulsets", "--all", "--for=jsonpath={.status.availableReplicas}=1"]).await?;
    let before = lab.versions("statefulsets,pvc,configmaps").await?;

    Request::make(&scratch, &scratch.member(0)).await?.reaches("Failed", "hostPath or emptyDir").await?;
    let grant = async |rights: bool| {
        let (chart, value) = ("deploy/charts/process-exclusion", format!("--set=persistentVolumes.manage={rights}"));
        helm(&["upgrade", CONTROLLER, chart, "--reuse-values", "--force-conflicts", &value], "").await
    };
    grant(false).await?;
    let refused = async {
        Request::make(&durable, &durable.member(0)).await?.reaches("Failed", "persistentVolumes.manage").await
    };
    refused.await.and(grant(true).await)?;
    ensure_eq!(lab.versions("statefulsets,pvc,configmaps").await?, before);
    Ok(())
}
