package importer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sherd/internal/remote"
	"sherd/internal/sql"
)

// meaningSettings change what the application's statements mean. However the source comes by them, the target's database gets them.
var meaningSettings = []string{
	"TimeZone", "timezone_abbreviations", "DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output", "xmlbinary", "xmloption",
	"default_text_search_config", "array_nulls", "transform_null_equals", "search_path", "default_transaction_isolation",
}

// localeSettings do too, but the target's machines may lack the locale.
var localeSettings = []string{"lc_monetary", "lc_numeric", "lc_time"}

const (
	serverDefaultsQuery = `
		SELECT json_object_agg(name, setting) FROM pg_catalog.pg_settings
		WHERE name = ANY ($1::text[]) AND source IN ('default', 'environment variable', 'configuration file', 'command line')`
	defaultsQuery = `SELECT json_object_agg(name, current_setting(name)) FROM unnest($1::text[]) name`
)

func readDefaults(ctx context.Context, db *remote.Database, query string, names []string) (defaults map[string]string, err error) {
	conn, err := db.ConnectAsApplication(ctx)
	if err != nil {
		return nil, err
	}
	defer remote.Close(conn)
	err = conn.QueryRow(ctx, query, names).Scan(&defaults)
	return defaults, err
}

var plainLocale = strings.NewReplacer("utf8", "UTF-8", "POSIX", "C").Replace

// serverSettings returns those of the source server's defaults that the target does not share, as settings of the database.
func (im *importer) serverSettings(ctx context.Context) (settings []*roleSetting, err error) {
	names := slices.Concat(meaningSettings, localeSettings)
	source, err := readDefaults(ctx, im.Source, serverDefaultsQuery, names)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	target, err := readDefaults(ctx, im.Target, defaultsQuery, names)
	if err != nil {
		return nil, fmt.Errorf("the target: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(source)) {
		switch theirs, ours := source[name], target[name]; {
		case plainLocale(theirs) == plainLocale(ours):
		case slices.Contains(localeSettings, name):
			im.note("The source's %s is %s and the target's %s, so money or to_char may read differently. To avoid that, set it with ALTER DATABASE.", name, theirs, ours)
		default:
			settings = append(settings, &roleSetting{Role: "ALL", Here: true, Setting: name + "=" + theirs})
		}
	}
	return settings, nil
}

// loaderSettings returns the statements that give a connection the application's time zone and search path.
// Checks and indexes may depend on those, and the text of a value from the source does not.
func (im *importer) loaderSettings(ctx context.Context) (script string, err error) {
	defaults, err := readDefaults(ctx, im.Target, defaultsQuery, []string{"TimeZone", "search_path"})
	for name, value := range defaults {
		script += fmt.Sprintf("SELECT pg_catalog.set_config(%s, %s, false);", sql.QuoteLiteral(name), sql.QuoteLiteral(value))
	}
	return script, err
}
