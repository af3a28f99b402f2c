package audit

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/levee/levee/schemas"
)

const oldKey, newKey = "0123456789abcdef", "fedcba9876543210"

func keysOf(tb testing.TB, current string, retired ...[]byte) *Keys {
	tb.Helper()
	keys, err := NewKeys([]byte(current), retired...)
	if err != nil {
		tb.Fatal(err)
	}
	return keys
}

// Stored audits depend on these values. They are the start of what
// printf 'user\0user:alice' | openssl dgst -sha256 -hmac 0123456789abcdef prints, and the same for 'key id\0'.
func TestDigestsAreStable(t *testing.T) {
	keys := keysOf(t, oldKey)
	digest := keys.Digests(schemas.Subject{Kind: schemas.KindUser, ID: "alice"})[0]
	if digest.String() != "0f9bb16e709ac45943d8dabe49d17db7" || keys.ID() != "d83f8cc9" {
		t.Errorf("got digest %s and key id %s", digest, keys.ID())
	}
}

func TestRetiredKeysFindOldRecords(t *testing.T) {
	subject := schemas.Subject{Kind: schemas.KindUser, ID: "alice"}
	rotated := keysOf(t, newKey, []byte(oldKey))
	before := keysOf(t, oldKey).Record(schemas.AuditDecision, &schemas.Decision{Subject: subject})
	after := rotated.Record(schemas.AuditDecision, &schemas.Decision{Subject: subject})
	if before.KeyID == after.KeyID || before.SubjectHash == after.SubjectHash {
		t.Error("a new key changed nothing")
	}
	if got, want := rotated.Digests(subject), []schemas.Digest{after.SubjectHash, before.SubjectHash}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestShortKeysAreRefused(t *testing.T) {
	short := []byte(oldKey[1:])
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, short, 0o600); err != nil {
		t.Fatal(err)
	}
	_, currentErr := NewKeys(short)
	_, retiredErr := NewKeys([]byte(newKey), short)
	_, fileErr := LoadOrCreateKey(path)
	for _, err := range []error{currentErr, retiredErr, fileErr} {
		if !errors.Is(err, ErrShortKey) {
			t.Errorf("got %v, want %v", err, ErrShortKey)
		}
	}
	if kept, _ := os.ReadFile(path); !bytes.Equal(kept, short) {
		t.Error("the file was replaced")
	}
}

func TestRacingProcessesAgreeOnOnePrivateKey(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path := filepath.Join(dir, "key")
	keys, errs := make([][]byte, 8), make([]error, 8)
	var group sync.WaitGroup
	for i := range keys {
		group.Go(func() { keys[i], errs[i] = LoadOrCreateKey(path) })
	}
	group.Wait()
	text, readErr := os.ReadFile(path)
	info, statErr := os.Stat(path)
	files, listErr := os.ReadDir(dir)
	if err := errors.Join(append(errs, readErr, statErr, listErr)...); err != nil {
		t.Fatal(err)
	}
	for _, key := range keys {
		if len(key) != 64 || string(key)+"\n" != string(text) {
			t.Errorf("got key %q from a file of %q", key, text)
		}
	}
	if info.Mode().Perm() != 0o600 || len(files) != 1 {
		t.Errorf("mode %v, files %v", info.Mode(), files)
	}
}
