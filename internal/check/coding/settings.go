package coding

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

// This file finds the settings and variables that make a command run another program, or act on another target.

// Git's settings that name a program or a file of more settings, and those that say where a remote is.
var (
	programSetting = lazy.Regexp(`(?i)^(core\.(hookspath|sshcommand|fsmonitor|editor|pager|askpass|gitproxy)|` +
		`sequence\.editor|diff\.external|init\.templatedir|interactive\.difffilter|(pager|filter|include|` +
		`includeif)\..+|` +
		`.+\.(helper|program|command|cmd|driver|textconv|uploadpack|receivepack))$`)
	remoteSetting = lazy.Regexp(`(?i)^(remote\..+\.(push)?url|url\..+\.(push)?insteadof)$`)
)

// checkGitSettings checks the settings that Git is given by -c, and changes to a remote's address.
func (r *review) checkGitSettings(c *command) {
	if c.program != "git" || c.isAllowed {
		return
	}
	for _, setting := range slices.Concat(valuesOf(c.args, "c", "--config"), valuesOf(c.args, "c", "--config-env")) {
		name, value, _ := strings.Cut(setting, "=")
		runsNothing := value == "" ||
			among(value, "true false : cat less") && !strings.EqualFold(name, "core.hooksPath")
		if programSetting().MatchString(name) && !runsNothing {
			r.add(changedSettings, toAllow(c), "%s says which program Git runs", quoted(name))
			return
		}
	}
	args := slices.DeleteFunc(slices.Clone(gitCommand(c.args)), isOption)
	if len(args) < 3 {
		return
	}
	if args[0] == "remote" && args[1] == "set-url" ||
		args[0] == "config" && remoteSetting().MatchString(args[len(args)-2]) {
		r.add(changedSettings, toAllow(c), "%s changes where later pushes go", quoted("git "+args[0]))
	}
}

// targetVariable matches an assignment to a variable that by its name picks a repository, a server or an account.
var targetVariable = lazy.Regexp(
	`\b(GIT_(DIR|WORK_TREE|COMMON_DIR|NAMESPACE)|PG(DATABASE|SERVICE|PORT)|(RAILS|APP|MIX)_ENV|` +
		`[A-Z_]*(HOME|HOST|CONFIG|CONFIG_FILE|CONTEXT|PROFILE|PROJECT|REGION|REGISTRY|REPO|WORKSPACE|` +
		`NAMESPACE|ENDPOINT|` +
		`_URL|_URI|_ADDR)|` +
		`(?i:(https?|all)_proxy|npm_config_\w+))\+?=`)

// setsTarget reports whether a line sets such a variable, other than in the words of a command that `allow` matches.
func (r *review) setsTarget(text string, commands []*command, allowed *command) bool {
	r.Spend(len(commands) + len(text)/100)
	found := targetVariable().FindAllString(text, -1)
	for _, c := range commands {
		if among(c.program, "env export sudo") && c != allowed { // their words may be put together by the shell
			found = append(found, targetVariable().FindAllString(strings.Join(c.args, " "), -1)...)
		}
	}
	own := strings.Join(allowed.args, " ")
	return slices.ContainsFunc(found, func(assignment string) bool { return !strings.Contains(own, assignment) })
}
