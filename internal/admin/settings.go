package admin

import (
	"regexp"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// validValues holds the values that the most used of Citus's settings can take.
var validValues = map[string]*regexp.Regexp{
	"citus.shard_count":                  regexp.MustCompile(`^([1-9]\d{0,3}|[1-5]\d{4}|6[0-3]\d{3}|64000)$`),
	"citus.shard_replication_factor":     regexp.MustCompile(`^([1-9]\d?|100)$`),
	"citus.count_distinct_error_rate":    regexp.MustCompile(`^(0|0?\.\d+|1(\.0*)?|[1-9](\.\d*)?[eE]-\d+)$`),
	"citus.limit_clause_row_fetch_count": regexp.MustCompile(`^(-1|\d{1,9})$`),
	"citus.use_secondary_nodes":          regexp.MustCompile(`(?i)^(never|always)$`),
	"citus.multi_shard_modify_mode":      regexp.MustCompile(`(?i)^(parallel|sequential)$`),
	"citus.propagate_set_commands":       regexp.MustCompile(`(?i)^(none|local)$`),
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
	if !strings.HasPrefix(name, "citus.") {
		return text
	}
	return "SELECT sherd.current_setting(" + sql.QuoteLiteral(name) + ") AS " + sql.QuoteIdent(name)
}
