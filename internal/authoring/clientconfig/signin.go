package clientconfig

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// readSignIn sets Auth from the value of `oauth` or of Cursor's `auth`, or says why the gate cannot sign in like that.
// It quotes no value, as any may be a secret.
func (s *Server) readSignIn(key string, value *hujson.Value) (problem string) {
	const advice = "add the server to the policy by hand, with `auth: {oauth: {...}}`"
	if !s.IsRemote() || s.Resolved().HasHeader("Authorization") {
		s.Ignored = append(s.Ignored, key)
		return ""
	}
	if jsonedit.Kind(value) != '{' || strings.Contains(string(jsonedit.Standard(value)), "${") {
		return fmt.Sprintf("its `%s` is not an object of plain values; %s", key, advice)
	}
	auth := &policy.Auth{Kind: policy.OAuth}
	for _, member := range jsonedit.Members(value) {
		switch name := jsonedit.Text(&member.Name); name {
		case "clientId", "CLIENT_ID":
			auth.ClientID = jsonedit.Text(&member.Value)
		case "scopes": // a list, or words
			auth.Scopes = strings.Fields(jsonedit.Text(&member.Value) + " " + strings.Join(texts(&member.Value), " "))
		case "callbackPort":
			port, err := strconv.ParseUint(scalar(&member.Value), 10, 16)
			if err != nil {
				return "its `callbackPort` is no port; mend it"
			}
			auth.RedirectPort = int(port)
		default: // such as a secret, which a policy gives only to an issuer that it names
			return fmt.Sprintf("the gate cannot take over the %.40q of its `%s`; %s", name, key, advice)
		}
	}
	s.Auth = auth
	return ""
}

// authYAML returns the value of a server's `auth`.
func authYAML(auth *policy.Auth) string {
	var fields []string
	if auth.ClientID != "" {
		fields = append(fields, "client_id: "+yamledit.Scalar(auth.ClientID))
	}
	if len(auth.Scopes) > 0 {
		fields = append(fields, "scopes: "+flowList(auth.Scopes))
	}
	if auth.RedirectPort != 0 {
		fields = append(fields, fmt.Sprint("redirect_port: ", auth.RedirectPort))
	}
	if fields == nil {
		return "oauth"
	}
	return "{oauth: {" + strings.Join(fields, ", ") + "}}"
}
