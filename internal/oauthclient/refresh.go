package oauthclient

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// leasePoll is how often a request looks whether another has finished its refresh.
const leasePoll = 50 * time.Millisecond

// storeRetry is the wait between two tries to store refreshed tokens.
const storeRetry = 250 * time.Millisecond

// refresh returns an account with newer tokens than old, or nil if its user must sign in again. Of all the requests
// and processes that want this at once, one asks the issuer, and the others wait for its outcome.
func (s *Service) refresh(
	ctx context.Context, server policy.Server, user string, old *credential.Account,
) (*credential.Account, error) {
	admission.Pause(ctx)
	owner := ownerOf(server, user)
	for hasWaited := false; ; {
		a, err := s.account(ctx, server, user)
		switch {
		case a == nil || a.Version != old.Version:
			return a, err
		case a.Tokens.Refresh == "":
			return nil, s.vault.NoteRefused(ctx, owner, a, a.Wanted)
		case a.IsLeased(s.vault.Now(ctx)):
			hasWaited = true
			select {
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			case <-time.After(leasePoll):
			}
			continue
		case hasWaited && a.Lease.IsZero() && a.Refused:
			return nil, nil
		case hasWaited && a.Lease.IsZero():
			return nil, errors.New("its issuer has just failed to refresh the token")
		}
		// The work outlives its request: a rotated refresh token that is not stored is lost.
		steady := context.WithoutCancel(ctx)
		isTaken, err := s.vault.Lease(steady, owner, a)
		if err != nil {
			return nil, err
		}
		if isTaken {
			return s.refreshLeased(steady, server, user, a)
		}
	}
}

// refreshLeased asks the issuer, and ends the lease.
func (s *Service) refreshLeased(
	ctx context.Context, server policy.Server, user string, a *credential.Account,
) (*credential.Account, error) {
	owner := ownerOf(server, user)
	if _, err := s.vault.Ring.Sealer(ctx); err != nil { // the new tokens could not be stored
		return nil, errors.Join(err, s.vault.Release(ctx, owner, a))
	}
	form := url.Values{
		"grant_type": {"refresh_token"}, "refresh_token": {a.Tokens.Refresh}, "resource": {a.Tokens.Resource},
	}
	token, err := requestToken(ctx, a.Tokens.Issuer, a.Tokens.Client, form)
	if err != nil {
		return nil, s.refreshFailed(ctx, owner, a, err)
	}
	tokens := tokensOf(a.Tokens.Authorization, token, s.vault.Now(ctx))
	isKept, err := s.storeTokens(ctx, owner, a, tokens)
	if err != nil {
		return nil, err
	}
	renewed, err := s.account(ctx, server, user)
	if !isKept && renewed == nil && err == nil { // the user has signed out, which revoked only the older tokens
		_ = revoke(ctx, tokens) // nobody holds them
	}
	return renewed, err
}

// storeTokens ends a lease with new tokens, as Vault.Renew does. If the state fails, it tries again for the length of
// a lease: the issuer may have voided the old refresh token, so giving up would end the user's sign-in.
func (s *Service) storeTokens(
	ctx context.Context, owner credential.Owner, a *credential.Account, tokens credential.Tokens,
) (isKept bool, err error) {
	deadline := time.Now().Add(credential.LeaseTime)
	isKept, err = s.vault.Renew(ctx, owner, a, tokens)
	if err != nil {
		s.log.Warn("a refreshed token is not stored yet; trying again", "server", owner.Label(), "cause", err)
	}
	for err != nil && time.Now().Before(deadline) {
		time.Sleep(storeRetry)
		isKept, err = s.vault.Renew(ctx, owner, a, tokens)
	}
	return isKept, err
}

// refreshFailed ends a lease after a failure, and returns nil if a new sign-in is the remedy. Tokens are deleted only
// if the issuer says that they are void: one that is down or busy has revoked nothing.
func (s *Service) refreshFailed(ctx context.Context, owner credential.Owner, a *credential.Account, cause error) error {
	code := refusalCode(cause)
	isClientRefused := code == "invalid_client" || code == "unauthorized_client"
	switch {
	case code == "invalid_grant":
		return s.vault.Drop(ctx, owner, a)
	case isClientRefused && a.Tokens.Client.Dynamic:
		return errors.Join(s.vault.ForgetClient(ctx, a.Tokens.Authorization), s.vault.Drop(ctx, owner, a))
	case code == "" || isClientRefused:
		s.log.Warn("a token was not refreshed", "server", owner.Label(), "cause", cause)
		return errors.Join(cause, s.vault.Release(ctx, owner, a))
	}
	return errors.Join(s.vault.NoteRefused(ctx, owner, a, a.Wanted), s.vault.Release(ctx, owner, a))
}
