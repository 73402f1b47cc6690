package logging

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
)

// slowReader takes nothing until it is opened.
type slowReader struct {
	opened chan struct{}
	got    strings.Builder
}

func (r *slowReader) Write(data []byte) (int, error) {
	<-r.opened
	return r.got.Write(data)
}

func TestAQueueKeepsWhatFitsAndTellsOfTheRest(t *testing.T) {
	const lineSize = 1 << 10
	for _, extra := range []int{0, 100} {
		reader := &slowReader{opened: make(chan struct{})}
		q := NewQueue(reader, JSON)
		sent := MaxQueued/lineSize + extra
		for i := range sent {
			fmt.Fprintf(q, "%0*d\n", lineSize-1, i) // this returns, though nothing is read
		}
		q.Flush(time.Millisecond) // and so does this
		close(reader.opened)
		q.Flush(time.Minute)

		kept, reported := 0, 0
		for line := range strings.Lines(reader.got.String()) {
			if _, count, isNotice := strings.Cut(line, `"lines":`); isNotice {
				var n int
				fmt.Sscan(strings.TrimRight(count, "}\n"), &n)
				reported += n
			} else {
				kept++
			}
		}
		if kept+reported != sent || int64(reported) != q.Dropped() || (reported > 0) != (extra > 0) {
			t.Errorf("of %d lines, %d were kept, %d reported and %d counted", sent, kept, reported, q.Dropped())
		}
	}
}

func TestAQueueCountsWhatAClosedReaderLoses(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	q := NewQueue(writer, JSON)
	fmt.Fprint(q, "one\ntwo\n")
	q.Flush(time.Minute)
	if q.Dropped() != 2 {
		t.Errorf("it counts %d", q.Dropped())
	}
}

func TestAJSONLogHasNoQuoteAndNoSecretOfAURL(t *testing.T) {
	var out strings.Builder
	log := slog.New(JSON(&out)).With("state", "postgres://app:hush@db.example/gate?password=hush")
	log.Info("refused", QuoteKey, "the amount is hush")
	log.Warn("failed", "cause", errors.New(`Post "https://u:hu@sh@crm.example/mcp?key=hush#hush": EOF`), "tries", 2)
	want := `"msg":"failed","state":"postgres://db.example/gate","cause":"Post \"https://crm.example/mcp\": EOF","tries":2}`
	if got := out.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestALineMasksAndCutsTheNamesThatACallerChose(t *testing.T) {
	secret := "ghp_" + strings.Repeat("a1B2c3", 6)
	fits := strings.Repeat("t", maxName)
	for name, want := range map[string]string{fits: `"` + fits + `"`, fits + "t": fits + `…"`, "get " + secret: `"get `} {
		var out strings.Builder
		e := &event.Event{Type: event.Call, Session: name}
		New(API, slog.NewJSONHandler(&out, nil)).Decision(t.Context(), e, &event.Decision{Tool: name}, 0)
		if strings.Count(out.String(), want) != 2 || strings.Contains(out.String(), secret) {
			t.Errorf("got %s", &out)
		}
	}
}
