package settings

import "time"

// The runtimes and the languages of a sandbox.
const (
	GVisor     = "gvisor"
	Bubblewrap = "bubblewrap" // shares the host's kernel

	Python = "python"
	Shell  = "shell"
)

// Sandbox says what a script gets.
type Sandbox struct {
	Runtime     string
	Platform    string // gVisor's, or "" for the best that works
	Language    string
	Interpreter []string // a command inside the sandbox, or nil for the language's
	Root        string   // a folder to use as the root, in place of the host's interpreter

	Memory    int64 // bytes
	CPUs      float64
	Timeout   time.Duration
	Processes int
	Output    int64 // bytes of each of stdout and stderr
}

// DefaultSandbox holds the settings of a policy that gives none.
var DefaultSandbox = Sandbox{
	Runtime: GVisor, Language: Python, Memory: 64e6, CPUs: 0.5, Timeout: 5 * time.Second, Processes: 16,
	Output: 64 << 10,
}
