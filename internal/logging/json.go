package logging

import (
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// QuoteKey is the key of an attribute that may quote what a caller sent. A line that has it tells a person at a
// terminal why something was refused. A JSON log leaves that line out, since the decision log has one of its own.
const QuoteKey = "message"

// urlParts matches a URL. Its groups are the scheme, and the host with the path.
var urlParts = lazy.Regexp(`(\w+://)(?:[^\s/?#"]*@)?([^\s?#"]*)[^\s"]*`)

// JSON returns the handler for the rest of what a command logs, beside its decision log. It writes a JSON object for
// each line, and takes the user, the query and the fragment out of each URL in an attribute.
func JSON(w io.Writer) slog.Handler {
	return unquoting{slog.NewJSONHandler(w, &slog.HandlerOptions{ReplaceAttr: shortenURLs})}
}

func shortenURLs(_ []string, a slog.Attr) slog.Attr {
	if text := a.Value.String(); a.Key != slog.MessageKey && strings.Contains(text, "://") {
		return slog.String(a.Key, ShortURLs(text))
	}
	return a
}

// ShortURLs returns a text whose URLs have only their scheme, host and path, since the rest may hold a secret.
func ShortURLs(text string) string { return urlParts().ReplaceAllString(text, "$1$2") }

// unquoting drops each line that has a QuoteKey.
type unquoting struct{ slog.Handler }

func (h unquoting) Handle(ctx context.Context, r slog.Record) error {
	for a := range r.Attrs {
		if a.Key == QuoteKey {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h unquoting) WithAttrs(attrs []slog.Attr) slog.Handler {
	return unquoting{h.Handler.WithAttrs(attrs)}
}

func (h unquoting) WithGroup(name string) slog.Handler { return unquoting{h.Handler.WithGroup(name)} }

// Lines is a writer that logs each line of each write.
type Lines func(line string)

func (log Lines) Write(data []byte) (int, error) {
	for line := range strings.Lines(string(data)) {
		if strings.TrimSpace(line) != "" {
			log(strings.TrimRight(line, "\r\n"))
		}
	}
	return len(data), nil
}
