package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var detectorKeys = yamldoc.Keys{"count", "window", "response"}

// readWatch reads the detectors' settings. It needs the tools and the webhooks to have been read.
func (l *loader) readWatch(n *yamldoc.Node) {
	n, off := readSwitch(n)
	if off {
		l.noteEffects() // the staleness of facts needs them all the same
		return
	}
	s := &l.Watch
	s.Detectors = settings.DefaultDetectors()
	fields := n.Fields(append(slices.Sorted(maps.Keys(s.Detectors)), "reads", "writes"))
	s.Reads, s.Writes = l.toolPatterns(fields["reads"]), l.toolPatterns(fields["writes"])
	l.noteEffects()
	for name, d := range s.Detectors {
		s.Detectors[name] = l.readDetector(name, d, fields[name])
	}
	s.Webhooks = settings.WebhookIDs(l.webhooks)
	for _, e := range l.allEntries() {
		l.noteThresholds(e)
	}
	for _, name := range l.Definitions.Names() {
		l.noteMaximums(name, l.Definitions[name].Input())
		if annotations, _ := l.Definitions[name].Parts["annotations"].(map[string]any); annotations["readOnlyHint"] ==
			true && !glob.IsPattern(name) {
			s.Reads = append(s.Reads, name)
		}
	}
}

// noteEffects adds each entry that has an `effect` to the reads or the writes, so that its name is not guessed from.
// A write beats a read, so a tool that `watch.reads` names is kept out of the writes.
func (l *loader) noteEffects() {
	s := &l.Watch
	declaredReads := s.Reads
	for _, e := range l.entries {
		switch {
		case e.effect == "":
		case !e.effect.Changes():
			s.Reads = append(s.Reads, e.pattern)
		case !glob.MatchAny(declaredReads, e.pattern):
			s.Writes = append(s.Writes, e.pattern)
		}
	}
}

// readSwitch reads a mapping for which a boolean may stand. True is an empty mapping.
func readSwitch(n *yamldoc.Node) (mapping *yamldoc.Node, off bool) {
	if on, isBool := n.Value().(bool); isBool {
		return nil, !on
	}
	return n, false
}

func (l *loader) readDetector(name string, d settings.Detector, n *yamldoc.Node) settings.Detector {
	n, d.Off = readSwitch(n)
	if d.Off {
		return d
	}
	fields := n.Fields(detectorKeys)
	d.Count = fields["count"].Count(d.Count, settings.MaxCount(name))
	if d.Count < 2 && name != settings.Probing {
		fields["count"].Fail("count from 2 or more")
	}
	if d.Window == 0 && fields["window"] != nil {
		fields["window"].Fail("`%s` has no window", name)
	} else if fields["window"] != nil {
		d.Window = fields["window"].Duration(d.Window)
		if d.Window < time.Second {
			fields["window"].Fail("a window is 1s or more")
		}
	}
	for _, item := range fields["response"].OneOrMany() {
		response := item.Choice("record", settings.Notify, settings.Ask, settings.Freeze)
		d.Responses = append(d.Responses, response)
		if response == settings.Notify && l.webhooks == nil {
			item.Fail("there is nobody to notify; add `webhooks`")
		}
	}
	return d
}

func (l *loader) noteThresholds(e *entry) {
	note := func(c *Check, conditions ...*expr.Expr) {
		tools := c.tools
		if tools == nil {
			tools = []string{e.pattern}
		}
		for _, condition := range conditions {
			for i := 0; condition != nil && i < len(condition.Bounds); i++ {
				l.noteThreshold(tools, condition.Bounds[i])
			}
		}
	}
	for _, rule := range e.rules {
		note(&rule.Check, rule.Require, rule.When)
	}
	for _, limit := range e.limits {
		note(&limit.Check, limit.When)
	}
	for _, s := range e.schemas {
		l.noteMaximums(e.pattern, s.Document)
	}
}

// noteThreshold records a bound for the detectors, unless its argument does not add up, as a priority does not.
func (l *loader) noteThreshold(tools []string, b expr.Bound) {
	if tooldef.IsAmount(b.Argument) {
		l.Watch.Thresholds = append(l.Watch.Thresholds,
			settings.Threshold{Tools: tools, Argument: b.Argument, Value: b.Value, Exclusive: b.Exclusive})
	}
}

func (l *loader) noteMaximums(pattern string, schema any) {
	root, _ := schema.(map[string]any)
	properties, _ := root["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property, _ := properties[name].(map[string]any)
		for _, key := range []string{"maximum", "exclusiveMaximum"} {
			if value, isNumber := property[key].(json.Number); isNumber {
				l.noteThreshold([]string{pattern},
					expr.Bound{Argument: name, Value: string(value), Exclusive: key != "maximum"})
			}
		}
	}
}
