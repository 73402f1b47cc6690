package policy

import (
	"cmp"
	"fmt"
	"strconv"
	"sync"

	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	modelKeys = yamldoc.Keys{"url", "key", "headers", "unchecked", "retries"}
	modelURLs = map[string]string{
		"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com",
		"gemini": "https://generativelanguage.googleapis.com",
	}
)

// Model is a provider's API that the model proxy stands before.
type Model struct {
	Server
	Unchecked []string // globs of the kinds of tool that pass although no rule sees their calls
	Retries   int      // how often, in one request, a model may go on after all its calls were refused
}

func (l *loader) readModels(n *yamldoc.Node) {
	var written []Model
	for _, f := range n.Pairs() {
		fields := f.Value.Fields(modelKeys)
		s := Server{
			Name: f.Name, URL: cmp.Or(fields["url"].Text(), modelURLs[f.Name]), Key: fields["key"].Text(),
			Headers: readTextMap(fields["headers"]),
		}
		if !serverName().MatchString(f.Name) {
			f.Key.Fail("this is part of a URL, so use letters and digits, with single - or _ between them")
		} else if checkURL(s.URL) != nil {
			f.Key.Fail("this needs a `url`: the http:// or https:// base URL that the provider's SDK would use")
		}
		written = append(written, Model{s, fields["unchecked"].Texts(), readRetries(fields["retries"])})
	}
	l.models = sync.OnceValues(func() (map[string]Model, error) { return expandModels(written) })
}

func readRetries(n *yamldoc.Node) int {
	const byDefault, most = 2, 10
	if n == nil {
		return byDefault
	}
	retries, err := strconv.Atoi(n.Text())
	if err != nil || retries < 0 || retries > most {
		n.Fail("expected a whole number from 0 to %d here", most)
	}
	return retries
}

// Models returns the policy's model APIs by name, with variables expanded. Its callers share the map.
func (p *Policy) Models() (map[string]Model, error) { return p.models() }

func expandModels(written []Model) (all map[string]Model, err error) {
	all = map[string]Model{}
	for _, m := range written {
		if m.Server, err = m.Expanded(); err != nil {
			return nil, fmt.Errorf("models.%s: %w", m.Name, err)
		}
		all[m.Name] = m
	}
	return all, nil
}
