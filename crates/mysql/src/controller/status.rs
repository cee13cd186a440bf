//! Turns what a pass found into a status. The same findings always give the same status.

use bulkhead_api::status::{ComponentStatus, Condition, State, Status, fit_message};
use bulkhead_api::{Cluster, ClusterApi, Component, Names, Refusal};
use bulkhead_core::Failure;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;

use crate::owner::{Group, Health, Note};
use crate::recovery::request;

/// Pods that start together never report together, so a wait for one is no fault at first.
const STARTING: SignedDuration = SignedDuration::from_secs(20);

pub fn build<A: ClusterApi>(
    resource: &DynamicObject,
    parsed: Result<&Cluster, &Refusal>,
    health: &Health,
    now: Timestamp,
) -> Status {
    let (before, names): (Status, _) = (A::status(resource).into(), A::names(resource));
    let refusals = parsed.err().into_iter().flat_map(Refusal::messages).cloned().map(Note::Fault);
    let mut notes: Vec<_> = refusals.chain(health.notes.iter().cloned()).collect();
    if before.observed_generation == resource.metadata.generation {
        notes.iter_mut().for_each(|note| keep_wording(note, &before.message));
    }
    notes.extend(quorum_notes(resource, &names, &before, health, now));
    notes.extend(health.members.notes.iter().chain(&health.proxies.notes).cloned());

    let (cluster, paused) = (parsed.ok(), parsed.is_ok_and(|cluster| cluster.paused));
    let component = |component, group: &Group, wanted: Option<(u32, &String)>, before: Option<&ComponentStatus>| {
        // While the spec is refused, what was last asked for still stands.
        let (size, image) = match wanted {
            Some((size, image)) => (if paused { 0 } else { size }, image.clone()),
            None => {
                before.filter(|_| cluster.is_none()).map(|before| (before.size.unsigned_abs(), before.image.clone()))?
            }
        };
        Some(ComponentStatus {
            status: state(&group.notes, paused, group.pods, group.ready == size && group.pods == size),
            message: messages(&group.notes).join("; "),
            version: health.server_version.clone().filter(|_| component == Component::Members).unwrap_or_default(),
            image,
            label_selector_path: names.selector_text(component),
            size: size as i32,
            ready: group.ready as i32,
        })
    };
    let members = cluster.map(|cluster| (cluster.members.size, &cluster.members.pod.image));
    let members = component(Component::Members, &health.members, members, Some(&before.members)).unwrap_or_default();
    let proxy = cluster.and_then(|cluster| cluster.proxy.as_ref()).map(|proxy| (proxy.size, &proxy.pod.image));
    let proxies = component(Component::Proxy, &health.proxies, proxy, before.haproxy.as_ref());

    let components = || [&members].into_iter().chain(&proxies);
    let complete = components().all(|component| component.status == State::Ready);
    let state = state(&notes, paused, health.members.pods + health.proxies.pods, complete);
    let message = messages(&notes);
    let reason = match (parsed, &health.wait) {
        (Err(Refusal::Invalid(_)), _) => "InvalidSpec",
        (Err(Refusal::Unsupported(_)), _) => "Unsupported",
        (_, Some((wait, _))) => wait.reason(),
        _ => reason(state),
    };
    let mut ignored: Vec<_> = cluster.iter().flat_map(|cluster| cluster.ignored.iter().cloned()).collect();
    ignored
        .extend(notes.iter().filter_map(|note| if let Note::Ignored(text) = note { Some(text.clone()) } else { None }));

    let condition = |type_, holds, reason, message: &str| condition(&before, now, type_, holds, reason, message);
    let mut conditions = vec![
        condition("Ready", state == State::Ready, reason, message.first().map_or("", String::as_str)),
        match health.wait {
            None if members.ready > 0 => condition("Quorum", true, "Quorum", ""),
            _ if paused => condition("Quorum", false, "Paused", ""),
            None => condition(
                "Quorum",
                before.condition("Quorum").is_some_and(|quorum| quorum.status == "True"),
                "NoMemberReady",
                "",
            ),
            Some(_) => condition("Quorum", false, "NoQuorum", ""),
        },
        match members.ready {
            0..3 => condition(
                "FaultTolerant",
                false,
                "TooFewMembers",
                "fewer than three members cannot keep a quorum through a failure",
            ),
            _ => condition("FaultTolerant", true, "EnoughMembers", ""),
        },
        match ignored.is_empty() {
            true => condition("SettingsIgnored", false, "None", ""),
            false => condition("SettingsIgnored", true, "NotActedOn", &fit_message(&ignored.join("; "))),
        },
    ];
    conditions.extend(health.replacement.iter().map(|replacement| {
        let message = format!("the MemberReplacement {} is replacing {}", replacement.request, replacement.member);
        self::condition(&before, now, "Replacing", true, &replacement.phase().to_string(), &message)
    }));
    let service = match cluster.and_then(|cluster| cluster.members.primary.as_ref()) {
        _ if proxies.is_some() => names.proxy(),
        Some(_) => names.primary_service(),
        None => names.members(),
    };
    Status {
        state,
        host: format!("{}.{}", service, names.namespace()),
        size: components().map(|component| component.size).sum(),
        ready: components().map(|component| component.ready).sum(),
        message,
        observed_generation: resource.metadata.generation,
        members,
        haproxy: proxies,
        conditions,
    }
}

