package mark

import (
	"slices"
	"time"
)

// This file keeps apart the calls that have set one mark, so that a call that does not run can be taken out again.

// maxSettings is how many calls a mark keeps apart: those that make it last longest.
const maxSettings = 16

// row is a mark as it is stored. The Mark has its longest setting.
type row struct {
	Mark
	IsFixed bool      `json:"fixed,omitempty"`  // of that setting
	Others  []setting `json:"others,omitempty"` // the longest first
}

// setting is one call's part in a mark.
type setting struct {
	User   string    `json:"user,omitempty"`
	Record int64     `json:"record"`
	Set    time.Time `json:"set"`
	Until  time.Time `json:"until"`
	Erased bool      `json:"erased,omitempty"`
	// IsFixed says that it also stands for shorter settings that there was no room for, so it is never undone.
	IsFixed bool `json:"fixed,omitempty"`
}

// settings returns all of a mark's settings, the longest first.
func (m *row) settings() []setting {
	first := setting{User: m.User, Record: m.Record, Set: m.Set, Until: m.Until, Erased: m.Erased, IsFixed: m.IsFixed}
	return append([]setting{first}, m.Others...)
}

// standBy gives a mark its settings, the longest first. There must be one.
func (m *row) standBy(all []setting) {
	s := all[0]
	m.User, m.Record, m.Set, m.Until, m.Erased, m.IsFixed = s.User, s.Record, s.Set, s.Until, s.Erased, s.IsFixed
	m.Others = all[1:]
	if m.Erased {
		m.Per = []any{}
	}
}

// withSetting adds a setting in its place, and drops the shortest if there are too many.
func withSetting(all []setting, added setting) []setting {
	all = slices.Insert(all, 0, added)
	slices.SortStableFunc(all, func(a, b setting) int { return b.Until.Compare(a.Until) })
	if len(all) > maxSettings {
		all = all[:maxSettings]
		all[maxSettings-1].IsFixed = true
	}
	return all
}
