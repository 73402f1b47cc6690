package console

import (
	"encoding/json"
	"html/template"
	"net/http"
	"net/url"
	"slices"

	"github.com/tollbar/tollbar/internal/authoring/pinreview"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file has the part of Tools that reviews new and changed definitions.

// A definition is never shortened, so the page shows only so many, or stops once they have so many bytes.
const (
	maxChanges     = 20
	maxChangeBytes = 1 << 20
)

// pinChange is a definition that waits, as its reviewer sees it.
type pinChange struct {
	control.PinChange
	Differences []difference
	Whole       json.RawMessage // all that the pin would cover
	After       standing        // of the tool, were it accepted
	IsInFile    bool            // its pin is in the policy's definitions file, which only `tollbar pin` writes
}

// difference is one place where a definition has changed. A side that has nothing there is "".
type difference struct {
	Path     string
	Was, Now template.HTML
}

// changesUnder returns the definitions that a policy withholds until they are reviewed.
func changesUnder(p *policy.Policy, pins control.Pins) []control.PinChange {
	changes, _ := pinreview.InForce(p, pins).Changes()
	return changes
}

// addChanges adds the first of the changes that match the page's query.
func (p *toolsPage) addChanges(inForce *policy.Policy, waiting []control.PinChange) {
	room := maxChangeBytes
	for _, c := range waiting {
		switch {
		case !p.matches(c.Offered.Name):
		case len(p.Changes) == maxChanges || room <= 0:
			p.MoreChanges++
		default:
			room -= len(c.Offered.Raw)
			if c.Pinned != nil {
				room -= len(c.Pinned.Raw)
			}
			p.Changes = append(p.Changes, newPinChange(inForce, c))
		}
	}
}

func newPinChange(p *policy.Policy, c control.PinChange) pinChange {
	shown := pinChange{PinChange: c, Whole: strictjson.Encode(c.Offered.Parts), IsInFile: p.DefinitionsFile != ""}
	shown.After = standingOf(p.Tool(c.Offered.Name, c.Offered), c.Offered)
	if c.Pinned == nil {
		return shown
	}
	for _, d := range pinreview.Differences(c) {
		was, now := []rune(spelled(d.Was)), []rune(spelled(d.Now))
		start, end := commonEnds(was, now)
		shown.Differences = append(shown.Differences,
			difference{d.Path, marked(was, start, end), marked(now, start, end)})
	}
	return shown
}

// spelled returns a value as a person reads it: a text between quotes and with no escapes, and all else as JSON.
func spelled(value json.RawMessage) string {
	if value == nil {
		return ""
	}
	if s, isText := strictjson.String(value); isText {
		return `"` + s + `"`
	}
	return indented(unescaped(value))
}

// commonEnds returns how many letters two texts share at their start, and then at their end.
func commonEnds(a, b []rune) (start, end int) {
	most := min(len(a), len(b))
	for start < most && a[start] == b[start] {
		start++
	}
	for start+end < most && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start, end
}

// marked escapes a text, and marks all but its first and last few letters.
func marked(s []rune, start, end int) template.HTML {
	if len(s) == 0 {
		return ""
	}
	if start+end == 0 || start+end == len(s) {
		return lines(string(s))
	}
	before, changed, after := string(s[:start]), string(s[start:len(s)-end]), string(s[len(s)-end:])
	return lines(before) + "<mark>" + text(changed) + "</mark>" + lines(after)
}

// accept pins the change that a form names, if that very change still waits.
func (c *console) accept(w http.ResponseWriter, r *web.Request) error {
	inForce := c.Gate.Current().Policy
	if inForce.DefinitionsFile != "" {
		return web.Fail(http.StatusConflict, "the policy keeps its pins in a file; run `tollbar pin` beside the policy")
	}
	pins, err := c.Operator(r).Pins(r.Context())
	if err != nil {
		return err
	}
	waiting := changesUnder(inForce, pins)
	i := slices.IndexFunc(waiting, func(change control.PinChange) bool { return change.ID() == field(r, "change") })
	if i < 0 {
		return control.ErrNotWaiting
	}
	if err := c.Operator(r).PinWaiting(r.Context(), waiting[i]); err != nil {
		return err
	}
	return redirect(w, r, "/tools?"+url.Values{"accepted": {waiting[i].Offered.Name}}.Encode())
}

// acceptedIn returns the reader's latest pin, if it is of the tool that the address names. So a link cannot make the
// page say that something was pinned.
func acceptedIn(search *ledger.Search, r *web.Request) (*ledger.Record, error) {
	tool := r.FormValue("accepted")
	if tool == "" {
		return nil, nil
	}
	own, err := search.Find(ledger.Filter{Type: ledger.Pinned, Operator: r.Who.Name()})
	if err != nil {
		return nil, err
	}
	latest, _, err := own.Newest(1).Records()
	if err != nil || len(latest) == 0 || latest[0].Pinned[tool] == "" {
		return nil, err
	}
	latest[0].Tool = tool
	return latest[0], nil
}
