//! The life of a controller's process: connect, watch, lead, stop.

use std::{
    fmt::Debug,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, bail};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    api::{ApiResource, DynamicObject},
    core::{DeserializeGuard, DynamicResourceScope},
};
use prometheus_client::registry::Metric;
use rustix::process::{Rlimit, getrlimit, setrlimit};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::sleep,
};
use tracing::{Instrument, info, info_span, warn};

use crate::{
    Applier, Cache, Events, Key, Kind, Options, Reconciler, Waker, client,
    digest::random,
    health::{Health, LeaseState, WatchPurpose},
    lease::Candidate,
    metrics::Metrics,
    routine::Routine,
    runner::Runner,
    term::Term,
    watch::Watch,
};

/// How long the passes under way get after SIGTERM. They can all be resumed, and the standby is waiting.
const GRACE: Duration = Duration::from_millis(500);

/// A controller's connection to Kubernetes, and everything that runs around its [`Reconciler`].
pub struct Runtime {
    name: String,
    identity: String,
    options: Options,
    client: Client,
    events: Events,
    waker: Waker,
    health: Health,
    metrics: Metrics,
    stop: Shared<BoxFuture<'static, ()>>,
    /// Watches and the health server. None of them ever ends.
    background: Mutex<JoinSet<()>>,
    runners: Mutex<Vec<Box<Serve>>>,
}

type Serve = dyn Fn(Term) -> BoxFuture<'static, ()> + Send + Sync;

impl Runtime {
    /// Sets up TLS, logs, signals, the client and the health endpoints. It makes no request, so it succeeds with the
    /// API server down.
    ///
    /// `name`, such as `bulkhead-pxc`, is the field manager, the source of Events and the default name of the Lease.
    pub async fn start(name: &str, options: Options) -> anyhow::Result<Self> {
        // An error means that a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        options.log_format.install();
        raise_open_files_limit();
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let stop = async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };

        let config = Config::infer().await.context("finding the Kubernetes API server")?;
        let client = client::connect(config).context("setting up the Kubernetes client")?;

