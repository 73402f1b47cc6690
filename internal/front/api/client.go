package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Client lists and answers requests for approval through a server's API, with the rights of a token.
type Client struct{ URL, Token string }

// Approvals returns the requests that wait, or with all, the closed ones too.
func (c Client) Approvals(ctx context.Context, all bool) ([]approval.Request, error) {
	var page struct{ Approvals []approval.Request }
	err := c.send(ctx, http.MethodGet, fmt.Sprint("/v1/approvals?all=", all), nil, &page)
	return page.Approvals, err
}

// AnswerWith approves or denies a request.
func (c Client) AnswerWith(ctx context.Context, id string, answer approval.Answer) (approval.Request, error) {
	fields := map[string]any{"note": answer.Note}
	if !answer.Remember.IsZero() {
		fields["remember"] = answer.Remember.String()
	}
	verb := map[approval.Status]string{approval.Approved: "approve", approval.Denied: "deny"}[answer.Status]
	if answer.Withdraws {
		verb = "withdraw"
	}
	return c.post(ctx, id, verb, fields)
}

// Remembered returns the approvals that hold for later calls.
func (c Client) Remembered(ctx context.Context) ([]approval.Memory, error) {
	var page struct{ Remembered []approval.Memory }
	err := c.send(ctx, http.MethodGet, "/v1/remembered", nil, &page)
	return page.Remembered, err
}

// Forget withdraws what was remembered with a request.
func (c Client) Forget(ctx context.Context, id, note string) (approval.Request, error) {
	return c.post(ctx, id, "forget", map[string]any{"note": note})
}

func (c Client) post(
	ctx context.Context, id, verb string, fields map[string]any,
) (request approval.Request, err error) {
	err = c.send(ctx, http.MethodPost, "/v1/approvals/"+url.PathEscape(id)+"/"+verb,
		strictjson.Encode(fields), &request)
	return request, err
}

// Approval returns one request, and if exact, with nothing masked.
func (c Client) Approval(ctx context.Context, id string, exact bool) (request approval.Request, err error) {
	method, path := http.MethodGet, "/v1/approvals/"+url.PathEscape(id)
	if exact {
		method, path = http.MethodPost, path+"/reveal"
	}
	err = c.send(ctx, method, path, nil, &request)
	return request, err
}

func (c Client) send(ctx context.Context, method, path string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil || c.Token == "" || !strings.HasPrefix(c.URL, "http") {
		return errors.New("give --server as a URL, and your token in TOLLBAR_TOKEN")
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(c.Token))
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: time.Minute, CheckRedirect: outbound.NoRedirect}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := outbound.ReadUpTo(response.Body, 256<<20)
	var failure web.Failure
	switch status := response.StatusCode; {
	case err != nil:
		return err
	case status == http.StatusOK:
		return strictjson.Unmarshal(text, answer)
	case strictjson.Unmarshal(text, &failure) != nil || failure.Message == "":
		return fmt.Errorf("%s answered %d; check that it is `tollbar serve`", c.URL, status)
	case status == http.StatusForbidden, status == http.StatusNotFound, status == http.StatusConflict:
		return store.Refusal(failure.Message)
	}
	return &failure
}
