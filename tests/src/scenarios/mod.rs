//! Each scenario states a behaviour, and checks it on real servers.

mod coexistence;
mod containment;
mod crashes;
mod group;
mod lifecycle;
pub mod replacement;
mod requests;
mod settings;
mod strays;

use std::path::Path;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::Value;

use crate::harness::{Engine, Lab, is_local, on_our_images};

/// Upstream's own manifests, which are not part of this project.
const SHARED_MANIFESTS: &str = "../shared/manifests/pxc";

pub struct Scenario {
    pub name: String,
    pub engine: Engine,
    pub body: fn(Lab) -> LocalBoxFuture<'static, anyhow::Result<()>>,
    /// `cargo xtask test` runs it too.
    pub core: bool,
    needs: &'static [Need],
}

#[derive(PartialEq)]
enum Need {
    /// It breaks nodes, or changes what the whole cluster shares.
    Local,
    Shared,
}

/// Each row gives the engines that it runs on, and those on which it is a core scenario.
macro_rules! scenarios {
    ($($engines:ident $core:ident $module:ident::$name:ident $($need:ident)*;)*) => {
        [$($engines.iter().map(|&engine| Scenario {
            name: format!("{}::{}::{}", engine.kind(), stringify!($module), stringify!($name)),
            engine,
            body: |lab| $module::$name(lab).boxed_local(),
            core: $core.contains(&engine),
            needs: &[$(Need::$need),*],
        }).collect::<Vec<_>>()),*].into_iter().flatten().collect()
    };
}

const NONE: &[Engine] = &[];
const GALERA: &[Engine] = &[Engine::Galera];
const MYSQL: &[Engine] = &[Engine::Mysql];
const BOTH: &[Engine] = &[Engine::Galera, Engine::Mysql];

pub fn all() -> Vec<Scenario> {
    scenarios! {
        GALERA GALERA lifecycle::a_new_cluster_serves_securely_and_then_stays_quiet;
        GALERA GALERA lifecycle::members_added_under_load_are_seeded_and_leave_again;
        BOTH GALERA lifecycle::a_deleted_member_rejoins_with_no_controller;
        BOTH GALERA lifecycle::one_member_survives_its_pod_and_then_grows;
        GALERA GALERA lifecycle::data_and_passwords_outlive_the_resource;
        BOTH NONE lifecycle::a_paused_cluster_restarts_with_only_its_owner;
        GALERA NONE lifecycle::the_stock_transfer_works_as_a_last_resort;
        BOTH GALERA settings::a_template_change_rolls_one_member_at_a_time;
        GALERA NONE settings::a_new_agent_image_rolls_nothing Local;
        GALERA GALERA settings::bad_settings_are_named_and_heal;
        GALERA NONE settings::a_cluster_that_never_started_heals;
        GALERA GALERA settings::a_users_http_probe_replaces_ours Shared;
        GALERA NONE settings::a_users_own_passwords_and_proxy_settings_apply;
        MYSQL MYSQL group::a_new_group_serves_securely_and_its_service_follows_the_primary;
        MYSQL NONE group::a_primary_without_quorum_takes_no_writes_and_recovery_is_off_by_default;
        MYSQL NONE group::a_diverged_member_is_named_and_left_as_it_is;
        GALERA NONE coexistence::another_operators_cluster_is_left_alone;
        GALERA NONE coexistence::bulkhead_runs_on_perconas_definition Local;
        GALERA GALERA containment::a_crash_looping_cluster_delays_no_other;
        GALERA NONE containment::each_controller_fails_alone Local;
        GALERA NONE containment::databases_outlast_the_api_server Local;
        BOTH BOTH crashes::every_node_loses_power Local;
        BOTH GALERA crashes::every_pod_is_deleted;
        BOTH NONE crashes::every_server_is_killed_while_the_owner_is_down;
        BOTH NONE crashes::a_survivor_has_no_quorum;
        BOTH NONE crashes::the_power_fails_again_during_recovery Local;
        BOTH NONE crashes::two_controllers_are_killed_again_and_again Local;
        BOTH NONE crashes::a_member_that_had_left_is_not_awaited Local;
        BOTH GALERA requests::a_member_that_is_given_up_never_catches_up Local;
        BOTH NONE requests::a_partitioned_member_that_is_given_up_is_fenced Local;
        BOTH NONE requests::without_auto_recovery_each_crash_needs_its_own_request;
        BOTH NONE requests::a_restored_cluster_waits_for_a_request Local;
        BOTH NONE requests::a_lost_record_is_rebuilt_from_a_serving_cluster;
        BOTH GALERA strays::the_writer_fails_over_with_no_controller Local;
        BOTH NONE strays::a_cut_off_member_is_not_a_crash Local;
        BOTH GALERA replacement::the_writer_stays_while_its_replacement_is_pending_and_then_moves Local;
        GALERA NONE replacement::a_member_of_three_zones_moves_within_its_own_and_a_lost_node_names_the_way_out Local;
        GALERA NONE replacement::volumes_that_bind_at_once_are_handed_over_while_the_controller_keeps_dying Local;
        GALERA NONE replacement::a_pod_that_cannot_start_gets_its_old_volume_back Local;
        BOTH NONE replacement::a_request_is_cancelled_and_another_outlasts_a_crash_in_each_phase Local;
        BOTH NONE replacement::the_only_member_moves_with_all_its_writes Local;
        GALERA NONE replacement::with_no_room_a_member_is_rebuilt_only_when_asked Local;
        GALERA NONE replacement::a_request_that_could_not_finish_is_refused_with_nothing_changed Local;
    }
}

impl Scenario {
    pub fn reason_to_skip(&self) -> Option<&'static str> {
        if self.needs.contains(&Need::Local) && !is_local() {
            return Some("it needs the local cluster");
        }
        (self.needs.contains(&Need::Shared) && !Path::new(SHARED_MANIFESTS).exists())
            .then_some("upstream's manifests are not beside the checkout")
    }
}

pub fn upstream(file: &str) -> anyhow::Result<Value> {
    on_our_images(Engine::Galera, &Path::new(SHARED_MANIFESTS).join(file))
}
