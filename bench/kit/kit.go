// Package kit holds what the benchmarks share.
package kit

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Must ends the benchmark on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Median returns the middle value, and leaves its argument as it is.
func Median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// PeakMB returns the most memory that a running process has held, on Linux.
func PeakMB(cmd *exec.Cmd) int {
	status := Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))
	return Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*([0-9]+)`).FindSubmatch(status)[1]))) * 1024 / 1e6
}

// Server is a process that listens.
type Server struct {
	URL, Token string
	Cmd        *exec.Cmd
}

// Start runs a server that logs its URL first.
func Start(cmd *exec.Cmd) Server {
	logged := bufio.NewReader(Must(cmd.StderrPipe()))
	Must(0, cmd.Start())
	url := regexp.MustCompile(`http://[0-9.:]+`).FindString(Must(logged.ReadString('\n')))
	go func() { _, _ = io.Copy(io.Discard, logged) }()
	return Server{URL: url, Cmd: cmd}
}

// Serve runs `tollbar serve`, with its policy and keys in a folder.
func Serve(binary, dir, state, policy string) Server {
	file := filepath.Join(dir, "tollbar.yaml")
	Must(0, os.WriteFile(file, []byte(policy), 0o600))
	tollbar := func(words string) *exec.Cmd {
		return exec.Command(binary,
			append(strings.Fields(words), "--policy", file, "--state", state, "--key-dir", dir)...)
	}
	token := Must(tollbar("tokens create --role host --agent support --user cust_402 --grant refund").Output())
	s := Start(tollbar("serve --listen 127.0.0.1:0 --rate 0"))
	s.Token = strings.TrimSpace(string(token))
	return s
}

// Stop ends the server.
func (s Server) Stop() {
	Must(0, s.Cmd.Process.Signal(syscall.SIGTERM))
	_ = s.Cmd.Wait() // it may die of the signal
}

const watchedUpTo store.Single[int64] = "watched-up-to"

// Fill appends allowed refunds up to a number, and has the detectors pass over them.
func Fill(s store.Store, end int64) {
	header := ledger.Header{
		Type: "call", Agent: "support", Tool: "issue_refund", Decision: event.Allow, Reason: event.OK,
		Policy: fmt.Sprintf("%064d", 0),
	}
	body := ledger.Body{
		User: "cust_402", Session: "hl36bnj6eqcmnjn5ralf5tru6b", Grants: []string{"refund"},
		Arguments: json.RawMessage(`{"order_id":"99281","item":"USB-C Dock","amount":29,"currency":"USD"}`),
		Charges:   []ledger.Charge{{Limit: "issue_refund/order-total", Counter: fmt.Sprintf("%040d", 0), Amount: "29"}},
	}
	Must(0, s.Update(context.Background(), store.Written, func(tx store.Tx) error {
		number, err := tx.LastRecord()
		for err == nil && number < end {
			number, err = ledger.Append(tx, header, body)
		}
		return errors.Join(err, watchedUpTo.Put(tx, end))
	}))
}
