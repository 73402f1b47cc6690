// Hook times a whole `tollbar hook` process under the coding preset, beside a
// Python hook that only parses the event. Its argument is the binary.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	rounds = 200
	python = `import json, sys; json.load(sys.stdin); print("allow")`
	event  = `{"hook_event_name":"PreToolUse","session_id":"s","tool_use_id":"%d","cwd":%q,"tool_name":"Bash","tool_input":{"command":"go test ./... 2>&1 | tail -n %[1]d"}}`
)

func main() {
	binary, err := filepath.Abs(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "hook")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	run(dir, "", "wrote", binary, "init", "--preset", "coding")
	contenders := []struct {
		name, prints string
		command      []string
		times        []time.Duration
	}{
		{name: "python3", prints: "allow", command: []string{"/usr/bin/python3", "-c", python}},
		{name: "tollbar hook", command: []string{binary, "hook", "claude-code"}},
		{name: "tollbar version", prints: " ", command: []string{binary, "version"}},
	}
	for round := range rounds { // in turns, so that the machine's load falls on each alike
		for i, c := range contenders {
			contenders[i].times = append(c.times, run(dir, fmt.Sprintf(event, round, dir), c.prints, c.command...))
		}
	}
	for _, c := range contenders {
		slices.Sort(c.times)
		median := c.times[rounds/2]
		fmt.Printf("%-16s %5.1f ms  %4.2f x\n", c.name, median.Seconds()*1000, float64(median)/float64(contenders[0].times[rounds/2]))
	}
}

// run checks the output too, since a hook that refuses may be quicker.
func run(dir, input, prints string, command ...string) time.Duration {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{"HOME=" + filepath.Join(dir, "home")}, strings.NewReader(input)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	took := time.Since(start)
	if err != nil || !strings.Contains(string(out), prints) || prints == "" && len(out) > 0 {
		log.Fatalf("%v: %v: %s", command, err, out)
	}
	return took
}
