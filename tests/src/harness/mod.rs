//! What scenarios are written in. Changes go through kubectl and helm, as a user's would.

mod database;
mod engine;
mod lab;
mod load;
mod sql;

use std::time::Duration;

use anyhow::Context;
use tokio::time::{Instant, sleep};

pub use database::{Database, example, on_our_images};
pub use engine::Engine;
pub use lab::{CONTROLLERS, Lab, NODES, SYSTEM, helm, is_local, run};
pub use load::{Acknowledged, Load};

/// No scenario is a test of speed. This only ends one that is stuck.
const PATIENCE: Duration = Duration::from_secs(150);

/// Repeats `check` until it passes. The error of its last try says what was missing.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
            outcome => return outcome.with_context(|| format!("waiting for {what}")),
        }
    }
}

/// Checks that something stays true, for long enough that a controller would have acted.
pub async fn throughout(
    seconds: u64,
    what: &str,
    mut check: impl AsyncFnMut() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        check().await.with_context(|| format!("expecting {what}"))?;
        sleep(Duration::from_millis(300)).await;
    }
    Ok(())
}

/// Like `assert_eq!`, but fails the scenario through its result, so that it is cleaned up after.
#[macro_export]
macro_rules! ensure_eq {
    ($got:expr, $want:expr) => {
        match (&$got, &$want) {
            (got, want) => {
                anyhow::ensure!(got == want, "line {}: {} is {got:?}, not {want:?}", line!(), stringify!($got))
            }
        }
    };
}
