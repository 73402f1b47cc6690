// Package confinement works out what `tollbar run` gives a program: its files, hosts and variables. It joins the
// policy's lists with what a known agent needs, and leaves their enforcement to packages confine and egress.
package confinement

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/front/hook/hostconfig"
	"github.com/tollbar/tollbar/internal/front/hook/relay"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/isolate/confine"
	"github.com/tollbar/tollbar/internal/isolate/egress"
	"github.com/tollbar/tollbar/internal/policy"
)

// Request is a program to confine.
type Request struct {
	Command       []string // empty if the plan is only to be shown
	Project       string   // the project's root
	Dir           string   // the working folder
	KeptVariables []string // the names of those to pass on, though they look like secrets
}

// Plan is what a run's program gets, by the policy and by the agent that it is.
type Plan struct {
	Agent  string // its name as a host, or "" for a program that is no known agent
	Layout *confine.Layout
	Hosts  egress.Hosts

	env []string
	dir string
}

// New plans a run under a gate's policy. It starts nothing.
func New(g *gate.Instance, r Request) (*Plan, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("your credentials cannot be found, and so not hidden: %w", err)
	}
	lists, err := g.Policy.RunLists().In(r.Project)
	if err != nil {
		return nil, err
	}
	command := resolvedCommand(r.Command)
	launch, err := prepareHost(command)
	if err != nil {
		return nil, err
	}
	listed, err := egress.ParseHosts(lists.Hosts, lists.Reaches)
	if err != nil {
		return nil, fmt.Errorf("in `hosts`, %w", err)
	}
	models, err := egress.ParseHosts(slices.Concat(launch.APIHosts, launch.BaseURLs), nil)
	if err != nil {
		return nil, fmt.Errorf("in the base URL of %s, %w", launch.Host, err)
	}
	p := &Plan{Agent: launch.Host, Hosts: append(listed, models...), dir: r.Dir}
	if p.env, err = environment(g.Policy, launch, r.KeptVariables); err != nil {
		return nil, err
	}
	p.Layout, err = confine.Plan(confine.Spec{
		Project: r.Project, Home: home, Dir: r.Dir, Lists: lists, Env: p.env, SignIn: launch.CredentialFiles,
		Rules: slices.Concat(gateRules(g), hostRules(launch), programRules(command)),
	})
	return p, err
}

// resolvedCommand returns the command with its program's path in full, if that is found.
func resolvedCommand(command []string) []string {
	command = slices.Clone(command)
	if len(command) == 0 {
		return nil
	}
	if path, err := exec.LookPath(command[0]); err == nil {
		command[0], _ = filepath.Abs(path) // there is a working folder
	}
	return command
}

// prepareHost returns what a known agent needs, which for any other program is nothing.
func prepareHost(command []string) (*hostconfig.Launch, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	launch, err := hostconfig.Prepare(command, self, confine.Socket)
	if launch == nil {
		launch = new(hostconfig.Launch)
	}
	return launch, err
}

// environment returns the user's variables without their secrets, but for the host's own and those to keep.
func environment(p *policy.Policy, launch *hostconfig.Launch, kept []string) ([]string, error) {
	env := slices.Concat(confine.Environment(p.SharedEnvironment()), policy.Server{}.Environment())
	for _, name := range slices.Concat(launch.CredentialVariables, kept) {
		if strings.Contains(name, "=") {
			return nil, fmt.Errorf("--keep-env takes only a name; set %s before `tollbar run`", nameOf(name))
		}
		if value, isSet := os.LookupEnv(name); isSet {
			env = append(env, name+"="+value)
		}
	}
	env = slices.DeleteFunc(env, func(pair string) bool { return slices.Contains(launch.Unset, nameOf(pair)) })
	return slices.Concat(env, launch.Env, []string{relay.Variable + "=" + confine.Socket}), nil
}

func nameOf(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name
}
