//! Installing where Percona's operator has been. Its objects are rebuilt here from their documented shapes.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::ensure_eq;
use crate::harness::{Database, Lab, Load, SYSTEM, eventually, example, run, throughout};

const KINDS: &str = "pxc,statefulsets,services,poddisruptionbudgets,configmaps,secrets";

pub async fn another_operators_cluster_is_left_alone(lab: Lab) -> Result<()> {
    lab.scale_controllers(&["bulkhead-pxc"], 0).await?;
    let before = leave_a_cluster(&lab, "v1").await?;
    lab.scale_controllers(&["bulkhead-pxc"], 1).await?;
    ensure_left_alone(&lab, &before).await
}

pub async fn bulkhead_runs_on_perconas_definition(lab: Lab) -> Result<()> {
    let helm = async |arguments: &[&str]| run("helm", &[&["--namespace", SYSTEM], arguments].concat(), "").await;
    let values = helm(&["get", "values", "bulkhead-pxc", "--output=json"]).await?;
    let outcome = async {
        lab.uninstall("bulkhead-pxc").await?;
        run("kubectl", &["replace", "--filename=-"], &perconas_definition().to_string()).await?; // Ours outlived the release.
        let before =
            eventually("the old version to be served", async || leave_a_cluster(&lab, "v1-11-0").await).await?;
        let definition = lab.versions("crd").await?;

        let namespaces = format!("--set=watchNamespaces={{{}}}", lab.namespace);
        helm(&["install", "bulkhead-pxc", "deploy/charts/pxc", "--wait", "--set=crds.install=false", &namespaces])
            .await?;
        ensure_eq!(lab.versions("crd").await?, definition);
        ensure_left_alone(&lab, &before).await?;

        // That definition checks nothing and prunes the status, and a new cluster settles on it all the same.
        let database = Database::create(&lab, json!({})).await?;
        database.verify(&Load::start(&database).await?.stop()).await?;
        let settled = lab.versions("pxc").await?;
        throughout(3, "no writes", async || {
            ensure_eq!(lab.versions("pxc").await?, settled);
            Ok(())
        })
        .await?;
        database.edit(json!({ "pxc": { "size": "many" } })).await?;
        database.says(&["spec.pxc.size"]).await.map(drop)
    }
    .await;
    let restore = ["upgrade", "--install", "bulkhead-pxc", "deploy/charts/pxc", "--namespace", SYSTEM];
    run("helm", &[&restore[..], &["--take-ownership", "--force-conflicts", "--wait", "--values=-"]].concat(), &values)
        .await?;
    outcome
}

/// Returns the versions of what the namespace then holds.
async fn leave_a_cluster(lab: &Lab, version: &str) -> Result<String> {
    let changes =
        json!({ "apiVersion": format!("pxc.percona.com/{version}"), "metadata": { "name": "old", "finalizers": [] } });
    lab.apply(&example(changes)?).await?;
    let condition =
        |type_, status| json!({ "type": type_, "status": status, "lastTransitionTime": "2025-01-01T00:00:00Z" });
    let history = [
        condition("initializing", "True"),
        condition("ready", "True"),
        condition("tls", "enabled"),
        condition("ready", "True"),
    ];
    let status = json!({ "status": { "state": "ready", "conditions": history } }).to_string();
    lab.kubectl(&["patch", "pxc", "old", "--subresource=status", "--type=merge", "--patch", &status]).await?;

    let labels = json!({
        "app.kubernetes.io/name": "percona-xtradb-cluster",
        "app.kubernetes.io/part-of": "percona-xtradb-cluster",
        "app.kubernetes.io/managed-by": "percona-xtradb-cluster-operator",
        "app.kubernetes.io/instance": "old",
        "app.kubernetes.io/component": "pxc",
    });
    let template =
        json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "pxc", "image": "pxc" }] } });
    let spec =
        json!({ "replicas": 0, "serviceName": "old-pxc", "selector": { "matchLabels": labels }, "template": template });
    lab.apply(&json!({ "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": { "name": "old-pxc", "labels": labels }, "spec": spec })).await?;
    lab.kubectl(&["wait", "--for=jsonpath={.status.observedGeneration}=1", "statefulset/old-pxc"]).await?;
    lab.versions(KINDS).await
}

async fn ensure_left_alone(lab: &Lab, before: &str) -> Result<()> {
    let explained = async || {
        let events = lab.events("ManagedElsewhere").await?;
        ensure!(matches!(&events[..], [only] if only.contains("old-pxc")), "the Events are {events:?}");
        Ok(())
    };
    eventually("an Event", explained).await?;
    lab.scale_controllers(&["bulkhead-pxc"], 0).await?;
    lab.scale_controllers(&["bulkhead-pxc"], 1).await?;
    throughout(4, "no other write", async || {
        ensure_eq!(lab.versions(KINDS).await?, before);
        explained().await
    })
    .await
}

fn perconas_definition() -> Value {
    let typed = |type_: &str, fields: &[&str]| {
        fields.iter().map(|field| (field.to_string(), json!({ "type": type_ }))).collect::<Vec<_>>()
    };
    let object = |fields: Vec<Vec<(String, Value)>>| json!({ "type": "object", "properties": fields.concat().into_iter().collect::<Value>() });
    let list = |items: Value| json!({ "type": "array", "items": items });
    let component = object(vec![
        typed("string", &["status", "message", "version", "image", "labelSelectorPath"]),
        typed("integer", &["size", "ready"]),
    ]);
    let condition = object(vec![typed("string", &["type", "status", "reason", "message", "lastTransitionTime"])]);
    let nested = [
        ("pxc", component.clone()),
        ("haproxy", component),
        ("conditions", list(condition)),
        ("message", list(json!({ "type": "string" }))),
    ];
    let status = object(vec![
        typed("string", &["state", "host"]),
        typed("integer", &["size", "ready", "observedGeneration"]),
        nested.map(|(name, schema)| (name.to_owned(), schema)).into(),
    ]);
    let schema =
        json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": { "status": status } });
    let version = |name: &str, served: bool| json!({ "name": name, "served": served, "storage": name == "v1", "schema": { "openAPIV3Schema": schema }, "subresources": { "status": {} } });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "perconaxtradbclusters.pxc.percona.com" },
        "spec": {
            "group": "pxc.percona.com",
            "scope": "Namespaced",
            "names": { "kind": "PerconaXtraDBCluster", "plural": "perconaxtradbclusters", "shortNames": ["pxc", "pxcs"] },
            "versions": [version("v1-9-0", false), version("v1-10-0", true), version("v1-11-0", true), version("v1", true)],
        },
    })
}