        let addresses = options.health_address.as_slice();
        let listener = TcpListener::bind(addresses).await.with_context(|| format!("listening on {addresses:?}"))?;
        info!(controller = name, version = env!("CARGO_PKG_VERSION"), health = %listener.local_addr()?, "starting");
        let runtime = Self::new(name, options, client, stop);
        runtime.spawn(axum::serve(listener, runtime.health_router()).into_future().map(drop));
        Ok(runtime)
    }

    pub(crate) fn new(
        name: &str,
        options: Options,
        client: Client,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let identity = options.pod_name.clone().unwrap_or_else(|| format!("{name}-{:016x}", random()));
        let metrics = Metrics::new();
        Self {
            name: name.into(),
            events: Events::new(client.clone(), name, &identity),
            identity,
            options,
            client,
            waker: Waker::default(),
            health: Health::new(metrics.clone()),
            metrics,
            stop: stop.boxed().shared(),
            background: Mutex::default(),
            runners: Mutex::default(),
        }
    }

    /// The client. It has no deadlines of its own: wrap each request in [`call`](crate::call()).
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Applies objects in this controller's name.
    pub fn applier(&self) -> Applier {
        Applier::new(self.client(), &self.name)
    }

    /// Publishes Events in this controller's name.
    pub fn events(&self) -> Events {
        self.events.clone()
    }

    /// Asks for passes on behalf of something that no watch sees.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Adds a metric to `/metrics`, as `bulkhead_<name>`.
    pub fn register_metric(&self, name: &str, help: &str, metric: impl Metric) {
        self.metrics.register(name, help, metric);
    }

    /// Adds a gauge with a series for each cluster that it is raised for.
    pub fn register_flags(&self, name: &str, help: &str) -> crate::Flags {
        let flags = crate::Flags::default();
        self.metrics.register(name, help, flags.0.clone());
        flags
    }

    /// Caches the objects of a built-in kind that match the label `selector`. Every change to one wakes the resource
    /// that `owner_of` names, and no pass runs in a namespace before its objects have been listed.
    pub fn watch<K>(&self, selector: &str, owner_of: impl Fn(&K) -> Option<Key> + Send + Sync + 'static) -> Cache<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let api = |namespace: Option<&str>| match namespace {
            Some(namespace) => Api::namespaced(self.client(), namespace),
            None => Api::all(self.client()),
        };
        let cache = Cache::new(self.waker(), owner_of);
        self.fill(&cache, &Kind::required(ApiResource::erase::<K>(&())), api, selector, Role::Secondary);
        cache
    }

    /// Like [`watch`](Self::watch), for a kind that may come and go. See [`Cache::is_served`].
    pub fn watch_kind(
        &self,
        kind: Kind,
        selector: &str,
        owner_of: impl Fn(&DynamicObject) -> Option<Key> + Send + Sync + 'static,
    ) -> Cache<DynamicObject> {
        let cache = Cache::new(self.waker(), owner_of);
        self.fill(&cache, &kind, |namespace| self.dynamic_api(&kind, namespace), selector, Role::Secondary);
        cache
    }

    /// Has [`run`](Self::run) reconcile a further kind, under the same Lease.
    pub fn also_run(&self, kind: Kind, reconciler: impl Reconciler) {
        let resources = Cache::new(self.waker(), |resource| Some(Key::of(resource)));
        let selector = self.options.watch_selector.as_deref().unwrap_or_default();
        self.fill(&resources, &kind, |namespace| self.dynamic_api(&kind, namespace), selector, Role::Primary);
        let (waker, health, metrics) = (self.waker(), self.health.clone(), self.metrics.clone());
        let (routine, fault_injection) = (Routine::new(), self.options.fault_injection);
        let runner = Arc::new(Runner {
            kind: kind.name(),
            reconciler,
            resources,
            waker,
            health,
            metrics,
            routine,
            fault_injection,
        });
        self.runners.lock().unwrap().push(Box::new(move |term| runner.clone().serve(term).boxed()));
    }

    /// Reconciles the resources of `kind` whenever this replica leads, until SIGTERM or SIGINT.
    pub async fn run(self, kind: Kind, reconciler: impl Reconciler) -> anyhow::Result<()> {
        self.also_run(kind, reconciler);
        let runners = std::mem::take(&mut *self.runners.lock().unwrap());
        let mut background = std::mem::take(&mut *self.background.lock().unwrap());

        let namespace = self.options.pod_namespace.as_deref().unwrap_or(self.client.default_namespace());
        let lease_name = self.options.lease_name.clone().unwrap_or_else(|| self.name.clone());
        let leases = Api::namespaced(self.client(), namespace);
        let mut candidate = Candidate::new(leases, lease_name, self.identity.clone(), self.health.clone());
        tokio::select! {
            () = self.take_turns(&mut candidate, &runners) => {}
            // A cache that has stopped following would mislead every pass, so the process must not outlive it.
            Some(ended) = background.join_next() => bail!("a watch or the health server ended: {ended:?}"),
        }
        self.health.report_lease(LeaseState::Stopping);
        candidate.release().await;
        Ok(())
    }

    /// Stands by and leads in turn. Returns after the signal to stop, once no pass is running.
    async fn take_turns(&self, candidate: &mut Candidate, runners: &[Box<Serve>]) {
        loop {
            let term = tokio::select! {
                biased;
                () = self.stop.clone() => return,
                term = candidate.campaign() => term,
            };
            self.metrics.leader.set(1);
            let mut serving = pin!(join_all(runners.iter().map(|serve| serve(term.clone()))).fuse());
            let stopping = async {
                self.stop.clone().await;
                term.drain();
                sleep(GRACE).await;
            };
            let drained = tokio::select! {
                biased;
                () = candidate.hold(&term) => {
                    warn!("no longer leading");
                    false
                }
                () = stopping => false,
                _ = &mut serving => true,
            };
            term.end();
            if !drained {
                serving.await;
            }
            self.metrics.leader.set(0);
        }
    }

    pub(crate) fn health_router(&self) -> axum::Router {
        self.health.clone().router()
    }

    fn fill<K>(
        &self,
        cache: &Cache<K>,
        kind: &Kind,
        api: impl Fn(Option<&str>) -> Api<DeserializeGuard<K>>,
        selector: &str,
        role: Role,
    ) where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        for namespace in self.options.scopes() {
            let watch = Watch {
                api: api(namespace.as_deref()),
                selector: (!selector.is_empty()).then(|| selector.to_owned()),
                cache: cache.clone(),
                undecodable: self.metrics.undecodable(&kind.name()),
                reporter: self.health.add_watch(WatchPurpose {
                    kind: kind.name(),
                    namespace: namespace.clone(),
                    required: kind.required,
                    read_by_passes: role == Role::Secondary,
                }),
                namespace,
            };
            self.spawn(watch.run().instrument(info_span!("watch", kind = kind.name())));
        }
    }

    fn dynamic_api<K>(&self, kind: &Kind, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &kind.resource),
            None => Api::all_with(self.client(), &kind.resource),
        }
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.background.lock().unwrap().spawn(task);
    }
}

/// Each agent takes a connection, and some container runtimes start processes with a soft limit of 1,024.
fn raise_open_files_limit() {
    let files = rustix::process::Resource::Nofile;
    let limit = getrlimit(files);
    if let Err(error) = setrlimit(files, Rlimit { current: limit.maximum, ..limit }) {
        warn!(%error, limit = limit.current, "could not raise the limit on open files");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The resources that are reconciled.
    Primary,
    /// What passes over them read.
    Secondary,
}
