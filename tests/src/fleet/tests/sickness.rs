//! Sick clusters beside healthy ones.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::ensure_eq;
use crate::fleet::ailment::Ailment;
use crate::fleet::controller::Release;
use crate::fleet::rig::Rig;
use crate::harness::{eventually, run};

pub async fn each_sick_cluster_names_its_cause_and_holds_up_no_other(rig: Rig) -> Result<()> {
    rig.add_namespace("ward").await?;
    let owner = Release::install("pxc", "ward", &[]).await?.start(&["--watch-namespaces=ward"])?;
    let _recovery = Release::install("crash-recovery", "ward", &[]).await?.start(&["--watch-namespaces=ward"])?;
    let mut sick = Vec::new();
    for ailment in Ailment::ALL {
        sick.push((rig.create("ward", &ailment.name(), ailment.changes()).await?, ailment));
    }
    let healthy = rig.create("ward", "healthy", json!({})).await?;
    let flapping = rig.create("ward", "flapping", json!({})).await?;
    futures::try_join!(healthy.ready(), flapping.ready())?;

    let mut editor = JoinSet::new();
    editor.spawn(flapping.clone().flap());
    healthy.takes_an_edit().await?;
    healthy.crash().await?;
    healthy.recovered().await?;
    healthy.ready().await?;
    ensure!(editor.try_join_next().is_none(), "the edits of the flapping cluster failed");
    editor.shutdown().await;
    flapping.takes_an_edit().await?;
    for (cluster, ailment) in &sick {
        cluster.names(*ailment).await?;
    }

    // Long enough for a look at each stuck cluster, and for every agent to be tried again.
    rig.quiet().await?;
    let panics = async || owner.metric("bulkhead_reconciles_total", "panic").await;
    let (writes, panicked) = (rig.write_counts().await?, panics().await?);
    sleep(Duration::from_secs(31)).await;
    let more = &rig.write_counts().await? - &writes;
    ensure!(more.is_empty(), "stuck clusters caused writes: {more:#?}");
    // It has been failing for longer than another cluster's deadline, so its retries are far apart by now.
    ensure!(panicked > 1.0 && panics().await? <= panicked + 2.0, "the cluster that panics is not backing off");

    for (cluster, ailment) in &sick {
        if let Some(cure) = ailment.cure() {
            cluster.patch(cure).await?;
        }
    }
    for (cluster, ailment) in &sick {
        match ailment.cure() {
            Some(_) => cluster.ready().await?,
            None => cluster.takes_an_edit().await.and(cluster.names(*ailment).await)?,
        }
    }
    Ok(())
}

pub async fn a_cluster_that_needs_an_absent_kind_gets_everything_else(rig: Rig) -> Result<()> {
    let kubectl = async |arguments: &[&str]| run("kubectl", &[&["--namespace=needs"], arguments].concat(), "").await;
    rig.add_namespace("needs").await?;
    let _owner = Release::install("pxc", "needs", &[]).await?.start(&["--watch-namespaces=needs"])?;

    let schedule = json!([{ "name": "daily", "schedule": "0 0 * * *", "storageName": "s3" }]);
    let scheduled = rig.create("needs", "scheduled", json!({ "spec": { "backup": { "schedule": schedule } } })).await?;
    scheduled.ready().await?;
    let conditions = scheduled.status().await?["conditions"].to_string();
    ensure!(conditions.contains("PerconaXtraDBClusterBackup"), "{conditions}");

    let issued = rig.create("needs", "issued", Ailment::NoCertManager.changes()).await?;
    issued.names(Ailment::NoCertManager).await?;
    kubectl(&["get", "statefulset/issued-pxc", "service/issued-haproxy", "secret/issued-secrets"]).await?;
    ensure_eq!(kubectl(&["get", "secret", "issued-ssl", "issued-ssl-internal", "--ignore-not-found"]).await?, "");

    let version =
        json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object" } } });
    let names = json!({ "kind": "Certificate", "plural": "certificates" });
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": "certificates.cert-manager.io" },
        "spec": { "group": "cert-manager.io", "scope": "Namespaced", "names": names, "versions": [version] },
    });
    run("kubectl", &["create", "--filename=-"], &definition.to_string()).await?;
    let noticed = eventually("the kind to be noticed", async || {
        let message = issued.status().await?["message"].to_string();
        ensure!(message.contains("issued-ssl") && !message.contains("not installed"), "{message}");
        Ok(())
    })
    .await;
    kubectl(&["delete", "crd", "certificates.cert-manager.io"]).await?;
    noticed?;

    let keys = ["--from-literal=ca.crt=ca", "--from-literal=tls.crt=certificate", "--from-literal=tls.key=key"];
    kubectl(&[&["create", "secret", "generic", "issued-ssl"], &keys[..]].concat()).await?;
    issued.ready().await
}
