package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

func (a *app) stateCommand() *cobra.Command {
	var keyDir string
	var again bool
	move := &cobra.Command{
		Use:   "move URL",
		Short: "Move a state from its folder to PostgreSQL",
		Long: `Move a state from its folder to an empty PostgreSQL database, and copy its key files. The old
state can still be read, but a gate that uses it denies every call.`,
		Example: "  tollbar state move '${TOLLBAR_DB}' --to-key-dir /etc/tollbar/keys",
		Args:    takes(1, 1),
	}
	move.Flags().StringVar(&keyDir, "to-key-dir", "",
		"the `DIR` for the key files, to give as --key-dir afterwards (default: a folder of yours)")
	move.Flags().BoolVar(&again, "again", false, "repeat a move that was interrupted")
	return group("state", "Back up or move a state, or accept a restored one",
		`The state holds the ledger, counters, approvals, pins and sessions. See docs/operations.md.`,
		a.backupCommand(), a.acceptRestoreCommand(),
		a.inspecting(move, func(op operation) error { return a.moveState(op, keyDir, again) }))
}

func (a *app) backupCommand() *cobra.Command {
	return a.inspecting(&cobra.Command{
		Use:   "backup DIR",
		Short: "Copy a SQLite state and its keys into a new folder, while gates run",
		Long: `Copy a SQLite state, its key files and the archives in its folder into a new or empty folder.
Gates can keep running. The copy is itself a state, so you can give it as --state to verify it.`,
		Example: "  tollbar state backup /mnt/backups/monday",
		Args:    takes(1, 1),
		// The backup before an upgrade is the only way back.
		PreRun: func(*cobra.Command, []string) { a.settings.Gate.AsIs = true },
	}, a.backUp)
}

func (a *app) backUp(op operation) error {
	if op.args[0] == "" || strings.Contains(op.args[0], "://") {
		return errors.New("a backup goes into a folder; give its path")
	}
	dir, err := filepath.Abs(op.args[0])
	if err != nil {
		return err
	}
	ctx, stop := untilSignalled(op.ctx) // so that an interrupted backup clears up
	defer stop()
	err = store.Backup(ctx, op.ring.Store, dir, func(keyDir string) error {
		if err := op.ring.CopyFiles(ctx, keyDir); err != nil {
			return err
		}
		return ledger.CopyArchives(op.ring.Home, dir)
	})
	if err != nil {
		return err
	}
	all, err := keys.List(op.view())
	if err != nil {
		return err
	}
	for _, k := range all {
		if _, isOwn := k.OwnFile(); !isOwn && k.Status == keys.Active {
			a.warnf("tollbar: warning: the key %s of %v is kept outside the state, so it is not in the backup",
				k.ID, k.Owner)
		}
	}
	pruning, err := ledger.ReadPruning(op.view())
	if err != nil {
		return err
	}
	for _, folder := range pruning.Folders {
		if folder != ledger.DefaultFolder {
			a.warnf("tollbar: warning: the ledger's archives in %s are not in the backup; copy that folder too", folder)
		}
	}
	return a.printResult(map[string]string{"id": dir},
		"Backed up %s to %s. It holds private keys, so guard it like the state.", op.location, dir)
}

func (a *app) acceptRestoreCommand() *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use:   "accept-restore",
		Short: "Let gates decide on a state that is behind its copied checkpoints",
		Long: `Let gates decide on a state that was restored from a backup. Gates deny every call while their
state lacks records that a checkpoint in a copy_to file covers, because that state has forgotten
charges, used approvals, freezes and revocations. Make up for those first, and then run this
command. With --state, it needs --policy too.`,
		Example: "  tollbar state accept-restore --policy tollbar.yaml --note 'disk failure'",
		Args:    takes(0, 0),
	}
	cmd.Flags().StringVar(&note, "note", "", "a `TEXT` for the record of the acceptance")
	return withAsFlag(a.inspecting(cmd, func(op operation) error { return a.acceptRestore(op, note) }))
}

func (a *app) acceptRestore(op operation, note string) error {
	if !a.namesPolicy() {
		return errors.New("give the gate's --policy too, which says where its checkpoints are copied")
	}
	to, err := a.destinations()
	if err != nil {
		return err
	}
	record, err := ledger.AcceptRestore(op.ctx, op.ring.Store, to, op.Name, note, op.ring.Checkpoint)
	switch {
	case err != nil:
		return fmt.Errorf("the state is not accepted yet: %w", err)
	case a.json:
		return a.printJSON(map[string]any{"id": op.location, "accepted": record > 0, "record": record})
	case record == 0:
		a.printf("The state is not behind any checkpoint in the policy's copy_to files, so there is nothing to accept.")
	default:
		a.printf("Accepted the state in %s. Record %d says so, and gates decide again.", op.location, record)
	}
	return nil
}

func (a *app) moveState(op operation, keyDir string, again bool) error {
	url, err := settings.Expand(op.args[0])
	if err == nil && !store.IsPostgres(url) {
		err = errors.New("give the database as postgres://USER:PASSWORD@HOST:PORT/NAME")
	}
	if err != nil {
		return err
	}
	config := a.settings.Gate
	config.KeyDir = keyDir
	target, err := config.OpenState(op.ctx, url)
	if err != nil {
		return err
	}
	defer target.Store.Close()
	// First, so that a missing key stops the move; and again, for any that was made meanwhile.
	if err := op.ring.CopyFiles(op.ctx, target.Dir); err != nil {
		return err
	}
	entries, records, err := store.Move(op.ctx, op.ring.Store, target.Store, again)
	if err != nil {
		return err
	}
	if err := op.ring.CopyFiles(op.ctx, target.Dir); err != nil {
		return fmt.Errorf("the state has moved, but copy the files in %s to %s yourself: %w",
			op.ring.Dir, target.Dir, err)
	}
	pruning, err := ledger.Rehome(op.ctx, target.Store, op.ring.Home)
	if err != nil {
		return fmt.Errorf("the state has moved, but put any archives from %s into the folder of ledger.archive: %w",
			op.location, err)
	}
	if pruning.Through > 0 {
		a.warnf("note: %s Keep them, or move them into the folder of ledger.archive, which PostgreSQL needs.", pruning)
	}
	if a.json {
		return a.printJSON(map[string]any{
			"id": store.Describe(url), "entries": entries, "records": records, "keyDir": target.Dir,
		})
	}
	a.printf("Moved %s and %d other items to %s. The keys are in %s.",
		count(records, "record"), entries, store.Describe(url), target.Dir)
	a.printf("Give every gate that URL as --state and those files as --key-dir, and run `tollbar ledger verify` there.")
	return nil
}
