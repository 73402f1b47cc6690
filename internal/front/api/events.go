package api

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

const maxIdempotencyKey = 255

func (a api) event(w http.ResponseWriter, r *web.Request) error {
	decoder := wire.Decoder{Sizes: a.Gate.Current().Policy.Sizes, Caller: r.Who.Caller, Vouch: r.Who.Vouch}
	wait, err := waitOf(r, a.Wait)
	if err != nil {
		return err
	}
	body, err := r.Body(w, decoder.Sizes.Bytes)
	if err != nil {
		return err
	}
	e := decoder.Decode(bytes.TrimPrefix(body, []byte(textfile.BOM)))
	if e.Type == event.Confirm && e.Caller.User == "" && e.Invalid == nil {
		e.Invalid = errNoUser
	}
	e.Host.Once, err = onceOf(r, e, body)
	if err == nil && e.Session == "" {
		e.Session, err = a.Session(r, &e.Caller)
	}
	if err != nil {
		return err
	}
	d := a.Decide(r, a.Gate, e, wait)
	status := http.StatusOK
	if d.Reason == event.Unavailable {
		status = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", "1")
		d.Evaluations = []event.Evaluation{} // the cause names the gate's own files and hosts, and is in its log
	} else if errors.Is(e.Invalid, identity.ErrNotYou) {
		status = http.StatusForbidden
	}
	return web.JSON(w, status, d)
}

// onceOf binds an idempotency key to the body, the session and the whole caller, or a weaker token could fetch a
// stronger one's permit. The gate keeps the keys of each agent and user apart.
func onceOf(r *web.Request, e *event.Event, body []byte) (*event.Once, error) {
	key := r.Header.Get("Idempotency-Key")
	if key == "" {
		return nil, nil
	}
	if len(key) > maxIdempotencyKey {
		return nil, web.Fail(http.StatusBadRequest, "an Idempotency-Key may have at most %d bytes", maxIdempotencyKey)
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q %s", slices.Sorted(slices.Values(r.Who.Caller.Grants)),
		cmp.Or(r.Header.Get(web.SessionHeader), r.Who.Session), body)
	if r.Who.Caller.Claims != nil {
		fmt.Fprintf(digest, "\x00claims %s", strictjson.Digest(r.Who.LastingClaims()))
	}
	if errors.Is(e.Invalid, identity.ErrNotYou) { // a host may have sent the same body
		fmt.Fprint(digest, "\x00refused")
	}
	return &event.Once{Key: strconv.QuoteToASCII(key), Digest: hex.EncodeToString(digest.Sum(nil))}, nil
}

// denial sends a failure as a decision, so that a client which reads only the body still stops.
func denial(w http.ResponseWriter, _ *http.Request, f *web.Failure) {
	d := event.Decision{
		Verdict: event.Deny, Reason: event.RequestInvalid, Message: "The request was refused: " + f.Message + ".",
	}
	if f.Status >= http.StatusInternalServerError || f.Status == http.StatusTooManyRequests {
		d.Reason = event.Unavailable
	}
	_ = web.JSON(w, f.Status, d) // it always encodes
}
