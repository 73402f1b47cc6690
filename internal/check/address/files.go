package address

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

var (
	// fileEndings are the top-level domains that more files have than hosts.
	fileEndings = strings.Fields(".md .py .sh .rs .pl .so .cc .zip .mov .java .tf .mk .pm .properties")
	// copyEndings are top-level domains too, and end a file's name only after one of otherEndings.
	copyEndings  = strings.Fields(".example .local .test .map .in .new .save .pub")
	otherEndings = strings.Fields(".env .yaml .yml .json .toml .ini .conf .cfg .js .css .ts .xml .txt .h")
	// middleParts stand before a file's ending, as in app.test.py.
	middleParts = strings.Fields("test spec min tar config conf dev prod local example pb inc")
	// knownStems may have any one part before their ending, as in README.zh-CN.md.
	knownStems = strings.Fields("readme changelog contributing license index main app settings setup install build " +
		"deploy backup")
	knownFiles = strings.Fields("makefile.am makefile.in configure.ac manifest.in requirements.in go.work id_rsa.pub " +
		"id_ed25519.pub")
	// hostWords are those after which any name is a host.
	hostWords = strings.Fields("curl wget ssh sftp ftp nc telnet ping dig nslookup visit")
	// These options of such commands take a file, or another value.
	fileOptions  = strings.Fields("-o -T -i --output --upload-file")
	valueOptions = append(
		strings.Fields(`-A -b -c -d -e -F -H -m -p -P -u -w -x -X --data --data-binary --data-raw --form --header
		--json --max-time --post-data --post-file --request --retry --user`), fileOptions...)
)

// IsFileName reports whether a bare name, in lower case, is more likely a file's than a host's. One with a subdomain
// is not, since that could carry data to whoever owns the domain.
func IsFileName(name string) bool {
	ending := path.Ext(name)
	stem := strings.TrimSuffix(name, ending)
	if slices.Contains(knownFiles, name) ||
		slices.Contains(copyEndings, ending) && slices.Contains(otherEndings, path.Ext(stem)) {
		return true
	}
	if !hasFileEnding(name) {
		return false
	}
	middle := strings.TrimPrefix(path.Ext(stem), ".")
	isVersion := strings.Trim(middle, "0123456789") == ""
	if slices.Contains(knownStems, strings.TrimSuffix(stem, "."+middle)) {
		return true
	}
	return isVersion || len(middle) <= 2 || strings.Contains(middle, "_") || slices.Contains(middleParts, middle)
}

func hasFileEnding(name string) bool {
	suffix, _ := publicsuffix.PublicSuffix(name)
	return slices.Contains(fileEndings, "."+suffix) && !strings.HasPrefix(name, "www.")
}

// isFile reports whether a bare name is a file's where it stands. tail is the port, path or fragment after it.
func isFile(before, name, tail, after string) bool {
	name = Lower(name)
	isLineNumber := strings.Trim(tail, ":0123456789") == ""
	isSlackLink := strings.HasSuffix(before, "<") && strings.HasPrefix(after, "|")
	switch {
	case !isLineNumber && !strings.HasPrefix(tail, "#"), strings.HasSuffix(before, "//"), isSlackLink:
		return false
	case strings.HasSuffix(before, "/"):
		return hasFileEnding(name) || IsFileName(name)
	case strings.HasSuffix(before, ".") && IsFileName("."+name) && strings.HasPrefix(name, "env."):
		return true
	}
	return IsFileName(name) && !slices.Contains(hostWords, commandTaking(before))
}

var quotedArgument = lazy.Regexp(`"[^"]*"|'[^']*'`)

// commandTaking returns the word that is a command if what follows a text is its first operand, or one more URL.
// It skips options and their values, and returns "" after an option that takes a file.
func commandTaking(before string) string {
	before = before[max(len(before)-maxLookahead, 0):]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	if strings.ContainsAny(line, `"'`) {
		line = quotedArgument().ReplaceAllString(line, "value")
	}
	line = line[strings.LastIndexAny(line, ";|&<>")+1:]
	words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\"'`(", r) })
	if len(words) == 0 {
		return ""
	}
	last := words[len(words)-1]
	if slices.Contains(fileOptions, last) || last == "-O" && slices.Contains(words, "wget") ||
		strings.HasSuffix(last, "@") {
		return ""
	}
	for i, word := range slices.Backward(words) {
		isValue := i > 0 && slices.Contains(valueOptions, words[i-1])
		if !isValue && !strings.HasPrefix(word, "-") && !strings.Contains(word, "://") {
			return Lower(word)
		}
	}
	return ""
}

// version fits what follows the @ in a package's name.
var version = lazy.Regexp(`^v?[0-9]+\.[0-9]+\.`)

// IsMailbox reports whether the name@host at a place in a text is an email address, and not a remote login,
// such as git@host:team/app.git, or a file, such as logo@2x.png.
func IsMailbox(text string, at Span) bool {
	name, host, _ := strings.Cut(text[at.Start:at.End], "@")
	if name == "git" || strings.HasSuffix(text[:at.Start], "://") || version().MatchString(host) {
		return false
	}
	if command := commandTaking(text[:at.Start]); command == "ssh" || command == "sftp" {
		return false
	}
	if slices.Contains(strings.Fields(".png .jpg .jpeg .gif .svg .webp .service .socket .timer"),
		path.Ext(Lower(host))) {
		return false
	}
	place, hasColon := strings.CutPrefix(text[at.End:min(at.End+maxLookahead, len(text))], ":")
	if end := strings.IndexFunc(place,
		func(r rune) bool { return r > '~' || endsURL(r) || r == '\'' || r == ',' }); end >= 0 {
		place = place[:end]
	}
	isPath := strings.Contains(place, "/") || strings.HasPrefix(place, "~") ||
		strings.HasSuffix(strings.TrimRight(place, ".)"), ".git")
	return !hasColon || !isPath || strings.Contains(place, "://")
}
