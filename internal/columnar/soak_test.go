//go:build soak

package columnar_test

import "testing"

func TestRandomQueriesSoak(t *testing.T) { compareRandomQueries(t, 2, 3000) }
