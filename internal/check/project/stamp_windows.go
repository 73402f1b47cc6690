package project

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

// stampOf reads a file's stamp, and does not follow a link. A file keeps its time of creation when it is moved.
func stampOf(path string) (stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return stamp{}, err
	}
	born := info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds()
	changed := max(info.ModTime().UnixNano(), born)
	return stamp{changed: changed, born: born, id: strconv.FormatInt(born, 36), isDir: info.IsDir()}, nil
}

// stampClock returns a time that no later change to a file is stamped before.
// Windows stamps files by a clock that lags.
func stampClock() int64 { return Now() - int64(16*time.Millisecond) }
