//go:build unix

package cli

import (
	"fmt"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// person is what one issuer gives a person: a token for their agent, and the two of a console sign-in.
type person struct{ agent, id, access jwtClaims }

func oktaPerson(name string) person {
	access := oktaToken.with(jwtClaims{"sub": name + "@corp.example", "uid": "00u" + name})
	return person{access, jwtClaims{"jti": "ID.1", "sub": "00u" + name}, access.with(jwtClaims{"cid": "console"})}
}

func oktaPersonWithOpaqueToken(name string) person {
	return person{oktaPerson(name).agent, oktaPerson(name).id, nil}
}

func entraPerson(name string) person {
	both := jwtClaims{"oid": "o-" + name, "tid": "t"}
	return person{entraV1Token.with(both).with(jwtClaims{"sub": "api-" + name}), both.with(jwtClaims{"sub": "web-" + name}), nil}
}

func TestNobodyApprovesTheirOwnCallUnderAnotherSubject(t *testing.T) {
	t.Parallel()
	issuers := map[string]func(name string) person{
		"Okta":         oktaPerson,
		"Okta, opaque": oktaPersonWithOpaqueToken,
		"Entra ID":     entraPerson,
		"Keycloak": func(name string) person {
			shared := jwtClaims{"sub": name, "email": "shared@corp.example", "email_verified": false}
			return person{keycloakToken.with(shared), shared.with(jwtClaims{"typ": "ID"}), nil}
		},
	}
	for name, issue := range issuers {
		t.Run(name, func(t *testing.T) {
			i, s := newOIDCIssuer(t), newSite(t, oidcPolicy)
			r := i.serve(s)
			ann, bob := issue("ann"), issue("bob")
			agent := i.sign(ann.agent.with(agentRole))
			// A rule for others is answered by bob alone, and one for the user by ann alone.
			for tool, order := range map[string][2]person{"large": {ann, bob}, "mine": {bob, ann}} {
				call := fmt.Sprintf(`{"tool":%q}`, tool)
				request := approvalIn(r.event(agent, call))
				i.approveInConsole(r, request, order[0].id.with(approverRole), order[0].access)
				testkit.Contains(t, r.event(agent, call), `"decision":"ask"`)
				i.approveInConsole(r, request, order[1].id.with(approverRole), order[1].access)
				testkit.Contains(t, r.event(agent, call), isAllowed)
			}
		})
	}
}

func TestNobodyApprovesTheirOwnCallOverTheAPI(t *testing.T) {
	t.Parallel()
	i, s := newOIDCIssuer(t), newSite(t, oidcPolicy)
	r := i.serve(s)
	ann := jwtClaims{"sub": "s1", "oid": "o1", "tid": "t", "azp": "bot", "email": "ann@corp.example", "email_verified": true}
	other := jwtClaims{"sub": "s2", "oid": "o2", "tid": "t", "azp": "bot"}.with(approverRole)
	agent := i.sign(ann.with(agentRole))
	approve := "/v1/approvals/" + approvalIn(r.event(agent, `{"tool":"large"}`)) + "/approve"
	confirm := "/v1/approvals/" + approvalIn(r.event(agent, `{"tool":"mine"}`)) + "/approve"
	sameAddress := i.sign(other.with(jwtClaims{"email": "Ann@corp.example", "email_verified": true}))
	for _, token := range []string{
		i.sign(other.with(jwtClaims{"sub": "s3", "oid": "o1"})), sameAddress,
		s.token("--role approver --user o1"), s.token("--role approver --user ANN@corp.example"),
	} {
		refusedWith(t, r.post(token, approve, ""), "403 ", "your own")
	}
	// A name that a person can choose never lets them answer as the user.
	for _, token := range []string{sameAddress, i.sign(other.with(jwtClaims{"preferred_username": "s1", "uid": "s1"}))} {
		testkit.Contains(t, r.post(token, confirm, ""), "403 ")
	}
	testkit.Contains(t, r.post(i.sign(other), approve, ""), `"status":"approved"`)
}
