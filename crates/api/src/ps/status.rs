//! The status, in upstream's shape.
//!
//! That has no list of messages and no generation, so both travel in the conditions: the message of `Ready` has a line
//! for each thing that is wrong or awaited.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decode::{fitting_items, or_default};
use crate::status::{self, State, fit_message};

const READY: &str = "Ready";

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
    /// The members.
    #[serde(deserialize_with = "or_default")]
    pub mysql: ComponentStatus,
    /// The proxies.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub haproxy: Option<ComponentStatus>,
    /// The state of the cluster, aspect by aspect. The message of Ready has a line for each thing that is wrong or
    /// awaited.
    #[serde(deserialize_with = "fitting_items")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ComponentStatus {
    /// The state of this component alone.
    #[serde(deserialize_with = "or_default")]
    #[schemars(with = "String")]
    pub state: State,
    /// The version that the server reports.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// How many pods there should be.
    pub size: i32,
    /// How many pods are ready.
    pub ready: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// The generation of the spec that this condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(flatten)]
    pub finding: status::Condition,
}

impl From<status::Status> for Status {
    fn from(found: status::Status) -> Self {
        let component = |found: status::ComponentStatus| ComponentStatus {
            state: found.status,
            version: found.version,
            size: found.size,
            ready: found.ready,
        };
        let condition = |mut finding: status::Condition| {
            if finding.type_ == READY {
                finding.message = fit_message(&found.message.join("\n"));
            }
            Condition { observed_generation: found.observed_generation, finding }
        };
        Self {
            state: found.state,
            host: found.host,
            mysql: component(found.members),
            haproxy: found.haproxy.map(component),
            conditions: found.conditions.into_iter().map(condition).collect(),
        }
    }
}

/// Gives what the next status builds on: the states, the sizes, the messages and the conditions.
impl From<Status> for status::Status {
    fn from(stored: Status) -> Self {
        let component = |stored: ComponentStatus| status::ComponentStatus {
            status: stored.state,
            version: stored.version,
            size: stored.size,
            ready: stored.ready,
            ..Default::default()
        };
        let ready = stored.conditions.iter().rfind(|condition| condition.finding.type_ == READY);
        Self {
            message: ready.iter().flat_map(|ready| ready.finding.message.lines()).map(String::from).collect(),
            state: stored.state,
            host: stored.host,
            observed_generation: stored.conditions.iter().filter_map(|condition| condition.observed_generation).min(),
            members: component(stored.mysql),
            haproxy: stored.haproxy.map(component),
            conditions: stored.conditions.into_iter().map(|condition| condition.finding).collect(),
            ..Default::default()
        }
    }
}
