package policy

import "github.com/tollbar/tollbar/internal/text/textfile"

// Stamp returns a text that changes when one of the policy's files does.
func (p *Policy) Stamp() string { return textfile.Stamp(p.Files...) }
