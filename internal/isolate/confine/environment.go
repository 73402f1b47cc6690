package confine

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// secretNames are globs for the names of variables that hold credentials, in upper case and between underscores.
var secretNames = []string{
	"*TOKEN_*", "*SECRET*", "*PASSWORD*", "*PASSWD*", "*PASSPHRASE*", "*CREDENTIAL*", "*KEY_*", "*_KEYS_*",
	"*_PASS_*", "_?*_PWD_*", "*_PW_*", "*_PAT_*", "*_AUTH_*", "*_AUTHORIZATION_*", "*_BEARER_*", "*_CREDS_*", "*_JWT_*",
	"*_DSN_*", "*COOKIE*", "*WEBHOOK*", "*CONNECTION_STRING*", "_OP_SESSION_*", "_BW_SESSION_",
}

// outsideVariables lead to things that cannot be reached from inside.
var outsideVariables = []string{
	"SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST", "DISPLAY", "WAYLAND_DISPLAY", "TMUX",
	"TMUX_PANE", "STY", "WSL_INTEROP", "XDG_RUNTIME_DIR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY",
	"NO_PROXY", "TMP", "TEMP",
}

// Environment returns the variables that hold no secret, by their names and their values.
func Environment(all []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		name = strings.ToUpper(name)
		if slices.Contains(outsideVariables, name) {
			return true
		}
		// Git fails if one of these is missing, and they hold only the names of settings.
		isSecretName := glob.MatchAny(secretNames, "_"+name+"_") && !strings.HasPrefix(name, "GIT_CONFIG_KEY_")
		return isSecretName || hasPassword(value) || screen.MaskForLog(value) != value
	})
}

func hasPassword(value string) bool {
	u, err := url.Parse(value)
	if err != nil {
		return false
	}
	_, has := u.User.Password()
	return has
}

// getenv returns the last value of a variable in a list.
func getenv(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}
