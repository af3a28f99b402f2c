package archive

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/schemas"
)

func (r *rig) path(file string) string { return filepath.Join(r.options.Settings.Folder, file) }

func (r *rig) change(file string, spoil func([]byte) []byte) {
	data, err := os.ReadFile(r.path(file))
	r.must(err)
	r.must(os.WriteFile(r.path(file), spoil(data), 0o600))
}

func (r *rig) replace(name, by string, suffixes ...string) {
	for _, suffix := range suffixes {
		data, err := os.ReadFile(r.path(by + suffix))
		r.must(err)
		r.change(name+suffix, func([]byte) []byte { return data })
	}
}

func (r *rig) delete(name string) {
	r.must(os.Remove(r.path(name + objectSuffix)))
	r.must(os.Remove(r.path(name + manifestSuffix)))
}

func TestDamageIsFound(t *testing.T) {
	for name, test := range map[string]struct {
		object int
		harm   func(r *rig, name, other string)
		want   string
	}{
		"a changed bit":      {1, func(r *rig, name, _ string) { r.change(name+objectSuffix, flip) }, "was changed"},
		"data cut short":     {1, func(r *rig, name, _ string) { r.change(name+objectSuffix, halve) }, "bytes in place of"},
		"data missing":       {1, func(r *rig, name, _ string) { r.must(os.Remove(r.path(name + objectSuffix))) }, "data is missing"},
		"data swapped":       {1, func(r *rig, name, other string) { r.replace(name, other, objectSuffix) }, "its data"},
		"both swapped":       {1, func(r *rig, name, other string) { r.replace(name, other, objectSuffix, manifestSuffix) }, "is that of"},
		"manifest cut short": {1, func(r *rig, name, _ string) { r.change(name+manifestSuffix, halve) }, "changed or cut short"},
		"a changed count": {1, func(r *rig, name, _ string) {
			r.change(name+manifestSuffix, func(text []byte) []byte { return bytes.Replace(text, []byte(`"rows":1`), []byte(`"rows":2`), 1) })
		}, "changed or cut short"},
		"the first gone":  {0, func(r *rig, name, _ string) { r.delete(name) }, "manifest is missing"},
		"the second gone": {1, func(r *rig, name, _ string) { r.delete(name) }, "manifest is missing"},
		"the last gone":   {2, func(r *rig, name, _ string) { r.delete(name) }, "manifest is missing"},
		"the last gone before a run": {2, func(r *rig, name, _ string) {
			r.delete(name)
			r.run()
		}, "manifest is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.add(r.row("a", 11), r.row("b", 10), r.row("c", 9))
			written, keys := r.run().Written, r.keys(Span{})
			harmed := written[test.object].Name
			test.harm(r, harmed, written[(test.object+1)%3].Name)
			listing, err := r.open().Verify(t.Context(), Span{})
			r.must(err)
			rows, restored := r.read(keys)
			for _, problems := range [][]Problem{listing.Problems, restored.Problems} {
				if len(problems) != 1 || problems[0].Name != harmed || !strings.Contains(problems[0].What, test.want) {
					t.Errorf("got %v", problems)
				}
			}
			if len(rows) != 2 {
				t.Errorf("got %d rows, want those of the two sound objects", len(rows))
			}
		})
	}
}

func TestARetiredHashKeyStillVouches(t *testing.T) {
	r := newRig(t)
	rows := r.add(r.row("a", 10))
	r.forgotten.Forget(schemas.Subject{Kind: schemas.KindUser, ID: "ann"}, r.now)
	r.run()
	r.options.HashKeys = [][]byte{[]byte("the next hash key of the tests"), r.options.HashKeys[0]}
	r.wantArchived(rows...)
	r.options.HashKeys = r.options.HashKeys[:1]
	if listing, err := r.open().Verify(t.Context(), Span{}); err != nil || len(listing.Problems) != 2 {
		t.Errorf("got %+v, %v", listing, err)
	}
}

// passOn gives a ring as the next holder reads it.
func passOn(ring *Ring) (*Ring, error) {
	text, err := json.Marshal(ring)
	if err != nil {
		return nil, err
	}
	return ReadRing(bytes.NewReader(text))
}

func TestAnyTwoHoldersAndNoOne(t *testing.T) {
	r, stranger := newRig(t), newRig(t).holders[0]
	rows := r.add(r.row("a", 10), r.row("b", 9))
	written := r.run().Written
	request, err := r.open().Request(t.Context(), Span{})
	r.must(err)
	for i, first := range r.holders {
		half, err := passOn(request)
		r.must(err)
		r.must(half.Turn(first))
		r.wantError(half.Turn(first), "fits no lock")
		r.wantError(half.Turn(stranger), "fits no lock")
		if got, result := r.read(map[string]string{written[0].Name: first.key.String()}); len(got) > 0 || len(half.Keys()) > 0 || len(result.Problems) != 2 {
			t.Fatalf("holder %d alone got %v, %+v", i, got, result)
		}
		for _, second := range [...]Identity{r.holders[(i+1)%3], r.holders[(i+2)%3]} {
			whole, err := passOn(half)
			r.must(err)
			r.must(whole.Turn(second))
			got, _ := r.read(whole.Keys())
			r.same("the archive", got, rows)
		}
	}

	// Nobody gets a holder to open another day than the one that the request names.
	request.Span = Span{written[0].Day, written[0].Day}
	_, err = passOn(request)
	r.wantError(err, "but asks for")
	request.Objects = []RingKey{{Name: written[0].Name, Locks: request.Objects[1].Locks}}
	r.wantError(request.Turn(r.holders[0]), "another object's")
}

func TestHoldersKeysAreChecked(t *testing.T) {
	r := newRig(t)
	holders := r.options.Settings.Holders
	public, err := os.ReadFile(holders[0].PublicKey)
	r.must(err)
	for text, want := range map[string]string{
		string(public): "first and second have the same key",
		"\ufeff# mine\r\n" + string(public[:70]) + "\r\n" + string(public[70:]): "first and second have the same key",
		string(public[:1000]):           "cut short",
		string(public) + string(public): "more than one key",
		r.holders[1].key.String():       "holds a private key",
		"":                              "holds no key",
		strings.Repeat("x", 1<<17):      "larger than 64 KiB",
	} {
		r.must(os.WriteFile(holders[1].PublicKey, []byte(text), 0o600))
		_, err := Open(r.options)
		if r.wantError(err, want); strings.Contains(err.Error(), privatePrefix) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
}
