package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/settings"
)

// expandHeaders replaces the variables in a server's headers, and moves those that speak of the caller to
// CallerHeaders.
func (s *Server) expandHeaders(variables *settings.Expander) {
	written := s.Headers
	s.Headers, s.CallerHeaders = maps.Clone(written), nil
	for name, value := range written {
		template, err := settings.ParseTemplate(value)
		variables.Err = errors.Join(variables.Err, err)
		for i, text := range template.Texts {
			template.Texts[i] = variables.Text(text)
		}
		if template.Fields == nil {
			s.Headers[name] = template.Texts[0]
			continue
		}
		if s.CallerHeaders == nil {
			s.CallerHeaders = map[string]settings.Template{}
		}
		s.CallerHeaders[name] = template
		delete(s.Headers, name)
	}
}

// HeadersFor returns the headers of an expanded server for one caller. It fails if the caller lacks a value, or has
// one that would not arrive as it is, since the server could then take the request for someone else's.
func (s Server) HeadersFor(caller *event.Caller) (map[string]string, error) {
	headers := map[string]string{}
	maps.Copy(headers, s.Headers)
	for name, template := range s.CallerHeaders {
		var value strings.Builder
		value.WriteString(template.Texts[0])
		for i, field := range template.Fields {
			text, err := headerText(callerField(caller, field))
			if err != nil {
				return nil, fmt.Errorf("its header %s needs caller.%s, which %w", name, field, err)
			}
			value.WriteString(text + template.Texts[i+1])
		}
		headers[name] = value.String()
	}
	return headers, nil
}

func callerField(caller *event.Caller, field string) any {
	switch field {
	case "user":
		return caller.User
	case "agent":
		return caller.Agent
	case "grants":
		grants := []any{}
		for _, grant := range caller.Grants {
			grants = append(grants, grant)
		}
		return grants
	}
	return event.Claim(caller.Claims, strings.TrimPrefix(field, "claims."))
}

// headerText returns a value as a header has it. A list's items stand between commas, so a comma inside one is escaped.
func headerText(value any) (string, error) {
	list, isList := value.([]any)
	if !isList {
		return itemText(value)
	}
	escaper := strings.NewReplacer("%", "%25", ",", "%2C")
	var items []string
	for _, item := range list {
		text, err := itemText(item)
		if err != nil {
			return "", err
		}
		items = append(items, escaper.Replace(text))
	}
	return strings.Join(items, ","), nil
}

func itemText(value any) (string, error) {
	var text string
	switch value.(type) {
	case nil:
	case string, bool, json.Number:
		text = fmt.Sprint(value)
	default:
		return "", errors.New("is not text, a number or a list of those")
	}
	switch {
	case text == "":
		return "", errors.New("this caller lacks")
	case strings.ContainsFunc(text, unicode.IsControl), !utf8.ValidString(text), strings.TrimSpace(text) != text:
		return "", errors.New("has a control character, or white space at an end")
	}
	return text, nil
}
