package ledger

import "slices"

// GivesBack reports whether a record gives back a charge of an earlier call.
func (r *Record) GivesBack(call int64, charge Charge) bool {
	return slices.ContainsFunc(r.Released, func(given Charge) bool {
		if given.Record == 0 { // format 1 did not name each charge's call
			return given.Counter == charge.Counter && (r.About == 0 || r.About == call)
		}
		// Since the call, the limit may have been renamed, or its counter merged into another.
		return given.Record == call && (given.Counter == charge.Counter || given.Limit == charge.Limit)
	})
}
