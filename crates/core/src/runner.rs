//! A task for each resource. They share no backoff, and a change waits in no queue, so none can hold up another.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use kube::{ResourceExt, api::DynamicObject};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tracing::{Instrument, error, info_span, warn};

use crate::{
    ApiError, Cache, Failure, Key, Next, Reconciler, Waker,
    backoff::Backoff,
    health::Health,
    metrics::Metrics,
    routine::{Routine, Turn},
    term::Term,
    waker::Wake,
};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// The part of a backoff that no wake cuts short, since a failing pass may wake itself with its own writes.
const REST_AFTER_FAILURE: Duration = Duration::from_millis(50);
/// Most errors pass, and a status that told of each would only have to be taken back.
const LASTING: Duration = Duration::from_secs(10);
/// Usually the watch event of the change that won comes sooner.
const AFTER_A_CONFLICT: Next = Next::after(Duration::from_millis(200));
const FAULT_ANNOTATION: &str = "bulkhead.dev/inject-fault";

/// Counts the wakes that were meant for this resource alone.
type Bell = watch::Receiver<u64>;

/// Reconciles the resources of one kind.
pub(crate) struct Runner<R> {
    pub kind: String,
    pub reconciler: R,
    pub resources: Cache<DynamicObject>,
    pub waker: Waker,
    pub health: Health,
    pub metrics: Metrics,
    pub routine: Routine,
    pub fault_injection: bool,
}

/// The tasks of one term.
struct Workers<R> {
    runner: Arc<Runner<R>>,
    term: Term,
    tasks: JoinSet<Key>,
    /// Ringing wakes a task, and dropping its bell ends it after the pass under way.
    bells: HashMap<Key, watch::Sender<u64>>,
}

impl<R: Reconciler> Runner<R> {
    /// Works until `term` is over or drained. When this returns no pass is running and every resource is forgotten.
    pub async fn serve(self: Arc<Self>, term: Term) {
        let mut wakes = self.waker.subscribe();
        let mut workers = Workers { runner: self, term: term.clone(), tasks: JoinSet::new(), bells: HashMap::new() };
        workers.wake(Wake::All);
        let dispatch = async {
            loop {
                tokio::select! {
                    Some(wake) = wakes.recv() => workers.wake(wake),
                    Some(Ok(key)) = workers.tasks.join_next() => workers.retire(key),
                }
            }
        };
        tokio::select! {
            () = dispatch => {}
            () = term.draining() => {}
            () = term.over() => {}
        }
        workers.stop().await;
    }

    /// Reconciles one resource until it is gone or its bell is dropped.
    async fn work(&self, key: &Key, mut bell: Bell) {
        tokio::select! {
            () = self.health.synced(&key.namespace) => {}
            () = async { while bell.changed().await.is_ok() {} } => return,
        }
        let mut backoff = Backoff::new(FIRST_RETRY, LAST_RETRY);
        let (mut first_uid, mut untold_since) = (None, None);
        let mut answered = *bell.borrow();
        loop {
            let turn = self.turn(key, &mut bell, answered).await;
            if bell.has_changed().is_err() {
                return;
            }
            // Before the caches are read, so that a change is either seen by this pass or rings for the next.
            answered = *bell.borrow_and_update();
            let Some(resource) = self.resources.get(&key.namespace, &key.name) else { return };
            if *first_uid.get_or_insert_with(|| resource.metadata.uid.clone()) != resource.metadata.uid {
                return; // A namesake inherits neither the backoff nor what the reconciler remembers.
            }
            // Boxed, or every idle task would be as large as a pass.
            let delay = match Box::pin(turn.take(self.pass(resource))).await {
                Ok(Next(delay)) => {
                    backoff.reset();
                    untold_since = None;
                    delay
                }
                Err(failure) => {
                    let lasting = untold_since.get_or_insert_with(Instant::now).elapsed() > LASTING;
                    if lasting || !matches!(failure, Failure::Error(_)) {
                        // An error may read differently each time, and its report wakes the next pass.
                        untold_since = Some(Instant::now());
                        Box::pin(self.report(key, &failure)).await;
                    }
                    sleep(REST_AFTER_FAILURE).await;
                    backoff.delay().saturating_sub(REST_AFTER_FAILURE)
                }
            };
            let _ = timeout(delay, bell.changed()).await;
        }
    }

