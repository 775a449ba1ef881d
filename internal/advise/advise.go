// Package advise reads a PostgreSQL schema and proposes how to distribute it.
//
// It works in three steps. Families of tables that belong to one tenant, or to one
// large table, are given a common key (family.go). Every other table is placed on its
// own, and then placements yield to foreign keys until each node can enforce all that
// remain (place.go). Last, the result is written as SQL (changes.go, script.go).
package advise

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sherd/internal/remote"
)

// NoTenant as Options.Tenant says that the schema is not multi-tenant.
const NoTenant = "none"

// Options steer the advice.
type Options struct {
	// KeepSchema asks for the best placement that changes no column and no constraint.
	KeepSchema bool
	// Tenant names the table whose rows are the tenants. It is guessed if empty.
	Tenant string
}

// Advice is SQL with comments. Its two parts run in order, through a coordinator.
type Advice struct {
	// Changes adds key columns and replaces constraints. Plain PostgreSQL runs it too.
	Changes string
	// Placement calls the management functions.
	Placement string
}

func (a Advice) String() string { return a.Changes + a.Placement }

type advisor struct {
	Options
	*prober
	tables []*table
}

// Advise reads a database's schema and checks what it assumes of the rows. It writes nothing there.
func Advise(ctx context.Context, db *remote.Database, options Options) (Advice, error) {
	conn, err := db.Connect(ctx)
	if err != nil {
		return Advice{}, err
	}
	defer remote.Close(conn)
	if _, err := conn.Exec(ctx, "SET default_transaction_read_only = on; SET jit = off"); err != nil {
		return Advice{}, err
	}
	a := &advisor{Options: options}
	if a.tables, err = readTables(ctx, conn); err != nil {
		return Advice{}, err
	}
	if a.prober, err = newProber(ctx, conn); err != nil {
		return Advice{}, err
	}
	tenant, err := a.tenant()
	if err != nil {
		return Advice{}, err
	}
	a.formFamilies(tenant)
	a.placeOthers()
	tenant.spareRoot()
	a.reconcile()
	advice := Advice{a.changes(), a.placement()}
	return advice, cmp.Or(ctx.Err(), a.err)
}

// tenant returns the family that the options or the names suggest, or nil.
func (a *advisor) tenant() (*family, error) {
	switch a.Tenant {
	case "":
		return a.guessTenant(), nil
	case NoTenant:
		return nil, nil
	}
	matches := slices.DeleteFunc(slices.Clone(a.tables), func(t *table) bool { return t.Bare != a.Tenant && t.Name != a.Tenant })
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("there is no table %q to be the tenant", a.Tenant)
	case len(matches) > 1:
		return nil, fmt.Errorf("several tables are named %q: write one with its schema, as in %s", a.Tenant, matches[0].Name)
	case !matches[0].canLead():
		return nil, fmt.Errorf("table %s cannot be the tenant: that takes a table that can be distributed by a primary key of one column", matches[0].Name)
	}
	return familyOf(matches[0], "the tenant"), nil
}
