// Package sse reads and writes server-sent events.
package sse

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tollbar/tollbar/internal/web"
)

// MediaType is that of a stream of events.
const MediaType = "text/event-stream"

// Place is where a stream can be taken up again.
type Place struct {
	LastID string
	Retry  time.Duration
}

// Read hands over each event's kind and data, on one line, until take has had
// enough. It returns bufio.ErrTooLong for an event of more than limit bytes.
func (p *Place) Read(from io.Reader, limit int, take func(kind string, data []byte) (more bool)) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, limit+len("data: \r\n"))
	var data []byte
	kind := ""
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "data":
			if data = append(append(data, value...), ' '); len(data) > limit+1 {
				return bufio.ErrTooLong
			}
		case "event":
			kind = string(value)
		case "id":
			p.LastID = string(value)
		case "retry":
			milliseconds, _ := strconv.Atoi(string(value)) // anything else asks for no pause
			p.Retry = min(time.Duration(milliseconds)*time.Millisecond, time.Minute)
		}
		if len(lines.Bytes()) == 0 {
			if data = bytes.TrimSpace(data); len(data) > 0 && !take(kind, data) {
				return nil
			}
			data, kind = nil, ""
		}
	}
	return lines.Err()
}

// OneLine blanks the line ends in a text. In valid JSON they are only white space.
func OneLine(text []byte) []byte {
	for i, b := range text {
		if b == '\n' || b == '\r' {
			text[i] = ' '
		}
	}
	return text
}

// Start sends a stream's headers.
func Start(w http.ResponseWriter) error {
	w.Header().Set("Content-Type", MediaType)
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	return http.NewResponseController(w).Flush()
}

// Write sends JSON, or for nil a comment that keeps the connection open. Kind may be "".
func Write(w http.ResponseWriter, kind string, data []byte) error {
	text := []byte(":")
	if data != nil {
		text = append([]byte("data: "), data...)
		OneLine(text)
	}
	if data != nil && kind != "" {
		text = append(append(OneLine([]byte("event: "+kind)), '\n'), text...)
	}
	if err := web.Write(w, append(text, "\n\n"...)); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