    /// Waits among the routine passes, unless there is a better reason for this one or until there is.
    async fn turn(&self, key: &Key, bell: &mut Bell, answered: u64) -> Turn<'_> {
        let urgent = || {
            let resource = self.resources.get(&key.namespace, &key.name);
            resource.is_none_or(|resource| self.reconciler.is_urgent(&resource))
        };
        if *bell.borrow() != answered || catch_unwind(AssertUnwindSafe(urgent)).unwrap_or_default() {
            return Turn::OUT_OF_TURN;
        }
        tokio::select! {
            turn = self.routine.turn() => turn,
            _ = bell.wait_for(|rung| *rung != answered) => Turn::OUT_OF_TURN,
        }
    }

    async fn pass(&self, resource: Arc<DynamicObject>) -> Result<Next, Failure> {
        let started = Instant::now();
        let pass = async {
            match resource.annotations().get(FAULT_ANNOTATION).filter(|_| self.fault_injection).map(String::as_str) {
                Some("panic") => panic!("{FAULT_ANNOTATION} asks for it"),
                Some("hang") => std::future::pending().await,
                _ => self.reconciler.reconcile(resource).await,
            }
        };
        let (outcome, next) = match timeout(R::DEADLINE, AssertUnwindSafe(pass).catch_unwind()).await {
            Ok(Ok(Ok(next))) => ("ok", Ok(next)),
            Ok(Ok(Err(error))) if matches!(error.downcast_ref(), Some(ApiError::Conflict(_))) => {
                ("ok", Ok(AFTER_A_CONFLICT))
            }
            Ok(Ok(Err(error))) => {
                warn!(error = format!("{error:#}"), "the pass failed");
                ("error", Err(Failure::Error(error)))
            }
            Ok(Err(panic)) => {
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                error!(panic = formatted.or(panic.downcast_ref::<&str>().copied()), "the pass panicked");
                ("panic", Err(Failure::Panic))
            }
            Err(_) => {
                warn!(deadline = ?R::DEADLINE, "the pass was dropped at its deadline");
                ("deadline", Err(Failure::Deadline(R::DEADLINE)))
            }
        };
        self.metrics.record_pass(&self.kind, outcome, started.elapsed());
        next
    }

    /// The report is guarded like a pass, since it may share the fault.
    async fn report(&self, key: &Key, failure: &Failure) {
        let report = async {
            let Some(resource) = self.resources.get(&key.namespace, &key.name) else { return Ok(()) };
            self.reconciler.report(&resource, failure).await
        };
        match timeout(R::DEADLINE, AssertUnwindSafe(report).catch_unwind()).await {
            Ok(Ok(Ok(()))) => {}
            Ok(Ok(Err(error))) => warn!(error = format!("{error:#}"), "could not report the failure"),
            Ok(Err(_)) | Err(_) => error!("reporting the failure panicked or hung"),
        }
    }

    fn forget(&self, key: &Key) {
        if catch_unwind(AssertUnwindSafe(|| self.reconciler.forget(key))).is_err() {
            error!(kind = self.kind, resource = %key, "forgetting the resource panicked");
        }
    }
}

impl<R: Reconciler> Workers<R> {
    fn wake(&mut self, wake: Wake) {
        let (keys, direct) = match wake {
            Wake::One(key) => (vec![key], true),
            Wake::All => (self.runner.resources.keys(), false),
        };
        for key in keys {
            match self.bells.get(&key) {
                Some(bell) => bell.send_modify(|rung| *rung += u64::from(direct)),
                None => self.start(key),
            }
        }
    }

    fn start(&mut self, key: Key) {
        if !self.runner.resources.contains(&key.namespace, &key.name) {
            return;
        }
        let (ringer, bell) = watch::channel(0);
        self.bells.insert(key.clone(), ringer);
        let (runner, term) = (self.runner.clone(), self.term.clone());
        let span = info_span!("reconcile", kind = runner.kind, resource = %key);
        let task = async move {
            // Dropping a pass at its deadline runs destructors, which the guard inside `pass` does not cover.
            let _ = AssertUnwindSafe(term.fence(runner.work(&key, bell))).catch_unwind().await;
            key
        };
        self.tasks.spawn(task.instrument(span));
    }

    fn retire(&mut self, key: Key) {
        self.bells.remove(&key);
        self.runner.forget(&key);
        // A namesake may have rung the old task's bell as it was leaving.
        self.start(key);
    }

    async fn stop(mut self) {
        let keys: Vec<_> = self.bells.into_keys().collect();
        tokio::select! {
            () = async { while self.tasks.join_next().await.is_some() {} } => {}
            () = self.term.over() => {}
        }
        self.tasks.shutdown().await;
        keys.iter().for_each(|key| self.runner.forget(key));
    }
}
