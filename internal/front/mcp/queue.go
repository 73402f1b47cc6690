package mcp

import "sync"

// lineQueue holds the lines that wait for one reader. Unlike a buffered channel, it takes no memory while it is empty.
type lineQueue struct {
	count chan struct{} // one for each line; its capacity is the queue's

	mu    sync.Mutex
	lines [][]byte
	bytes int
}

func newLineQueue(capacity int) *lineQueue { return &lineQueue{count: make(chan struct{}, capacity)} }

// put adds a line. While the queue is full it waits, or until done.
func (q *lineQueue) put(line []byte, done <-chan struct{}) {
	q.mu.Lock()
	q.lines, q.bytes = append(q.lines, line), q.bytes+len(line)
	q.mu.Unlock()
	select {
	case q.count <- struct{}{}:
	case <-done:
	}
}

// take waits for the oldest line. It returns nil once done.
func (q *lineQueue) take(done <-chan struct{}) []byte {
	select {
	case <-q.count:
	case <-done:
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	line := q.lines[0]
	q.lines[0] = nil
	q.lines, q.bytes = q.lines[1:], q.bytes-len(line)
	return line
}

func (q *lineQueue) isFull() bool { return len(q.count) == cap(q.count) }

// size returns the bytes that wait.
func (q *lineQueue) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes
}
