//! `cargo xtask bench fleet`: what a fleet costs, and what sick clusters cost a healthy one.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use rustix::process::Signal;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::ailment::Ailment;
use super::controller::{Controller, Release};
use super::rig::{Cluster, Rig};
use crate::harness::{eventually, run as run_program};

const HEALTHY: &str = "healthy";
const SICK: &str = "sick";
/// How many clusters are on their way to Ready at once.
const CREATING: usize = 20;
/// More than a settled fleet of any size needs in half a second.
const ROUTINE_PASSES: f64 = 8.0;

/// Measures the controllers against a real API server. Kubelets and agents are stand-ins.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench fleet")]
struct Arguments {
    /// The sizes at which the growing fleet is measured.
    #[arg(long, value_delimiter = ',', default_value = "1,100,200,1000")]
    sizes: Vec<usize>,
    /// How many sick clusters to run beside a healthy one.
    #[arg(long, default_value_t = 200)]
    sick: usize,
    /// How many edits to time for each figure.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    edits: u16,
    /// For how long to count writes and processor time.
    #[arg(long, default_value_t = 60)]
    seconds: u64,
}

struct Bench {
    rig: Rig,
    arguments: Arguments,
    owner: Release,
    recovery: Release,
}

pub async fn run() -> Result<()> {
    let (arguments, rig) = (Arguments::parse_from(std::env::args().skip(1)), Rig::connect().await?);
    rig.install_definition().await?;
    let owner = Release::install("pxc", "bench", &[]).await?;
    let recovery = Release::install("crash-recovery", "bench", &[]).await?;
    println!("The API server and the controllers are real. Kubelets and agents are stand-ins, and no database runs.");
    println!("Each cluster has three members and two proxies.");
    let bench = Bench { rig, arguments, owner, recovery };
    bench.growing_fleet().await?;
    bench.sick_neighbours().await
}

impl Bench {
    /// Starts both controllers, for one namespace.
    fn start(&self, namespace: &str) -> Result<[Controller; 2]> {
        let scope = ["--watch-namespaces", namespace];
        Ok([self.owner.start(&scope)?, self.recovery.start(&scope)?])
    }

    async fn growing_fleet(&self) -> Result<()> {
        if self.arguments.sizes.iter().all(|size| *size == 0) {
            return Ok(());
        }
        self.rig.add_namespace(HEALTHY).await?;
        let (mut fleet, mut controllers) = (Vec::new(), self.start(HEALTHY)?);
        for &size in self.arguments.sizes.iter().filter(|size| **size > 0) {
            println!("\n==> {size} settled");
            let began = Instant::now();
            let created = stream::iter(fleet.len()..size).map(async |index| {
                let cluster = self.rig.create(HEALTHY, &format!("db{index:04}"), json!({})).await?;
                cluster.ready().await.map(|()| cluster)
            });
            let created: Vec<_> = created.buffered(CREATING).try_collect().await?;
            show(&format!("Creating {} more, to Ready", created.len()), seconds(began.elapsed()));
            fleet.extend(created);
            show("Memory of pxc after that", format!("{:.1} MiB", controllers[0].mebibytes("VmRSS")?));
            // A new process spreads its periodic work evenly, so any window after its start is a fair sample.
            controllers = self.restart(controllers, &fleet).await?;
            self.rig.quiet().await?;
            self.settled(&controllers).await?;
            self.edits(&fleet[0]).await?;
        }
        for controller in controllers {
            controller.stop().await?;
        }
        Ok(())
    }

    async fn sick_neighbours(&self) -> Result<()> {
        if self.arguments.sick == 0 {
            return Ok(());
        }
        println!("\n==> One healthy cluster beside {} sick ones", self.arguments.sick);
        self.rig.add_namespace(SICK).await?;
        let controllers = self.start(SICK)?;
        let healthy = self.rig.create(SICK, "healthy", json!({})).await?;
        let flapping = self.rig.create(SICK, "flapping", json!({})).await?;
        let mut sick = Vec::new();
        for (index, ailment) in Ailment::ALL.into_iter().cycle().take(self.arguments.sick).enumerate() {
            sick.push((self.rig.create(SICK, &format!("db{index:04}"), ailment.changes()).await?, ailment));
        }
        for (cluster, ailment) in &sick {
            cluster.names(*ailment).await?;
        }
        futures::try_join!(healthy.ready(), flapping.ready())?;
        // For their looks to have backed off, as they have in any fleet whose clusters did not just fall ill.
        sleep(Duration::from_secs(30)).await;
        self.rig.quiet().await?;
        self.settled(&controllers).await?;
        self.edits(&healthy).await?;

        println!("\n==> The same, with one more that is edited ten times a second");
        let mut editor = JoinSet::new();
        editor.spawn(flapping.flap());
        self.edits(&healthy).await?;
        ensure!(editor.try_join_next().is_none(), "the edits of the flapping cluster failed");
        drop(editor);
        let [owner, _] = controllers;
        self.takeovers(owner).await
    }

