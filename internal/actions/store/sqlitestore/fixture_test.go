package sqlitestore

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/storetest"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/schemas"
)

func TestFixture(t *testing.T) {
	state, path := storetest.Everything(), filepath.Join(t.TempDir(), "decisions.db")
	use := func(path string, change store.Change) store.State {
		s, err := Open(path)
		fixture.Must(t, err)
		fixture.Must(t, s.Apply(t.Context(), change))
		loaded, err := s.Load(t.Context(), time.Time{})
		fixture.Must(t, errors.Join(err, s.Prune(t.Context(), time.Time{}), s.Close()))
		return loaded
	}
	use(path, store.Change{Put: state.Decisions, Standings: state.Standings})
	bodies := fixture.SQLite(t, path, "SELECT d.start || hex(d.body) || char(10) || hex(s.subject) || hex(s.body) || char(10) FROM decisions AS d, standings AS s")
	fixture.Check(t, fixture.Sample{
		Name: "decisions-db", Formats: []compat.Format{compat.DecisionsDB}, Shape: storetest.Shape(t) + fixture.SQLiteShape(t, path) + bodies,
		Write: func() ([]byte, any) { return fixture.Files(t, filepath.Dir(path))["decisions.db"], state },
		Read: func(data []byte) any {
			return use(filepath.Join(fixture.Place(t, t.TempDir(), map[string][]byte{"db": data}), "db"), store.Change{})
		},
	})

	// The next release adds a column, a table, and a key to the body's map.
	body := fixture.SQLite(t, path, "SELECT body FROM decisions")
	fixture.SQLite(t, path, "ALTER TABLE decisions ADD COLUMN added TEXT DEFAULT ''", "ALTER TABLE standings ADD COLUMN added TEXT",
		"CREATE TABLE added (a)", "INSERT INTO migrations (number) VALUES (99)",
		fmt.Sprintf("UPDATE decisions SET added = 'later', body = x'%x'", storetest.AddKey(t, []byte(body))))
	more := storetest.Change(storetest.Decision(1))
	if got := use(path, more); len(got.Decisions) != 2 || len(got.Standings) != 2 || !slices.ContainsFunc(got.Decisions, func(d schemas.Decision) bool {
		return reflect.DeepEqual(d, state.Decisions[0])
	}) {
		t.Errorf("in the next release's file: %+v", got)
	}
	if kept := fixture.SQLite(t, path, "SELECT group_concat(added, '') || (SELECT max(number) FROM migrations) FROM decisions WHERE instr(body, CAST('added' AS BLOB))"); kept != "later99" {
		t.Errorf("the additions are now %q", kept)
	}

	fixture.SQLite(t, path, "PRAGMA user_version = 2")
	before := fixture.Files(t, filepath.Dir(path))["decisions.db"]
	_, err := Open(path)
	if fixture.WantNewer(t, err, compat.DecisionsDB); !bytes.Equal(before, fixture.Files(t, filepath.Dir(path))["decisions.db"]) {
		t.Error("the newer file was changed")
	}
}
