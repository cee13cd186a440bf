//! What a pass found, in terms that each API maps to its own status.

use std::sync::Arc;

use bulkhead_api::Component;
use bulkhead_protocol::{Holding, Report, Role, Server, Silence};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::Subject;
use crate::agents::Agents;
use crate::pods::{self, Pods, Trouble};
use crate::record::Record;
use crate::recovery::{Plan, Wait};
use crate::replacement::Replacement;

#[derive(Clone, Debug, Default)]
pub struct Health {
    pub members: Group,
    pub proxies: Group,
    /// About the cluster as a whole.
    pub notes: Vec<Note>,
    /// Why there is no quorum, with the record that a way out has to refer to.
    pub wait: Option<(Wait, Record)>,
    pub server_version: Option<String>,
    pub replacement: Option<Replacement>,
    /// Some reports are still on their way. A status made from this would only have to be taken back.
    pub provisional: bool,
    /// A fresh look at the members failed, so a step may have been put off that no watch will bring back.
    pub doubtful: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub pods: u32,
    /// Ready to Kubernetes, and serving by their agents' word.
    pub ready: u32,
    /// One for each pod that should be ready and is not.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// Something is under way, or awaited.
    Delay(String),
    /// It needs a person.
    Fault(String),
    /// The API server refused a write. That needs a person too, and only another write can tell that one has come.
    Refusal(String),
    /// A setting that is not acted on.
    Ignored(String),
}

impl Note {
    pub fn fault(&self) -> Option<&String> {
        match self {
            Self::Fault(text) | Self::Refusal(text) => Some(text),
            Self::Delay(_) | Self::Ignored(_) => None,
        }
    }
}

impl Health {
    pub(super) fn of(
        subject: &Subject<'_>,
        pods: &Pods,
        agents: Option<&Agents>,
        recovery: Option<(Record, Plan)>,
        mut notes: Vec<Note>,
    ) -> Self {
        let (reports, silences) = agents.map(|agents| (agents.reports(), agents.silences())).unwrap_or_default();
        let silence = |pod: &Pod| silences.get(&pods::address(pod)?).copied();
        let running = subject.cluster.filter(|cluster| !cluster.paused);
        let recorded = recovery.as_ref().map(|(record, _)| record.size(subject.names));
        if let Some((size, recorded)) =
            running.map(|cluster| cluster.members.size).zip(recorded).filter(|(size, recorded)| size != recorded)
        {
            notes.push(Note::Delay(format!(
                "scaling from {recorded} members to {size}, which needs the others to serve"
            )));
        }
        let group = |component, wanted: Option<u32>| {
            let names =
                (0..wanted.unwrap_or_default()).map(|ordinal| format!("{}-{ordinal}", subject.names.group(component)));
            let missing = names.filter(|name| recovery.is_some() && pods.get(name).is_none());
            let mut notes: Vec<_> = pods
                .of(component)
                .filter_map(|pod| pod_note(pod, reports.get(&pod.name_any()).map(Arc::as_ref), silence(pod)))
                .collect();
            let count = pods.of(component).count() as u32;
            let ready = count - notes.len() as u32;
            notes.extend(missing.map(|name| {
                Note::Delay(format!("{name}: it has not been created; if that lasts, its StatefulSet's Events say why"))
            }));
            Group { pods: count, ready, notes }
        };
        Self {
            members: group(Component::Members, running.and(recorded).min(running.map(|cluster| cluster.members.size))),
            proxies: group(Component::Proxy, running.and_then(|cluster| Some(cluster.proxy.as_ref()?.size))),
            server_version: reports.values().find_map(|report| report.member()?.server_version.clone()),
            replacement: recovery.as_ref().and_then(|(record, _)| record.replacement().cloned()),
            wait: match recovery {
                Some((record, Plan::Wait(wait))) => Some((wait, record)),
                _ => None,
            },
            notes,
            provisional: false,
            doubtful: agents.is_some_and(Agents::last_ask_failed),
        }
    }
}

fn pod_note(pod: &Pod, report: Option<&Report>, silence: Option<Silence>) -> Option<Note> {
    let name = pod.name_any();
    let delay = |text: &str| Some(Note::Delay(format!("{name}: {text}")));
    let fault = |text: &str| Some(Note::Fault(format!("{name}: {text}")));
    match pods::trouble(pod, Timestamp::now()) {
        Some(Trouble::Delay(text)) => return delay(&text),
        Some(Trouble::Fault(text)) => return fault(&text),
        None => {}
    }
    let Some(report) = report else {
        return match pods::is_ready(pod) {
            true => delay(&silence.unwrap_or(Silence::Unreachable).to_string()),
            false => delay("it is starting"),
        };
    };
    match (&report.role, &report.problem) {
        (Role::Member(member), Some(problem)) if member.server == Server::Held(Holding::Unreadable) => {
            fault(&format!("{problem}. If its data is at fault and other members serve, delete its claim and its pod"))
        }
        (Role::Member(member), Some(problem)) if member.quorum().is_none() && !report.keeps_failing => delay(problem),
        (Role::Member(member), Some(problem)) if member.quorum().is_none() => {
            fault(&format!("{problem}. It keeps failing; deleting the pod makes it try again at once"))
        }
        (_, Some(problem)) => fault(problem),
        (Role::Proxy(proxy), None) if proxy.writer.is_none() => delay("it has no writer"),
        (Role::Member(member), None) if !member.serves() => match &member.server {
            Server::Inspecting => delay("it is reading its position"),
            Server::Held(Holding::Data(data))
                if !member.membership.as_ref().is_some_and(|known| known.continues(data.lineage.cluster)) =>
            {
                fault("its volume holds another cluster's data")
            }
            Server::Held(_)
                if member.membership.as_ref().is_some_and(|known| known.held_out.contains(&member.volume)) =>
            {
                delay("it is held out, to be replaced")
            }
            Server::Held(_) => delay("it waits for a quorum"),
            Server::Copying { donor } => delay(&format!("it is copying the data from {donor}")),
            Server::Bootstrapping | Server::InQuorum(_) => delay("its server is not serving yet"),
            Server::Adrift => delay("its server is outside the quorum"),
            Server::Stopping => delay("its server is stopping"),
        },
        _ if !pods::is_ready(pod) => delay("it serves, and waits for its readiness probes"),
        _ => None,
    }
}
