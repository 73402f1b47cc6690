package coding

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
)

// This file stops a Git command that reaches a secret file by an object's id, or in a commit that is not checked out.

const (
	// treeReaders print or copy all the files of a tree that they are given.
	treeReaders = "diff diff-tree grep archive read-tree"
	// objectReaders also holds the commands that print a blob, or give it another name.
	objectReaders = treeReaders + " show cat-file unpack-file update-index tag notes"
)

// checkGitObjects checks the files that a Git command's operands stand for, unless they name a path of a commit.
func (r *review) checkGitObjects(c *command) {
	args := gitCommand(c.args)
	if len(args) == 0 || !among(args[0], objectReaders) {
		return
	}
	verb, w := args[0], readWords(args[1:], gitOutputValues)
	s := search{folders: []string{r.root}, scope: tracked, program: "git " + verb, advice: "name a commit and a path"}
	switch {
	case verb == "grep":
		w = readSearchWords(args[1:], gitGrepValues)
	case verb == "tag", verb == "notes":
		w = readWords(args[1:], "-m --message")
	case verb == "cat-file" && w.has("--batch --batch-command"): // it reads the ids from its input
		files, err := project.ChangedIn(r.root, project.Commits{All: true})
		r.checkFinished(s, err)
		r.checkPrinted(s, files, err)
		r.checkSearch(s)
	case verb == "cat-file" && w.has("-t -s -e"):
		return
	}
	revisions, pathspecs := r.splitOperands(args, w.paths)
	if verb == "archive" && len(w.paths) > 0 { // its first operand is a revision, even if a file has that name
		revisions, pathspecs = append(revisions, w.paths[0]), w.paths[1:]
	}
	for _, operand := range slices.Compact(revisions) {
		// A range has two objects, and the value of --cacheinfo has one between commas.
		for name := range strings.SplitSeq(strings.ReplaceAll(operand, "..", ","), ",") {
			r.checkObject(s, verb, name)
		}
		revision, below, hasPath := strings.Cut(operand, ":")
		switch {
		case hasPath && among(verb, "diff diff-tree grep archive"):
			inTree := s
			inTree.isOptIn, inTree.filters = true, []filter{taking(below)}
			r.checkOlderFiles(inTree, revision)
		case among(verb, "grep archive"):
			older := r.withPathspecsOf(c, s, pathspecs)
			older.advice = pathspecAdvice
			r.checkOlderFiles(older, revision)
		}
	}
}

// checkObject checks the places where an object has been. A path may follow its name, after a colon.
func (r *review) checkObject(s search, verb, name string) {
	revision, below, hasPath := strings.Cut(name, ":")
	places := []string{r.root}
	if revision != "" && !strings.HasPrefix(revision, "HEAD") {
		r.Spend(1)
		var err error
		places, err = project.PlacesOf(r.root, revision)
		r.checkFinished(s, err)
	}
	if places == nil { // it may be any file that Git could have been given
		s.scope = unignored
		r.checkSearch(s)
	}
	for _, place := range places {
		if place == r.root && !hasPath {
			continue
		}
		path := filepath.Join(place, below)
		r.checkSecret(use{path: path, how: reads})
		if among(verb, treeReaders) {
			s.folders = []string{path}
			r.checkSearch(s)
		}
	}
}

// checkOlderFiles checks the files that a revision has in another form than HEAD, such as a .env that was once
// committed.
func (r *review) checkOlderFiles(s search, revision string) {
	if revision == "HEAD" {
		return
	}
	files, err := project.ChangedBetween(r.root, revision+"..HEAD")
	r.checkFinished(s, err) // after any other error, the word is no revision, and has no files
	r.checkPrinted(s, files, nil)
}

// checkFinished asks if Git could not list what a command would print in time, since it may be a secret file.
func (r *review) checkFinished(s search, err error) {
	if errors.Is(err, project.ErrUnfinished) {
		const text = "the repository is too large to show that %s prints no secret file (name fewer commits, " +
			"or only files)"
		r.add(unknownPart, Remedy{}, text, s.subject())
	}
}
