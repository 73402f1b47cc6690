package hostconfig

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/text/jsonedit"
)

// margin is how much longer a host waits than the hook, which on a busy machine may be slow to start.
const margin = 22 * time.Second

// item returns what goes into an event's list.
func (h *Host) item(c Command, moment int) object {
	timeout := (c.timeout() + margin).Round(time.Second)
	entry := slices.Concat(h.fixed,
		[]field{{h.commandKey, h.guard + h.line(c, moment)}, {h.timeoutKey, int64(timeout / h.unit)}})
	if h.failClosed.name != "" {
		entry = append(entry, h.failClosed)
	}
	if h.matchAll == "" {
		return entry
	} else if moment == atPrompt {
		return object{{"hooks", []object{entry}}}
	}
	return object{{"matcher", h.matchAll}, {"hooks", []object{entry}}}
}

// entries returns those of an item in an event's list.
func (h *Host) entries(item *hujson.Value) []*hujson.Value {
	if h.matchAll == "" {
		return []*hujson.Value{item}
	}
	return jsonedit.Items(jsonedit.Member(item, "hooks"))
}

// commandOf reads an entry, which if typed by hand may name a program and its arguments in place of a line.
func (h *Host) commandOf(entry *hujson.Value) (c Command, isOurs bool) {
	var args []string
	for _, arg := range jsonedit.Items(jsonedit.Member(entry, "args")) {
		args = append(args, jsonedit.Text(arg))
	}
	for _, key := range []string{h.commandKey, "command", "exec"} {
		if line := jsonedit.Text(jsonedit.Member(entry, key)); line != "" && args != nil {
			return h.parse(quote(line), args...)
		} else if line != "" {
			return h.parse(line)
		}
	}
	return c, false
}

func (h *Host) isOurs(entry *hujson.Value) bool {
	_, is := h.commandOf(entry)
	return is
}

// Installed returns the command that the file has for us, at the earliest event that has one.
func (f *File) Installed() (c Command, is bool) {
	h := f.host
	section := jsonedit.Member(f.Root, h.section)
	var lists []*hujson.Value
	for _, name := range h.events {
		lists = append(lists, jsonedit.Member(section, name))
	}
	for _, list := range append(lists, jsonedit.Items(section)...) {
		for _, item := range jsonedit.Items(list) {
			entries := h.entries(item)
			if i := slices.IndexFunc(entries, h.isOurs); i >= 0 {
				return h.commandOf(entries[i])
			}
		}
	}
	return c, false
}

// Install leaves one entry of ours at each event, and none elsewhere.
func (f *File) Install(c Command) error {
	h := f.host
	f.edited = f.edited || f.isAltered
	if h.version && jsonedit.Member(f.Root, "version") == nil {
		f.put(f.Root, 1, "version", 1)
	}
	section := f.ensure(f.Root, 1, h.section, object{})
	if jsonedit.Kind(section) != '{' {
		return fmt.Errorf("in %s, %q is not an object; mend that first", f.Path, h.section)
	}
	if h.section == ownName && !equals(jsonedit.Member(section, "enabled"), true) {
		f.put(section, 2, "enabled", true)
	}
	var keep []hujson.ValueTrimmed
	for moment, name := range h.events {
		if name == "" {
			continue
		}
		list := f.ensure(section, 2, name, []object{})
		if jsonedit.Kind(list) != '[' {
			return fmt.Errorf("in %s, %q is not a list; mend that first", f.Path, name)
		}
		keep = append(keep, f.place(list, h.item(c, moment)).Value)
	}
	f.removeOurs(section, keep)
	return nil
}

func (f *File) ensure(in *hujson.Value, depth int, name string, empty any) *hujson.Value {
	if v := jsonedit.Member(in, name); jsonedit.Kind(v) != 'n' {
		return v
	}
	return f.put(in, depth, name, empty)
}

func (f *File) put(in *hujson.Value, depth int, name string, value any) *hujson.Value {
	f.edited = true
	if v := jsonedit.Member(in, name); v != nil {
		v.Value = f.Render(value, depth)
		return v
	}
	return f.Add(in, depth, name, value)
}

// place puts an item where the last installation's was, since hosts run hooks in order.
func (f *File) place(list *hujson.Value, wanted object) *hujson.Value {
	const depth = 3
	for _, item := range jsonedit.Items(list) {
		if entries := f.host.entries(item); len(entries) == 1 && f.host.isOurs(entries[0]) {
			if !equals(item, wanted) {
				item.Value, f.edited = f.Render(wanted, depth), true
			}
			return item
		}
	}
	f.edited = true
	return f.Add(list, depth, "", wanted)
}

// removeOurs removes our entries but for the items to keep, and the groups and lists that this empties.
func (f *File) removeOurs(section *hujson.Value, keep []hujson.ValueTrimmed) {
	isObsolete := func(item *hujson.Value) bool {
		if jsonedit.Kind(item) != '{' || slices.Contains(keep, item.Value) {
			return false
		} else if f.host.matchAll == "" {
			return f.host.isOurs(item)
		}
		group := jsonedit.Member(item, "hooks")
		return f.remove(group, f.host.isOurs) && jsonedit.IsEmpty(group)
	}
	f.remove(section, func(list *hujson.Value) bool { return f.remove(list, isObsolete) && jsonedit.IsEmpty(list) })
}

func (f *File) remove(from *hujson.Value, fits func(*hujson.Value) bool) bool {
	removed := jsonedit.Remove(from, fits)
	f.edited = f.edited || removed
	return removed
}

// Uninstall removes our entries.
func (f *File) Uninstall() {
	h := f.host
	section := jsonedit.Member(f.Root, h.section)
	f.removeOurs(section, nil)
	if !f.edited || h.isPlugin {
		f.isEmptied = f.edited
		return
	}
	if h.section == ownName && len(jsonedit.Items(section)) == 1 {
		jsonedit.Remove(section, func(v *hujson.Value) bool { return v == jsonedit.Member(section, "enabled") })
	}
	if !h.version && jsonedit.IsEmpty(section) {
		jsonedit.Remove(f.Root, func(v *hujson.Value) bool { return v == section })
	}
	info, err := os.Lstat(f.Path)
	f.isEmptied = h.ownFile && err == nil && info.Mode().IsRegular() && f.Root.IsStandard() &&
		equals(f.Root, object{{"version", 1}, {h.section, object{}}})
}
