//! The metrics that every controller has. No label names a healthy cluster, so they do not grow with the fleet.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use crate::Key;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub(crate) struct Metrics {
    registry: Arc<Mutex<Registry>>,
    passes: Family<Labels, Counter>,
    pass_seconds: Family<Labels, Histogram>,
    watch_up: Family<Labels, Gauge>,
    undecodable: Family<Labels, Counter>,
    pub leader: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let this = Self {
            registry: Arc::new(Mutex::new(Registry::with_prefix("bulkhead"))),
            passes: Family::default(),
            pass_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 16))),
            watch_up: Family::default(),
            undecodable: Family::default(),
            leader: Gauge::default(),
        };
        this.register("reconciles", "Passes over a resource, by outcome", this.passes.clone());
        this.register("reconcile_duration_seconds", "How long passes take", this.pass_seconds.clone());
        this.register("watch_up", "Whether a kind is served and being watched", this.watch_up.clone());
        this.register("undecodable_objects", "Objects received that could not be decoded", this.undecodable.clone());
        this.register("leader", "Whether this replica is the one that acts", this.leader.clone());
        this
    }

    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry.lock().unwrap().register(name, help, metric);
    }

    pub fn record_pass(&self, kind: &str, outcome: &str, took: Duration) {
        self.passes.get_or_create(&vec![("kind", kind.into()), ("outcome", outcome.into())]).inc();
        self.pass_seconds.get_or_create(&vec![("kind", kind.into())]).observe(took.as_secs_f64());
    }

    pub fn watch_up(&self, kind: &str, namespace: Option<&str>) -> Gauge {
        // Not `namespace`, which Prometheus gives to the controller's own.
        let labels = vec![("kind", kind.into()), ("watched_namespace", namespace.unwrap_or_default().into())];
        self.watch_up.get_or_create(&labels).clone()
    }

    pub fn undecodable(&self, kind: &str) -> Counter {
        self.undecodable.get_or_create(&vec![("kind", kind.into())]).clone()
    }

    pub fn encode(&self) -> String {
        let mut body = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut body, &self.registry.lock().unwrap());
        body
    }
}

/// A gauge that is 1 for each cluster in some trouble. The others have no series, so a healthy fleet costs none.
#[derive(Clone, Default)]
pub struct Flags(pub(crate) Family<[(&'static str, String); 2], Gauge>);

impl Flags {
    /// Adds or removes the series of `cluster`.
    pub fn set(&self, cluster: &Key, raised: bool) {
        let labels = [("cluster_namespace", cluster.namespace.clone()), ("cluster", cluster.name.clone())];
        if raised {
            self.0.get_or_create(&labels).set(1);
        } else {
            self.0.remove(&labels);
        }
    }
}
