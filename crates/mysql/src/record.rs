//! The one thing that a cluster's controllers agree on.
//!
//! It is a ConfigMap, so that no chart has to own its kind, with no owner, so that it lives as long as the volumes. It
//! changes only from the version that was read.

use anyhow::{Context, ensure};
use bulkhead_api::Names;
use bulkhead_core::call;
use bulkhead_protocol::pod::MEMBERSHIP_KEY;
use bulkhead_protocol::{Id, Membership, VERSION};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use serde::{Deserialize, Serialize};

use crate::replacement::Replacement;

const NOTES_KEY: &str = "notes.json";

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub membership: Membership,
    pub notes: Notes,
    stored: ConfigMap,
}

/// The part that only controllers read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    /// The UID of the resource that last used the record.
    pub resource: String,
    /// The ConfigMap's own UID, when the cluster last had its quorum here. A restored copy has another.
    home: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    /// The one operation under way. It never expires, and crash recovery pays it no heed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
    /// Why the last order went where it did, so that its Event survives the controller that gave it.
    pub choice: String,
    /// What a newer release noted, which has to survive a rollback.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
}

/// A time without quorum, as the crash-recovery controller noted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    pub id: Id,
    pub since_ms: i64,
    /// A member was seen that had not stopped in order.
    pub crash: bool,
}

impl Record {
    pub fn new(membership: Membership, resource_uid: &str) -> Self {
        Self {
            membership,
            notes: Notes { resource: resource_uid.into(), ..Default::default() },
            stored: ConfigMap::default(),
        }
    }

    pub fn parse(stored: &ConfigMap) -> anyhow::Result<Self> {
        let text = |key| stored.data.as_ref().and_then(|data| data.get(key)).map_or("", String::as_str);
        let read = || {
            let membership: Membership = serde_json::from_str(text(MEMBERSHIP_KEY)).context(MEMBERSHIP_KEY)?;
            ensure!(membership.version == VERSION, "a newer Bulkhead wrote it");
            Ok(Self {
                membership,
                notes: serde_json::from_str(text(NOTES_KEY)).context(NOTES_KEY)?,
                stored: stored.clone(),
            })
        };
        read().with_context(|| {
            format!("cannot read the ConfigMap {}", stored.metadata.name.as_deref().unwrap_or_default())
        })
    }

    pub fn uid(&self) -> &str {
        self.stored.metadata.uid.as_deref().unwrap_or_default()
    }

    /// The replacement under way. One in a copy of the record is not this cluster's.
    pub fn replacement(&self) -> Option<&Replacement> {
        self.notes.replacement.as_ref().filter(|replacement| replacement.home == self.uid())
    }

    /// How many members there are, but for a spare.
    pub fn size(&self, names: &Names) -> u32 {
        self.membership.members.keys().filter(|name| **name != names.spare()).count() as u32
    }

    pub fn is_restored(&self) -> bool {
        self.membership.order.is_some() && self.notes.home != self.stored.metadata.uid
    }

    pub fn settle_here(&mut self) {
        self.notes.home = self.stored.metadata.uid.clone();
    }

    /// Takes over what the members know. Unless they have a quorum, that counts as a restore.
    pub fn adopt(&mut self, known: &Membership, has_quorum: bool) {
        self.membership = Membership { revision: known.revision.max(self.membership.revision) + 1, ..known.clone() };
        self.notes.home = self.stored.metadata.uid.clone().filter(|_| has_quorum);
    }

    fn to_config_map(&self) -> ConfigMap {
        let mut stored = self.stored.clone();
        let json = [
            (MEMBERSHIP_KEY, serde_json::to_string_pretty(&self.membership)),
            (NOTES_KEY, serde_json::to_string_pretty(&self.notes)),
        ];
        stored
            .data
            .get_or_insert_default()
            .extend(json.map(|(key, text)| (key.into(), text.expect("the keys are all text"))));
        stored
    }
}

/// Reads and writes one cluster's record.
pub struct Records {
    api: Api<ConfigMap>,
    names: Names,
}

impl Records {
    pub fn new(client: Client, names: &Names) -> Self {
        Self { api: Api::namespaced(client, names.namespace()), names: names.clone() }
    }

    pub async fn fetch(&self) -> anyhow::Result<Option<Record>> {
        call(self.api.get_opt(&self.names.record())).await?.as_ref().map(Record::parse).transpose()
    }

    pub async fn create(&self, size: u32, resource_uid: &str) -> anyhow::Result<Record> {
        // Revisions start from the clock, so that this record outranks any that the name had before.
        let mut membership = Membership::new(Id::random(), Timestamp::now().as_millisecond().unsigned_abs());
        membership.members = (0..size).map(|ordinal| (self.names.member(ordinal), None)).collect();
        let mut record = Record::new(membership, resource_uid);
        record.stored.metadata =
            ObjectMeta { name: Some(self.names.record()), labels: Some(self.names.marker()), ..Default::default() };
        Record::parse(&call(self.api.create(&PostParams::default(), &record.to_config_map())).await?)
    }

    /// Stores a change, if it is one. A conflict leaves `record` as it was.
    pub async fn write(&self, record: &mut Record, change: impl FnOnce(&mut Record)) -> anyhow::Result<()> {
        let mut next = record.clone();
        change(&mut next);
        if next != *record {
            let stored =
                call(self.api.replace(&self.names.record(), &PostParams::default(), &next.to_config_map())).await?;
            *record = Record::parse(&stored)?;
        }
        Ok(())
    }

    pub async fn delete(&self, record: &Record) -> anyhow::Result<()> {
        let version = record.stored.metadata.resource_version.clone();
        bulkhead_core::delete(&self.api, &self.names.record(), record.uid().to_owned(), version).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::membership;

    #[test]
    fn a_copy_of_the_record_knows_that_it_is_one() {
        let mut record = Record::new(membership("abc"), "resource");
        record.stored.metadata.uid = Some("original".into());
        record.settle_here();
        let mut stored = record.to_config_map();
        assert!(!Record::parse(&stored).unwrap().is_restored());
        stored.metadata.uid = Some("copy".into());
        assert!(Record::parse(&stored).unwrap().is_restored());
    }

    #[test]
    fn a_record_from_a_newer_release_is_refused() {
        let record = Record::new(Membership { version: VERSION + 1, ..membership("a") }, "resource");
        assert!(
            format!("{:#}", Record::parse(&record.to_config_map()).unwrap_err()).ends_with("a newer Bulkhead wrote it")
        );
    }
}
