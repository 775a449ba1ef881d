package catalog

import (
	"regexp"
	"slices"
	"strings"
)

// Trait is something that running a piece of code may do.
type Trait uint16

// The traits. Code with none of them gives the same answer on any node.
const (
	Stable          Trait = 1 << iota // depends on settings or on the time
	Volatile                          // may differ between calls, or have an effect
	UsesHome                          // needs local tables, catalogs or the session's own back end
	UsesSequences                     // changes currval or lastval
	PinsHome                          // leaves state in the back end after the transaction
	WritesReference                   // may write a reference table
	WritesTables                      // has code that writes a table
	Manages                           // calls one of Sherd's management functions
	Interpreted                       // calls a routine that the coordinator runs
	ReadsClock                        // has a routine that uses the start time of the transaction
	Introspects                       // has code that reads a system catalog in which Sherd has objects
	AsksForID                         // asks whether the transaction has an id, which is to say that it has written
	CountsConflicts                   // is PostgREST's upsert: see plan/upsert.go
)

// Tables says which tables some code may use. Each value takes in those before it.
type Tables uint8

// The values. AnyTables also covers a write to a reference table.
const (
	NoTables Tables = iota
	ReferenceTables
	AnyTables
)

// Effects is what running some code may do, as far as its text shows.
type Effects struct {
	Traits Trait
	Tables Tables
	// Settings are the run-time parameters that it may set.
	Settings []SettingChange
	// Refusal says why the code cannot run on any one node, if that is so.
	Refusal string
	// UserCode says that it may call a routine of a user or an extension that is not written in C.
	UserCode bool
}

// SettingChange names a parameter that is set, for the session or for the transaction.
type SettingChange struct {
	Name  string
	Local bool
}

// NotedChanges stands for those that sherd.set_config has noted in the back end.
var NotedChanges = SettingChange{}

// Has reports whether any of traits applies.
func (e Effects) Has(traits Trait) bool { return e.Traits&traits != 0 }

// Add merges other into e.
func (e *Effects) Add(other Effects) {
	e.Traits |= other.Traits
	e.Tables = max(e.Tables, other.Tables)
	e.UserCode = e.UserCode || other.UserCode
	e.Settings = append(slices.Clip(e.Settings), other.Settings...)
	if e.Refusal == "" {
		e.Refusal = other.Refusal
	}
}

// builtinEffects classifies the functions, built in or from contrib, whose answer
// depends on where they run.
func builtinEffects(name string) Effects {
	switch {
	case slices.Contains(runsQueries, name):
		return Effects{Refusal: "function " + name + " runs a query that is given as data"}
	case name == "pg_listening_channels":
		return Effects{Refusal: "in a view or a function, pg_listening_channels would show a node's channels, not the session's"}
	case name == "pg_export_snapshot":
		return Effects{Refusal: "in a view or a function, pg_export_snapshot would cover only one node"}
	case name == "set_limit": // pg_trgm's
		return Effects{Traits: UsesHome, Settings: []SettingChange{{Name: "pg_trgm.similarity_threshold"}}}
	case name == "nextval" || name == "setval" || name == "next_identity":
		return Effects{Traits: UsesHome | UsesSequences}
	case name == "setseed" || strings.Contains(name, "advisory") && !strings.Contains(name, "xact"):
		return Effects{Traits: UsesHome | PinsHome}
	case name == "txid_current_if_assigned" || name == "pg_current_xact_id_if_assigned":
		return Effects{Traits: UsesHome | AsksForID}
	case strings.HasPrefix(name, "lo_") || name == "loread" || name == "lowrite" || name == "cursor_to_xml":
		return Effects{Traits: UsesHome, Tables: AnyTables}
	case slices.Contains(runsAnywhere, name):
		return Effects{}
	case slices.Contains(needsHome, name),
		slices.ContainsFunc(needsHomePrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		return Effects{Traits: UsesHome}
	}
	return Effects{}
}

var (
	runsQueries = []string{
		"query_to_xml", "query_to_xml_and_xmlschema", "table_to_xml", "table_to_xml_and_xmlschema",
		"schema_to_xml", "schema_to_xml_and_xmlschema", "database_to_xml", "database_to_xml_and_xmlschema",
		"ts_stat", "ts_rewrite", "crosstab", "crosstab2", "crosstab3", "crosstab4", "connectby", "xpath_table",
	}
	// ownHelpers are the functions in schema sherd that Sherd puts into statements, and that manage nothing.
	ownHelpers = []string{"portable", "with_element", "with_part", "slices", "keeps_key", "condition_code", "now", "pg_get_triggerdef", "set_config", "current_setting",
		"pg_backend_pid", "citus_backend_gpid", "transaction_timestamp", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
	runsAnywhere = []string{
		"pg_sleep", "pg_sleep_for", "pg_sleep_until", "pg_typeof", "pg_collation_for", "pg_column_size",
		"pg_column_compression", "pg_size_pretty", "pg_size_bytes", "pg_input_is_valid", "pg_input_error_info",
		"pg_trigger_depth", "pg_client_encoding", "pg_has_role", "pg_get_serial_sequence",
		"pg_lsn", "pg_wal_lsn_diff", "pg_encoding_to_char", "pg_char_to_encoding", "pg_snapshot_xmin", "pg_snapshot_xmax", "pg_visible_in_snapshot",
		// These are given what only the row's own node knows.
		"pg_xact_commit_timestamp", "pg_xact_commit_timestamp_origin", "pg_column_toast_chunk_id",
	}
	needsHome = []string{"set_config", "format_type", "obj_description", "col_description", "shobj_description", "version",
		"oidvectortypes", "acldefault", "aclexplode", "makeaclitem", "cursor_to_xmlschema"}
	needsHomePrefixes = []string{"pg_", "txid_", "has_", "to_reg", "dblink", "inet_server_"}
)

// TakesOIDs reports whether a built-in function that runs anywhere, or a cast to the type of this name, looks up an object by its OID if it is given one.
func TakesOIDs(name string) bool {
	return slices.Contains([]string{"pg_has_role", "row_security_active", "regclass", "regtype", "regproc", "regprocedure", "regoper", "regoperator",
		"regrole", "regnamespace", "regcollation", "regconfig", "regdictionary"}, name)
}

var listsOwnObjects = regexp.MustCompile(
	`^pg_(namespace|class|type|constraint|proc|trigger|rewrite|attribute|attrdef|index|sequence|policy|policies|views|rules|stats|locks|\w*(tables|indexes|sequences|functions))$`)

// OnEveryNode reports whether a relation is a system catalog of which each node has its own rows for the user's schema.
func OnEveryNode(schema, name string) bool {
	return schema == "pg_catalog" && !IsManagementView(schema, name) &&
		!slices.Contains([]string{"pg_settings", "pg_largeobject", "pg_largeobject_metadata", "pg_statistic"}, name)
}

// IsManagementView reports whether a relation is one of those that Sherd has from Citus.
func IsManagementView(schema, name string) bool {
	return schema == "pg_catalog" && (strings.HasPrefix(name, "citus_") || strings.HasPrefix(name, "pg_dist_") || strings.HasPrefix(name, "sherd_") || name == "time_partitions")
}
