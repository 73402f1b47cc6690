package clientconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/text/jsonedit"
)

// Undo puts the servers back from the backups, and takes the gates out. What the user has changed since is kept, in a
// gate's variables too. It returns the servers that it restored, and a note on each thing that it left.
func (f *File) Undo() (restored, notes []string, err error) {
	for _, in := range f.scopes {
		for _, m := range f.movesOf(in) {
			switch {
			case jsonedit.Member(f.section(in), m.Name) != nil:
				notes = append(notes, fmt.Sprintf("%s is in the file again, so that entry is kept; "+
					"the earlier one is in %s", m.Name, m.Backup))
			case f.hasGate(in) && !slices.Contains(f.served(in), m.Prefix):
				notes = append(notes, fmt.Sprintf("%s was taken out of the gate, so it stays out; its entry is in %s",
					m.Name, m.Backup))
			default:
				if err := f.restore(in, m); err != nil {
					return nil, nil, err
				}
				restored = append(restored, m.Name)
			}
		}
	}
	for _, in := range f.scopes {
		for _, m := range f.moves {
			f.stopServing(in, m.Prefix)
		}
		entry, name := f.gate(in)
		if rest := f.served(in); len(rest) > 0 {
			notes = append(notes,
				fmt.Sprintf("the entry %s stays, since %s does not say where %s came from; put those back by hand",
					name, filepath.Base(f.movesFile()), strings.Join(rest, ", ")))
		} else if entry != nil {
			jsonedit.Delete(f.section(in), name)
		}
	}
	f.moves = nil
	return restored, notes, nil
}

// restore copies one server's entry from its backup, with the values that its variables have now.
func (f *File) restore(in scope, m move) error {
	backup, err := jsonedit.Open(filepath.Join(filepath.Dir(f.Path), m.Backup))
	if err != nil {
		return err
	}
	earlier := jsonedit.Member(backup.Root, in.path...)
	s := &Server{Prefix: m.Prefix, file: f, scope: in, entry: jsonedit.Member(earlier, m.Name)}
	if s.entry == nil {
		return fmt.Errorf("%s is missing, or no longer has the server %s; nothing is changed\n"+
			"put that backup back, or write the entry yourself from the policy's `servers`, and run this again",
			backup.Path, m.Name)
	}
	current := f.gateVariables(in, m.Prefix)
	for _, v := range s.values() {
		i := slices.IndexFunc(current, func(c variable) bool { return c.name == v.variable })
		if i >= 0 && current[i].text != scalar(v.at) {
			v.at.Value = hujson.String(current[i].text)
		}
	}
	f.addGate(in, Gate{Program: "tollbar"}) // if the user has removed it, one marks the place until the end
	_, gate := f.gate(in)
	jsonedit.Restore(f.section(in), earlier, m.Name, gate)
	return nil
}
