//! What a controller reports of a cluster.
//!
//! It is stored as it stands in a PerconaXtraDBCluster, in upstream's shape, which health checks and scripts rely on.
//! So only fields that Percona's definition also has may be added. Reading never fails, and the schema constrains no
//! value, because stored statuses repeat condition types and hold statuses such as `enabled`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decode::{fitting_items, or_default};

/// The limit that Kubernetes sets on the messages of its own conditions.
const LONGEST_MESSAGE: usize = 32 << 10;

/// What Bulkhead last observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// One of initializing, ready, stopping, paused and error.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "String")]
    pub state: State,
    /// Where clients connect.
    #[serde(deserialize_with = "or_default")]
    pub host: String,
    /// How many members and proxies there should be.
    #[serde(deserialize_with = "or_default")]
    pub size: i32,
    /// How many members and proxies are ready.
    #[serde(deserialize_with = "or_default")]
    pub ready: i32,
    /// What is wrong, or what is being waited for.
    #[serde(deserialize_with = "fitting_items")]
    pub message: Vec<String>,
    /// The generation of the spec that this status describes.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The members.
    #[serde(deserialize_with = "or_default", rename = "pxc")]
    pub members: ComponentStatus,
    /// The proxies.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub haproxy: Option<ComponentStatus>,
    /// The state of the cluster, aspect by aspect.
    #[serde(deserialize_with = "fitting_items")]
    pub conditions: Vec<Condition>,
}

impl Status {
    /// The latest condition of this type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().rfind(|condition| condition.type_ == type_)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Nothing has been written, or nothing that we know.
    #[default]
    Unknown,
    Initializing,
    Ready,
    Stopping,
    Paused,
    Error,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ComponentStatus {
    /// The state of this component alone.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "String")]
    pub status: State,
    /// Why it is not ready.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The version that the server reports.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The image of the main container.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    /// The label selector of its pods.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label_selector_path: String,
    /// How many pods there should be.
    pub size: i32,
    /// How many pods are ready.
    pub ready: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, such as Ready.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, as one word for programs.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    /// When the status last changed.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
}

/// How long ago the last of these conditions changed.
pub fn stood_for(conditions: &[Condition], now: k8s_openapi::jiff::Timestamp) -> std::time::Duration {
    let since = conditions.iter().filter_map(|condition| condition.last_transition_time.as_ref()).max();
    since.and_then(|since| now.duration_since(since.0).try_into().ok()).unwrap_or_default()
}

/// Shortens a text to what a condition can hold.
pub fn fit_message(text: &str) -> String {
    match text.len() <= LONGEST_MESSAGE {
        true => text.to_owned(),
        false => format!("{}...", &text[..text.floor_char_boundary(LONGEST_MESSAGE - 3)]),
    }
}
