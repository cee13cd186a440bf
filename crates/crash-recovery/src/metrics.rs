use std::time::Duration;

use bulkhead_core::{Flags, Runtime};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

#[derive(Clone)]
pub struct Metrics {
    recoveries: Counter,
    durations: Histogram,
    pub down: Flags,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let (recoveries, durations) = (Counter::default(), Histogram::new(exponential_buckets(0.5, 2.0, 14)));
        runtime.register_metric("crash_recoveries", "Clusters that came back from a full crash", recoveries.clone());
        let help = "From detecting a crash to serving again";
        runtime.register_metric("crash_recovery_duration_seconds", help, durations.clone());
        let down = runtime.register_flags("cluster_without_quorum", "1 for each cluster that has no quorum");
        Self { recoveries, durations, down }
    }

    pub fn count_recovery(&self, length: Duration) {
        self.recoveries.inc();
        self.durations.observe(length.as_secs_f64());
    }
}
