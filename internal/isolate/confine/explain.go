package confine

import "fmt"

var accessWords = map[Access]string{
	Private: "private", Readable: "read-only", Scratch: "scratch", Writable: "writable", Protected: "read-only",
	Hidden: "hidden",
}

// AccessTo returns what the program may do with a path.
func (l *Layout) AccessTo(path string) Access { return l.ruleFor(realPath(path)).Access }

// Explain says what the program may do with a path, why, and which list changes that.
func (l *Layout) Explain(path string) string {
	path = realPath(path)
	r := l.ruleFor(path)
	subject := "it"
	if r.Path != "" && r.Path != path && r.Access != Readable {
		subject = r.Path
	}
	return fmt.Sprintf("%s is %s: %s is %s.", path, accessWords[r.Access], subject, r.Why)
}

// Describe returns a line for each path that is not simply read-only.
func (l *Layout) Describe() (lines []string) {
	for _, r := range l.rules {
		if r.Access != Readable {
			lines = append(lines, fmt.Sprintf("%-9s  %s", accessWords[r.Access], r.Path))
		}
	}
	return lines
}
