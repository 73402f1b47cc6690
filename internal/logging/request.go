package logging

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
)

// Source says where a request came from. It travels in the request's context, so that whatever refuses or answers the
// request can log that.
type Source struct {
	Log    *Log
	Front  string
	Route  string // an HTTP route's pattern or an MCP method, and never a URL
	Remote string // the peer's address
	Holder string // the id of whoever holds the credential, which is no secret
	Caller event.Caller
}

type sourceKey struct{}

// With returns a context that has a request's source. It returns ctx itself if the source has no log.
func With(ctx context.Context, s Source) context.Context {
	if s.Log == nil {
		return ctx
	}
	return context.WithValue(ctx, sourceKey{}, &s)
}

// Identify adds who asks to the source in a context. It must come before the context is shared.
func Identify(ctx context.Context, holder string, caller event.Caller) {
	if s, ok := ctx.Value(sourceKey{}).(*Source); ok {
		s.Holder, s.Caller = holder, caller
	}
}

// Refused logs that the request of a context was turned away with no decision. The reason is a fixed word.
func Refused(ctx context.Context, reason event.Reason) { refused(ctx, reason, 0) }

// RefusedWith is Refused for an HTTP status. If the reason is empty, it is the name of the status.
func RefusedWith(ctx context.Context, status int, reason event.Reason) {
	if reason == "" {
		reason = event.Reason(strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_")))
	}
	refused(ctx, reason, status)
}

func refused(ctx context.Context, reason event.Reason, status int) {
	s, ok := ctx.Value(sourceKey{}).(*Source)
	if !ok {
		return
	}
	f := s.fields()
	f.number("status", int64(status))
	f.text("reason", string(reason))
	f.caller(&s.Caller)
	s.Log.to.LogAttrs(ctx, slog.LevelWarn, "refused", f...)
}

// Answer is one person's answer to a request for approval.
type Answer struct {
	Record           int64 // of the answer
	About            int64 // the record of the call that asked
	Approval, Status string
	Approver         string
	Tool, Rule       string
	Caller           event.Caller // of the call
}

// Answered logs an answer that the request of a context gave.
func Answered(ctx context.Context, a Answer) {
	s, ok := ctx.Value(sourceKey{}).(*Source)
	if !ok {
		return
	}
	f := s.fields()
	f.number("record", a.Record)
	f.number("about", a.About)
	f.text("approval", a.Approval)
	f.text("answer", a.Status)
	f.text("approver", a.Approver)
	f.text("rule", a.Rule)
	f.text("tool", Masked(a.Tool))
	f.caller(&a.Caller)
	s.Log.to.LogAttrs(ctx, slog.LevelInfo, "answer", f...)
}

func (s *Source) fields() (f fields) {
	f.text("front", s.Front)
	f.text("route", s.Route)
	f.text("remote", s.Remote)
	f.text("holder", s.Holder)
	return f
}
