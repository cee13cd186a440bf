//! A fault stays with the cluster, the controller or the API server that had it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::LocalBoxFuture;
use futures::{FutureExt, TryFutureExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::crashes::{kill_servers, recovers};
use super::replacement::Request;
use crate::ensure_eq;
use crate::harness::{Database, Engine, Lab, Load, eventually, example, helm};

/// Far more than a change needs, and less than the shortest wait for a crash-looping container.
const AT_ONCE: Duration = Duration::from_secs(5);
const OUTAGE: Duration = Duration::from_secs(120);

type Step = for<'a> fn(&'a Database) -> LocalBoxFuture<'a, Result<()>>;

/// A controller, and its work.
struct Row {
    chart: &'static str,
    /// Which database it is given to work on.
    engine: Engine,
    /// Brings about something that only this controller deals with.
    give_work: Step,
    /// Waits until that has been done.
    work_is_done: Step,
    /// What the status says while the work waits. A controller that writes the status has nobody to say it.
    awaited_as: Option<&'static str>,
}

const CONTROLLERS: &[Row] = &[
    Row {
        chart: "pxc",
        engine: Engine::Galera,
        give_work: |database| edit(database).boxed_local(),
        work_is_done: |database| edit_has_landed(database).boxed_local(),
        awaited_as: None,
    },
    Row {
        chart: "ps",
        engine: Engine::Mysql,
        give_work: |database| edit(database).boxed_local(),
        work_is_done: |database| edit_has_landed(database).boxed_local(),
        awaited_as: None,
    },
    Row {
        chart: "crash-recovery",
        engine: Engine::Galera,
        give_work: |database| crash(database).boxed_local(),
        work_is_done: |database| async { database.in_sync(&members(database)).await }.boxed_local(),
        awaited_as: Some("the crash-recovery controller"),
    },
    Row {
        chart: "process-exclusion",
        engine: Engine::Galera,
        give_work: |database| Request::make(database, "nobody").map_ok(drop).boxed_local(),
        work_is_done: |database| request_was_judged(database).boxed_local(),
        awaited_as: None,
    },
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Frozen,
    Killed,
    Uninstalled,
}

