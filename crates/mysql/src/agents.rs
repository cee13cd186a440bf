//! A controller's standing connections to the agents of its clusters.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use bulkhead_api::{Component, Names};
use bulkhead_core::{Key, Waker, call};
use bulkhead_protocol::tls::{CA_KEY, CERTIFICATE_KEY, Credentials, PRIVATE_KEY, agent_name};
use bulkhead_protocol::{Briefing, Hold, Id, Link, MemberReport, Membership, Poll, Report, Roster, Silence};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::key_of;
use crate::pods::{Pods, address};

/// Long, so that a settled fleet costs nothing. No decision rests on a held report alone.
const HEARTBEAT: Duration = Duration::from_secs(30);
const CALL_DEADLINE: Duration = Duration::from_secs(1);
/// How often the certificate is read again while no agent answers to it.
const CREDENTIALS_RETRY: Duration = Duration::from_secs(10);

pub type MemberReports = BTreeMap<String, MemberReport>;

/// Every change in a report wakes its cluster.
pub struct Fleet {
    client: Client,
    waker: Waker,
    clusters: Mutex<HashMap<Key, Arc<Agents>>>,
}

pub struct Agents {
    roster: Roster,
    credentials: watch::Sender<Credentials>,
    loaded: Mutex<Instant>,
    /// A new connection failed where a standing one works, as it does once the certificate has been replaced.
    refused: AtomicBool,
    member_addresses: Mutex<BTreeSet<IpAddr>>,
    _waking: JoinSet<()>,
}

impl Fleet {
    pub fn new(client: Client, waker: Waker) -> Self {
        Self { client, waker, clusters: Mutex::default() }
    }

    /// Follows the agents in `pods`, and keeps them told of `membership` and of each other.
    pub async fn follow(&self, names: &Names, pods: &Pods, membership: &Membership) -> anyhow::Result<Arc<Agents>> {
        let key = key_of(names);
        let known = self.clusters.lock().unwrap().get(&key).cloned();
        let agents = match known {
            Some(agents) => {
                let doubtful = agents.roster.reports().is_empty() || agents.last_ask_failed();
                if doubtful && agents.loaded.lock().unwrap().elapsed() > CREDENTIALS_RETRY {
                    agents.credentials.send_replace(self.credentials(names).await?);
                    *agents.loaded.lock().unwrap() = Instant::now();
                }
                agents
            }
            None => {
                let agents = Arc::new(Agents::new(self.credentials(names).await?, self.waker.clone(), key.clone()));
                self.clusters.lock().unwrap().insert(key, agents.clone());
                agents
            }
        };
        let members: BTreeSet<_> = pods.servers().filter_map(address).collect();
        let proxies: BTreeSet<_> = pods.of(Component::Proxy).filter_map(address).collect();
        *agents.member_addresses.lock().unwrap() = members.clone();
        agents.brief(membership);
        agents.roster.retain(|address| members.contains(address) || proxies.contains(address));
        agents.roster.add(members.into_iter().chain(proxies));
        Ok(agents)
    }

    pub fn forget(&self, key: &Key) {
        self.clusters.lock().unwrap().remove(key);
    }

    async fn credentials(&self, names: &Names) -> anyhow::Result<Credentials> {
        let secret: Secret =
            call(Api::namespaced(self.client.clone(), names.namespace()).get(&names.agent_secret())).await?;
        let pem = |key| secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |bytes| &bytes.0);
        Credentials::from_pem(
            &agent_name(names.namespace(), &names.members()),
            pem(CA_KEY),
            pem(CERTIFICATE_KEY),
            pem(PRIVATE_KEY),
        )
        .with_context(|| format!("the Secret {} is damaged, and deleting it makes a new one", names.agent_secret()))
    }
}

impl Agents {
    fn new(credentials: Credentials, waker: Waker, key: Key) -> Self {
        let credentials = watch::Sender::new(credentials);
        let roster = Roster::new(credentials.subscribe(), HEARTBEAT);
        let (mut changes, mut waking) = (roster.subscribe(), JoinSet::new());
        waking.spawn(async move {
            while changes.changed().await.is_ok() {
                waker.wake(key.clone());
            }
        });
        Self {
            roster,
            credentials,
            loaded: Mutex::new(Instant::now()),
            refused: AtomicBool::new(false),
            member_addresses: Mutex::default(),
            _waking: waking,
        }
    }

    pub fn brief(&self, membership: &Membership) {
        let addresses = self.member_addresses.lock().unwrap().clone();
        self.roster.brief(Briefing { membership: Some(membership.clone()), addresses });
    }

    /// Whether a ready pod has yet to be heard from for the first time, as after this controller's start.
    pub fn awaits_first_report(&self, pods: &Pods) -> bool {
        pods.ready_addresses().any(|address| self.roster.is_untried(address))
    }

    pub fn last_ask_failed(&self) -> bool {
        self.refused.load(Ordering::Relaxed)
    }

    /// The last report of each pod that answers.
    pub fn reports(&self) -> BTreeMap<String, Arc<Report>> {
        self.roster.reports().into_values().map(|report| (report.pod.clone(), report)).collect()
    }

    /// Why the others do not.
    pub fn silences(&self) -> BTreeMap<IpAddr, Silence> {
        self.roster.silences()
    }

    pub fn members(&self) -> MemberReports {
        self.roster
            .reports()
            .values()
            .filter_map(|report| Some((report.pod.clone(), report.member()?.clone())))
            .collect()
    }

    /// Reports that were all made after this call began.
    pub async fn ask_members(&self) -> MemberReports {
        let (credentials, poll) = (self.credentials.borrow().clone(), Poll::default());
        let members = self.roster.reports().into_iter().filter(|(_, report)| report.member().is_some());
        let answers =
            join_all(members.map(|(address, _)| Link::call_once(address, &credentials, &poll, CALL_DEADLINE))).await;
        self.refused.store(answers.iter().any(Result::is_err), Ordering::Relaxed);
        answers
            .into_iter()
            .flatten()
            .filter_map(|report| Some((report.pod.clone(), report.member()?.clone())))
            .collect()
    }

    /// A call that fails is made again by the next pass, since the member's report still asks for it.
    pub async fn hold(&self, tickets: &BTreeMap<String, Id>) {
        let credentials = &self.credentials.borrow().clone();
        let calls = self.roster.reports().into_iter().filter_map(|(address, report)| {
            let hold = Hold { ticket: *tickets.get(&report.pod)? };
            Some(async move { Link::call_once(address, credentials, &hold, CALL_DEADLINE).await })
        });
        join_all(calls).await;
    }
}
