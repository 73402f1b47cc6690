// Sandbox times a whole run of a small script beside a bare `runsc run` of the same bundle.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/sandbox"
)

const rounds = 31

var job = sandbox.Job{Code: "print(round(149.00 * 0.15, 2))"}

func main() {
	ways := []struct {
		name string
		run  func() (time.Duration, error)
		took []time.Duration
	}{
		{name: "Tollbar", run: guarded},
		{name: "runsc, no limits", run: func() (time.Duration, error) { return bare(false) }},
		{name: "runsc, the same limits", run: func() (time.Duration, error) { return bare(true) }},
	}
	if os.Geteuid() != 0 { // runsc would drop them
		ways = ways[:2]
	}
	for round := range rounds {
		for i := range ways {
			way := &ways[(round+i)%len(ways)]
			took, err := way.run()
			if err != nil {
				log.Fatalf("%s: %v", way.name, err)
			}
			way.took = append(way.took, took)
		}
	}
	for _, way := range ways {
		slices.Sort(way.took)
		median := way.took[rounds/2]
		fmt.Printf("%-22s median of %d: %4d ms; Tollbar takes %.2f times that\n", way.name, rounds, median.Milliseconds(), ways[0].took[rounds/2].Seconds()/median.Seconds())
	}
}

func guarded() (time.Duration, error) {
	began := time.Now()
	result, err := sandbox.Default.Run(context.Background(), job)
	return time.Since(began), answered(result.Stdout+result.Stderr, err)
}

// bare times only the command, and not the making and removal of its bundle.
func bare(limited bool) (time.Duration, error) {
	dir, err := os.MkdirTemp("", "bare")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	id := "bare-" + rand.Text()
	args := []string{"--root=" + dir + "/state", "--network=none", "--file-access-mounts=exclusive", fmt.Sprint("--ignore-cgroups=", !limited), fmt.Sprint("--rootless=", os.Geteuid() != 0)}
	if err = sandbox.Default.WriteBundle(dir, job); err == nil && limited {
		err = addLimits(filepath.Join(dir, "config.json"), id)
	}
	if err != nil {
		return 0, err
	}
	cmd := exec.Command("runsc", append(args, "run", "--bundle", dir, id)...)
	cmd.Stdin = strings.NewReader("\n")
	began := time.Now()
	out, err := cmd.CombinedOutput()
	return time.Since(began), answered(string(out), err)
}

func addLimits(path, cgroup string) error {
	type object = map[string]any
	var config object
	text, err := os.ReadFile(path)
	if err = errors.Join(err, json.Unmarshal(text, &config)); err != nil {
		return err
	}
	linux := config["linux"].(object)
	linux["cgroupsPath"] = cgroup
	linux["resources"] = object{
		"memory": object{"limit": sandbox.Default.Memory},
		"cpu":    object{"quota": int(sandbox.Default.CPUs * 100_000), "period": 100_000},
	}
	text, err = json.Marshal(config)
	return errors.Join(err, os.WriteFile(path, text, 0o600))
}

func answered(out string, err error) error {
	if err != nil || strings.TrimSpace(out) != "22.35" {
		return errors.Join(err, fmt.Errorf("it printed %q", out))
	}
	return nil
}
