package policy

import (
	"os"
	"runtime"
	"slices"
	"strings"
)

// basicVariables say where and as whom a program runs, and hold no secret.
// Every program that the gate starts gets them.
var basicVariables = []string{
	"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "TZ",
	// Windows has these.
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMFILES",
	"SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR",
}

// Environment returns the variables that a server's command starts with: the basic ones, and those that it is given.
// The gate's others may be credentials, which a tool could read and return.
func (s Server) Environment() []string {
	all := append([]string{}, s.Inherited...) // never nil, which would mean all of the gate's
	for _, name := range basicVariables {
		if value, isSet := os.LookupEnv(name); isSet {
			all = append(all, name+"="+value)
		}
	}
	for name, value := range s.Env {
		all = append(all, name+"="+value)
	}
	return all
}

// SharedEnvironment returns the gate's variables for a program that is the user's own: a hook rule's, or a server that
// their client would otherwise have started. It leaves out Tollbar's own and those that the policy names, which are
// other parties' secrets. The policy may be nil.
func (p *Policy) SharedEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		isNamed := func(named string) bool {
			return named == name || runtime.GOOS == "windows" && strings.EqualFold(named, name)
		}
		return strings.HasPrefix(strings.ToUpper(name), "TOLLBAR_") ||
			p != nil && slices.ContainsFunc(p.variables, isNamed)
	})
}
