use std::time::Duration;

use super::{
    controller::{Controller, cluster},
    server::Server,
    settle,
};
use crate::Key;

fn start(behaviour: &str) -> (Server, Controller) {
    let server = Server::default();
    server.put("ns/clusters/a", cluster(behaviour));
    let controller = Controller::start(&server, "one");
    (server, controller)
}

#[tokio::test]
async fn sick_resources_delay_no_other_and_are_each_retried() {
    let (server, controller) = start("ok");
    for behaviour in ["fail", "panic"] {
        server.put(&format!("ns/clusters/{behaviour}"), cluster(behaviour));
    }
    // As changes, which unlike first passes all start at once.
    for (behaviour, entry, times) in [("ok", "done", 1), ("hang", "pass", 2)] {
        (0..200).for_each(|i| server.put(&format!("ns/clusters/hang{i}"), cluster(behaviour)));
        controller.script.reaches(&format!("{entry} hang199"), times).await;
    }
    controller.script.reaches("done a", 1).await;

    server.put("ns/clusters/a", cluster("ok"));
    controller.script.reaches("done a", 2).await;
    assert!(!controller.get("/metrics").await.1.contains("deadline"), "it did not wait for any to give up");

    for (name, outcome) in [("fail", "error"), ("panic", "panic"), ("hang0", "deadline")] {
        controller.script.reaches(&format!("pass {name}"), 3).await;
        let series = format!(r#"bulkhead_reconciles_total{{kind="clusters.test.dev",outcome="{outcome}"}}"#);
        controller.answers("/metrics", 200, &series).await;
    }
    controller.script.reaches("report panic panic", 1).await;
    controller.script.reaches("report hang0 deadline", 1).await;
}

#[tokio::test]
async fn urgent_and_changed_resources_go_ahead_of_routine_passes() {
    let server = Server::default();
    for i in 100..116 {
        server.put(&format!("ns/clusters/hang{i}"), cluster("hang"));
    }
    for (name, behaviour) in [("x-routine", "ok"), ("y-changed", "ok"), ("z-urgent", "urgent")] {
        server.put(&format!("ns/clusters/{name}"), cluster(behaviour));
    }
    let controller = Controller::start(&server, "one");
    controller.script.reaches("done z-urgent", 1).await;
    server.put("ns/clusters/y-changed", cluster("ok"));
    controller.script.reaches("done x-routine", 1).await;
    let mut done = controller.script.log();
    done.retain(|entry| entry.starts_with("done"));
    assert_eq!(done, ["done z-urgent", "done y-changed", "done x-routine"]);
}

#[tokio::test]
async fn wakes_during_a_pass_merge_into_one_that_follows_it() {
    let (_server, controller) = start("block");
    controller.script.reaches("pass a", 1).await;
    for _ in 0..100 {
        controller.waker.wake(Key::new("ns", "a"));
        controller.waker.wake(Key::new("ns", "unknown"));
    }
    settle().await;
    for passes in 1..=2 {
        controller.script.unblock.notify_one();
        controller.script.reaches("done a", passes).await;
    }
    settle().await;
    assert_eq!(controller.script.log(), ["pass a", "done a", "pass a", "done a"]);
}

#[tokio::test]
async fn a_pass_can_ask_for_another() {
    let (_server, controller) = start("poll");
    controller.script.reaches("pass a", 5).await;
}

#[tokio::test]
async fn a_conflict_brings_another_pass_and_is_no_failure() {
    let (_server, controller) = start("conflict");
    controller.script.reaches("pass a", 3).await;
    assert!(!controller.get("/metrics").await.1.contains(r#"outcome="error""#));
}

#[tokio::test]
async fn failures_back_off_until_the_spec_is_corrected() {
    let (server, controller) = start("fail");
    assert!(controller.script.reaches("pass a", 4).await > Duration::from_secs(1));
    server.put("ns/clusters/a", cluster("ok"));
    assert!(controller.script.reaches("done a", 1).await < Duration::from_secs(1), "the backoff is at least 1.2 s");
}

#[tokio::test]
async fn a_resource_is_forgotten_after_its_last_pass_and_before_its_namesakes_first() {
    let (server, controller) = start("block");
    controller.script.reaches("pass a", 1).await;
    server.delete("ns/clusters/a");
    server.put("ns/clusters/a", cluster("ok"));
    settle().await;
    controller.script.unblock.notify_one();
    controller.script.reaches("done a", 2).await;
    server.delete("ns/clusters/a");
    controller.script.reaches("forget a", 2).await;
    assert_eq!(controller.script.log(), ["pass a", "done a", "forget a", "pass a", "done a", "forget a"]);
}

#[tokio::test]
async fn shutdown_lets_a_short_pass_finish_and_drops_a_long_one() {
    let (server, mut controller) = start("dawdle");
    server.put("ns/clusters/b", cluster("hang"));
    controller.script.reaches("pass a", 1).await;
    controller.script.reaches("pass b", 1).await;
    controller.stop().await;
    let mut log = controller.script.log();
    log.sort();
    assert_eq!(log, ["done a", "forget a", "forget b", "pass a", "pass b"]);
}
