package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
)

const syncHint = "Tell the databases and services that check permits: " +
	"`tollbar permit sql --keys-only`, `tollbar keys jwks`."

func (a *app) keysCommand() *cobra.Command {
	return group("keys", "Manage the keys that sign checkpoints and permits",
		`Each agent has a key for its permits, and the ledger has one for its checkpoints. See
docs/keys.md.`,
		a.operating(&cobra.Command{Use: "list", Short: "Show every key", Args: takes(0, 0)}, a.listKeys),
		a.newKeyCommand(&cobra.Command{Use: "add", Short: "Give a key to an agent or the ledger", Args: takes(0, 0)},
			new(keys.Change), addKey),
		a.rotateCommand(), a.revokeCommand(),
		a.operating(&cobra.Command{Use: "jwks", Short: "Print the public keys that verify permits", Args: takes(0, 0)},
			a.printJWKS))
}

func (a *app) listKeys(op operation) error {
	all, err := keys.List(op.view())
	return keyTable.list(a, all, err,
		"There is no key in %s yet. A gate makes them on first use, and so does `tollbar keys add`.", op.location)
}

var keyTable = table[keys.Key]{
	header: []string{"ID", "SIGNS FOR", "STATUS", "ALGORITHM", "CREATED", "URI"},
	row: func(k keys.Key) []string {
		return []string{k.ID, k.Owner.String(), string(k.Status), k.Algorithm, localTime(k.Created), k.URI}
	},
}

func (a *app) newKeyCommand(
	cmd *cobra.Command, change *keys.Change, run func(operation, keys.Change) (*keys.Key, error),
) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&change.Owner.Agent, "agent", "",
		"the `NAME` of the agent whose permits it signs (default: the agent with no name)")
	flags.BoolVar(&change.Owner.Ledger, "ledger", false, "the key signs the ledger's checkpoints")
	flags.StringVar(&change.URI, "uri", "",
		"where the key is: a file:, pkcs11: or gcpkms:// `URI` (default: a new file in the state)")
	flags.BoolVar(&change.Generate, "generate", false, "make a new key at --uri, which must be a file: or pkcs11: URI")
	return withAsFlag(a.operating(cmd, func(op operation) error {
		change.Operator = op.Name
		if change.Owner.Ledger {
			if flags.Changed("agent") {
				return usageError(cmd, "a key signs for an agent or for the ledger, not both")
			}
			change.Owner = keys.Ledger
		}
		if op.location == store.InMemory {
			return usageError(cmd, "a key in --state memory would end with this command")
		}
		k, err := run(op, *change)
		if err != nil {
			return err
		}
		if !k.Ledger {
			defer a.warnf(syncHint)
		}
		return keyTable.print(a, *k)
	}))
}

func addKey(op operation, change keys.Change) (*keys.Key, error) { return op.ring.Add(op.ctx, change) }

func (a *app) rotateCommand() *cobra.Command {
	var change keys.Change
	cmd := &cobra.Command{Use: "rotate [ID]", Short: "Replace a key; its signatures stay valid", Args: takes(0, 1)}
	cmd.Flags().BoolVar(&change.OldLost, "old-key-lost", false,
		"replace the ledger's key although the old one cannot sign the hand-over")
	return a.newKeyCommand(cmd, &change, a.rotateKey)
}

func (a *app) rotateKey(op operation, change keys.Change) (*keys.Key, error) {
	if len(op.args) > 0 {
		old, err := keys.Find(op.view(), op.args[0])
		if err != nil {
			return nil, err
		}
		change.Owner = old.Owner
	}
	added, _, err := op.ring.Rotate(op.ctx, change)
	if err != nil || !added.Ledger {
		return added, err
	}
	a.signKeyChange(op)
	if err := (credential.Vault{Ring: op.ring}).Reseal(op.ctx); err != nil {
		a.warnf("tollbar: warning: keep the old key's file, which users' sign-ins are still encrypted under: %v", err)
	}
	added, err = keys.Find(op.view(), added.ID)
	if change.OldLost || added.Awaits != nil {
		a.warnf("The old key has not vouched for the new one, so give your auditors the new `tollbar ledger key`.")
	}
	return added, err
}

// signKeyChange signs and copies a change of keys at once, as far as it can.
func (a *app) signKeyChange(op operation) {
	if _, err := a.checkpoint(op); err != nil {
		a.warnf("tollbar: warning: the change is not signed yet: %v", err)
	}
}

func (a *app) revokeCommand() *cobra.Command {
	var agent string
	cmd := &cobra.Command{
		Use: "revoke ID | --agent NAME", Short: "End a key for good: its permits allow no new write", Args: takes(0, 1),
	}
	cmd.Flags().StringVar(&agent, "agent", "", "revoke every key of the agent with this `NAME`")
	a.inspecting(cmd, func(op operation) error {
		if cmd.Flags().Changed("agent") == (len(op.args) > 0) {
			return usageError(cmd, "give one of a key's ID and --agent")
		}
		return a.revoke(op, keys.Owner{Agent: agent})
	})
	return withoutVariables(withAsFlag(cmd), "agent")
}

func (a *app) revoke(op operation, owner keys.Owner) error {
	ids := op.args
	if len(ids) == 0 {
		all, err := keys.List(op.view())
		for _, k := range slices.DeleteFunc(all, func(k keys.Key) bool { return k.Owner != owner }) {
			ids = append(ids, k.ID)
		}
		if len(ids) == 0 {
			return cmp.Or(err,
				error(store.Refusal(fmt.Sprintf("%v has no key; `tollbar keys list` shows them", owner))))
		}
	}
	var revoked []keys.Key
	for _, id := range ids {
		k, err := op.ring.Revoke(op.ctx, id, op.Name)
		if err != nil {
			return err
		}
		revoked = append(revoked, *k)
	}
	a.signKeyChange(op)
	if !revoked[0].Ledger {
		defer a.warnf(syncHint)
	}
	return keyTable.print(a, revoked...)
}

func (a *app) printJWKS(op operation) error {
	set, err := keys.JWKS(op.view())
	if err != nil {
		return err
	}
	a.printf("%s", set)
	return a.warnIfNoAgentKey(op)
}

func (a *app) warnIfNoAgentKey(op operation) error {
	all, err := keys.List(op.view())
	if err == nil && !slices.ContainsFunc(all, func(k keys.Key) bool { return !k.Ledger && k.Status != keys.Revoked }) {
		a.warnf("tollbar: warning: no agent has a key in %s, so this accepts no permit; "+
			"run `tollbar keys add --agent NAME` first", op.location)
	}
	return err
}
