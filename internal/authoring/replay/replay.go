// Package replay runs a policy on throw-away state: over recorded
// conversations, and over the tests that its author wrote.
package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/tollbar/tollbar/internal/authoring/recording"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Call is what the policy would have decided about one recorded call.
type Call struct {
	Run string `json:"run"`
	event.Decision
	Findings []watch.Finding `json:"findings,omitempty"` // that it raises
}

// Replayer reads recordings. Each conversation, and each file of events,
// starts from an empty state.
type Replayer struct {
	Policy  *policy.Policy
	Config  gate.Config
	Decoder wire.Decoder

	Decided func(Call) error // may be nil
	// Finished, if set, is shown the throw-away state of each run before it is closed.
	Finished func(run string, state store.View) error
	// Unreadable hears of each line that cannot be read. It also counts as a denied call.
	Unreadable func(place string, err error)

	Runs     int // how many have been replayed
	Readable int // how many events could be read

	reader recording.Reader
}

// Read replays a file of JSON, gzipped or not. A conversation that may go on in another file waits for Finish.
func (r *Replayer) Read(ctx context.Context, name string, in io.Reader) (err error) {
	if in, err = textfile.Unpack(in); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	lines := wire.NewLines(in, recording.Limits.Bytes)
	lines.Pretty = true
	r.reader.StartFile(name)
	messagesBefore := r.reader.Messages
	loose := &run{Replayer: r, name: name}
	defer func() { err = errors.Join(err, loose.close(ctx)) }()
	for ctx.Err() == nil {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) && loose.gate == nil && r.reader.Messages == messagesBefore {
			return fmt.Errorf("%s has no events and no messages to replay", name)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is cut off or damaged: %w", name, err)
		}
		place := name + ":" + strconv.Itoa(line.Number)
		if whole, isKnown := r.reader.Read(place, line.Data); isKnown {
			err = r.replayEach(ctx, whole)
		} else {
			if loose.gate == nil {
				r.Runs++
			}
			err = loose.handle(ctx, recording.Entry{Event: r.decode(line), Place: place})
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Finish replays the conversations that Read has held back.
func (r *Replayer) Finish(ctx context.Context) error { return r.replayEach(ctx, r.reader.Rest()) }

func (r *Replayer) replayEach(ctx context.Context, conversations []*recording.Conversation) error {
	for _, c := range conversations {
		if err := r.replayConversation(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (r *Replayer) replayConversation(ctx context.Context, c *recording.Conversation) (err error) {
	one := &run{Replayer: r, name: c.Name}
	defer func() { err = errors.Join(err, one.close(ctx)) }()
	r.Runs++
	caller, entries := r.Decoder.Caller, c.Entries()
	caller.Agent = cmp.Or(caller.Agent, c.Host)
	if !strictjson.IsAbsent(c.Caller) {
		if caller, err = wire.DecodeCaller(c.Caller, r.Policy.Sizes); err != nil {
			entries = []recording.Entry{{Event: &event.Event{Type: event.Call, Invalid: err}, Place: c.Place}}
		}
	}
	for _, e := range entries {
		e.Caller, e.Session = caller, r.Decoder.Session
		if err := one.handle(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// decode reads a line that is no conversation. It tells JSON of another form from an event with a mistake in it.
func (r *Replayer) decode(line wire.Line) *event.Event {
	e := r.Decoder.DecodeLine(line)
	if e.Invalid == nil || !json.Valid(line.Data) {
		return e
	}
	members := strictjson.Skim(line.Data)
	isCall := members.Get("type") == nil && members.Text("tool") != ""
	if !isCall && !wire.IsEventType(members.Text("type")) {
		e.Invalid = fmt.Errorf("it is neither an event nor a conversation (%w); %w",
			e.Invalid, recording.ErrUnknownForm)
	}
	return e
}

// run is one state's worth of events. Its gate opens on first use.
type run struct {
	*Replayer
	name string
	gate *gate.Instance
}

func (r *run) handle(ctx context.Context, entry recording.Entry) (err error) {
	e, place := entry.Event, entry.Place
	if r.gate == nil {
		if r.gate, err = gate.OpenAsRun(ctx, r.Policy, r.Config); err != nil {
			return err
		}
	}
	if e.Invalid != nil {
		r.Unreadable(place, e.Invalid)
	} else {
		r.Readable++
	}
	if entry.IsAttachment {
		return r.gate.NoteRead(ctx, e)
	}
	d := r.gate.Handle(ctx, e)
	if e.Type != event.Call || r.Decided == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	d.Record = 0
	if d.ID == nil { // the record's number was that of the throw-away state
		d.ID = event.StringID(place)
	}
	raised, err := r.gate.Watch(ctx)
	if err != nil {
		return err
	}
	return r.Decided(Call{r.name, d, raised})
}

func (r *run) close(ctx context.Context) (err error) {
	if r.gate == nil {
		return nil
	}
	if r.Finished != nil {
		err = r.Finished(r.name, r.gate.State().Store.View(ctx))
	}
	return errors.Join(err, r.gate.Close())
}
