package exec

import (
	"bytes"

	"sherd/internal/admin"
	"sherd/internal/catalog"
)

// mainWithErrands is main for a statement that may have to run again, once the commands
// that it asks for have. Its result is held back until then.
func (x *run) mainWithErrands(sink Sink) (result Result, err error) {
	if x.dry || !x.plan.Has(catalog.Manages) || !admin.NeedsErrands(x.plan.Relations, x.plan.Functions...) {
		return x.main(sink)
	}
	var held heldResult
	again := false
	err = admin.WithErrands(x.Client, func() (err error) {
		if again { // undoing the last run may have reset the settings that carry sizes
			if err := admin.Before(x.Client, x.plan.Relations, x.plan.Functions...); err != nil {
				return err
			}
		}
		held, again = heldResult{}, true
		result, err = x.main(&held)
		return err
	})
	if held.description != nil {
		sink.Describe(held.description)
	}
	for i := 0; err == nil && i < len(held.rows); i++ {
		err = sink.Row(held.rows[i])
	}
	return result, err
}

// heldResult is a Sink that keeps what it gets.
type heldResult struct {
	description []byte
	rows        [][]byte
}

func (h *heldResult) Describe(body []byte) { h.description = bytes.Clone(body) }

func (h *heldResult) Row(body []byte) error {
	h.rows = append(h.rows, bytes.Clone(body))
	return nil
}
