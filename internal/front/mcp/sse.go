package mcp

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tollbar/tollbar/internal/web"
)

const eventStream = "text/event-stream"

// streamPlace is where a stream of events can be taken up again.
type streamPlace struct {
	lastID string
	retry  time.Duration
}

// readEvents hands over each event's data, until take has had enough. It
// returns bufio.ErrTooLong for an event of more than limit bytes.
func (p *streamPlace) readEvents(from io.Reader, limit int, take func(data []byte) (more bool)) error {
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
			p.lastID = string(value)
		case "retry":
			milliseconds, _ := strconv.Atoi(string(value)) // anything else asks for no pause
			p.retry = min(time.Duration(milliseconds)*time.Millisecond, time.Minute)
		}
		if len(lines.Bytes()) == 0 {
			if data = bytes.TrimSpace(data); len(data) > 0 && (kind == "" || kind == "message") && !take(data) {
				return nil
			}
			data, kind = nil, ""
		}
	}
	return lines.Err()
}

// oneLine blanks the line ends in a message. In valid JSON they are only white space.
func oneLine(message []byte) []byte {
	for i, b := range message {
		if b == '\n' || b == '\r' {
			message[i] = ' '
		}
	}
	return message
}

func startEvents(w http.ResponseWriter) error {
	w.Header().Set("Content-Type", eventStream)
	w.Header().Set("X-Accel-Buffering", "no")
	w.WriteHeader(http.StatusOK)
	return http.NewResponseController(w).Flush()
}

// writeEvent sends a message, or for nil a comment that keeps the connection open.
func writeEvent(w http.ResponseWriter, line []byte) error {
	text := []byte(":\n\n")
	if line != nil {
		text = bytes.Join([][]byte{[]byte("event: message\ndata: "), oneLine(bytes.Clone(line)), []byte("\n\n")}, nil)
	}
	if err := web.Write(w, text); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
