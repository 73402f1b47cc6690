package settings

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

const escapedMark = "$${"

// ClientPrefix starts the variables in which an MCP client's settings give the gate its servers' values. Unlike others
// they may be empty, as the value was for the server itself.
const ClientPrefix = "TOLLBAR_MCP_"

// variable matches the escape $${, or else ${NAME}, or else the ${ of some other form.
var variable = lazy.Regexp(`\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?`)

// Variables returns the name of each ${VAR} in a text.
func Variables(text string) (names []string) {
	for _, match := range variable().FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			names = append(names, match[1])
		}
	}
	return names
}

// CheckVariables fails if a setting has a ${ that Expand would not replace.
// The error does not quote it, as it may be a secret.
func CheckVariables(setting string) error {
	for _, reference := range variable().FindAllString(setting, -1) {
		if reference == "${" {
			return errors.New("only ${NAME} is expanded, for an environment variable, with no default or other form; " +
				"write that, or $${ if you mean the text ${")
		}
	}
	return nil
}

// Expand replaces each ${VAR} in a connection setting, and each $${ with ${.
func Expand(setting string) (expanded string, err error) {
	err = CheckVariables(setting)
	expanded = variable().ReplaceAllStringFunc(setting, func(reference string) string {
		if reference == escapedMark {
			return "${"
		}
		name := strings.Trim(reference, "${}")
		value, isSet := os.LookupEnv(name)
		mayBeEmpty := isSet && strings.HasPrefix(name, ClientPrefix)
		if value == "" && !mayBeEmpty && err == nil {
			err = fmt.Errorf("the environment variable %s is not set; the gate needs it to start", name)
		}
		return value
	})
	return expanded, err
}

// Expander expands several settings, and collects their errors.
type Expander struct{ Err error }

// Text is Expand.
func (x *Expander) Text(setting string) string {
	expanded, err := Expand(setting)
	x.Err = errors.Join(x.Err, err)
	return expanded
}

// Map returns a copy of a map with each value expanded.
func (x *Expander) Map(settings map[string]string) map[string]string {
	expanded := maps.Clone(settings)
	for name, value := range settings {
		expanded[name] = x.Text(value)
	}
	return expanded
}
