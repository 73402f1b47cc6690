package hostconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

// OpenCode's auth.json has the OAuth tokens that it renews. An entry there can also name a server from which it takes
// settings, with plugins and MCP servers. So a run gets a copy, and only renewed tokens come back from that.

// maxSignInBytes bounds what is read of the file and written to it, since the agent writes the copy.
const maxSignInBytes = 128 << 10

// signIns is auth.json: the fields of each provider's entry.
type signIns map[string]map[string]any

// readSignIns returns no entries for a file that cannot be read, as while it is being written.
func readSignIns(path string) (all signIns) {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	if json.NewDecoder(io.LimitReader(file, maxSignInBytes)).Decode(&all) != nil {
		return nil
	}
	return all
}

// renewsTokens reports whether OpenCode must write its sign-in file.
func renewsTokens(path string) bool {
	for _, entry := range readSignIns(path) {
		if entry["type"] == "oauth" {
			return true
		}
	}
	return false
}

// SyncTokens gives TokenFile and its copy the newer tokens of each sign-in. An issuer may rotate refresh tokens, so a
// renewal on one side would otherwise sign the other out.
func (l *Launch) SyncTokens(copyPath string) error {
	return errors.Join(copyNewerTokens(copyPath, l.TokenFile), copyNewerTokens(l.TokenFile, copyPath))
}

func copyNewerTokens(from, to string) error {
	source, target := readSignIns(from), readSignIns(to)
	isChanged := false
	for provider, entry := range target {
		access, hasAccess := source[provider]["access"].(string)
		refresh, hasRefresh := source[provider]["refresh"].(string)
		expires, _ := source[provider]["expires"].(float64)
		oldExpires, _ := entry["expires"].(float64)
		if entry["type"] == "oauth" && hasAccess && hasRefresh && expires > oldExpires {
			entry["access"], entry["refresh"], entry["expires"] = access, refresh, expires
			isChanged = true
		}
	}
	if !isChanged {
		return nil
	}
	text, err := json.MarshalIndent(target, "", "  ")
	if err != nil {
		return err
	}
	if len(text) > maxSignInBytes {
		return fmt.Errorf("with its new tokens, the file would have over %d KiB", maxSignInBytes>>10)
	}
	return os.WriteFile(to, text, 0o600) // in place, as OpenCode does: a new file would undo the run's mount
}
