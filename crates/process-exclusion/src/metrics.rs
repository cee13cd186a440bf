use bulkhead_api::replacement::Phase;
use bulkhead_core::{Flags, Runtime};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

#[derive(Clone)]
pub struct Metrics {
    ended: Family<[(&'static str, String); 1], Counter>,
    pub blocked: Flags,
}

impl Metrics {
    pub fn register(runtime: &Runtime) -> Self {
        let ended = Family::default();
        runtime.register_metric("member_replacements", "Replacements that have ended", ended.clone());
        let help = "1 for each cluster whose replacement cannot go on by itself";
        Self { ended, blocked: runtime.register_flags("member_replacement_blocked", help) }
    }

    pub fn count(&self, phase: Phase) {
        self.ended.get_or_create(&[("phase", phase.to_string())]).inc();
    }
}
