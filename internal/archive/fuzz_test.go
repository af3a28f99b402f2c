package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
)

func FuzzKeyFile(f *testing.F) {
	const name = "2030-03-14_20300315T000000Z_abcdefghijkl"
	f.Add([]byte("# made today\r\n" + privatePrefix + "HUNTER2\r\n"))
	f.Add([]byte(publicPrefix + "abc\n def\n"))
	f.Add([]byte("\ufeff" + `{"version":1,"from":"2030-03-14","to":"2030-03-14","objects":[{"name":"` + name + `","locks":{"a":"AA=="}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, prefix := range []string{publicPrefix, privatePrefix} {
			key, err := readKey(bytes.NewReader(data), prefix)
			if err != nil && strings.Contains(err.Error(), "HUNTER2") || err == nil && (strings.ContainsAny(key, "\r\n") || !strings.HasPrefix(key, prefix)) {
				t.Errorf("got %q, %v", key, err)
			}
		}
		ring, err := ReadRing(bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, object := range ring.Objects {
			if day := object.Name[:len(time.DateOnly)]; day < ring.From || ring.To != "" && day > ring.To || !filepath.IsLocal(object.Name) {
				t.Errorf("a ring for %s asks for %q", ring.Span, object.Name)
			}
		}
	})
}

// FuzzManifest signs any line as a manifest, and as the name of a tombstone.
func FuzzManifest(f *testing.F) {
	const name = "2030-03-14_20300315T000000Z_abcdefghijkl"
	f.Add(`{"version":1,"name":"` + name + `","day":"2030-03-14","rows":2,"after":["a"],"locks":{"a":"AA=="}}`)
	f.Add(stonePrefix + "00112233445566778899aabbccddeeff_20300315T000000.000000001Z_20310315T000000Z")
	key := []byte("key")
	f.Fuzz(func(t *testing.T, line string) {
		file := &oneFile{text: line + "\n" + mac(key, []byte(line)) + "\n"}
		a := &Archive{bucket: file, hashKeys: [][]byte{key}}
		if m, err := a.readManifest(t.Context(), name); err == nil && m.Name != name || err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, compat.ErrNewer) {
			t.Errorf("got %+v, %v", m, err)
		}
		signed, readable := a.parseGrave(line + "_" + mac(key, []byte(line)))
		if forged, _ := a.parseGrave(line + "_" + mac(nil, []byte(line))); forged.authentic || readable && !signed.authentic {
			t.Errorf("signed %+v, and forged %+v", signed, forged)
		}
	})
}

// oneFile is a bucket whose files all have the same text.
type oneFile struct {
	bucket
	text string
}

func (b *oneFile) get(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(b.text)), nil
}
