package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// patience is how long an unfinished value waits for its next line. After
// that it counts as cut off, since its sender may be waiting for an answer.
const patience = time.Second

// A stream is read through a small buffer, since a gateway has thousands of streams, until it has a line as long as the
// large one.
const smallBuffer, largeBuffer = 1 << 10, 64 << 10

// Line is one message of a stream.
type Line struct {
	Number int    // where it starts
	Data   []byte // nil if it is too large
	// Skimmed is what could be picked out of a message that is too large.
	Skimmed strictjson.Object
}

// Lines splits a stream into messages, and never holds more than Limit of one.
type Lines struct {
	Limit int
	// Pretty lets a value go on over several lines, as a pretty-printer writes it.
	Pretty bool

	in      *bufio.Reader
	number  int
	peeking chan struct{} // open while a goroutine waits for input
}

// NewLines returns a reader of strictly one message a line.
func NewLines(r io.Reader, limit int) *Lines {
	return &Lines{Limit: limit, in: bufio.NewReaderSize(r, smallBuffer)}
}

// Next returns the next message, or io.EOF. It skips blank lines.
func (l *Lines) Next() (Line, error) {
	for {
		m := message{limit: l.Limit}
		start := l.number + 1
		err := l.readLine(&m)
		for err == nil && l.Pretty && m.isOpen() && l.continues() {
			err = l.readLine(&m)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return Line{}, err
		}
		data := bytes.TrimSpace(bytes.TrimPrefix(m.data, []byte(textfile.BOM)))
		if m.overflowed || len(data) > l.Limit {
			m.skim()
			return Line{Number: start, Skimmed: m.skimmer.Found}, nil
		}
		if len(data) > 0 {
			return Line{Number: start, Data: data}, nil
		}
		if err != nil {
			return Line{}, err
		}
	}
}

func (l *Lines) readLine(m *message) error {
	if l.peeking != nil {
		<-l.peeking
		l.peeking = nil
	}
	l.number++
	for {
		part, err := l.in.ReadSlice('\n')
		m.add(part)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if len(m.data) >= largeBuffer {
			l.in = bufio.NewReaderSize(l.in, largeBuffer) // it returns a reader that is large already
		}
	}
}

// continues reports whether the next line looks like more of the same value.
// One that starts with { starts a new message.
func (l *Lines) continues() bool {
	if l.in.Buffered() == 0 {
		l.peeking = make(chan struct{})
		go func(done chan struct{}) {
			_, _ = l.in.Peek(1) // an error shows again on the next read
			close(done)
		}(l.peeking)
		select {
		case <-l.peeking:
		case <-time.After(patience):
			return false
		}
	}
	next, _ := l.in.Peek(min(l.in.Buffered(), 1))
	return len(next) == 1 && strings.IndexByte(" \t\r\n\"}],", next[0]) >= 0
}

type message struct {
	limit      int
	data       []byte
	overflowed bool
	skimmer    strictjson.Skimmer
	skimmed    int // how much of data the skimmer has seen
}

// lineEnding leaves room for what surrounds a message that is exactly at the limit.
const lineEnding = len(textfile.BOM + "\r\n")

func (m *message) add(part []byte) {
	if size := len(m.data); size+len(part) > cap(m.data) {
		// With append, it would grow by a quarter, and leave five times the size behind.
		m.data = slices.Grow(m.data, max(min(size, m.limit+lineEnding-size), 0)+len(part))
	}
	m.data = append(m.data, part...)
	if m.overflowed || len(m.data) > m.limit+lineEnding {
		m.skim()
		m.overflowed, m.data, m.skimmed = true, m.data[:0], 0
	}
}

func (m *message) skim() {
	m.skimmer.Feed(m.data[m.skimmed:])
	m.skimmed = len(m.data)
}

func (m *message) isOpen() bool {
	m.skim()
	return m.skimmer.Open()
}
