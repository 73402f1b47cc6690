package console

import (
	"slices"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// maxOrigins is how many origins a card lists.
const maxOrigins = 12

// card is a request, with what its reader should know and may do.
type card struct {
	approval.Request
	MayDeny, MayApprove, MayRemember bool
	ReadsAll, IsApprover             bool
	Key                              string // see formKey

	Obstacles   gate.Obstacles
	Origins     []valueOrigin // the doubtful first
	MoreOrigins int

	IsAlone    bool // it has a page to itself, on which it is kept up to date
	IsRevealed bool // it has the exact text, which a refresh would mask again
}

// valueOrigin says where one of a call's values came from.
type valueOrigin struct {
	Argument, Source string
	Origin           origin.Origin
	InText           bool
	IsDoubtful       bool
}

// IsOpen reports whether the call may still run on this request.
func (k card) IsOpen() bool { return k.Status == approval.Pending || k.Status == approval.Approved }

func (c *console) cardOf(r *web.Request, request approval.Request) (card, error) {
	out := card{Request: r.Shown(request), Key: c.formKey(r.Request)}
	out.ReadsAll, out.IsApprover = r.Who.Has(identity.Readers...), r.Who.Has(identity.Approver)
	approver := r.Approver(&request)
	if out.IsApprover && request.Status == approval.Pending {
		out.MayDeny, out.MayApprove = approver.CanAnswer(&request)
		out.MayRemember = approver.CanRemember(&request)
	}
	if !out.ReadsAll && !approver.MayAnswer(&request) { // the rest may tell of facts, as shown values do
		return out, nil
	}
	asked, err := readableRecord(c.View(r), request.Record)
	if err != nil {
		return out, err
	}
	if asked == nil { // the request itself has all that is approved
		asked = new(ledger.Record)
	}
	origins := originsIn(asked)
	out.Origins = origins[:min(len(origins), maxOrigins)]
	out.MoreOrigins = len(origins) - len(out.Origins)
	if out.IsOpen() {
		out.Obstacles, err = c.Gate.ObstaclesTo(r.Context(), &request, asked)
	}
	return out, err
}

// originsIn returns the origins that a record has, each once, and the doubtful first.
func originsIn(record *ledger.Record) []valueOrigin {
	if record.Read == nil {
		return nil
	}
	var doubtful, others []valueOrigin
	for _, traced := range record.Read.Origins {
		o := valueOrigin{
			Argument: traced.Argument, Source: traced.Describe(), Origin: traced.Origin, InText: traced.InText,
			IsDoubtful: traced.Origin != origin.User && traced.Origin != origin.Record,
		}
		list := &others
		if o.IsDoubtful {
			list = &doubtful
		}
		if !slices.Contains(*list, o) {
			*list = append(*list, o)
		}
	}
	return append(doubtful, others...)
}
