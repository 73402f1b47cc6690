package console

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/store"
)

const maxHeldSessions = 50

type freezesPage struct {
	Freezes []control.Freeze
	Held    []admin.HeldSession
	More    string // a link to more of those

	Agent, User, Note string // to fill the form with
	// Warnings are why the form's freeze was not made. Sending Confirms back makes it.
	Warnings []string
	Confirms string
}

func (c *console) freezes(w http.ResponseWriter, r *web.Request) error {
	return c.showFreezes(w, r, freezesPage{Agent: forInput(r.FormValue("agent")), User: forInput(r.FormValue("user"))})
}

func (c *console) showFreezes(w http.ResponseWriter, r *web.Request, p freezesPage) (err error) {
	if p.Freezes, err = c.Operator(r).Freezes(r.Context()); err != nil {
		return err
	}
	slices.Reverse(p.Freezes)
	held, err := c.Operator(r).HeldSessions(r.Context(), r.FormValue("after"), maxHeldSessions)
	if err != nil {
		return err
	}
	p.Held = held.Items
	if held.Next != "" {
		p.More = with(&url.URL{Path: Path + "/freezes"}, "after", held.Next)
	}
	return c.show(w, r, "freezes", p)
}

// warningsOn returns what should make someone think again before a freeze.
func (c *console) warningsOn(r *web.Request, f control.Freeze) ([]string, error) {
	self, err := control.WithAliases(c.View(r), r.Who.Caller.Person())
	if err != nil {
		return nil, err
	}
	if f.Stops(r.Who.Caller.Agent, self) {
		return []string{"this freezes you; you could not approve a request or lift a freeze here, not even this one, " +
			"until another administrator or the command tollbar unfreeze lifts it"}, nil
	}
	return c.Operator(r).UnseenNames(r.Context(), f)
}

// forInput quotes a name that a text field, or fromInput, would change.
func forInput(name string) string {
	if quoted := strconv.Quote(name); quoted != `"`+strings.TrimSpace(name)+`"` {
		return quoted
	}
	return name
}

// fromInput returns the name that was typed into a text field: unquoted, and without the space that a phone's keyboard
// adds.
func fromInput(typed string) string {
	typed = strings.TrimSpace(typed)
	if name, err := strconv.Unquote(typed); err == nil && typed[0] == '"' {
		return name
	}
	return typed
}

// freezing returns the handler that makes a freeze, or lifts one.
func (c *console) freezing(frozen bool) handler {
	return func(w http.ResponseWriter, r *web.Request) error {
		f := control.Freeze{
			Agent: fromInput(field(r, "agent")), User: fromInput(field(r, "user")), Note: field(r, "note"),
		}
		if len(f.Agent) > wire.MaxName || len(f.User) > wire.MaxName {
			return web.Fail(http.StatusBadRequest, "a name has at most %d bytes", wire.MaxName)
		}
		all, err := c.Operator(r).Freezes(r.Context())
		if err != nil {
			return err
		}
		// Unfreezing goes by id, since a form would change some characters of a name.
		i := slices.IndexFunc(all, func(other control.Freeze) bool { return other.ID == field(r, "id") })
		if i >= 0 {
			f.Agent, f.User = all[i].Agent, all[i].User
		} else if !frozen {
			return web.Fail(http.StatusConflict, "that freeze has been lifted already")
		}
		// A confirmation is for one pair of names, so names that are corrected are checked again.
		confirms := store.Digest([]any{f.Agent, f.User})
		isFrozen := slices.ContainsFunc(all, func(other control.Freeze) bool {
			return other.Agent == f.Agent && other.User == f.User
		})
		if !isFrozen && f.Agent+f.User != "" && field(r, "confirms") != confirms {
			warnings, err := c.warningsOn(r, f)
			if err != nil {
				return err
			} else if warnings != nil {
				return c.showFreezes(w, r, freezesPage{
					Agent: forInput(f.Agent), User: forInput(f.User), Note: f.Note, Warnings: warnings,
					Confirms: confirms,
				})
			}
		}
		if _, err := c.Operator(r).SetFrozen(r.Context(), f, frozen); err != nil {
			return err
		}
		return redirect(w, r, "/freezes")
	}
}
