package sqlite

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func schemaAt(version int) Schema {
	return Schema{ApplicationID: 7, Migrations: []string{
		"CREATE TABLE t (a); INSERT INTO t VALUES (1)",
		"UPDATE t SET a = a + 1",
		"UPDATE t SET a = a * 10",
		"UPDATE missing SET a = 0",
	}[:version]}
}

func valueAt(t *testing.T, path string, schema Schema) (value int) {
	t.Helper()
	db, err := Open(path, schema)
	must(t, err)
	must(t, db.QueryRow("SELECT a FROM t").Scan(&value))
	must(t, db.Close())
	return value
}

func TestMigrationsRunOnceInOrderAndWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.db")
	valueAt(t, path, schemaAt(1))
	if _, err := Open(path, schemaAt(4)); err == nil || !strings.Contains(err.Error(), "migration 4") {
		t.Fatalf("got %v, want the fourth migration's failure", err)
	}
	got := []int{valueAt(t, path, schemaAt(1)), valueAt(t, path, schemaAt(3)), valueAt(t, path, schemaAt(1)), valueAt(t, path, schemaAt(3))}
	if want := []int{1, 20, 20, 20}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRefusedFilesAreLeftAlone(t *testing.T) {
	const userVersionAt = 63
	unchanged := func(data []byte) []byte { return data }
	for name, test := range map[string]struct {
		damage func([]byte) []byte
		schema Schema
		want   error
	}{
		"newer":     {func(data []byte) []byte { data[userVersionAt] = 2; return data }, schemaAt(3), compat.ErrNewer},
		"foreign":   {unchanged, Schema{ApplicationID: 8}, ErrForeign},
		"one byte":  {func([]byte) []byte { return []byte("x") }, schemaAt(3), ErrCorrupt},
		"text":      {func([]byte) []byte { return bytes.Repeat([]byte("notes\n"), 999) }, schemaAt(3), ErrCorrupt},
		"truncated": {func(data []byte) []byte { return data[:4096] }, schemaAt(3), ErrCorrupt},
		"bad page":  {func(data []byte) []byte { clear(data[4096:]); return data }, schemaAt(3), ErrCorrupt},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "a.db")
			valueAt(t, path, schemaAt(2))
			before, err := os.ReadFile(path)
			must(t, err)
			before = test.damage(before)
			must(t, os.WriteFile(path, before, 0o600))
			if _, err := Open(path, test.schema); !errors.Is(err, test.want) || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v, want %v with the path", err, test.want)
			}
			if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
				t.Error("the file changed")
			}
		})
	}
}

func TestOddPathsGivePrivateFiles(t *testing.T) {
	for _, name := range []string{"a b.db", "a?mode=memory", "a#b", "100%41", ":memory:", "file:a", "new/ü.db"} {
		t.Chdir(t.TempDir())
		valueAt(t, name, schemaAt(1))
		must(t, os.Chmod(name, 0o644))
		db, err := Open(name, schemaAt(2))
		must(t, err)
		for _, suffix := range []string{"", "-wal", "-shm"} {
			info, err := os.Stat(name + suffix)
			must(t, err)
			if info.Mode().Perm() != 0o600 || info.Size() == 0 {
				t.Errorf("%s%s: mode %v, %d bytes", name, suffix, info.Mode(), info.Size())
			}
		}
		must(t, db.Close())
	}
}

func TestTruncateLogReportsAReader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.db")
	db, err := Open(path, schemaAt(1))
	must(t, err)
	defer db.Close()
	reader, err := connect(path, readOnly)
	must(t, err)
	defer reader.Close()
	must(t, Transact(t.Context(), reader, func(tx *sql.Tx) error {
		must(t, tx.QueryRow("SELECT a FROM t").Scan(new(int)))
		_, err := db.Exec("PRAGMA busy_timeout = 0; DELETE FROM t")
		if err := TruncateLog(t.Context(), db); !errors.Is(err, ErrReaderActive) {
			t.Errorf("got %v, want %v", err, ErrReaderActive)
		}
		return err
	}))
	must(t, TruncateLog(t.Context(), db))
}

func TestTimeSortsAsText(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	times := []time.Time{noon.AddDate(-3000, 0, 0), {}, noon.In(time.FixedZone("east", 3600)), noon.Add(1), noon.AddDate(9000, 0, 0)}
	for i := 1; i < len(times); i++ {
		if before, after := Time(times[i-1]), Time(times[i]); before >= after {
			t.Errorf("%s does not sort before %s", before, after)
		}
	}
}
