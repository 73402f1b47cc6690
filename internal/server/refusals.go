package server

import (
	"net/http"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/logging"
)

// originRefused is the reason in the log for a request with the wrong Host or Origin.
const originRefused event.Reason = "origin_refused"

// withSource returns a request whose context has its source, for the decision log.
func (s *Server) withSource(r *http.Request) *http.Request {
	if s.telemetry.log == nil {
		return r
	}
	source := logging.Source{Log: s.telemetry.log, Front: frontOf(r.URL.Path), Route: r.Pattern, Remote: r.RemoteAddr}
	return r.WithContext(logging.With(s.telemetry.joinTrace(r), source))
}

func frontOf(path string) string {
	switch {
	case path == mcp.Path:
		return logging.MCP
	case strings.HasPrefix(path, "/models/"):
		return logging.Model
	case strings.HasPrefix(path, "/v1/hooks/"):
		return logging.Hook
	case strings.HasPrefix(path, "/v1/slack/"):
		return logging.Slack
	case strings.HasPrefix(path, console.Path):
		return logging.Console
	}
	return logging.API
}

// logUnrouted logs a request that no route took, after the mux has answered it.
func (s *Server) logUnrouted(w http.ResponseWriter, r *http.Request) {
	status := http.StatusNotFound
	if w.Header().Get("Allow") != "" {
		status = http.StatusMethodNotAllowed
	}
	logging.RefusedWith(s.withSource(r).Context(), status, "")
}
