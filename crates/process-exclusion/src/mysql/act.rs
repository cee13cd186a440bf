//! Carries out one step. Each write is conditional on what the planner saw.

use bulkhead_core::{ApiError, call, delete};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::observe::Site;
use super::{Claim, VolumeChange};

impl Site<'_> {
    pub async fn delete_pod(&self, name: &str, uid: String) -> Result<(), ApiError> {
        tracing::info!(pod = name, "deleting");
        delete(&self.api::<Pod>(), name, uid, None).await
    }

    /// The version shows that it has not been bound since.
    pub async fn delete_claim(&self, name: &str, claim: Claim) -> Result<(), ApiError> {
        tracing::info!(claim = name, "deleting");
        delete(&self.api::<PersistentVolumeClaim>(), name, claim.uid, Some(claim.version)).await
    }

    pub async fn change_volume(&self, name: &str, version: &str, change: &VolumeChange) -> Result<(), ApiError> {
        tracing::info!(volume = name, ?change, "changing");
        let spec = match change {
            VolumeChange::Policy(policy) => json!({ "persistentVolumeReclaimPolicy": policy }),
            VolumeChange::Reserve(claim) => {
                json!({ "claimRef": { "namespace": self.names.namespace(), "name": claim, "uid": null, "resourceVersion": null } })
            }
            VolumeChange::Unreserve(uid) => json!({ "claimRef": { "uid": uid } }),
        };
        let patch = json!({ "metadata": { "resourceVersion": version }, "spec": spec });
        match call(self.volumes().patch(name, &PatchParams::default(), &Patch::Merge(patch))).await {
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
