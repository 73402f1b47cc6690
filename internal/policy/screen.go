package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	places         = []string{"prompt", "arguments", "result", "reply", "description"}
	screenKeys     = append(yamldoc.Keys{"patterns", "urls", "classifiers"}, places...)
	linkKeys       = yamldoc.Keys{"allow", "block"}
	classifierKeys = yamldoc.Keys{"url", "headers", "labels", "threshold", "timeout"}
)

func (l *loader) readScreen(n *yamldoc.Node) {
	fields, s := n.Fields(screenKeys), &l.screen
	*s = screen.Screen{
		Places: map[screen.Place]map[string]screen.Action{}, Patterns: map[string]*regexp.Regexp{},
		Classifiers: map[string]*screen.Classifier{},
	}
	detectors, unused := slices.Clone(screen.BuiltIn), map[string]*yamldoc.Node{}
	define := func(f yamldoc.Field) {
		if slices.Contains(detectors, f.Name) {
			f.Key.Fail("another detector is named `%s`; rename this one", f.Name)
		}
		detectors, unused[f.Name] = append(detectors, f.Name), f.Key
	}
	for _, f := range fields["patterns"].Pairs() {
		define(f)
		var err error
		if s.Patterns[f.Name], err = regexp.Compile(f.Value.Text()); err != nil {
			f.Value.Fail("%v; patterns are RE2, which has no look-around", err)
		}
	}
	for _, f := range fields["classifiers"].Pairs() {
		define(f)
		s.Classifiers[f.Name] = readClassifier(f)
	}
	if links := fields["urls"].Fields(linkKeys); fields["urls"] != nil {
		s.Links, unused[screen.URLs] = screen.Links{Allow: readHosts(links["allow"]), Block: readHosts(links["block"])},
			fields["urls"]
	}
	for _, place := range places {
		actions := map[string]screen.Action{}
		for _, f := range fields[place].Pairs() {
			delete(unused, f.Name)
			if !slices.Contains(detectors, f.Name) {
				f.Key.Fail("there is no detector `%s`%s", f.Name, hint.Choices(f.Name, detectors))
			}
			actions[f.Name] = screen.Action(f.Value.Choice("deny", "redact", "flag"))
			if actions[f.Name] == screen.Redact && s.Classifiers[f.Name] != nil {
				f.Value.Fail("a classifier does not say which words it means, so it can only `deny` or `flag`")
			}
		}
		s.Places[screen.Place(place)] = actions
	}
	for name, n := range unused {
		l.warn(n, 0, "no place uses `%s`; add it to one, as in `result: {%[1]s: deny}`", name)
	}
}

// readHosts reads a list of hosts. An empty list, which allows no host, is not nil.
func readHosts(n *yamldoc.Node) (hosts []string) {
	if n != nil {
		hosts = []string{}
	}
	for _, item := range n.OneOrMany() {
		hosts = append(hosts, address.Lower(item.Text()))
		if strings.ContainsAny(item.Text(), "/@ ") {
			item.Fail("give only a host here, such as example.com")
		}
	}
	return hosts
}

func readClassifier(f yamldoc.Field) *screen.Classifier {
	fields := f.Value.Fields(classifierKeys)
	c := &screen.Classifier{
		URL: fields["url"].Text(), Headers: readTextMap(fields["headers"]), Labels: fields["labels"].Texts(),
		Threshold: 0.5, Timeout: fields["timeout"].Duration(10 * time.Second),
	}
	if checkURL(c.URL) != nil || c.Labels == nil {
		f.Key.Fail("a classifier needs an http:// or https:// `url`, and the `labels` that count as a detection")
	}
	if n := fields["threshold"]; n != nil {
		c.Threshold, _ = strconv.ParseFloat(n.Text(), 64)
		if !(0 < c.Threshold && c.Threshold <= 1) {
			n.Fail("a threshold is above 0, and at most 1")
		}
	}
	return c
}

// Screen returns the policy's screening. If it is live, its classifiers' variables are expanded.
func (p *Policy) Screen(live bool) (*screen.Screen, error) {
	s := p.screen
	if !live {
		return &s, nil
	}
	s.Classifiers = maps.Clone(s.Classifiers)
	for name, c := range s.Classifiers {
		reached, err := Server{URL: c.URL, Headers: c.Headers}.Expanded()
		if err != nil {
			return nil, fmt.Errorf("screen.classifiers.%s: %w", name, err)
		}
		s.Classifiers[name] = &screen.Classifier{
			URL: reached.URL, Headers: reached.Headers, Labels: c.Labels, Threshold: c.Threshold, Timeout: c.Timeout,
		}
	}
	return &s, nil
}
