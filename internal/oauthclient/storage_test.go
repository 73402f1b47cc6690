package oauthclient

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/signing"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// device is a key that only signs.
type device struct{ key ed25519.PrivateKey }

func (d device) Public() crypto.PublicKey { return d.key.Public() }
func (device) Close() error               { return nil }

func (d device) Sign(_ context.Context, message []byte) ([]byte, error) {
	return ed25519.Sign(d.key, message), nil
}

// rows returns a table's rows, and fails the test if one shows a secret.
func (s *scene) rows(table string) []store.Entry {
	entries, err := s.vault.Ring.Store.View(s.t.Context()).Scan(store.Range{Table: table, Limit: 100})
	testkit.Check(s.t, err)
	for _, entry := range entries {
		var row struct{ Sealed keys.Ciphertext }
		testkit.Check(s.t, json.Unmarshal(entry.Value, &row))
		fmt.Fprintf(leakCheck{s.t}, "%s %s", entry.Value, row.Sealed.Data)
	}
	return entries
}

func TestTokensStayEncryptedAndUsableAsKeysChange(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *scene) {
		s.signIn("ann")
		ring := s.vault.Ring
		_, key, _ := ed25519.GenerateKey(nil)
		ring.Openers = map[string]signing.Opener{
			"pkcs11": func(context.Context, string, bool) (signing.Signer, error) { return device{key}, nil },
		}
		for _, uri := range []string{"", "pkcs11:object=ledger"} {
			_, old, err := ring.Rotate(t.Context(), keys.Change{Owner: keys.Ledger, URI: uri})
			testkit.Check(t, err)
			s.expect("ann", "you are ann")
			testkit.Check(t, s.vault.Reseal(t.Context()))
			testkit.Check(t, os.Remove(filepath.Join(s.keyDir, old.ID+".pem")))
			testkit.Contains(t, s.call(s.replica(), Caller{User: "ann"}), "you are ann")
		}
		s.signIn("bob")
		s.approved("cy")
		if n := len(s.rows("upstream_accounts")) + len(s.rows("upstream_sign_ins")) + len(s.rows("upstream_clients")); n != 4 {
			t.Errorf("there are %d rows", n)
		}

		// A replica that lacks the key does not make another.
		s.keyDir = t.TempDir()
		s.Service = s.replica()
		s.expect("bob", mustSignIn)
		_, err := s.begin("bob")
		testkit.Refused(t, err, "every replica needs the same sealing.pem")
		testkit.Check(t, ring.CopyFiles(t.Context(), s.keyDir))
		s.expect("bob", "you are bob")
	})
}

func TestOneUsersRowDoesNotOpenAsAnothers(t *testing.T) {
	s := newScene(t)
	s.signIn("ann")
	s.signIn("bob")
	rows := s.rows("upstream_accounts")
	testkit.Check(t, s.vault.Ring.Store.Update(t.Context(), store.Written, func(tx store.Tx) error {
		return errors.Join(
			tx.Put(store.Key{Table: "upstream_accounts", ID: rows[0].ID}, store.Row{Value: rows[1].Value}),
			tx.Put(store.Key{Table: "upstream_accounts", ID: rows[1].ID}, store.Row{Value: rows[0].Value}),
		)
	}))
	s.expect("ann", mustSignIn)
}

func TestUnfinishedSignInsAreSwept(t *testing.T) {
	s := newScene(t)
	s.signIn("ann")
	s.approved("bob")
	for _, want := range []int{1, 0} {
		testkit.Check(t, credential.Sweep(t.Context(), s.vault.Ring.Store))
		if got := len(s.rows("upstream_sign_ins")); got != want {
			t.Errorf("%d are left, want %d", got, want)
		}
		s.ahead.Store(int64(2 * credential.SignInTime))
	}
	s.expect("ann", "you are ann")
}

func TestAnErasureRevokesOnlyThatUsersTokens(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *scene) {
		s.signIn("ann")
		s.signIn("bob")
		held, err := s.account(t.Context(), s.server, "ann")
		testkit.Check(t, err)
		out, err := s.EraseUser(t.Context(), "ann")
		testkit.Check(t, errors.Join(err, out.NotRevoked))
		s.expect("ann", mustSignIn)
		s.expect("bob", "you are bob")
		testkit.Check(t, s.vault.SignIn(t.Context(), ownerOf(s.server, "ann"), held.Tokens)) // as from a backup
		s.expect("ann", mustSignIn)
	})
}
