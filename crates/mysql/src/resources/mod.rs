//! The Kubernetes objects of a cluster, as pure functions of its validated spec. The resource owns them all.
//!
//! A change here that alters a pod template restarts every database when the controller is upgraded. The snapshots
//! are there to make such a change deliberate.

mod budget;
mod init;
mod pod;
mod probes;
mod scheduling;
mod security;
mod service;
mod spare;
mod stateful_set;
#[cfg(test)]
mod tests;
mod volumes;

use bulkhead_api::{Cluster, Labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

pub use self::budget::disruption_budgets;
pub use self::service::services;
pub use self::spare::{AVOIDS_ANNOTATION, keep_off, spare_stateful_set};
pub use self::stateful_set::{
    TEMPLATE_HASH_ANNOTATION, is_in_force, members_stateful_set, proxy_stateful_set, template_annotation,
};

/// A port's name and number.
type Port = (&'static str, i32);

const MYSQL: Port = ("mysql", 3306);
const MYSQL_REPLICAS: Port = ("mysql-replicas", 3307);
const MYSQL_ADMIN: Port = ("mysql-admin", 33062);
const MYSQLX: Port = ("mysqlx", 33060);
const MYSQL_GR: Port = ("mysql-gr", 33061);
const PROXY_PROTOCOL: Port = ("proxy-protocol", 3309);
const STATS: Port = ("stats", 8404);

fn owned(cluster: &Cluster, name: String, labels: Labels) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        namespace: Some(cluster.names.namespace().to_owned()),
        labels: Some(cluster.labels.clone().into_iter().chain(labels).collect()),
        annotations: unless_empty(cluster.annotations.clone()),
        owner_references: Some(vec![cluster.owner.clone()]),
        ..Default::default()
    }
}

fn matching(labels: Labels) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

/// The API server drops empty lists and maps, so an object that had them would never equal the stored one.
fn unless_empty<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

pub fn has_labels(object: &impl kube::Resource, labels: &bulkhead_api::Labels) -> bool {
    labels.iter().all(|(key, value)| kube::ResourceExt::labels(object).get(key) == Some(value))
}