pub fn deleting<A: ClusterApi>(resource: &DynamicObject, awaited_pod: &str, now: Timestamp) -> Status {
    let before: Status = A::status(resource).into();
    let message =
        format!("the deletion waits for {awaited_pod} to stop; if its node is gone for good, delete the pod by force");
    let conditions = vec![condition(&before, now, "Ready", false, "Deleting", &message)];
    Status {
        state: State::Stopping,
        message: vec![message],
        observed_generation: resource.metadata.generation,
        conditions,
        ..before
    }
}

/// The counts and the other conditions stay as they were last seen, since a pass that fails learns nothing of them.
pub fn failing<A: ClusterApi>(resource: &DynamicObject, failure: &Failure, now: Timestamp) -> Status {
    let before: Status = A::status(resource).into();
    let message = fit_message(&failure.to_string());
    let mut conditions = vec![condition(&before, now, "Ready", false, "ReconcileFailed", &message)];
    conditions.extend(before.conditions.iter().filter(|other| other.type_ != "Ready").cloned());
    Status {
        state: State::Error,
        message: vec![message],
        observed_generation: resource.metadata.generation,
        conditions,
        ..before
    }
}

/// A refusal may quote a request's ID, a time or a count. Writing each version would wake the pass that gets the next.
fn keep_wording(note: &mut Note, stored: &[String]) {
    fn gist(message: &str) -> Option<(&str, Vec<&str>)> {
        let (what, why) = message.split_once(": ")?;
        Some((what, why.split([' ', '=']).filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()))
    }
    if let Note::Refusal(text) = note
        && let Some(earlier) = stored.iter().find(|earlier| gist(earlier).is_some_and(|it| Some(it) == gist(text)))
    {
        text.clone_from(earlier);
    }
}

/// Why there is no quorum, and the way out.
fn quorum_notes(
    resource: &DynamicObject,
    names: &Names,
    before: &Status,
    health: &Health,
    now: Timestamp,
) -> Vec<Note> {
    let Some((wait, record)) = &health.wait else { return Vec::new() };
    let lost = before.condition("Quorum").filter(|quorum| quorum.reason == "NoQuorum");
    let lasting = lost
        .and_then(|quorum| quorum.last_transition_time.as_ref())
        .is_some_and(|since| now.duration_since(since.0) > STARTING);
    let mut notes = vec![if lasting && wait.needs_request() {
        Note::Fault(wait.to_string())
    } else {
        Note::Delay(wait.to_string())
    }];
    if lasting || record.notes.outage.is_some() {
        let annotation =
            resource.metadata.annotations.as_ref().and_then(|annotations| annotations.get(request::ANNOTATION));
        notes.extend(annotation.and_then(|text| request::parse(text, record).err()).map(Note::Fault));
        notes.extend(request::way_out(wait, record, &names.for_kubectl()).map(Note::Delay));
    }
    notes
}

fn state(notes: &[Note], paused: bool, pods: u32, complete: bool) -> State {
    match () {
        () if notes.iter().any(|note| note.fault().is_some()) => State::Error,
        () if paused && pods == 0 => State::Paused,
        () if paused => State::Stopping,
        () if complete && notes.iter().all(|note| matches!(note, Note::Ignored(_))) => State::Ready,
        () => State::Initializing,
    }
}

fn reason(state: State) -> &'static str {
    match state {
        State::Ready => "Ready",
        State::Unknown | State::Initializing => "Initializing",
        State::Stopping => "Stopping",
        State::Paused => "Paused",
        State::Error => "Error",
    }
}

/// Faults first, since tools show only the first message.
fn messages(notes: &[Note]) -> Vec<String> {
    let faults = notes.iter().filter_map(Note::fault);
    let delays = notes.iter().filter_map(|note| if let Note::Delay(text) = note { Some(text) } else { None });
    faults.chain(delays).cloned().collect()
}

