// Package logging writes the decision log: one line for each decision, each answer of an approver and each refused
// request. A line says who asked and what was decided. It has no argument, result, message or token.
package logging

import (
	"context"
	"log/slog"
	"time"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// The fronts that a line can name. A command that decides by itself, such as `check`, gives its own name.
const (
	API     = "api"
	Console = "console"
	Hook    = "hook"
	Library = "library"
	MCP     = "mcp"
	Model   = "model"
	Slack   = "slack"
)

// maxName is the most bytes that a line keeps of a name.
const maxName = 256

// Log is a decision log. A nil Log writes nothing.
type Log struct {
	to    *slog.Logger
	front string // of an event that does not tell its own
}

// New returns a log that gives each line to every handler, or nil if there is no handler.
func New(front string, handlers ...slog.Handler) *Log {
	if len(handlers) == 0 {
		return nil
	}
	return &Log{slog.New(slog.NewMultiHandler(handlers...)), front}
}

// Observe starts timing an event, and returns the function that logs its decision.
func (l *Log) Observe(ctx context.Context, e *event.Event) func(*event.Decision) {
	start := time.Now()
	return func(d *event.Decision) { l.Decision(ctx, e, d, time.Since(start)) }
}

// Decision logs the decision of an event, with any more attributes.
func (l *Log) Decision(ctx context.Context, e *event.Event, d *event.Decision, took time.Duration, more ...slog.Attr) {
	if l == nil {
		return
	}
	var f fields
	f.text("front", l.frontOf(e))
	f.text("type", Masked(string(e.Type)))
	f.number("record", d.Record)
	f.text("decision", string(d.Verdict))
	f.text("reason", string(d.Reason))
	f.text("rule", d.Rule)
	f.text("dryRun", string(d.DryRun))
	f.text("tool", Masked(d.Tool))
	f.caller(&e.Caller)
	f.text("session", Masked(e.Session))
	f.text("approval", d.Approval)
	f = append(f, slog.Float64("seconds", float64(took.Microseconds())/1e6))
	l.to.LogAttrs(ctx, slog.LevelInfo, "decision", append(f, more...)...)
}

func (l *Log) frontOf(e *event.Event) string {
	switch {
	case e.Host.MCP != nil:
		return MCP
	case e.Host.Resends:
		return Model
	case e.Host.Hook != "":
		return Hook
	}
	return l.front
}

// Masked returns a name that a caller chose, without secrets and cut to a line's limit.
func Masked(name string) string {
	if name == "" {
		return ""
	}
	// The first cut bounds the work. It leaves room to recognise a secret that the second would split.
	return hint.Clip(screen.MaskForLog(hint.Clip(name, 16*maxName)), maxName)
}

// fields is the attributes of a line. It leaves out those that are empty.
type fields []slog.Attr

func (f *fields) text(key, value string) {
	if value != "" {
		*f = append(*f, slog.String(key, value))
	}
}

func (f *fields) number(key string, value int64) {
	if value != 0 {
		*f = append(*f, slog.Int64(key, value))
	}
}

func (f *fields) caller(c *event.Caller) {
	f.text("agent", hint.Clip(c.Agent, maxName))
	f.text("user", hint.Clip(c.User, maxName))
}
