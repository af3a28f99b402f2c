package archive

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/tombstone"
)

// The fixture has the holders' private keys too, which were made for it.
func TestFixture(t *testing.T) {
	at := func(files map[string][]byte) *rig {
		r := newRig(t)
		r.now, r.holders = time.Date(2100, 3, 1, 0, 0, 0, 0, time.UTC), nil
		fixture.Place(t, r.options.DataDir, files)
		for _, holder := range r.options.Settings.Holders {
			identity, err := ReadIdentity(bytes.NewReader(files[holder.Name+".key"]))
			r.must(err)
			r.holders = append(r.holders, identity)
		}
		return r
	}
	files := map[string][]byte{}
	for _, name := range []string{"first", "second", "third"} {
		private, public, err := NewKey()
		fixture.Must(t, err)
		files[name+".key"], files[name+".pub"] = []byte(private), []byte(public)
	}
	r := at(files)
	rows := r.add(r.row("a", 10), r.row("b", 10))
	r.run()
	_, err := r.open().Bury(t.Context(), tombstone.Stones{rows[1].SubjectHash: {At: r.now, Until: r.now.Add(year)}})
	r.must(err)
	ring, err := r.open().Request(t.Context(), Span{})
	r.must(errors.Join(err, ring.Turn(r.holders[0])))
	files = fixture.Files(t, r.options.DataDir)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return strings.HasPrefix(name, "audit.db") })
	files["ring"] = fixture.JSON(t, ring)

	read := func(data []byte) any {
		files := fixture.Unpack(t, data)
		r := at(files)
		ring, err := ReadRing(bytes.NewReader(files["ring"]))
		r.must(err)
		r.must(ring.Turn(r.holders[1]))
		rows, result := r.read(ring.Keys())
		return []any{rows, result.Forgotten, len(result.Problems)}
	}
	want := []any{rows[:1], 1, 0}
	fixture.Check(t, fixture.Sample{
		Name: "archive", Formats: []compat.Format{compat.Archive}, Shape: fixture.Types(manifest{}, note{}, Ring{}, rows), Read: read,
		Write: func() ([]byte, any) { return fixture.Pack(t, files), want },
	})

	name := "archive/" + ring.Objects[0].Name + manifestSuffix
	with := func(name string, line []byte) map[string][]byte {
		changed := maps.Clone(files)
		changed[name] = fmt.Appendf(nil, "%s\n%s\n", line, mac(r.options.HashKeys[0], line))
		return changed
	}
	fixture.Holds(t, "the next release's archive", read(fixture.Pack(t, with(name, fixture.AddKeys(t, files[name], 0)))), want)
	newer := bytes.TrimSpace(fixture.Newer(compat.Archive))
	for _, files := range []map[string][]byte{with(name, newer), with("archive/forgotten2_x", nil), with(NoteFile, newer)} {
		r := at(files)
		r.now = r.now.Add(year / 2)
		before := fixture.Files(t, r.options.Settings.Folder)
		_, err := r.runWith(r.open(), r.hot)
		if fixture.WantNewer(t, err, compat.Archive); !reflect.DeepEqual(before, fixture.Files(t, r.options.Settings.Folder)) {
			t.Error("the newer archive was changed")
		}
	}
	_, err = ReadRing(bytes.NewReader(newer))
	fixture.WantNewer(t, err, compat.Archive)
}
