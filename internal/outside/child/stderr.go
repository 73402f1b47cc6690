package child

import (
	"bytes"
	"io"
	"os"
	"time"

	"github.com/tollbar/tollbar/internal/check/screen"
)

// An unfinished line or key waits for its end no longer than maxWait, and only up to maxHeld bytes.
const (
	maxWait = time.Second
	maxHeld = 64 << 10
)

// Stderr takes the standard error of each program that is given no other writer. Set it before any program starts.
var Stderr io.Writer = os.Stderr

// maskedStderr copies what a program writes to the gate's log, with secrets masked.
// It masks on a goroutine of its own, since the pipe is closed soon after the program ends, whether it is read or not.
type maskedStderr struct {
	log    io.Writer
	writes chan []byte
	done   chan struct{}
}

func newMaskedStderr(log io.Writer) *maskedStderr {
	if log == nil {
		log = Stderr
	}
	w := &maskedStderr{log: log, writes: make(chan []byte, 256), done: make(chan struct{})}
	go w.copy()
	return w
}

func (w *maskedStderr) Write(data []byte) (int, error) {
	w.writes <- bytes.Clone(data)
	return len(data), nil
}

// close returns once all that was written is in the log.
func (w *maskedStderr) close() {
	close(w.writes)
	<-w.done
}

func (w *maskedStderr) copy() {
	defer close(w.done)
	var held []byte
	var overdue <-chan time.Time // nil while nothing is held
	for isOpen := true; isOpen; {
		end := len(held)
		var data []byte
		select {
		case <-overdue:
		case data, isOpen = <-w.writes:
			if isOpen {
				held = append(held, data...)
				end = maskableLength(held)
			}
		}
		if end > 0 {
			// A closed log must not stop the program.
			_, _ = io.WriteString(w.log, screen.MaskForLog(string(held[:end])))
			held, overdue = held[end:], nil
		}
		if len(held) > 0 && overdue == nil {
			overdue = time.After(maxWait)
		}
	}
}

// maskableLength returns how much of a text is whole lines and whole PEM blocks. A secret may come in several writes,
// and a part of it is not recognised.
func maskableLength(text []byte) int {
	end := bytes.LastIndexByte(text, '\n') + 1
	begin := bytes.LastIndex(text[:end], []byte("-----BEGIN"))
	if begin >= 0 && !bytes.Contains(text[begin:end], []byte("-----END")) {
		end = bytes.LastIndexByte(text[:begin], '\n') + 1
	}
	if len(text)-end > maxHeld {
		return len(text)
	}
	return end
}