    async fn settled(&self, controllers: &[Controller; 2]) -> Result<()> {
        let spent = || anyhow::Ok([controllers[0].processor_time()?, controllers[1].processor_time()?]);
        let (writes, before, began) = (self.rig.writes().await?, spent()?, Instant::now());
        sleep(Duration::from_secs(self.arguments.seconds)).await;
        let (after, window) = (spent()?, began.elapsed());
        let writes = self.rig.writes().await? - writes;
        show(&format!("API writes in {} s, but for Leases", self.arguments.seconds), writes.to_string());
        for (index, name) in ["pxc", "crash-recovery"].into_iter().enumerate() {
            let (now, peak) = (controllers[index].mebibytes("VmRSS")?, controllers[index].mebibytes("VmHWM")?);
            show(&format!("Memory of {name}: resident; peak"), format!("{now:.1}; {peak:.1} MiB"));
            let heap = controllers[index].mebibytes("RssAnon")?;
            show(&format!("Memory of {name}, without its executable"), format!("{heap:.1} MiB"));
            let cores = (after[index] - before[index]).div_duration_f64(window);
            show(&format!("CPU of {name}"), format!("{cores:.4} cores"));
        }
        Ok(())
    }

    async fn edits(&self, cluster: &Cluster) -> Result<()> {
        // For the writes that follow from a change, so that each sample starts from rest.
        let rest = || sleep(Duration::from_millis(40));
        let (mut sent, mut accepted, mut floor) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..self.arguments.edits {
            let latency = cluster.takes_an_edit().await?;
            sent.push(latency.since_sent);
            accepted.push(latency.since_accepted);
            rest().await;
            if round % 4 == 0 {
                floor.push(cluster.takes_a_direct_patch().await?.since_sent);
                rest().await;
            }
        }
        show("Edit sent to StatefulSet changed: median; 99th", percentiles(sent));
        show("Edit accepted to StatefulSet changed: median; 99th", percentiles(accepted));
        show("Floor, a direct patch: median; 99th", percentiles(floor));
        Ok(())
    }

    /// The fleet is checked once every agent has been dialled and the passes have slowed to their routine pace.
    async fn restart(&self, [owner, recovery]: [Controller; 2], fleet: &[Cluster]) -> Result<[Controller; 2]> {
        let scope = ["--watch-namespaces", HEALTHY];
        self.rig.quiet().await?;
        futures::try_join!(owner.stop(), recovery.stop())?;
        let (writes, began) = (self.rig.writes().await?, Instant::now());
        let owner = self.owner.start(&scope)?;
        all_dialled(fleet, began).await?;
        let (mut passes, mut last_pass) = (owner.metric("bulkhead_reconciles_total", "").await?, Instant::now());
        loop {
            sleep(Duration::from_millis(500)).await;
            let now = owner.metric("bulkhead_reconciles_total", "").await?;
            if now - std::mem::replace(&mut passes, now) < ROUTINE_PASSES {
                break;
            }
            last_pass = Instant::now();
        }
        let writes = self.rig.writes().await? - writes;
        show("Start of pxc to all checked; writes", format!("{}; {writes}", seconds(last_pass - began)));

        // The last by name, which would otherwise be the last to be looked at.
        let crashed = &fleet[fleet.len() - 1];
        crashed.crash().await?;
        let began = Instant::now();
        let recovery = self.recovery.start(&scope)?;
        crashed.stand_ins()?.serving().await;
        let ordered = began.elapsed();
        crashed.recovered().await?;
        all_dialled(fleet, began).await?;
        let figures = format!("{}; {}", seconds(ordered), seconds(began.elapsed()));
        show("Start of crash-recovery to one recovered; to all checked", figures);
        Ok([owner, recovery])
    }

    async fn takeovers(&self, mut leader: Controller) -> Result<()> {
        println!("\n==> Kinds and leaders");
        for (title, signal) in [("Clean stop", Signal::TERM), ("Crash", Signal::KILL)] {
            let standby = self.owner.start(&["--watch-namespaces", SICK])?;
            standby.reports(true, "standing by").await?;
            let began = Instant::now();
            leader.signal(signal)?;
            standby.reports(true, "lease: leading").await?;
            show(&format!("{title} of the leader to its standby leading"), seconds(began.elapsed()));
            leader = standby;
        }
        // Withdrawing the version has the effect of a deletion, without the wait for every resource to go.
        let serve = async |served: bool| {
            let patch = json!([{ "op": "replace", "path": "/spec/versions/0/served", "value": served }]).to_string();
            let definition = "crd/perconaxtradbclusters.pxc.percona.com";
            run_program("kubectl", &["patch", definition, "--type=json", "--patch", &patch], "").await
        };
        serve(false).await?;
        leader.reports(false, "its CRD is not installed").await?;
        sleep(Duration::from_secs(3)).await; // For the controller's retries to reach their longest interval.
        serve(true).await?;
        let began = Instant::now();
        leader.reports(true, "").await?;
        show("A kind being served to its being watched", seconds(began.elapsed()));
        Ok(())
    }
}

async fn all_dialled(fleet: &[Cluster], since: Instant) -> Result<()> {
    eventually("every agent to be dialled", async || {
        for cluster in fleet {
            ensure!(cluster.stand_ins()?.all_dialled_since(since), "one of {} has not been", cluster.name);
        }
        Ok(())
    })
    .await
}

fn show(title: &str, figure: String) {
    println!("    {title:<58}{figure:>20}");
}

fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
    format!("{:.1}; {:.1} ms", at(50), at(99))
}
