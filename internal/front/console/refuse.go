package console

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/tollbar/tollbar/internal/front/web"
)

// unsentFlag is the parameter that tells a page that a form was sent from it after its sign-in had ended.
const unsentFlag = "unsent"

type failurePage struct {
	*web.Failure
	Request string // the page of the request that was being answered, if any
}

// refuse shows a failure, or sends a stranger to sign in.
func (c *console) refuse(w http.ResponseWriter, r *http.Request, failure *web.Failure) {
	protect(w)
	w.Header().Del("WWW-Authenticate")
	request := &web.Request{Request: r}
	if failure.Status == http.StatusUnauthorized {
		page := "/sign-in"
		if next := pageAfterSignIn(r); next != "" {
			page += "?" + url.Values{"next": {next}}.Encode()
		}
		_ = redirect(w, request, page) // it cannot fail
		return
	}
	if failure.Status != http.StatusTooManyRequests && failure.Status != http.StatusServiceUnavailable {
		request.Who, _ = c.identify(r.Context(), r) // without one, the page has no menu
	}
	if err := c.render(w, request, failure.Status, "failure", failurePage{failure, answeredPage(r)}); err != nil {
		http.Error(w, failure.Message, failure.Status)
	}
}

// pageAfterSignIn returns where a stranger should go once signed in, or "" for the first page. A form is never sent
// again for them: they go back to the page that it came from.
func pageAfterSignIn(r *http.Request) string {
	switch {
	case r.URL.Path == Path || r.URL.Path == Path+"/sign-out":
		return ""
	case r.Method != http.MethodPost:
		return r.URL.RequestURI()
	case answeredPage(r) != "":
		return answeredPage(r) + "?" + unsentFlag
	}
	from, err := url.Parse(r.Referer())
	if err != nil || ownPage(from.Path) == "" {
		from = &url.URL{Path: Path}
	}
	if from.Path == Path+"/freeze" { // a warning is shown at the form's address, which has no page
		from.Path = Path + "/freezes"
	}
	return with(from, unsentFlag, 1)
}

// answeredPage returns the page of the request that a form is about, or "" for any other form.
func answeredPage(r *http.Request) string {
	if r.Method != http.MethodPost || !isRequestPage(r.URL.Path) {
		return ""
	}
	return path.Dir(r.URL.EscapedPath())
}

func isRequestPage(address string) bool { return strings.HasPrefix(address, Path+"/approvals/") }
