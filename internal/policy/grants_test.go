package policy

import (
	"strings"
	"testing"
)

func TestGrantsOfServersAndToolsAddUpAcrossFiles(t *testing.T) {
	p := mustLoad(t, writeFiles(t,
		"extends: base.yaml\nservers: {crm: {url: 'http://new.example', grants: staff}}\ntools: {crm__pay: {grants: {any: [eu, us]}}}",
		"base.yaml", "servers: {crm: {url: 'http://old.example', grants: {any: [sales, support]}, timeout: 1m}}\n"+
			"tools: {crm__pay: {grants: [pay]}}"))
	for held, want := range map[string]string{
		"":                     "sales or support, staff, pay, eu or us",
		"support staff pay us": "",
		"sales staff pay":      "eu or us",
		"staff pay eu us":      "sales or support",
	} {
		if got := p.Tool("crm__pay", nil).Grants.Missing(strings.Fields(held)).String(); got != want {
			t.Errorf("with %q, %q are missing; want %q", held, got, want)
		}
	}
	if !p.NeedsGrant("support") || !p.NeedsGrant("us") || p.NeedsGrant("hr") {
		t.Error("NeedsGrant does not follow `any` and the server's grants")
	}
	if got := p.TimeoutOf("crm__pay").String(); got != "1m0s" {
		t.Errorf("the timeout is %s", got)
	}
}

func TestWhetherAServerHasAnythingForACaller(t *testing.T) {
	for text, want := range map[string]bool{
		"tools: {'*': {}}":                                    true,
		"tools: {'*_read': {}}":                               true,
		"tools: {other__a: {}}":                               false,
		"tools: {s__a: {grants: admin}}":                      false,
		"tools: {s__a: {grants: admin}, s__b: {}}":            true,
		"tools: {s__a: {grants: admin}, 's__*': {}}":          true,
		"tools: {'s__?': {grants: admin}, 's__*': {}}":        true,
		"tools: {'s__*': {grants: admin}, s__a: {}, '*': {}}": false,
		"tools: {s__a: {grants: {any: [admin, staff]}}}":      true,
		"mcp: {resources: true}":                              true,
		"mcp: {prompts: ['s__hello']}":                        true,
		"mcp: {prompts: ['other__*']}":                        false,
	} {
		p := mustLoad(t, writeFiles(t, "servers: {s: {command: [x]}}\n"+text))
		if got := p.Serves(p.WrittenServers()[0], []string{"staff"}); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestGrantsAndSharingThatCannotWorkDoNotLoad(t *testing.T) {
	for server, want := range map[string]string{
		"grants: {any: []}":                            "at least one grant",
		"grants: {all: [a]}":                           "all",
		"shared: true, auth: oauth":                    "cannot be shared",
		"shared: true, headers: {U: '${caller.user}'}": "cannot be shared",
	} {
		_, err := Load(writeFiles(t, "servers: {s: {url: 'https://x.example', "+server+"}}"), Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", server, err)
		}
	}
}
