//! Makes again the pods that a replacement has left with no way to start, whatever the update strategy.

use bulkhead_api::Names;
use bulkhead_core::delete;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::Owner;
use crate::agents::Agents;
use crate::pods::{self, Pods};
use crate::resources::{AVOIDS_ANNOTATION, TEMPLATE_HASH_ANNOTATION, is_in_force, template_annotation};

impl Owner {
    pub(super) async fn replace_misplaced(
        &self,
        names: &Names,
        sets: &[StatefulSet],
        pods: &Pods,
        agents: &Agents,
    ) -> anyhow::Result<()> {
        for pod in pods.servers().filter(|pod| !pods::is_ready(pod) && !pods::is_terminating(pod)) {
            let name = pod.name_any();
            let own = |set: &&StatefulSet| name.rsplit_once('-').is_some_and(|(group, _)| group == set.name_any());
            let Some(set) = sets.iter().find(own).filter(|set| is_in_force(set)) else { continue };
            let differs = |annotation| pod.annotations().get(annotation) != template_annotation(set, annotation);
            let unscheduled = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none());
            let stuck =
                || !pods::has_run(pod) || agents.reports().get(&name).is_some_and(|report| report.keeps_failing);
            // A corrected spec may be what the spare waits for.
            if (unscheduled && differs(AVOIDS_ANNOTATION))
                || (name == names.spare() && differs(TEMPLATE_HASH_ANNOTATION) && stuck())
            {
                delete(&self.api::<Pod>(names), &name, pod.uid().unwrap_or_default(), pod.resource_version()).await?;
            }
        }
        Ok(())
    }
}
