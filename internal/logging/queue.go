package logging

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	// MaxQueued is how many bytes of lines may wait for a log's reader.
	MaxQueued = 8 << 20
	// maxWrite is the most that a pipe takes in one piece on Linux, so that another writer cannot split a line.
	maxWrite = 4096
)

// Queue is a writer that never blocks, so that a log's reader cannot hold up a decision. It drops a write that finds
// no room, and logs how many lines it dropped as soon as the reader takes more.
type Queue struct {
	out    io.Writer
	notice *slog.Logger  // writes straight to out
	wrote  chan struct{} // gets a value after each write to out, and when the queue empties

	mu         sync.Mutex
	waiting    [][]byte
	size       int // of waiting
	isDraining bool
	dropped    int64
	reported   int64 // how many of those the log has told of
}

// NewQueue returns a queue in front of out. Format makes the handler for the line about dropped lines.
func NewQueue(out io.Writer, format func(io.Writer) slog.Handler) *Queue {
	return &Queue{out: out, notice: slog.New(format(out)), wrote: make(chan struct{}, 1)}
}

func (q *Queue) Write(data []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size+len(data) > MaxQueued {
		q.dropped += countLines(data)
	} else {
		q.waiting = append(q.waiting, bytes.Clone(data))
		q.size += len(data)
	}
	if !q.isDraining {
		q.isDraining = true
		go q.drain()
	}
	return len(data), nil
}

func countLines(data []byte) int64 { return int64(bytes.Count(data, []byte("\n"))) }

// drain writes until nothing waits. Only one runs at a time.
func (q *Queue) drain() {
	for {
		batch, unreported := q.take()
		if unreported > 0 {
			q.notice.Error("log lines were dropped, since nothing read them in time", "lines", unreported)
		}
		if len(batch) > 0 {
			q.send(batch)
		}
		select {
		case q.wrote <- struct{}{}:
		default:
		}
		if len(batch) == 0 && unreported == 0 {
			return
		}
	}
}

func (q *Queue) send(batch []byte) {
	if _, err := q.out.Write(batch); err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.dropped += countLines(batch)
	}
}

// take removes the next writes, and the count of dropped lines that the log has not told of. If there is neither, the
// draining has ended.
func (q *Queue) take() (batch []byte, unreported int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && (len(batch) == 0 || len(batch)+len(q.waiting[0]) <= maxWrite) {
		batch = append(batch, q.waiting[0]...)
		q.waiting[0] = nil
		q.waiting = q.waiting[1:]
	}
	q.size -= len(batch)
	unreported = q.dropped - q.reported
	q.reported = q.dropped
	q.isDraining = len(batch) > 0 || unreported > 0
	return batch, unreported
}

// Dropped returns how many lines have been lost.
func (q *Queue) Dropped() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped
}

// Flush waits until the queue is empty. It gives up once the reader has taken nothing for as long as patience.
func (q *Queue) Flush(patience time.Duration) {
	for q.isBusy() {
		select {
		case <-q.wrote:
		case <-time.After(patience):
			return
		}
	}
}

func (q *Queue) isBusy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.isDraining
}
