package admin

import (
	"regexp"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// settings holds the default of each of Citus's settings. To PostgreSQL they are custom
// parameters. Only shard_count, shard_replication_factor and enable_schema_based_sharding do anything.
var settings = map[string]string{
	"shard_count": "32", "shard_replication_factor": "1", "enable_schema_based_sharding": "off", "version": "14.0.0",
	"multi_shard_modify_mode": "parallel", "enable_repartition_joins": "off", "enable_ddl_propagation": "on", "propagate_set_commands": "none",

	"max_adaptive_executor_pool_size": "16", "max_shared_pool_size": "0", "local_shared_pool_size": "0", "max_cached_conns_per_worker": "1",
	"max_cached_connection_lifetime": "10min", "max_client_connections": "-1", "executor_slow_start_interval": "10ms",
	"node_connection_timeout": "30s", "node_conninfo": "sslmode=require", "local_hostname": "localhost", "max_intermediate_result_size": "1GB",
	"explain_all_tasks": "off", "explain_analyze_sort_method": "execution-time", "log_remote_commands": "off", "multi_task_query_log_level": "off",
	"local_table_join_policy": "auto", "coordinator_aggregation_strategy": "row-gather", "count_distinct_error_rate": "0",
	"limit_clause_row_fetch_count": "-1", "task_assignment_policy": "greedy", "use_secondary_nodes": "never", "cluster_name": "default",
	"enable_local_execution": "on", "enable_binary_protocol": "on", "enable_unsafe_triggers": "off", "allow_unsafe_constraints": "off",
	"stat_statements_track": "none", "stat_tenants_track": "none", "stat_tenants_limit": "100", "stat_tenants_period": "60",
	"show_shards_for_app_name_prefixes": "", "enable_change_data_capture": "off",

	"distributed_deadlock_detection_factor": "2", "recover_2pc_interval": "1min", "all_modifications_commutative": "off",
	"enable_deadlock_prevention": "on", "use_citus_managed_tables": "off", "enable_local_reference_table_foreign_keys": "on",
	"enable_create_role_propagation": "on", "enable_create_database_propagation": "off", "max_background_task_executors_per_node": "1",
	"defer_shard_delete_interval": "15s", "desired_percent_disk_available_after_move": "10", "rebalancer_by_disk_size_base_cost": "104857600",
	"values_materialization_threshold": "100", "writable_standby_coordinator": "off", "enable_stat_counters": "off",
	"skip_constraint_validation": "off", "force_max_query_parallelization": "off", "next_shard_id": "0", "next_placement_id": "0",
	"replication_model": "streaming",
}

// validValues holds the values that the settings with an effect can take.
var validValues = map[string]*regexp.Regexp{
	"citus.shard_count":                  regexp.MustCompile(`^([1-9]\d{0,3}|[1-5]\d{4}|6[0-3]\d{3}|64000)$`),
	"citus.shard_replication_factor":     regexp.MustCompile(`^([1-9]\d?|100)$`),
	"citus.enable_schema_based_sharding": regexp.MustCompile(`(?i)^(on|off|t|true|f|false|yes|no|1|0)$`),
}

// CheckSetting fails if name is a setting of Citus's that cannot take value. Empty stands for the default.
func CheckSetting(name, value string) error {
	if name == "citus.version" {
		return pgerr.New(pgerrcode.CantChangeRuntimeParam, "parameter %q cannot be changed", name)
	}
	if valid := validValues[name]; valid != nil && value != "" && !valid.MatchString(value) {
		return pgerr.New(pgerrcode.InvalidParameterValue, "invalid value for parameter %q: %q", name, value)
	}
	return nil
}

// ShowQuery returns the query that answers SHOW name: text itself, unless it is one of Citus's settings.
func ShowQuery(name, text string) string {
	short, ours := strings.CutPrefix(name, "citus.")
	initial, known := settings[short]
	if !ours || !known {
		return text
	}
	return "SELECT coalesce(nullif(pg_catalog.current_setting(" + sql.QuoteLiteral(name) + ", true), ''), " +
		sql.QuoteLiteral(initial) + ") AS " + sql.QuoteIdent(name)
}
