package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var ledgerKeys = yamldoc.Keys{"checkpoint_every", "copy_to", "headers", "keep", "archive"}

// Ledger says how often checkpoints are signed, where they are copied, and how long records stay in the state.
type Ledger struct {
	CheckpointEvery time.Duration
	Keep            time.Duration // 0 is for ever

	archive string
	copyTo  []string
	headers map[string]string
}

func (l *loader) readLedger(n *yamldoc.Node) {
	fields := n.Fields(ledgerKeys)
	l.Ledger = Ledger{
		CheckpointEvery: fields["checkpoint_every"].Duration(time.Minute), Keep: fields["keep"].Duration(0),
		archive: fields["archive"].Text(), copyTo: fields["copy_to"].Texts(), headers: readTextMap(fields["headers"]),
	}
	if l.Ledger.archive != "" && fields["keep"] == nil {
		fields["archive"].Fail("nothing is archived without `keep`; add one, such as keep: 400d")
	} else if strings.Contains(l.Ledger.archive, "://") {
		fields["archive"].Fail("%v", errArchiveURL)
	}
	if l.Ledger.CheckpointEvery < 100*time.Millisecond {
		fields["checkpoint_every"].Fail("checkpoints must be at least 100ms apart")
	}
	for _, item := range fields["copy_to"].OneOrMany() {
		if err := checkDestination(item.Text()); err != nil {
			item.Fail("%v", err)
		}
	}
}

var errArchiveURL = errors.New("archives go into a folder; give its path")

// ArchiveFolder returns the absolute path that ledger.archive gives, or "" if there is none.
func (p *Policy) ArchiveFolder() (string, error) {
	folder, err := settings.Expand(p.Ledger.archive)
	switch {
	case err != nil:
		return "", fmt.Errorf("ledger.archive: %w", err)
	case strings.Contains(folder, "://"):
		return "", fmt.Errorf("ledger.archive: %w", errArchiveURL)
	case folder == "" || filepath.IsAbs(folder):
		return folder, nil
	}
	return filepath.Abs(filepath.Join(p.Dir, folder))
}

func checkDestination(place string) error {
	if strings.Contains(place, "://") && settings.CheckURL(place) != nil {
		return errors.New("checkpoints go to a file, or to an http:// or https:// URL")
	}
	return nil
}

// Destinations returns where checkpoints are copied, with variables expanded.
func (p *Policy) Destinations() (all []settings.Destination, err error) {
	var variables settings.Expander
	headers := variables.Map(p.Ledger.headers)
	if variables.Err != nil {
		return nil, fmt.Errorf("ledger.headers: %w", variables.Err)
	}
	for _, place := range p.Ledger.copyTo {
		place = variables.Text(place)
		err := cmp.Or(variables.Err, checkDestination(place))
		switch {
		case err != nil:
			return nil, fmt.Errorf("ledger.copy_to: %w", err)
		case strings.Contains(place, "://"):
			all = append(all, settings.Destination{URL: place, Headers: headers})
		default:
			all = append(all, settings.Destination{File: anchor(p.Dir, place)})
		}
	}
	return all, nil
}
