package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/actions/audit/spool"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/oplog"
	"github.com/levee/levee/internal/sqlite"
)

// fileFormats has each file of the data folder that carries a version, as a pattern. version gives 0 for a damaged one.
var fileFormats = []struct {
	pattern string
	format  compat.Format
	version func(path string) int
}{
	{decisionsFile, compat.DecisionsDB, sqlite.Version},
	{auditFile, compat.AuditDB, sqlite.Version},
	{spoolFolder + "/*", compat.Spool, spool.Version},
	{checkpointFile, compat.Checkpoint, checkpointFileVersion},
	{previousFile, compat.Checkpoint, checkpointFileVersion},
	{versionsFile, compat.Policy, jsonVersion},
	{policyFile, compat.SettingsOnRecord, jsonVersion},
	{pauseFile, compat.Pause, jsonVersion},
	{breakersFile, compat.Breakers, jsonVersion},
	{incidentsFile, compat.Incidents, jsonVersion},
	{tombstonesFile, compat.Tombstones, jsonVersion},
	{access.AccountsFile, compat.Accounts, jsonVersion},
	{oplog.File, compat.OperatorsLog, oplog.Version},
	{archive.NoteFile, compat.Archive, jsonVersion},
	{feedsFolder + "/*.list", compat.FeedCopy, jsonVersion},
}

// CheckFormats names each file of a data folder that is too new. It changes nothing, and works while levee runs.
// A start calls it before any write, so a folder that is refused stays fit for the release that made it.
func CheckFormats(dataDir string) (err error) {
	for _, kind := range fileFormats {
		names, _ := fs.Glob(os.DirFS(dataDir), kind.pattern) // The patterns are sound.
		for _, name := range names {
			path := filepath.Join(dataDir, name)
			if newer := kind.format.Check(kind.version(path)); newer != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", path, newer))
			}
		}
	}
	return err
}

func jsonVersion(path string) int {
	data, _ := os.ReadFile(path) // Whoever needs the file reports that.
	return compat.JSONVersion(data)
}

func checkpointFileVersion(path string) int {
	data, _ := os.ReadFile(path) // Whoever needs the file reports that.
	return checkpointVersion(data)
}

// saveJSON replaces a file, and keeps what a later release has added to it.
func saveJSON[T any](f *folder, name string, value *T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	old, _ := atomicfile.Read(f.file(name)) // Then there is nothing to keep.
	return f.replace(name, append(compat.KeepAdditions[T](old, data), '\n'), "")
}
