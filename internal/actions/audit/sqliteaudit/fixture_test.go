package sqliteaudit

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/internal/audittest"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

func TestFixture(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.db")
	at := func(path string) audit.Log {
		log, err := Open(path)
		must(t, err)
		return log
	}
	log := at(path)
	rows := audittest.WriteEverything(t, log)
	must(t, log.Close())
	file := func() []byte { return fixture.Files(t, filepath.Dir(path))["audit.db"] }
	fixture.Check(t, fixture.Sample{
		Name: "audit-db", Formats: []compat.Format{compat.AuditDB}, Shape: fixture.SQLiteShape(t, path) + fixture.Types(rows),
		Write: func() ([]byte, any) { return file(), rows },
		Read: func(data []byte) any {
			return audittest.ReadEverything(t, at(filepath.Join(fixture.Place(t, t.TempDir(), map[string][]byte{"db": data}), "db")))
		},
	})

	fixture.SQLite(t, path, "ALTER TABLE audit ADD COLUMN added TEXT", "ALTER TABLE traffic ADD COLUMN added TEXT", "DELETE FROM traffic",
		"DELETE FROM audit WHERE id = 'rolled'", "UPDATE audit SET added = 'later'", "INSERT INTO migrations (number) VALUES (99)")
	log = at(path)
	audittest.WriteEverything(t, log)
	fixture.Holds(t, "the next release's file", audittest.ReadEverything(t, log), rows)
	if kept := fixture.SQLite(t, path, "SELECT group_concat(added) FROM audit"); kept != "later" {
		t.Errorf("the added column holds %q", kept)
	}

	fixture.SQLite(t, path, "PRAGMA user_version = 2")
	before := file()
	for _, open := range []func(string) (audit.Log, error){Open, OpenReadOnly} {
		_, err := open(path)
		if fixture.WantNewer(t, err, compat.AuditDB); !bytes.Equal(before, file()) {
			t.Error("the newer file was changed")
		}
	}
}
