package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var sandboxKeys = yamldoc.Keys{
	"language", "description", "files", "memory", "cpus", "timeout", "processes", "output", "runtime", "platform",
	"interpreter", "root",
}

// Sandbox is a tool that the gate runs itself.
type Sandbox struct {
	settings.Sandbox
	Files      map[string]string // paths, by their names in /input
	Definition *tooldef.Definition
}

// Sandbox returns the sandbox of a tool that the gate runs itself, or nil.
func (p *Policy) Sandbox(tool string) *Sandbox { return p.sandboxes[tool] }

// SandboxTools returns the names of the tools that the gate runs itself.
func (p *Policy) SandboxTools() []string { return slices.Sorted(maps.Keys(p.sandboxes)) }

func (l *loader) readSandbox(e *entry) {
	n := e.fields["sandbox"]
	if n == nil {
		return
	}
	if glob.IsPattern(e.pattern) || e.fields["permit"] != nil {
		n.Fail("a sandbox tool needs an exact name, and can have no `permit`")
		return
	}
	mapping, isOff := readSwitch(n)
	if isOff {
		n.Fail("write `sandbox: true` or its settings; for a tool that its host runs, remove the key")
	}
	fields := mapping.Fields(sandboxKeys)
	s := &Sandbox{Sandbox: l.readSandboxSettings(fields), Files: map[string]string{}}
	for _, item := range fields["files"].OneOrMany() {
		path := l.path(item)
		if l.Sealed {
			continue
		}
		name := filepath.Base(path)
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, name)
		}
		if _, err := statInput(path); err != nil {
			item.Fail("%v", err)
		} else if s.Files[name] != "" {
			item.Fail("another file here is named %s; rename one", name)
		} else {
			s.Files[name] = path
		}
	}
	if err := s.CheckFiles(); err != nil {
		fields["files"].Fail("%v", err)
	}
	var err error
	if s.Definition, err = tooldef.Parse(s.define(e.pattern, fields["description"].Text())); err != nil {
		e.key.Fail("%v", err)
	}
	l.sandboxes[e.pattern] = s
}

func (l *loader) readSandboxSettings(fields map[string]*yamldoc.Node) settings.Sandbox {
	s := settings.DefaultSandbox
	s.Runtime = cmp.Or(fields["runtime"].Choice(settings.GVisor, settings.Bubblewrap), s.Runtime)
	s.Language = cmp.Or(fields["language"].Choice(settings.Python, settings.Shell), s.Language)
	s.Platform, s.Root = fields["platform"].Choice("systrap", "ptrace", "kvm"), l.path(fields["root"])
	s.Interpreter = fields["interpreter"].Texts()
	s.Memory = readByteSize(fields["memory"], s.Memory, "16MB", "64GiB")
	s.Output = readByteSize(fields["output"], s.Output, "256B", "1MiB")
	s.Processes = fields["processes"].Count(s.Processes, 1000)
	s.Timeout = fields["timeout"].Duration(s.Timeout)
	if s.Timeout > 10*time.Minute {
		fields["timeout"].Fail("a script may run for at most 10m")
	}
	if n := fields["cpus"]; n != nil {
		s.CPUs, _ = strconv.ParseFloat(n.Text(), 64)
		if !(0.01 <= s.CPUs && s.CPUs <= 256) {
			n.Fail("expected a number of processors from 0.01 to 256 here, such as 0.5")
		}
	}
	return s
}

func (s *Sandbox) define(name, description string) []byte {
	if description == "" {
		description = fmt.Sprintf("Run a %s script in a sandbox, and get what it prints. "+
			"It has no network and %s to finish, and nothing is kept between runs.",
			s.Language, hint.Duration(s.Timeout))
		if len(s.Files) > 0 {
			description += " It can read these files in /input: " +
				strings.Join(slices.Sorted(maps.Keys(s.Files)), ", ") + "."
		}
	}
	text := func(description string) map[string]any {
		return map[string]any{"type": "string", "description": description}
	}
	return strictjson.Encode(map[string]any{"name": name, "description": description, "inputSchema": map[string]any{
		"type": "object", "required": []any{"code"},
		"properties": map[string]any{
			"code":  text("The whole script."),
			"stdin": text("Its standard input."),
			"files": map[string]any{
				"type": "object", "description": "Text files for it to read in /input, by name.",
				"maxProperties": json.Number("100"),
				"propertyNames": map[string]any{
					"pattern": `^[^./\\\x00-\x1f][^/\\\x00-\x1f]*$`, "maxLength": json.Number("60"),
				}, "additionalProperties": map[string]any{"type": "string"},
			},
		},
	}})
}
