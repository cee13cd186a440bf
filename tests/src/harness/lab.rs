//! A namespace to work in, and the cluster around it.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use futures::future::LocalBoxFuture;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::{Engine, eventually};

pub const SYSTEM: &str = "bulkhead-system";
pub const CONTROLLERS: [&str; 4] =
    ["bulkhead-pxc", "bulkhead-ps", "bulkhead-crash-recovery", "bulkhead-process-exclusion"];
pub const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];

const HANGING: Duration = Duration::from_secs(240);

#[derive(Clone)]
pub struct Lab {
    pub client: Client,
    pub namespace: String,
    pub engine: Engine,
}

/// Whether this is xtask's own cluster, whose nodes can be broken and whose addresses can be dialled.
pub fn is_local() -> bool {
    std::env::var_os("BULKHEAD_XTASK").is_some()
}

/// Runs a program that must succeed, and returns what it printed.
pub async fn run(program: &str, arguments: &[&str], input: &str) -> anyhow::Result<String> {
    let mut command = Command::new(program);
    command.args(arguments).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;
    child.stdin.take().context("no pipe")?.write_all(input.as_bytes()).await?;
    let output = timeout(HANGING, child.wait_with_output())
        .await
        .with_context(|| format!("{program} {} hangs", arguments.join(" ")))??;
    ensure!(
        output.status.success(),
        "{program} {}: {}",
        arguments.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs helm in the controllers' namespace.
pub async fn helm(arguments: &[&str], input: &str) -> anyhow::Result<String> {
    run("helm", &[&["--namespace", SYSTEM], arguments].concat(), input).await
}

impl Lab {
    pub async fn at(namespace: &str) -> anyhow::Result<Self> {
        Ok(Self { client: Client::try_default().await?, namespace: namespace.to_owned(), engine: Engine::default() })
    }

    /// A new namespace that admits only what passes the `restricted` Pod Security level.
    pub async fn new() -> anyhow::Result<Self> {
        let lab = Self::at(&format!("bulkhead-e2e-{:x}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis())).await?;
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        lab.apply(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": lab.namespace, "labels": labels } })).await?;
        Ok(lab)
    }

    /// Runs `body` in a namespace of its own, and leaves the cluster as it found it.
    pub async fn run<T>(
        name: &str,
        body: impl FnOnce(Self) -> LocalBoxFuture<'static, anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let lab = Self::new().await?;
        let outcome = body(lab.clone()).await;
        if is_local() {
            lab.fault(&["up"]).await?;
            lab.kubectl(&[&["uncordon"], &NODES[..]].concat()).await?;
        }
        if let Err(error) = &outcome {
            lab.save(name, error).await?;
        }
        lab.scale_controllers(&CONTROLLERS, 1).await?;
        lab.remove().await?;
        outcome
    }

    /// Returns once the pods have gone, so that they take no time from what runs next.
    pub async fn remove(&self) -> anyhow::Result<()> {
        self.kubectl(&["delete", "pxc,ps,statefulsets,pods", "--all", "--wait=false", "--now"]).await?;
        self.kubectl(&["delete", "namespace", &self.namespace, "--wait=false"]).await?;
        eventually("the pods to go", async || {
            ensure!(self.pods().await?.is_empty(), "there are pods in {}", self.namespace);
            Ok(())
        })
        .await
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> anyhow::Result<String> {
        run("kubectl", &[&["--namespace", &self.namespace], arguments].concat(), "").await
    }

    /// Returns once those pods have gone. kubectl's own wait can take a StatefulSet's next pod for the old one, and hang.
    pub async fn delete_pods(&self, arguments: &[&str]) -> anyhow::Result<()> {
        let before = self.pods().await?;
        let deleted = self.kubectl(&[&["delete", "pods", "--wait=false", "--output=name"], arguments].concat()).await?;
        let named = |pod: &&Pod| deleted.lines().any(|line| line == format!("pod/{}", pod.name_any()));
        let uids: Vec<_> = before.iter().filter(named).map(ResourceExt::uid).collect();
        ensure!(!uids.is_empty(), "no pod was deleted");
        eventually("the pods to go", async || {
            ensure!(self.pods().await?.iter().all(|pod| !uids.contains(&pod.uid())), "one is still there");
            Ok(())
        })
        .await
    }

    pub async fn apply(&self, object: &Value) -> anyhow::Result<()> {
        run("kubectl", &["--namespace", &self.namespace, "apply", "--filename=-"], &object.to_string()).await.map(drop)
    }

    pub async fn get(&self, what: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&["get", what, "--output=json"]).await?)?)
    }

    /// Changes whenever an object of these kinds is made, written or deleted.
    pub async fn versions(&self, kinds: &str) -> anyhow::Result<String> {
        self.kubectl(&["get", kinds, "--output=custom-columns=:.kind,:.metadata.name,:.metadata.resourceVersion"]).await
    }

    pub async fn pods(&self) -> anyhow::Result<Vec<Pod>> {
        Ok(self.api().list(&ListParams::default()).await?.items)
    }

    /// The messages of the Events with this reason, oldest first.
    pub async fn events(&self, reason: &str) -> anyhow::Result<Vec<String>> {
        let mut events =
            self.api::<Event>().list(&ListParams::default().fields(&format!("reason={reason}"))).await?.items;
        events.sort_by_key(|event| event.event_time.clone());
        Ok(events.into_iter().filter_map(|event| event.message).collect())
    }

    /// Runs `cargo xtask cluster` with these arguments.
    pub async fn fault(&self, arguments: &[&str]) -> anyhow::Result<()> {
        run(&std::env::var("BULKHEAD_XTASK")?, &[&["cluster"], arguments].concat(), "").await.map(drop)
    }

    pub async fn on_nodes(&self, fault: &str, nodes: &[&str]) -> anyhow::Result<()> {
        self.fault(&[&[fault], nodes].concat()).await
    }

    pub fn system(&self) -> Self {
        Self { namespace: SYSTEM.to_owned(), ..self.clone() }
    }

    pub async fn metrics(&self, controller: &str) -> anyhow::Result<String> {
        let selector = format!("--selector=app.kubernetes.io/instance={controller}");
        let pod = self.system().kubectl(&["get", "pods", &selector, "-o=jsonpath={.items[0].metadata.name}"]).await?;
        self.kubectl(&["get", "--raw", &format!("/api/v1/namespaces/{SYSTEM}/pods/{pod}:8080/proxy/metrics")]).await
    }

    /// Returns once exactly that many pods of each exist, all ready.
    pub async fn scale_controllers(&self, controllers: &[&str], replicas: usize) -> anyhow::Result<()> {
        let system = self.system();
        system.kubectl(&[&["scale", "deployment", &format!("--replicas={replicas}")], controllers].concat()).await?;
        for controller in controllers {
            let selector = ListParams::default().labels(&format!("app.kubernetes.io/instance={controller}"));
            eventually(controller, async || {
                let pods = system.api::<Pod>().list(&selector).await?.items;
                let ready = |pod: &Pod| {
                    pod.status
                        .iter()
                        .flat_map(|status| &status.conditions)
                        .flatten()
                        .any(|c| c.type_ == "Ready" && c.status == "True")
                };
                ensure!(
                    pods.len() == replicas && pods.iter().all(ready),
                    "it has {} pods, or some are not ready",
                    pods.len()
                );
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Returns once the controller's pods have gone.
    pub async fn uninstall(&self, controller: &str) -> anyhow::Result<()> {
        helm(&["uninstall", controller], "").await?;
        let selector = ListParams::default().labels(&format!("app.kubernetes.io/instance={controller}"));
        eventually("its pods to go", async || {
            ensure!(self.system().api::<Pod>().list(&selector).await?.items.is_empty(), "{controller} still has one");
            Ok(())
        })
        .await
    }

    /// Restarts the controllers on other nodes than these. Kubernetes takes minutes to replace a pod whose node is off.
    pub async fn move_controllers(&self, away_from: &[&str]) -> anyhow::Result<()> {
        self.kubectl(&[&["cordon"], away_from].concat()).await?;
        self.scale_controllers(&CONTROLLERS, 0).await?;
        self.scale_controllers(&CONTROLLERS, 1).await?;
        self.kubectl(&[&["uncordon"], away_from].concat()).await.map(drop)
    }

    /// Keeps objects, Events and logs, but no Secrets.
    async fn save(&self, name: &str, error: &anyhow::Error) -> anyhow::Result<()> {
        let directory = Path::new(&std::env::var("BULKHEAD_E2E_ARTIFACTS")?).join(name.replace("::", "-"));
        let _ = std::fs::remove_dir_all(&directory); // An earlier failure's files would mislead.
        std::fs::create_dir_all(&directory)?;
        std::fs::write(directory.join("error.txt"), format!("{error:?}\n"))?;
        let save = async |lab: &Self, file: String, arguments: &[&str]| {
            let mut text = lab.kubectl(arguments).await;
            if text.is_err() {
                text = lab.kubectl(arguments).await; // The first request to a restarted node meets a dead connection.
            }
            std::fs::write(directory.join(file), text.unwrap_or_else(|error| error.to_string()))
        };
        save(
            self,
            "objects.yaml".into(),
            &["get", "pxc,ps,memberreplacements,statefulsets,pods,pvc,pv,services,configmaps", "--output=yaml"],
        )
        .await?;
        save(self, "events.txt".into(), &["events"]).await?;
        for lab in [self, &self.system()] {
            for pod in lab.pods().await? {
                let pod = pod.name_any();
                save(lab, format!("{pod}.log"), &["logs", &pod, "--timestamps"]).await?;
                save(lab, format!("{pod}.previous.log"), &["logs", &pod, "--timestamps", "--previous"]).await?;
            }
        }
        Ok(())
    }
}
