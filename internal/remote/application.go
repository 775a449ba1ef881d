package remote

import (
	"context"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ConnectAsApplication opens a connection on which expressions mean what they do to the database's other clients.
// Of Connect's settings it has only those that let long work run.
func (d *Database) ConnectAsApplication(ctx context.Context) (*pgx.Conn, error) {
	config := d.config.Copy()
	for name, value := range settings {
		maps.DeleteFunc(config.RuntimeParams, func(given, _ string) bool { return strings.EqualFold(given, name) })
		if strings.HasSuffix(name, "_timeout") || name == "default_transaction_read_only" || name == "client_encoding" || name == "application_name" {
			config.RuntimeParams[name] = value
		}
	}
	return pgx.ConnectConfig(ctx, config)
}
