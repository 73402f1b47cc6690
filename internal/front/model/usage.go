package model

import (
	"slices"
	"strconv"
)

// withUsage adds what the earlier rounds used to a usage, and puts that in a member.
func (t *turn) withUsage(o object, name string, usage object) object {
	if t.earlier == nil {
		return o
	}
	var total object
	for _, r := range t.earlier {
		total = addUsage(total, r.usage)
	}
	total = addUsage(total, usage)
	if total == nil {
		return o
	}
	return with(o, name, total)
}

// addUsage adds up the numbers of two usages at any depth. Of other values, the later counts.
func addUsage(total, more object) object {
	for _, m := range more {
		was := total.Get(m.Name)
		a, errA := strconv.ParseFloat(string(was), 64)
		b, errB := strconv.ParseFloat(string(m.Value), 64)
		switch {
		case !has(total, m.Name):
			total = total.With(m.Name, m.Value)
		case errA == nil && errB == nil:
			total = total.With(m.Name, raw(strconv.FormatFloat(min(a+b, maxCount), 'f', -1, 64)))
		case was[0] == '{' && m.Value[0] == '{':
			total = with(total, m.Name, addUsage(open(was), open(m.Value)))
		case was[0] == '[' && m.Value[0] == '[':
			total = total.With(m.Name, list(addDetails(objects(was), objects(m.Value))))
		case has(more, m.Name):
			total = total.With(m.Name, m.Value)
		}
	}
	return total
}

// maxCount keeps a sum finite, and so valid JSON.
const maxCount = 1 << 53

// addDetails adds up Gemini's counts by their modality. Other entries are appended.
func addDetails(total, more []object) []object {
	for _, entry := range more {
		modality := entry.Text("modality")
		i := slices.IndexFunc(total, func(known object) bool {
			return modality != "" && known.Text("modality") == modality
		})
		if i < 0 {
			total = append(total, entry)
		} else {
			total[i] = addUsage(total[i], entry)
		}
	}
	return total
}

// leastTokens is the lowest limit that OpenAI takes, and too few for a call.
const leastTokens = 16

// spend takes the tokens that a round wrote off the limits in some members. It gives nil if too few are left.
func spend(o object, tokens int, names ...string) object {
	for _, name := range names {
		limit := number(o, name)
		if limit <= 0 {
			continue
		}
		if limit-tokens < leastTokens {
			return nil
		}
		o = with(o, name, limit-tokens)
	}
	return o
}
