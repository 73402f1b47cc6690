package clientconfig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// The members of an entry's `oauth` or `auth` that name its OAuth client.
var (
	clientIDKeys     = []string{"clientId", "CLIENT_ID"}
	clientSecretKeys = []string{"clientSecret", "CLIENT_SECRET"}
)

// readSignIn sets Auth from the value of `oauth` or of Cursor's `auth`, or says why the gate cannot sign in like that.
// It quotes no value, as any may be a secret. The client's id and secret are left to values.
func (s *Server) readSignIn(key string, value *hujson.Value) (problem string) {
	const advice = "add the server to the policy by hand, with `auth: {oauth: {...}}`"
	if !s.IsRemote() || s.Resolved().HasHeader("Authorization") {
		s.Ignored = append(s.Ignored, key)
		return ""
	}
	if jsonedit.Kind(value) != '{' {
		return fmt.Sprintf("its `%s` is not an object; %s", key, advice)
	}
	auth := &policy.Auth{Kind: policy.OAuth}
	for _, member := range jsonedit.Members(value) {
		switch name := jsonedit.Text(&member.Name); {
		case slices.Contains(clientIDKeys, name), slices.Contains(clientSecretKeys, name):
		case name == "scopes" && !strings.Contains(string(jsonedit.Standard(&member.Value)), "${"): // a list, or words
			auth.Scopes = strings.Fields(jsonedit.Text(&member.Value) + " " + strings.Join(texts(&member.Value), " "))
		case name == "callbackPort":
			port, err := strconv.ParseUint(scalar(&member.Value), 10, 16)
			if err != nil {
				return "its `callbackPort` is no port; mend it"
			}
			auth.RedirectPort = int(port)
		default:
			return fmt.Sprintf("the gate cannot take over the %.40q of its `%s`; %s", name, key, advice)
		}
	}
	if s.signInText(clientSecretKeys) != nil && s.signInText(clientIDKeys) == nil {
		return fmt.Sprintf("its `%s` has a secret and no client id; add the id", key)
	}
	s.Auth = auth
	return ""
}

// signInText returns the text that the entry's `oauth` or `auth` has under one of some names, or nil.
func (s *Server) signInText(names []string) *hujson.Value {
	for _, key := range []string{"oauth", "auth"} {
		for _, name := range names {
			if at := jsonedit.Member(s.entry, key, name); jsonedit.Text(at) != "" {
				return at
			}
		}
	}
	return nil
}

// authYAML returns the value of a server's `auth`.
func authYAML(auth *policy.Auth) string {
	var fields []string
	add := func(key, text string) {
		if text != "" {
			fields = append(fields, key+": "+yamledit.Scalar(text))
		}
	}
	add("issuer", strings.ReplaceAll(auth.Issuer, "${", "$${")) // the server chose it, so it may name no variable
	add("client_id", auth.ClientID)
	add("client_secret", auth.ClientSecret)
	if len(auth.Scopes) > 0 {
		fields = append(fields, "scopes: "+yamledit.FlowList(auth.Scopes))
	}
	if auth.RedirectPort != 0 {
		fields = append(fields, fmt.Sprint("redirect_port: ", auth.RedirectPort))
	}
	if fields == nil {
		return "oauth"
	}
	return "{oauth: {" + strings.Join(fields, ", ") + "}}"
}