pub async fn a_crash_looping_cluster_delays_no_other(lab: Lab) -> Result<()> {
    let small = |name: &str, mut members: Value| {
        members["size"] = 1.into();
        let flags = json!({ "pxcSize": true, "proxySize": true });
        let spec =
            json!({ "unsafeFlags": flags, "updateStrategy": "OnDelete", "pxc": members, "haproxy": { "size": 1 } });
        example(json!({ "metadata": { "name": name }, "spec": spec }))
    };
    let restricted = json!({ "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } });
    let image = std::env::var("BULKHEAD_E2E_IMAGE")?;
    let failing = json!({ "name": "failing", "image": image, "command": ["false"], "securityContext": restricted });
    let sick = Database::apply(&lab, &small("sick", json!({ "sidecars": [failing] }))?).await?;
    let healthy = Database::apply(&lab, &small("healthy", json!({}))?).await?;
    healthy.ready().await?;
    eventually("a crash loop", async || {
        ensure!(
            sick.incarnations().await?.get(&sick.member(0)).is_some_and(|(_, restarts)| *restarts > 0),
            "no restart"
        );
        Ok(())
    })
    .await?;

    for database in [&healthy, &sick] {
        edit(database).await?;
        timeout(AT_ONCE, edit_has_landed(database)).await.with_context(|| format!("editing {}", database.name))??;
    }
    sick.says(&["the container failing fails"]).await?;
    healthy.ready().await.map(drop)
}

pub async fn each_controller_fails_alone(lab: Lab) -> Result<()> {
    let site = Site::new(&lab).await?;
    for row in CONTROLLERS {
        let values = helm(&["get", "values", &row.release(), "--output=json"], "").await?;
        for fault in [Fault::Frozen, Fault::Killed, Fault::Uninstalled] {
            let outcome = the_others_go_on(&site, row, fault).await;
            let mended = row.mend(&lab, fault, &values).await;
            outcome.and(mended).with_context(|| format!("with {} {fault:?}", row.chart))?;
            (row.work_is_done)(site.of(row)).await.with_context(|| format!("after {} was {fault:?}", row.chart))?;
            site.of(row).ready().await?;
        }
    }
    site.verify().await
}

async fn the_others_go_on(site: &Site, broken: &Row, fault: Fault) -> Result<()> {
    let database = site.of(broken);
    match fault {
        Fault::Frozen => broken.signal(&database.lab, "SIGSTOP").await?,
        Fault::Killed => broken.signal(&database.lab, "SIGKILL").await?,
        Fault::Uninstalled => database.lab.uninstall(&broken.release()).await?,
    }
    for other in CONTROLLERS.iter().filter(|other| other.chart != broken.chart) {
        other.works(site).await?;
    }
    (broken.give_work)(database).await?;
    // The kubelet may bring back a killed one before anybody has waited for it.
    if let Some(words) = broken.awaited_as.filter(|_| fault != Fault::Killed) {
        database.says(&[words]).await?;
    }
    Ok(())
}

pub async fn databases_outlast_the_api_server(lab: Lab) -> Result<()> {
    let site = Site::new(&lab).await?;
    let controllers = Database { lab: lab.system(), name: String::new() };
    let lives = async || {
        let mut servers = Vec::new();
        for (database, _) in &site.0 {
            for member in members(database) {
                servers.push(database.shell(&member, "cat /opt/bulkhead/mysqld.pid").await?);
            }
        }
        anyhow::Ok((servers, site.0[0].0.incarnations().await?, controllers.incarnations().await?))
    };
    let before = lives().await?;

    lab.fault(&["api-server", "stop"]).await?;
    let stopped = Instant::now();
    while stopped.elapsed() < OUTAGE {
        for (_, load) in &site.0 {
            timeout(AT_ONCE, load.progress()).await.context("writes stopped with the API server")??;
        }
    }
    lab.fault(&["api-server", "start"]).await?;

    ensure_eq!(eventually("the nodes", async || lives().await).await?, before);
    for row in CONTROLLERS {
        row.works(&site).await?;
    }
    // Only now have the kubelets had the time to report a restart.
    ensure_eq!(controllers.incarnations().await?, before.2);
    site.verify().await
}

/// A database under load for each engine that a controller works on.
struct Site(Vec<(Database, Load)>);

impl Site {
    async fn new(lab: &Lab) -> Result<Self> {
        let mut site = Self(Vec::new());
        for &Row { engine, .. } in CONTROLLERS {
            if site.0.iter().all(|(database, _)| database.lab.engine != engine) {
                let lab = Lab { engine, ..lab.clone() };
                let database = Database::create(&lab, json!({ "updateStrategy": "OnDelete" })).await?;
                let load = Load::start(&database).await?;
                site.0.push((database, load));
            }
        }
        Ok(site)
    }

    fn of(&self, row: &Row) -> &Database {
        let mut databases = self.0.iter().map(|(database, _)| database);
        databases.find(|database| database.lab.engine == row.engine).expect("each row has had its database made")
    }

    async fn verify(self) -> Result<()> {
        for (database, load) in self.0 {
            recovers(&database, load, 0).await?;
        }
        Ok(())
    }
}

impl Row {
    async fn works(&self, site: &Site) -> Result<()> {
        (self.give_work)(site.of(self)).await?;
        (self.work_is_done)(site.of(self)).await.with_context(|| format!("the work of {}", self.chart))
    }

    fn release(&self) -> String {
        format!("bulkhead-{}", self.chart)
    }

    /// From its node, since the image has no shell and a process cannot stop the first of its own namespace.
    async fn signal(&self, lab: &Lab, signal: &str) -> Result<()> {
        let selector = ListParams::default().labels(&format!("app.kubernetes.io/instance={}", self.release()));
        eventually("the controller's process", async || {
            let pod = json!(lab.system().api::<Pod>().list(&selector).await?.items.first());
            let node = pod["spec"]["nodeName"].as_str().context("no node")?;
            let container = pod["status"]["containerStatuses"][0]["containerID"].as_str().context("no container")?;
            let id = container.trim_start_matches("containerd://");
            lab.fault(&["on", node, "ctr", "tasks", "kill", "--signal", signal, id]).await
        })
        .await
    }

    async fn mend(&self, lab: &Lab, fault: Fault, values: &str) -> Result<()> {
        match fault {
            Fault::Frozen => self.signal(lab, "SIGCONT").await,
            Fault::Killed => Ok(()),
            Fault::Uninstalled => {
                let chart = format!("deploy/charts/{}", self.chart);
                helm(&["upgrade", "--install", &self.release(), &chart, "--wait", "--values=-"], values).await.map(drop)
            }
        }
    }
}

async fn edit(database: &Database) -> Result<()> {
    let mark = std::time::UNIX_EPOCH.elapsed()?.as_nanos().to_string();
    database.edit(json!({ "pxc": { "annotations": { "edit": mark } } })).await
}

async fn edit_has_landed(database: &Database) -> Result<()> {
    let resource = database.lab.get(&database.resource()).await?;
    let block = database.lab.engine.members();
    let mark = resource["spec"][block]["annotations"]["edit"].as_str().context("there was no edit")?;
    eventually("the edit to reach the StatefulSet", async || {
        let set = database.lab.get(&format!("statefulset/{}-{block}", database.name)).await?;
        ensure_eq!(set["spec"]["template"]["metadata"]["annotations"]["edit"], mark);
        Ok(())
    })
    .await
}

/// A refusal takes a pass over the cluster too, and far less time than a replacement.
async fn request_was_judged(database: &Database) -> Result<()> {
    let request = Request::named(database, "nobody");
    request.reaches("Failed", "is not one of").await?;
    request.delete().await
}

async fn crash(database: &Database) -> Result<()> {
    kill_servers(database, &members(database)).await
}

/// Not from the status, whose writer may be the controller that is down.
fn members(database: &Database) -> [String; 3] {
    [0, 1, 2].map(|ordinal| database.member(ordinal))
}
