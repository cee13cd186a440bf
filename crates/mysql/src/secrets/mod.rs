//! A cluster's passwords and certificates. None of the Secrets has an owner, so they last as long as the data.

mod certificates;
mod passwords;
mod schedule;

use std::collections::BTreeMap;

use anyhow::ensure;
use bulkhead_api::{Cluster, Names};
use bulkhead_core::{ApiError, call, delete};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

pub use certificates::AwaitedCertificate;
pub use schedule::{Due, Schedule};

use crate::resources::has_labels;

type Contents = BTreeMap<String, ByteString>;

/// Reads Secrets by name and never lists them, so that other people's cost no memory.
pub struct Secrets<'a> {
    api: Api<Secret>,
    names: &'a Names,
}

impl<'a> Secrets<'a> {
    pub fn new(client: Client, names: &'a Names) -> Self {
        Self { api: Api::namespaced(client, names.namespace()), names }
    }

    /// Each Secret is checked on its own, so a controller that dies between two finishes the job next time.
    pub async fn ensure(&self, cluster: &Cluster) -> anyhow::Result<Option<AwaitedCertificate>> {
        self.refuse_vault(cluster).await?;
        let servers = async {
            match &cluster.tls {
                Some(tls) => certificates::ensure_for_servers(self, tls).await,
                None => Ok(None),
            }
        };
        // First, since creating the internal Secret is what claims the others against a namesake.
        passwords::ensure(self, &cluster.users_secret).await?;
        let ((), awaited) = futures::try_join!(certificates::ensure_for_agents(self), servers)?;
        Ok(awaited)
    }

    pub async fn refuse_vault(&self, cluster: &Cluster) -> anyhow::Result<()> {
        ensure!(
            self.get(&cluster.vault_secret).await?.is_none(),
            "the Secret {} asks for encryption through Vault, which Bulkhead does not support, so the cluster is left alone",
            cluster.vault_secret
        );
        Ok(())
    }

    /// A Secret that the user made may serve other clusters too, so it stays.
    pub async fn delete_if_ours(&self, name: &str) -> anyhow::Result<()> {
        if let Some(secret) = self.get(name).await?.filter(|secret| self.is_ours(secret)) {
            delete(&self.api, name, secret.uid().unwrap_or_default(), None).await?;
        }
        Ok(())
    }

    fn is_ours(&self, secret: &Secret) -> bool {
        has_labels(secret, &self.names.marker())
    }

    async fn get(&self, name: &str) -> Result<Option<Secret>, ApiError> {
        call(self.api.get_opt(name)).await
    }

    /// Creates the Secret, or changes it from the version that was read.
    async fn put(&self, name: &str, read: Option<Secret>, contents: Contents) -> Result<(), ApiError> {
        let data = Some(contents);
        match read {
            Some(secret) if secret.data == data => return Ok(()),
            Some(secret) => call(self.api.replace(name, &PostParams::default(), &Secret { data, ..secret })).await?,
            None => {
                let metadata =
                    ObjectMeta { name: Some(name.into()), labels: Some(self.names.marker()), ..Default::default() };
                call(self.api.create(&PostParams::default(), &Secret { metadata, data, ..Default::default() })).await?
            }
        };
        Ok(())
    }
}

fn contents(secret: &Option<Secret>) -> Contents {
    secret.as_ref().and_then(|secret| secret.data.clone()).unwrap_or_default()
}
