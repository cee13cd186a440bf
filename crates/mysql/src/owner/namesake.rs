//! Two APIs give a cluster's Secrets and proxies the same names, so only the first cluster of a name may have them.

use anyhow::bail;
use bulkhead_api::{Component, Labels, Names};
use bulkhead_core::call;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Resource;

use super::Owner;
use crate::resources::has_labels;

impl Owner {
    /// The internal Secret decides, since only one cluster can create it and it lasts as long as the data. Where it is
    /// missing or another operator made it, the other cluster's record or members tell.
    pub(super) async fn refuse_namesake(&self, names: &Names) -> anyhow::Result<()> {
        let internal = call(self.api::<Secret>(names).get_opt(&names.internal_secret())).await?;
        if has(&internal, &names.marker()) {
            return Ok(());
        }
        for other in names.namesakes() {
            let (records, sets) = (self.api::<ConfigMap>(names), self.api::<StatefulSet>(names));
            let (record, members) = (other.record(), other.members());
            let (record, set) = futures::try_join!(call(records.get_opt(&record)), call(sets.get_opt(&members)))?;
            if has(&internal, &other.marker())
                || has(&record, &other.marker())
                || has(&set, &other.selector(Component::Members))
            {
                bail!(
                    "metadata.name: a {} in this namespace has the same name, or has left its data behind, and both would use {} and {}. Choose another name",
                    other.flavor().resource().kind,
                    names.internal_secret(),
                    names.proxy(),
                );
            }
        }
        Ok(())
    }
}

fn has(object: &Option<impl Resource>, labels: &Labels) -> bool {
    object.as_ref().is_some_and(|object| has_labels(object, labels))
}
