package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

type httpSource struct {
	template string
	headers  map[string]string
	limits   strictjson.Options
	client   *http.Client
}

// HTTP returns a source that GETs a JSON value.
func HTTP(template string, headers map[string]string, limits strictjson.Options) (Live, error) {
	var variables settings.Expander
	s := &httpSource{variables.Text(template), variables.Map(headers), limits, outbound.NewClient()}
	if err := cmp.Or(variables.Err, settings.CheckURL(s.template)); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *httpSource) Lookup(ctx context.Context, key string) (any, bool, error) {
	if strings.Contains(s.template, settings.KeyMark) && (key == "" || key == "." || key == "..") {
		return nil, false, fmt.Errorf("%q cannot be a key in a URL", key)
	}
	segment := strings.ReplaceAll(url.QueryEscape(key), "+", "%20")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		strings.ReplaceAll(s.template, settings.KeyMark, segment), nil)
	if err != nil {
		return nil, false, outbound.WithoutURL(err)
	}
	request.Header.Set("Accept", "application/json")
	for name, value := range s.headers {
		request.Header.Set(name, value)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, false, outbound.WithoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, false, nil
	}
	if response.StatusCode != http.StatusOK {
		return nil, false, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(s.limits.Bytes)+1))
	if err != nil {
		return nil, false, err
	}
	value, err := s.limits.Parse(bytes.TrimPrefix(body, []byte(textfile.BOM)))
	if err != nil {
		return nil, false, fmt.Errorf("its answer cannot be read: %w", err)
	}
	return value, true, nil
}

func (s *httpSource) Close() error {
	s.client.CloseIdleConnections()
	return nil
}
