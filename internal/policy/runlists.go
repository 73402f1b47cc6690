package policy

import "github.com/tollbar/tollbar/internal/check/coding"

// RunLists returns the lists under `vars` that `tollbar run` goes by. A policy need not extend the coding preset to
// have them.
func (p *Policy) RunLists() *coding.Lists {
	list := func(name string) (entries []string) {
		items, _ := p.vars[name].([]any)
		for _, item := range items {
			if text, ok := item.(string); ok && text != "" {
				entries = append(entries, text)
			}
		}
		return entries
	}
	return &coding.Lists{
		Readable: list("readable"), Writable: list("writable"), Protected: list("protected"), Secret: list("secret"),
		Hosts: list("hosts"), Credentials: list("credentials"), Samples: list("samples"),
		HookSettings: list("hook_settings"),
	}
}
