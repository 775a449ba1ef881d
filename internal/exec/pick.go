package exec

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/plan"
)

// maxPicks bounds how often other transactions may get to a statement's rows first.
const maxPicks = 1000

// lockPicked locks the rows that in has picked, and picks again until it gets them all.
func (x *run) lockPicked(in *plan.Input) error {
	for range maxPicks {
		for _, check := range in.Checks {
			lock := x.compute
			if check.Turns != nil && x.tables[in].rows > 1 {
				lock = x.lockInTurn
			}
			if err := lock(check); err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(in.Checks, func(check *plan.Input) bool { return x.tables[check].rows != x.tables[in].rows }) {
			return nil
		}
		if err := x.pickAgain(in); err != nil {
			return err
		}
	}
	return errKeepChanging()
}

func errKeepChanging() error {
	return pgerr.New(pgerrcode.SerializationFailure, "could not lock rows that other transactions keep changing")
}

func (x *run) pickAgain(in *plan.Input) error {
	// The statement's snapshots would show the same rows again, unless they are picked by trying their locks.
	probed := len(in.Checks) == 1 && slices.ContainsFunc(in.Parts, func(part *plan.Input) bool { return part.Task.Probes })
	if x.stages != nil && !probed {
		return x.repick()
	}
	x.unpark()
	x.parked = nil
	for _, old := range slices.Concat(in.Parts, in.Checks) {
		x.forget(old)
	}
	return x.compute(in)
}
