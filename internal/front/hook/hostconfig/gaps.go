package hostconfig

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Gaps names the ordinary ways to start the host that skip the hook in this file, each with the next step.
func (f *File) Gaps() (gaps []string) {
	h := f.host
	installed, _ := f.Installed()
	again := f.advice(installed)
	for _, name := range h.skippingVariables {
		if !slices.Contains([]string{"", "0", "false"}, strings.ToLower(os.Getenv(name))) {
			gaps = append(gaps, fmt.Sprintf("%s is set, so %s skips the hook; unset it", name, h.Name))
		}
	}
	switch {
	case h.Name == "codex":
		gaps = append(gaps, f.codexGaps(again)...)
	case h.Name == "copilot" && f.isProjects() && repositoryOf(projectFolder()) != projectFolder():
		gaps = append(gaps,
			"Copilot CLI reads hooks only at the root of a repository; install in "+repositoryOf(projectFolder()))
	case h.Name == "opencode" && f.isProjects() && os.Getenv("OPENCODE_DISABLE_PROJECT_CONFIG") != "":
		gaps = append(gaps, "OPENCODE_DISABLE_PROJECT_CONFIG is set, so opencode skips the hook; "+
			"unset it, or install with --global")
	}
	if gap := f.standInGap(installed); gap != "" {
		gaps = append(gaps, gap+again)
	}
	return gaps
}

// standInGap says what goes unjudged unless the stand-in is exactly what Install writes for the project's command.
// A global hook needs none.
func (f *File) standInGap(c Command) string {
	h := f.host
	standIn, err := f.StandIn()
	user, _ := h.Path(true)
	if standIn == nil && err == nil || h.isIn(user) {
		return ""
	}
	if err == nil {
		err = standIn.Install(c)
	}
	if err != nil {
		return fmt.Sprintf("%s skips the hook, since its stand-in cannot be read (%v)", h.SkippingStart, err)
	} else if off := standIn.Switches(); h.ownFile && len(off) > 0 {
		return off[0]
	} else if standIn.edited {
		return fmt.Sprintf("%s skips the hook, since %s has no stand-in with the same command",
			h.SkippingStart, standIn.Path)
	}
	return ""
}

// advice says how to install a command again. The file that it came from may be a stranger's.
func (f *File) advice(c Command) string {
	user, _ := f.host.Path(true)
	return "; if these flags are yours, run `" + f.host.installLine(c, f.Path == user) + "`"
}
