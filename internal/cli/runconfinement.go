package cli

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
	"github.com/tollbar/tollbar/internal/state/store"
)

// confinement is what a run's program gets, by the policy and by the agent that it is.
type confinement struct {
	host   string // or "" for a program that is no known agent
	layout *confine.Layout
	hosts  egress.Hosts
	env    []string
}

func (r *confinedRun) confinement(g *gate.Instance) (*confinement, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("your credentials cannot be found, and so not hidden: %w", err)
	}
	lists, err := g.Policy.RunLists().In(r.root)
	if err != nil {
		return nil, err
	}
	command := r.resolvedCommand()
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
	c := &confinement{host: launch.Host, hosts: append(listed, models...)}
	if c.env, err = r.environment(g.Policy, launch); err != nil {
		return nil, err
	}
	c.layout, err = confine.Plan(confine.Spec{
		Project: r.root, Home: home, Dir: r.dir, Lists: lists, Env: c.env, SignIn: launch.CredentialFiles,
		Rules: slices.Concat(gateRules(g), hostRules(launch), programRules(command)),
	})
	return c, err
}

// resolvedCommand returns the command with its program's path in full, if that is found.
func (r *confinedRun) resolvedCommand() []string {
	command := slices.Clone(r.command)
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
func (r *confinedRun) environment(p *policy.Policy, launch *hostconfig.Launch) ([]string, error) {
	env := slices.Concat(confine.Environment(p.SharedEnvironment()), policy.Server{}.Environment())
	for _, name := range slices.Concat(launch.CredentialVariables, r.keptVariables) {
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

// gateRules protects the policy and the program, and hides the state, with those of the user's other policies.
func gateRules(g *gate.Instance) (rules []confine.Rule) {
	protected, secret := g.OwnFiles()
	if sibling, err := store.Locate("", "any"); err == nil {
		secret = append(secret, filepath.Dir(sibling))
	}
	add := func(paths []string, r confine.Rule) {
		for _, path := range paths {
			r.Path, _ = filepath.Abs(path) // there is a working folder
			rules = append(rules, r)
		}
	}
	add(protected, confine.Rule{Access: confine.Protected, Why: "part of the policy or the gate. Only you can change it, from outside"})
	add(secret, confine.Rule{Access: confine.Hidden, IsFolder: true, Why: "where the gate keeps its state or keys. Use `tollbar` from outside"})
	return rules
}

// hostRules opens an agent's working folders, closes its settings, and puts the hook in.
func hostRules(launch *hostconfig.Launch) (rules []confine.Rule) {
	for _, path := range launch.Writable {
		r := confine.Rule{Path: filepath.Clean(path), Access: confine.Writable, IsFolder: true, Why: "a working folder of " + launch.Host}
		if !strings.HasSuffix(path, "/") { // such a file has settings among its notes, as ~/.claude.json has servers to start
			r.Access, r.IsFolder, r.Why = confine.Scratch, false, "a copy, whose changes are lost at the end"
			r.Content, _ = os.ReadFile(path)
			if r.Content == nil {
				r.Content = []byte("{}\n")
			}
		}
		rules = append(rules, r)
	}
	for _, path := range launch.Kept {
		rules = append(rules, confine.Rule{Path: path, Access: confine.Writable, Why: "a working file of " + launch.Host})
	}
	for _, path := range launch.Private {
		rules = append(rules, confine.Rule{Path: path, Access: confine.Private, IsFolder: true, IsMade: true,
			Why: "an empty folder, since " + launch.Host + " runs what is in the real one"})
	}
	settings := "among the settings of " + launch.Host + ". Only you can change it, from outside"
	for _, path := range launch.ReadOnly {
		isFolder := strings.HasSuffix(path, "/")
		rules = append(rules, confine.Rule{Path: filepath.Clean(path), Access: confine.Protected, IsFolder: isFolder, Why: settings})
	}
	for path, content := range launch.Files {
		rules = append(rules, confine.Rule{Path: path, Access: confine.Protected, Content: content, Why: settings})
	}
	return rules
}

// programRules keeps in sight a program that is installed in a temporary folder, with the packages beside it.
func programRules(command []string) (rules []confine.Rule) {
	for i, word := range command {
		target, _ := filepath.EvalSymlinks(word) // only a path has one
		for _, path := range []string{word, target} {
			if before, _, found := strings.Cut(path, "/node_modules/"); found {
				path = before + "/node_modules"
			} else if i > 0 {
				continue
			} else if word != target && path == word {
				path = filepath.Dir(path) // which has the link
			}
			if filepath.IsAbs(path) {
				rules = append(rules, confine.Rule{Path: path, Access: confine.Readable, Why: "part of the program"})
			}
		}
	}
	return rules
}
