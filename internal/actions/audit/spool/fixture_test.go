package spool

import (
	"fmt"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/levee/levee/internal/actions/audit/internal/audittest"
	"github.com/levee/levee/internal/actions/audit/sqliteaudit"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/testenv"
)

func TestFixture(t *testing.T) {
	dir := t.TempDir()
	away, err := open(dir, roomy, "clickhouse://127.0.0.1:"+testenv.ReservePorts(t, 1)[0], "")
	check(t, err)
	rows := audittest.WriteEverything(t, away)
	check(t, away.Close())
	deliver := func(files map[string][]byte) (any, map[string][]byte) {
		remote, err := sqliteaudit.Open(filepath.Join(t.TempDir(), "audit.db"))
		check(t, err)
		dir := fixture.Place(t, t.TempDir(), files)
		s, err := Open(dir, roomy, remote)
		check(t, err)
		return audittest.ReadEverything(t, s), fixture.Files(t, dir)
	}
	files := fixture.Files(t, dir)
	fixture.Check(t, fixture.Sample{
		Name: "spool", Formats: []compat.Format{compat.Spool},
		Write: func() ([]byte, any) { return fixture.Pack(t, files), rows },
		Read:  func(data []byte) any { got, _ := deliver(fixture.Unpack(t, data)); return got },
	})

	const otherQueue = "0000000000000001.v1.added"
	next := map[string][]byte{otherQueue: []byte("later")}
	for name := range files {
		if Version(name) != compat.Spool.Version() {
			t.Errorf("%s is not named for this release's version", name)
		}
		_, err := scan(filepath.Join(dir, name), func(data []byte) error {
			data = fixture.AddKeys(t, data, 0)
			next[name] = fmt.Appendf(next[name], "%s %s\n", checksum(data), data)
			return nil
		})
		check(t, err)
	}
	got, left := deliver(next)
	if fixture.Holds(t, "the next release's spool", got, rows); len(left) != 1 || string(left[otherQueue]) != "later" {
		t.Errorf("left are %q", left)
	}

	files["0000000000000002.v2.rows"] = []byte("newer")
	_, err = Open(fixture.Place(t, dir, files), roomy, nil)
	if fixture.WantNewer(t, err, compat.Spool); !reflect.DeepEqual(fixture.Files(t, dir), files) {
		t.Error("the newer spool was changed")
	}
}
