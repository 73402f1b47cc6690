// Hook times a whole `tollbar hook` process under the coding preset, beside a Python hook that only parses the event.
// It does so once as it is, and once under `tollbar run`. Its argument is the binary.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
)

const (
	python = `import json, sys; json.load(sys.stdin); print("allow")`
	// An event has its name, the round and the folder, and then its own fields.
	event   = `{"hook_event_name":%q,"session_id":"s","tool_use_id":"%d","cwd":%q,%s}`
	command = `"tool_name":"Bash","tool_input":{"command":"go test ./... 2>&1 | tail -n ROUND"}`
)

var (
	rounds   = flag.Int("rounds", 200, "how often each hook runs")
	isInside = flag.Bool("inside", false, "only measure, in the project that is the working folder")
)

func main() {
	flag.Parse()
	binary := kit.Must(filepath.Abs(flag.Arg(0)))
	if *isInside {
		measure(binary)
		return
	}
	dir := kit.Must(os.MkdirTemp("", "hook"))
	defer os.RemoveAll(dir)
	home, project := filepath.Join(dir, "home"), filepath.Join(dir, "project")
	kit.Must(0, os.Mkdir(home, 0o700))
	kit.Must(0, os.Mkdir(project, 0o700))
	inProject := func(command ...string) string {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Env, cmd.Stderr = project, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}, os.Stderr
		return string(kit.Must(cmd.Output()))
	}
	// The confinement may hide where this program is, so the project gets a copy.
	self := filepath.Join(project, "bench")
	kit.Must(0, os.WriteFile(self, kit.Must(os.ReadFile(kit.Must(os.Executable()))), 0o700))
	inProject("git", "init", "--quiet")
	inProject(binary, "init", "--preset", "coding")

	inside := []string{self, "-inside", "-rounds", fmt.Sprint(*rounds), binary}
	fmt.Print("a hook of its own\n", inProject(inside...))
	fmt.Print("under tollbar run, whose own processor time is not counted\n",
		inProject(append([]string{binary, "run", "--"}, inside...)...))
}

// contender is one hook with one kind of event.
type contender struct {
	name, event, fields string
	command             []string
	prints              string
	wall, processor     []time.Duration
}

// measure prints the median times of each contender, and their ratios to Python's.
func measure(binary string) {
	dir, hook := kit.Must(os.Getwd()), []string{binary, "hook", "claude-code"}
	all := []*contender{
		{name: "python3", event: "PreToolUse", fields: command, command: []string{
			"/usr/bin/python3", "-c", python,
		}, prints: "allow\n"},
		{name: "a prompt", event: "UserPromptSubmit", fields: `"prompt":"Run the tests."`, command: hook},
		{name: "a call", event: "PreToolUse", fields: command, command: hook},
		{name: "a result", event: "PostToolUse", fields: command + `,"tool_response":{"stdout":"ok"}`, command: hook},
	}
	for round := range *rounds { // in turns, so that the machine's load falls on each alike
		for _, c := range all {
			c.run(fmt.Sprintf(event, c.event, round, dir, strings.ReplaceAll(c.fields, "ROUND", fmt.Sprint(round))))
		}
	}
	for _, c := range all {
		wall, processor := median(c.wall), median(c.processor)
		fmt.Printf("  %-9s %5.1f ms  %4.2f x    processor %5.1f ms  %4.2f x\n",
			c.name, wall, wall/median(all[0].wall), processor, processor/median(all[0].processor))
	}
}

// run times one process. It checks the output too, since a hook that refuses may be quicker.
func (c *contender) run(input string) {
	cmd := exec.Command(c.command[0], c.command[1:]...)
	cmd.Stdin = strings.NewReader(input)
	start := time.Now()
	out, err := cmd.Output()
	c.wall = append(c.wall, time.Since(start))
	if err != nil || string(out) != c.prints {
		log.Fatalf("%s: %v: %s", c.name, err, out)
	}
	c.processor = append(c.processor, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
}

// median returns the middle time, in milliseconds.
func median(times []time.Duration) float64 {
	return kit.Median(times).Seconds() * 1000
}
