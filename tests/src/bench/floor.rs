//! What no operator could beat: the return of trivial pods in the same shape, plus the bare engine's own time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::{Figure, Samples};
use crate::harness::{Engine, Lab, NODES, eventually};

/// Those that have a floor.
pub const FIGURES: [Figure; 4] =
    [Figure::Created, Figure::PowerCutFirstWrite, Figure::PodsDeletedFirstWrite, Figure::FailoverGap];
const TRIVIAL_IMAGE: &str = "bulkhead.local/busybox:1";
const PORT: u16 = 8080;

pub async fn measure(lab: Lab, runs: usize) -> Result<Samples> {
    let engine = bare_engine(&lab, runs).await?;
    let service = json!({ "selector": { "app": "proxy" }, "ports": [{ "port": PORT }] });
    lab.apply(&json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "proxy" }, "spec": service }))
        .await?;
    let address =
        lab.api::<Service>().get("proxy").await?.spec.and_then(|spec| spec.cluster_ip).context("no address")?;
    let server = format!("trap exit TERM; httpd -p {PORT} -h /; sleep 86400 & wait");

    let start = Instant::now();
    lab.apply(&stateful_set("member", 3, TRIVIAL_IMAGE, &server, true)).await?;
    lab.apply(&stateful_set("proxy", 2, TRIVIAL_IMAGE, &server, false)).await?;
    let created = answering(&lab, &address).await? - start;

    let mut floors = Samples::new();
    for [creation, recovery, restart, stall] in engine {
        sleep(Duration::from_secs(3)).await;
        lab.on_nodes("power-off", &NODES).await?;
        sleep(Duration::from_secs(1)).await;
        let start = Instant::now();
        lab.on_nodes("power-on", &NODES).await?;
        floors.push((Figure::PowerCutFirstWrite, answering(&lab, &address).await? - start + recovery));

        sleep(Duration::from_secs(3)).await;
        let start = Instant::now();
        lab.delete_pods(&["--all"]).await?;
        floors.push((Figure::PodsDeletedFirstWrite, answering(&lab, &address).await? - start + restart));
        floors.extend([(Figure::Created, created + creation), (Figure::FailoverGap, stall)]);
    }

    Ok(floors)
}

/// Returns when all five pods, and the Service, first took a connection.
async fn answering(lab: &Lab, service: &str) -> Result<Instant> {
    let connect = async |address: String| {
        anyhow::Ok(timeout(Duration::from_millis(100), TcpStream::connect((address, PORT))).await??)
    };
    eventually("the trivial pods", async || {
        let addresses: Vec<_> = lab.pods().await?.into_iter().filter_map(|pod| pod.status?.pod_ip).collect();
        ensure!(addresses.len() == 5, "only {} have an address", addresses.len());
        try_join_all(addresses.into_iter().chain([service.to_owned()]).map(connect)).await?;
        Ok(Instant::now())
    })
    .await
}

/// For each run, the time to a first write: from nothing, after a kill, after an orderly stop, and after a member froze.
async fn bare_engine(lab: &Lab, runs: usize) -> Result<Vec<[Duration; 4]>> {
    let script = match lab.engine {
        Engine::Galera => include_str!("bare-galera.sh"),
        Engine::Mysql => include_str!("bare-group.sh"),
    };
    lab.apply(&stateful_set("engine", 1, &lab.engine.image()?, "trap exit TERM; sleep 86400 & wait", true)).await?;
    eventually("the engine's pod", async || lab.kubectl(&["exec", "engine-0", "--", "true"]).await).await?;
    let mut times = Vec::new();
    for _ in 0..runs {
        let printed = lab.kubectl(&["exec", "engine-0", "--", "bash", "-c", script]).await?;
        let microseconds: Vec<_> =
            printed.lines().map(|line| line.parse().map(Duration::from_micros)).collect::<Result<_, _>>()?;
        times.push(microseconds.try_into().ok().context("the script did not print four times")?);
    }
    lab.kubectl(&["delete", "statefulset", "engine", "--cascade=foreground"]).await?;
    Ok(times)
}

fn stateful_set(name: &str, replicas: u32, image: &str, script: &str, with_volume: bool) -> Value {
    let container = |name, script: &str| {
        let restricted = json!({ "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } });
        let mounts: &[_] = if with_volume { &[json!({ "name": "data", "mountPath": "/data" })] } else { &[] };
        json!({ "name": name, "image": image, "command": ["sh", "-c", script], "securityContext": restricted, "volumeMounts": mounts })
    };
    let mut main = container("main", script);
    main["readinessProbe"] = json!({ "tcpSocket": { "port": PORT }, "periodSeconds": 1 });
    let claim = json!({ "metadata": { "name": "data" }, "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "2Gi" } } } });
    let labels = json!({ "app": name });
    let apart = json!([{ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": labels } }]);
    let pod = json!({
        "securityContext": { "runAsNonRoot": true, "runAsUser": 1001, "fsGroup": 1001, "seccompProfile": { "type": "RuntimeDefault" } },
        "automountServiceAccountToken": false,
        "affinity": { "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": apart } },
        "initContainers": [container("init", "true")],
        "containers": [main],
    });
    let spec = json!({
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "selector": { "matchLabels": labels },
        "template": { "metadata": { "labels": labels }, "spec": pod },
        "volumeClaimTemplates": if with_volume { vec![claim] } else { vec![] },
    });
    json!({ "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": { "name": name }, "spec": spec })
}
