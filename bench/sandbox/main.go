// Sandbox times a whole run of a small script beside a bare `runsc run` of the same bundle.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/isolate/sandbox"
)

const rounds = 31

var job = sandbox.Job{Code: "print(round(149.00 * 0.15, 2))"}

func main() {
	unthrottled := sandbox.Default
	unthrottled.CPUs = float64(runtime.NumCPU())
	compare("no CPU limit", unthrottled, false)
	if os.Geteuid() == 0 { // or neither side has cgroups
		compare("default limits", sandbox.Default, true)
	}
}

func compare(name string, s sandbox.Settings, limited bool) {
	ways := [2]func() (time.Duration, error){
		func() (time.Duration, error) { return guarded(s) },
		func() (time.Duration, error) { return bare(limited) },
	}
	var times [2][]time.Duration
	for round := range rounds {
		for _, way := range []int{round % 2, 1 - round%2} {
			times[way] = append(times[way], kit.Must(ways[way]()))
		}
	}
	ours, theirs := kit.Median(times[0]), kit.Median(times[1])
	fmt.Printf("%s, medians of %d: Tollbar %d ms, runsc %d ms, ratio %.2f\n",
		name, rounds, ours.Milliseconds(), theirs.Milliseconds(), ours.Seconds()/theirs.Seconds())
}

func guarded(s sandbox.Settings) (time.Duration, error) {
	began := time.Now()
	result, err := s.Run(context.Background(), job)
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
	args := []string{
		"--root=" + dir + "/state", "--network=none", "--file-access-mounts=exclusive",
		fmt.Sprint("--ignore-cgroups=", !limited), fmt.Sprint("--rootless=", os.Geteuid() != 0),
	}
	err = sandbox.Default.WriteBundle(dir, job)
	if err == nil && limited {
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
