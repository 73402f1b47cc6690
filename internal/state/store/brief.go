package store

import (
	"context"
	"os"
	"strings"
)

// shortLog is the size up to which reading a write-ahead log at each start costs less than copying it to the database.
const shortLog = 256 << 10

// UseOneConnection is for a process that decides one event. SQLite then reads on the writer's connection, since each
// further one must first parse the schema. Call it before the state is in use.
func UseOneConnection(s Store) {
	if file, isSQLite := unwrap(s).(*sqliteStore); isSQLite && file.readOnly == nil {
		file.read = file.readAsWriter
	}
}

// LeaveShortLog is for a process that exits as soon as it has closed the state. If SQLite's write-ahead log is short,
// Close then leaves the files open, and the log stays for the next process, as it does after a crash. Closing them
// would copy the log to the database and delete it, which with starting a new one takes three syncs.
func LeaveShortLog(s Store) {
	if file, isSQLite := unwrap(s).(*sqliteStore); isSQLite {
		file.leavesShortLog = true
	}
}

// KeepLogShort is for a process that serves one agent, and so has no large batches. SQLite then starts its write-ahead
// log over after about 1 MB. Syncing a file that grows costs more, and such a process often ends before a log of the
// usual length has stopped growing.
func KeepLogShort(ctx context.Context, s Store) error {
	file, isSQLite := unwrap(s).(*sqliteStore)
	if !isSQLite || file.readOnly != nil {
		return nil
	}
	return file.alter(ctx, "PRAGMA wal_autocheckpoint = 250")
}

func (files openFiles) hasShortLog() bool {
	for path := range files {
		if strings.HasSuffix(path, "-wal") {
			log, err := os.Stat(path)
			return err == nil && log.Size() <= shortLog
		}
	}
	return false
}
