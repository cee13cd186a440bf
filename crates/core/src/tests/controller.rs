//! A controller whose resources say how their passes behave, and which keeps a log of what it was asked to do.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::bail;
use axum::{Router, http::Request};
use clap::{Args, Command, FromArgMatches};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, json};
use tokio::{sync::Notify, task::JoinHandle, time::sleep};

use super::{eventually, server::Server};
use crate::{Cache, Failure, Key, Kind, Next, Options, Reconciler, Runtime, Waker};

pub struct Controller {
    pub script: Script,
    pub pods: Cache<Pod>,
    pub waker: Waker,
    pub task: JoinHandle<anyhow::Result<()>>,
    health: Router,
    stop: Arc<Notify>,
}

#[derive(Clone, Default)]
pub struct Script {
    log: Arc<Mutex<Vec<String>>>,
    /// Ends a pass that blocks.
    pub unblock: Arc<Notify>,
}

pub fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("test.dev", "v1", kind))
}

pub fn cluster(behaviour: &str) -> Value {
    json!({"apiVersion": "test.dev/v1", "kind": "Cluster", "spec": behaviour})
}

pub fn pod(cluster: &str) -> Value {
    json!({"metadata": {"labels": {"cluster": cluster}, "managedFields": [{"manager": "kubelet"}]}})
}

impl Controller {
    pub fn start(server: &Server, name: &str) -> Self {
        Self::start_with(server, name, &[], |_| {})
    }

    pub fn start_with(server: &Server, name: &str, flags: &[&str], set_up: impl FnOnce(&Runtime)) -> Self {
        let flags = [&["test", "--pod-name", name, "--pod-namespace", "system"], flags].concat();
        let matches = Options::augment_args(Command::new("test")).get_matches_from(flags);
        let options = Options::from_arg_matches(&matches).unwrap();
        let stop = Arc::new(Notify::new());
        let runtime = Runtime::new("test", options, server.client(name), stop.clone().notified_owned());
        let pods = runtime.watch("cluster", |pod: &Pod| Key::from_label(pod, "cluster"));
        set_up(&runtime);
        let (script, waker, health) = (Script::default(), runtime.waker(), runtime.health_router());
        let task = tokio::spawn(runtime.run(Kind::required(resource("Cluster")), script.clone()));
        Self { script, pods, waker, task, health, stop }
    }

    pub async fn stop(&mut self) {
        self.stop.notify_one();
        (&mut self.task).await.unwrap().unwrap();
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let request = Request::get(path).body(Vec::new().into()).unwrap();
        let response = Client::new(self.health.clone(), "").send(request).await.unwrap();
        let status = response.status().as_u16();
        (status, String::from_utf8(response.into_body().collect_bytes().await.unwrap().into()).unwrap())
    }

    pub async fn answers(&self, path: &str, status: u16, line: &str) -> Duration {
        eventually(line, async || {
            let answer = self.get(path).await;
            answer.0 == status && answer.1.contains(line)
        })
        .await
    }
}

impl Script {
    pub fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    pub fn count(&self, entry: &str) -> usize {
        self.log().iter().filter(|logged| *logged == entry).count()
    }

    pub async fn reaches(&self, entry: &str, times: usize) -> Duration {
        eventually(entry, async || self.count(entry) >= times).await
    }

    fn note(&self, entry: String) {
        self.log.lock().unwrap().push(entry);
    }
}

impl Reconciler for Script {
    const DEADLINE: Duration = Duration::from_secs(1);

    async fn reconcile(&self, resource: Arc<DynamicObject>) -> anyhow::Result<Next> {
        let name = resource.name_any();
        self.note(format!("pass {name}"));
        match resource.data["spec"].as_str().unwrap() {
            "fail" => bail!("told to fail"),
            "conflict" => bail!(crate::ApiError::Conflict("it has changed".into())),
            "panic" => panic!("told to panic"),
            "hang" => pending().await,
            "block" => self.unblock.notified().await,
            "dawdle" => sleep(Duration::from_millis(100)).await,
            "poll" => return Ok(Next::after(Duration::from_millis(10))),
            _ => {}
        }
        self.note(format!("done {name}"));
        Ok(Next::IDLE)
    }

    fn is_urgent(&self, resource: &DynamicObject) -> bool {
        resource.data["spec"] == "urgent"
    }

    async fn report(&self, resource: &DynamicObject, failure: &Failure) -> anyhow::Result<()> {
        let how = match failure {
            Failure::Error(_) => "error",
            Failure::Panic => "panic",
            Failure::Deadline(_) => "deadline",
        };
        self.note(format!("report {} {how}", resource.name_any()));
        Ok(())
    }

    fn forget(&self, key: &Key) {
        self.note(format!("forget {}", key.name));
    }
}
