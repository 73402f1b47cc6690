package oauthclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// The ways in which a client proves itself (RFC 7591).
const (
	secretBasic = "client_secret_basic"
	secretPost  = "client_secret_post"
	noSecret    = "none"
)

const (
	// renewMargin is how long before its end a token is renewed, or a tenth of its life if that is less.
	renewMargin = 30 * time.Second
	// maxToken bounds a token, in bytes.
	maxToken = 64 << 10
)

func authMethod(secret string, supported []string) string {
	if secret == "" {
		return noSecret
	}
	return secretMethod(supported)
}

// secretMethod chooses among the methods that an issuer lists. One that lists none takes Basic (RFC 8414).
func secretMethod(supported []string) string {
	if slices.Contains(supported, secretPost) {
		return secretPost
	}
	return secretBasic
}

// requestToken asks a token endpoint, with the fields of a form that are not empty.
// It serves for every grant, since the library's own refresh cannot name a resource.
func requestToken(
	ctx context.Context, issuer credential.Issuer, client credential.Client, form url.Values,
) (*oauth2.Token, error) {
	maps.DeleteFunc(form, func(_ string, values []string) bool { return values[0] == "" })
	config := clientcredentials.Config{
		ClientID: client.ID, ClientSecret: client.Secret, TokenURL: issuer.TokenURL, EndpointParams: form,
		AuthStyle: oauth2.AuthStyleInParams,
	}
	if client.AuthMethod == secretBasic {
		config.AuthStyle = oauth2.AuthStyleInHeader
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, network(issuer.Network).client()))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, &issuerError{refused.Response.StatusCode, plainCode(refused.ErrorCode)}
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("its issuer cannot be reached: %w", outbound.WithoutURL(err))
	}
	if err != nil {
		return nil, errors.New("its issuer's answer holds no token")
	}
	if max(len(token.AccessToken), len(token.RefreshToken)) > maxToken {
		return nil, fmt.Errorf("its issuer's token is larger than the limit of %d bytes", maxToken)
	}
	return token, nil
}

// issuerError is an issuer's refusal. It leaves out the description, which may quote a token or address the model.
type issuerError struct {
	status int
	code   string
}

func (e *issuerError) Error() string {
	if e.code == "" {
		return fmt.Sprintf("its issuer answered %d", e.status)
	}
	return "its issuer answered " + e.code
}

var errorCode = lazy.Regexp(`^[a-z_]{1,40}$`)

// plainCode returns an OAuth error code, or "" for any other text.
func plainCode(code string) string { return errorCode().FindString(code) }

// refusalCode returns the code with which an issuer turned a request down, or "" if it was down or busy.
func refusalCode(err error) string {
	e, ok := errors.AsType[*issuerError](err)
	if !ok || e.status >= http.StatusRequestTimeout {
		return ""
	}
	if slices.Contains([]string{"server_error", "temporarily_unavailable", "slow_down"}, e.code) {
		return ""
	}
	if e.code == "" && (e.status == http.StatusBadRequest || e.status == http.StatusUnauthorized) {
		return "invalid_request" // it has refused in words of its own
	}
	return e.code
}

// tokensOf returns a new token as it is stored, with its times by the state's clock.
func tokensOf(a credential.Authorization, token *oauth2.Token, now time.Time) credential.Tokens {
	tokens := credential.Tokens{Authorization: a, Access: token.AccessToken, Refresh: token.RefreshToken}
	if !token.Expiry.IsZero() {
		life := time.Until(token.Expiry)
		tokens.Expires = now.Add(life)
		tokens.RenewAt = tokens.Expires.Add(-min(renewMargin, life/10))
	}
	return tokens
}
