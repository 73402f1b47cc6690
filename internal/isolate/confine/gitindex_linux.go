package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/isolate/confine/helper"
)

// hideFromGit keeps `git add -A` and `git commit -a` from failing at hidden files, or recording them as deleted.
// Untracked ones are excluded, in a copy of info/exclude that only the program sees. Tracked ones are marked.
// Placeholders are excluded too, since `git stash -u` and `git clean` would fail to remove them.
func (l *Layout) hideFromGit(janitor helper.Channel) error {
	var hidden, excluded []string
	for _, r := range l.rules {
		name, isInProject := strings.CutPrefix(r.Path, l.repo.top+"/")
		if isInProject && r.Access == Hidden && !r.missing {
			hidden = append(hidden, name)
		}
		if isInProject && (r.Access == Hidden || r.Access == Protected && r.isPlaceholder) {
			excluded = append(excluded, name)
		}
	}
	git, err := l.lookPath("git")
	if l.repo.common == "" || err != nil {
		return nil //nolint:nilerr // with no Git, there is nothing to keep working
	}
	if err := l.exclude(excluded); err != nil || hidden == nil {
		return err
	}
	listed, err := helper.RunGit(git, l.repo.top, l.repo.dir,
		append([]string{"ls-files", "-z", "-t", "--"}, hidden...)...)
	if err != nil || listed == "" {
		return err
	}
	var unmarked []string
	for line := range strings.SplitSeq(listed, "\x00") {
		if name, found := strings.CutPrefix(line, "H "); found {
			unmarked = append(unmarked, name)
		}
	}
	return l.skip(janitor, git, unmarked)
}

func (l *Layout) exclude(names []string) error {
	path := filepath.Join(l.repo.common, "info", "exclude")
	// A link that an earlier program left here must not copy a hidden file in.
	if at, err := resolve(path); err != nil || at.links != nil || at.info != nil && !at.info.Mode().IsRegular() {
		return err
	}
	text, _ := os.ReadFile(path) // it may not exist
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?")
	for _, name := range names {
		text = fmt.Appendf(text, "\n/%s\n", literal.Replace(name))
	}
	err := l.add(Rule{Path: path, Access: Protected, Why: isGitSettings, Content: text, blank: []byte{}})
	l.settle()
	return err
}

func (l *Layout) skip(janitor helper.Channel, git string, names []string) error {
	path := filepath.Join(l.repo.dir, helper.SkipNote)
	note, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	defer note.Close()
	fd := int(note.Fd())
	if err := lockShared(fd, path); err != nil {
		return err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) == nil && stat.Nlink == 0 { // another run has just ended, and taken its marks off
		return l.hideFromGit(janitor)
	}
	if err := janitor.Send(helper.WordSkipped, strings.Join([]string{git, l.repo.top, l.repo.dir}, "\x00"),
		fd); err != nil {
		return err
	}
	if err := l.add(Rule{Path: path, Access: Protected, Why: isGitSettings}); err != nil {
		return err
	}
	l.settle()
	if names == nil {
		return nil
	}
	_, err = note.WriteString(strings.Join(names, "\x00") + "\x00")
	if err == nil {
		_, err = helper.RunGit(git, l.repo.top, l.repo.dir,
			append([]string{"update-index", "--skip-worktree", "--"}, names...)...)
	}
	return err
}
