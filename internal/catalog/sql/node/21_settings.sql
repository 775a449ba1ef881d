-- set_config for a name or a scope that is computed. It notes both, for the coordinator to take.
CREATE FUNCTION sherd.set_config(name text, value text, is_local boolean) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    value := pg_catalog.set_config(name, value, is_local);
    PERFORM pg_catalog.set_config('sherd.changed', pg_catalog.concat(pg_catalog.current_setting('sherd.changed', true),
        ' ', pg_catalog.encode(pg_catalog.convert_to(pg_catalog.lower(name COLLATE pg_catalog."C"), 'UTF8'), 'hex'), ':', is_local IS TRUE), true);
    RETURN value;
END $$;

CREATE FUNCTION sherd.take_settings() RETURNS TABLE (name bytea, is_local boolean)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT pg_catalog.decode(m[1], 'hex'), m[2]::boolean
                 FROM pg_catalog.regexp_matches(pg_catalog.current_setting('sherd.changed', true), ' (\w+):(\w)', 'g') m;
    PERFORM pg_catalog.set_config('sherd.changed', '', true);
END $$;

-- Citus's settings are custom parameters to PostgreSQL, which has no defaults for those. Only
-- shard_count, shard_replication_factor, enable_schema_based_sharding and rebalancer_by_disk_size_base_cost do anything.
CREATE FUNCTION sherd.citus_defaults() RETURNS TABLE (name text, value text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT 'citus.' || name, value FROM (VALUES
        ('shard_count', '32'), ('shard_replication_factor', '1'), ('enable_schema_based_sharding', 'off'), ('version', '14.0.0'),
        ('multi_shard_modify_mode', 'parallel'), ('enable_repartition_joins', 'off'), ('enable_ddl_propagation', 'on'),
        ('propagate_set_commands', 'none'), ('max_adaptive_executor_pool_size', '16'), ('max_shared_pool_size', '0'),
        ('local_shared_pool_size', '0'), ('max_cached_conns_per_worker', '1'), ('max_cached_connection_lifetime', '10min'),
        ('max_client_connections', '-1'), ('executor_slow_start_interval', '10ms'), ('node_connection_timeout', '30s'),
        ('node_conninfo', 'sslmode=require'), ('local_hostname', 'localhost'), ('max_intermediate_result_size', '1GB'),
        ('explain_all_tasks', 'off'), ('explain_analyze_sort_method', 'execution-time'), ('log_remote_commands', 'off'),
        ('multi_task_query_log_level', 'off'), ('local_table_join_policy', 'auto'), ('coordinator_aggregation_strategy', 'row-gather'),
        ('count_distinct_error_rate', '0'), ('limit_clause_row_fetch_count', '-1'), ('task_assignment_policy', 'greedy'),
        ('use_secondary_nodes', 'never'), ('cluster_name', 'default'), ('enable_local_execution', 'on'), ('enable_binary_protocol', 'on'),
        ('enable_unsafe_triggers', 'off'), ('allow_unsafe_constraints', 'off'), ('stat_statements_track', 'none'),
        ('stat_tenants_track', 'none'), ('stat_tenants_limit', '100'), ('stat_tenants_period', '60'),
        ('show_shards_for_app_name_prefixes', ''), ('enable_change_data_capture', 'off'), ('distributed_deadlock_detection_factor', '2'),
        ('recover_2pc_interval', '1min'), ('all_modifications_commutative', 'off'), ('enable_deadlock_prevention', 'on'),
        ('use_citus_managed_tables', 'off'), ('enable_local_reference_table_foreign_keys', 'on'), ('enable_create_role_propagation', 'on'),
        ('enable_create_database_propagation', 'off'), ('max_background_task_executors_per_node', '1'),
        ('defer_shard_delete_interval', '15s'), ('desired_percent_disk_available_after_move', '10'),
        ('rebalancer_by_disk_size_base_cost', '104857600'), ('values_materialization_threshold', '100'),
        ('writable_standby_coordinator', 'off'), ('enable_stat_counters', 'off'), ('skip_constraint_validation', 'off'),
        ('force_max_query_parallelization', 'off'), ('next_shard_id', '0'), ('next_placement_id', '0'), ('replication_model', 'streaming')
    ) d (name, value);
END;

-- current_setting with those defaults.
CREATE FUNCTION sherd.current_setting(setting_name text, missing_ok boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN coalesce((SELECT CASE WHEN value IN ('on', 'off') AND chosen ~* '^(t|true|y|yes|1|on)$' THEN 'on'
                             WHEN value IN ('on', 'off') AND chosen ~* '^(f|false|n|no|0|off)$' THEN 'off' ELSE coalesce(chosen, value) END
                 FROM sherd.citus_defaults(), nullif(pg_catalog.current_setting(name, true), '') chosen WHERE name = lower(setting_name)),
                pg_catalog.current_setting(setting_name, missing_ok));
