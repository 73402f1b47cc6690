package coding

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
)

// This file reads the calls of every tool but a shell.

// readFileCall notes the files that one of a host's file tools names.
func (r *review) readFileCall(kind toolKind) {
	names, deleted := r.texts(fileArguments...), []string(nil)
	how, isSearch := reads, kind == searchesFiles || kind == findsFiles
	switch kind {
	case editsFiles:
		how = removes // a host may put a file in a folder's place
	case deletesFiles:
		how, deleted = removes, names
	case appliesPatch:
		how = removes
		names, deleted = filesInPatch(strings.Join(r.texts(patchArguments...), "\n"))
	case findsFiles:
		how, names = lists, append(names, r.texts("pattern")...)
	}
	if isSearch && r.Args["pattern"] == nil || !isSearch && kind != listsFolder && len(names) == 0 {
		r.add(unnamedFile, Remedy{}, "the call of %s names no file in any argument that the policy knows",
			quoted(r.Tool))
	}
	if (isSearch || kind == listsFolder) && len(r.texts("path", "paths", "dir_path")) == 0 {
		r.uses = append(r.uses, use{path: r.resolve(".", r.Cwd), how: lists})
	}
	for _, name := range names {
		if isReadInManyWays(name) || r.Tool == "read_many_files" && strings.ContainsAny(name, "*?{[") {
			r.add(unknownPart, Remedy{}, "the host may trim, decode or expand the name %s", quoted(name))
		}
		r.uses = append(r.uses, use{path: r.resolve(name, r.Cwd), how: how})
	}
	if kind == searchesFiles {
		r.checkSearch(r.toolSearch())
	}
	for _, name := range deleted {
		r.checkLoss(r.Tool, r.resolve(name, r.Cwd), project.Everything, Remedy{})
	}
}

// texts returns the texts of some arguments, each of which may be a text or a list of them.
func (r *review) texts(keys ...string) (all []string) {
	for _, key := range keys {
		items, isList := r.Args[key].([]any)
		if !isList && r.Args[key] != nil {
			items = []any{r.Args[key]}
		}
		for _, item := range items {
			text, isText := item.(string)
			if !isText {
				r.err = cmp.Or(r.err, fmt.Errorf("the argument %q must be text", key))
			}
			all = append(all, text)
		}
	}
	return all
}

// filesInPatch returns the files that the headers of a patch name, and those of them that it deletes.
func filesInPatch(patch string) (names, deleted []string) {
	for line := range strings.Lines(patch) {
		header, name, hasName := strings.Cut(strings.TrimSpace(line), ":")
		if !hasName || !strings.HasPrefix(header, "*** ") {
			continue
		}
		names = append(names, strings.TrimSpace(name))
		if header == "*** Delete File" {
			deleted = append(deleted, strings.TrimSpace(name))
		}
	}
	return names, deleted
}

// isReadInManyWays reports whether some hosts would trim, decode or expand a file's name into another.
func isReadInManyWays(name string) bool {
	isEscape := func(rest string) bool {
		return len(rest) >= 2 && strings.Trim(rest[:2], "0123456789abcdefABCDEF") == ""
	}
	leaves := func(rest string) bool {
		return strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "~") || strings.HasPrefix(rest, "../")
	}
	return name != strings.TrimSpace(name) || strings.HasPrefix(name, "@") || strings.HasPrefix(name, "file:") ||
		slices.ContainsFunc(strings.Split(name, "%")[1:], isEscape) ||
		slices.ContainsFunc(strings.Split(strings.ReplaceAll(name, "{", ","), ",")[1:], leaves)
}

// readFetch checks the hosts that a fetch tool names. Gemini's takes its URLs from its prompt.
func (r *review) readFetch() {
	links := r.texts("url", "urls")
	for _, prompt := range r.texts("prompt") {
		for word := range strings.FieldsSeq(prompt) {
			if r.Tool == "web_fetch" && strings.Contains(word, "://") {
				links = append(links, strings.Trim(word, `"'()<>,.`))
			}
		}
	}
	if len(links) == 0 {
		r.checkHost(r.Tool, unknownHost, "")
	}
	for _, link := range links {
		r.readLink(link, reads)
	}
}

// readLink checks a URL's host, or notes the file that it names.
func (r *review) readLink(link string, how access) {
	if file, err := url.Parse(link); err == nil && file.Scheme == "file" {
		r.uses = append(r.uses, use{path: r.resolve(cmp.Or(file.Path, file.Opaque), r.Cwd), how: how})
		return
	}
	parsed, err := address.ParseURL(link)
	if err != nil {
		parsed.Host = unknownHost
	}
	r.checkHost(r.Tool, parsed.Host, cmp.Or(parsed.Port, parsed.DefaultPort()))
}

// These words end the names of the arguments in which an MCP tool takes a file, or an address.
var (
	pathWords = strings.Fields("path file filename dir directory folder source destination src dest dst cwd root")
	linkWords = strings.Fields("url uri link href endpoint")
)

// readForeign notes the files and hosts in the arguments of an MCP tool, so that the lists hold for its server too.
func (r *review) readForeign(key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			r.readForeign(name, value[name])
		}
	case []any:
		for _, item := range value {
			r.readForeign(key, item)
		}
	case string:
		r.readForeignText(strings.TrimSuffix(strings.ToLower(key), "s"), value)
	}
}

func (r *review) readForeignText(key, text string) {
	how := reads
	if r.Foreign.Changes {
		how = changes
	}
	endsKey := func(word string) bool { return strings.HasSuffix(key, word) }
	isPath, isLink := slices.ContainsFunc(pathWords, endsKey), slices.ContainsFunc(linkWords, endsKey)
	switch {
	case text == "" || len(text) > 1000 && !isLink || strings.Contains(text, "\n") && !isLink:
	case (isPath || isLink) &&
		(strings.HasPrefix(text, "http") && strings.Contains(text, "://") || strings.HasPrefix(text, "file:")),
		endsKey("url") && !strings.HasPrefix(text, "/"):
		r.readLink(text, how)
	case isPath:
		path := r.resolve(text, cmp.Or(r.Cwd, r.root))
		if r.Foreign.Changes && path != r.root &&
			(endsKey("source") || endsKey("src") || strings.Contains(r.Tool, "delete")) {
			how = removes
		}
		// A path in a folder that this machine lacks is the service's own, such as /v1/users.
		if realpath.Exists(path) || realpath.Exists(filepath.Dir(path)) && len(parts(path)) > 1 ||
			!filepath.IsAbs(text) || r.isUsers(path) {
			r.uses = append(r.uses, use{path: path, how: how})
		}
	}
}
