//go:build soak

package differential

import "testing"

// TestSoakRandomStatements shares 100,000 statements among the three clusters of row tables.
func TestSoakRandomStatements(t *testing.T) { compare(t, 33_334) }
