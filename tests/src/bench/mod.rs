//! `cargo xtask bench`: time without a writable database, beside the floor that the machine sets in the same run.

mod cases;
mod floor;
mod soak;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use futures::FutureExt;
use serde_json::{Value, json};

use crate::harness::{Engine, Lab, on_our_images};

/// Measures Bulkhead on the local cluster.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Arguments {
    /// What to measure. By default, all but the soak.
    cases: Vec<Case>,
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// A cluster of three to use in place of the example. Its images and resource requests are swapped.
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// How much other data to load first.
    #[arg(long, default_value_t = 0)]
    megabytes: u32,
    #[arg(long, default_value_t = 10)]
    soak_minutes: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Create,
    PowerCut,
    PodsDeleted,
    WriterDies,
    Switchover,
    Roll,
    Replace,
    /// Write load with every processor busy, which must evict no member.
    Soak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Figure {
    Created,
    PowerCutFirstWrite,
    PowerCutInSync,
    PodsDeletedFirstWrite,
    PodsDeletedInSync,
    FailoverGap,
    SwitchoverGap,
    Rolled,
    RollGap,
    Replaced,
    ReplaceGap,
}

type Samples = Vec<(Figure, Duration)>;

#[derive(Clone)]
struct Setup {
    manifest: Value,
    runs: usize,
    megabytes: u32,
}

pub async fn run() -> anyhow::Result<()> {
    let Arguments { mut cases, engine, runs, manifest, megabytes, soak_minutes } =
        Arguments::parse_from(std::env::args().skip(1));
    let manifest = manifest.map_or_else(|| engine.example(json!({})), |file| on_our_images(engine, &file))?;
    if cases.is_empty() {
        cases = vec![
            Case::Create,
            Case::PowerCut,
            Case::PodsDeleted,
            Case::WriterDies,
            Case::Switchover,
            Case::Roll,
            Case::Replace,
        ];
    }
    let mut samples = Samples::new();
    for case in cases {
        let setup = Setup { manifest: manifest.clone(), runs, megabytes };
        let measure = |lab| match case {
            Case::Create => cases::create(lab, setup).boxed_local(),
            Case::PowerCut => cases::power_cut(lab, setup).boxed_local(),
            Case::PodsDeleted => cases::pods_deleted(lab, setup).boxed_local(),
            Case::WriterDies => cases::writer_dies(lab, setup).boxed_local(),
            Case::Switchover => cases::switchover(lab, setup).boxed_local(),
            Case::Roll => cases::roll(lab, setup).boxed_local(),
            Case::Replace => cases::replace(lab, setup).boxed_local(),
            Case::Soak => soak::run(lab, setup, soak_minutes).boxed_local(),
        };
        samples.extend(Lab::run("bench", |lab| measure(Lab { engine, ..lab })).await?);
    }
    let mut floors = Samples::new();
    if samples.iter().any(|(figure, _)| floor::FIGURES.contains(figure)) {
        println!("==> Measuring the floor");
        floors = Lab::run("bench", |lab| floor::measure(Lab { engine, ..lab }, runs).boxed_local()).await?;
    }
    if !samples.is_empty() {
        print(samples, floors);
    }
    Ok(())
}

fn print(samples: Samples, floors: Samples) {
    let sorted = |samples: Samples| {
        let mut by_figure = BTreeMap::<_, Vec<_>>::new();
        samples.into_iter().for_each(|(figure, time)| by_figure.entry(figure).or_default().push(time));
        by_figure.values_mut().for_each(|times| times.sort());
        by_figure
    };
    let seconds = |time: &Duration| format!("{:.2} s", time.as_secs_f64());
    let median = |times: &Vec<Duration>| seconds(&times[times.len() / 2]);
    let floors = sorted(floors);
    println!("\n{:<58}{:>9}{:>9}{:>9}", "", "Median", "Worst", "Floor");
    for (figure, times) in sorted(samples) {
        let floor = floors.get(&figure).map(median).unwrap_or_default();
        println!("{:<58}{:>9}{:>9}{floor:>9}", figure.title(), median(&times), seconds(&times[times.len() - 1]));
    }
    println!("\nEvery run was checked: no acknowledged write was lost, and Bulkhead restarted no container.");
}

impl Figure {
    fn title(self) -> &'static str {
        match self {
            Self::Created => "Apply to Ready",
            Self::PowerCutFirstWrite => "All nodes lose power: power on to first write",
            Self::PowerCutInSync => "All nodes lose power: power on to three members in sync",
            Self::PodsDeletedFirstWrite => "All pods deleted: to first write",
            Self::PodsDeletedInSync => "All pods deleted: to three members in sync",
            Self::FailoverGap => "The writer's node dies, with the controllers: gap",
            Self::SwitchoverGap => "The writer's pod is deleted: longest gap until it has gone",
            Self::Rolled => "Rolling restart of the members: in all",
            Self::RollGap => "Rolling restart of the members: longest gap",
            Self::Replaced => "Replacing the writer: in all",
            Self::ReplaceGap => "Replacing the writer: longest gap",
        }
    }

    /// Shows the sample as it is taken.
    fn sample(self, time: Duration) -> (Self, Duration) {
        println!("    {:.2} s  {}", time.as_secs_f64(), self.title());
        (self, time)
    }
}
