//go:build soak

package advise_test

import "testing"

func TestSoakRandomSchemas(t *testing.T) { randomSchemas(t, 300) }