fn condition(before: &Status, now: Timestamp, type_: &str, holds: bool, reason: &str, message: &str) -> Condition {
    let status = if holds { "True" } else { "False" };
    // The end of a pause is when the wait for a quorum begins.
    let unchanged = before
        .condition(type_)
        .filter(|before| before.status == status && (before.reason == "Paused") == (reason == "Paused"));
    // The API server keeps whole seconds, and anything finer would look like a change.
    let now = Timestamp::from_second(now.as_second()).ok().map(Time);
    let last_transition_time = unchanged.and_then(|before| before.last_transition_time.clone()).or(now);
    Condition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time,
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_api::Pxc;
    use serde_json::{Value, json};

    use super::*;

    fn resource(spec: Value) -> DynamicObject {
        let mut object = json!({
            "apiVersion": "pxc.percona.com/v1",
            "kind": "PerconaXtraDBCluster",
            "metadata": { "name": "db", "namespace": "shop", "uid": "1", "generation": 4 },
            "spec": { "pxc": { "size": 3, "image": "db:1", "volumeSpec": { "hostPath": { "path": "/data" } } } },
        });
        object["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        serde_json::from_value(object).unwrap()
    }

    fn members(ready: u32, notes: Vec<Note>) -> Health {
        Health { members: Group { pods: ready + notes.len() as u32, ready, notes }, ..Default::default() }
    }

    fn status_at(resource: &DynamicObject, health: &Health, second: i64) -> Status {
        build::<Pxc>(resource, Pxc::parse(resource).as_ref(), health, Timestamp::new(second, 123).unwrap())
    }

    #[test]
    fn the_state_follows_the_worst_finding() {
        let (delay, fault) = (|| Note::Delay("slow".into()), || Note::Fault("bad".into()));
        for (case, spec, health, state, first) in [
            ("all serve", json!({}), members(3, vec![]), State::Ready, None),
            ("one is starting", json!({}), members(2, vec![delay()]), State::Initializing, Some("slow")),
            ("a fault comes first", json!({}), members(1, vec![delay(), fault()]), State::Error, Some("bad")),
            (
                "an update is under way",
                json!({}),
                Health { notes: vec![delay()], ..members(3, vec![]) },
                State::Initializing,
                Some("slow"),
            ),
            ("pausing", json!({ "pause": true }), members(1, vec![]), State::Stopping, None),
            ("paused", json!({ "pause": true }), members(0, vec![]), State::Paused, None),
        ] {
            let status = status_at(&resource(spec), &health, 0);
            assert_eq!((status.state, status.message.first().map(String::as_str)), (state, first), "{case}");
            assert_eq!(status.condition("Ready").unwrap().status == "True", state == State::Ready, "{case}");
        }
    }

    #[test]
    fn pausing_a_cluster_on_empty_dirs_is_refused() {
        let spec = json!({ "pause": true, "pxc": { "size": 3, "image": "db:1", "volumeSpec": { "emptyDir": {} } } });
        assert!(status_at(&resource(spec), &members(3, vec![]), 0).message[0].starts_with("spec.pause"));
    }

    #[test]
    fn a_stored_status_is_not_written_again() {
        let (mut resource, health) = (resource(json!({ "secretName": "x" })), members(3, vec![]));
        resource.data["status"] = json!(status_at(&resource, &health, 0));
        let later = status_at(&resource, &health, 1000);
        assert_eq!(later, Pxc::status(&resource));
        assert!(later.condition("SettingsIgnored").unwrap().message.contains("spec.secretName"));
    }

    #[test]
    fn a_refusal_that_differs_only_in_its_numbers_is_not_written_again() {
        let refused = |text: &str| Health { notes: vec![Note::Refusal(text.into())], ..members(3, vec![]) };
        let mut resource = resource(json!({}));
        let first = "cannot apply the Service db-pxc-0: denied by policy (request 8f3a, at 10:00:01)";
        resource.data["status"] = json!(status_at(&resource, &refused(first), 0));
        for (text, kept) in [
            ("cannot apply the Service db-pxc-0: denied by policy (request 77c1, at 10:00:06)", true),
            ("cannot apply the Service db-pxc-1: denied by policy (request 77c1, at 10:00:06)", false),
            ("cannot apply the Service db-pxc-0: exceeded quota", false),
            ("cannot apply the Service db-pxc-0: denied by policy (request ports=1, at 10:00:06)", false),
        ] {
            assert_eq!(status_at(&resource, &refused(text), 1).message, [if kept { first } else { text }]);
        }
        let stored: Status = bulkhead_api::ps::Status::from(status_at(&resource, &refused(first), 0)).into();
        assert_eq!(stored.message, [first], "the other API has only a condition to keep it in");
    }

    #[test]
    fn a_refused_spec_is_an_error_that_still_counts_what_runs() {
        let (mut resource, health) = (resource(json!({})), members(3, vec![]));
        resource.data["status"] = json!(status_at(&resource, &health, 0));
        resource.data["spec"]["pxc"]["size"] = json!("three");
        let status = status_at(&resource, &health, 1);
        assert_eq!((status.state, status.size, status.ready), (State::Error, 3, 3));
        assert!(status.message[0].contains("spec.pxc.size"), "{:?}", status.message);
    }
}
