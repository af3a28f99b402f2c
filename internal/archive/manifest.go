package archive

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/levee/levee/internal/compat"
)

const (
	objectSuffix, manifestSuffix = ".age", ".manifest"
	stampLayout                  = "20060102T150405Z"
	maxManifestBytes             = 4 << 20
)

var namePattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)_(\d{8}T\d{6}Z)_[a-z2-7]{12}$`)

// ErrDamaged is wrapped by the error for a file that is not as levee wrote it.
var ErrDamaged = errors.New("damaged")

// damage is the error for such a file.
type damage string

func (d damage) Error() string      { return string(d) }
func (damage) Is(target error) bool { return target == ErrDamaged }

// Object is some of one day's rows.
type Object struct {
	Name string `json:"name"`
	// Day is that of the rows' times, in UTC.
	Day     string    `json:"day"`
	Written time.Time `json:"written"`
	Rows    int64     `json:"rows"`
	// Bytes and SHA256 are those of the encrypted file.
	Bytes   int64    `json:"bytes"`
	SHA256  string   `json:"sha256"`
	Holders []string `json:"holders"`
}

// manifest vouches for an object. Its file is a line of JSON, and a line with that line's MAC.
type manifest struct {
	Version int `json:"version"`
	Object
	// Batch names the rows that left the hot store together.
	Batch string `json:"batch"`
	// After names the latest objects before this one, so that none can go unnoticed within RetentionSeconds.
	After            []string          `json:"after"`
	RetentionSeconds int64             `json:"retention_seconds"`
	Locks            map[string][]byte `json:"locks"`
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// newName never repeats, so that no writer replaces what another has verified.
func newName(day string, now time.Time) string {
	return day + "_" + now.UTC().Format(stampLayout) + "_" + newID()
}

func parseName(name string) (written time.Time, day string, ok bool) {
	parts := namePattern.FindStringSubmatch(name)
	if parts == nil {
		return written, "", false
	}
	written, err := time.Parse(stampLayout, parts[2])
	return written, parts[1], err == nil
}

func mac(hashKey, text []byte) string {
	derived := hmac.New(sha256.New, hashKey)
	derived.Write([]byte("levee archive"))
	sum := hmac.New(sha256.New, derived.Sum(nil))
	sum.Write(text)
	return hex.EncodeToString(sum.Sum(nil))
}

func (a *Archive) authentic(text []byte, given string) bool {
	for _, key := range a.hashKeys {
		if hmac.Equal([]byte(mac(key, text)), []byte(given)) {
			return true
		}
	}
	return false
}

// writeManifest returns once the manifest has been read back.
func (a *Archive) writeManifest(ctx context.Context, m *manifest) error {
	line, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := a.bucket.put(ctx, m.Name+manifestSuffix, bytes.NewReader(fmt.Appendf(nil, "%s\n%s\n", line, mac(a.hashKeys[0], line)))); err != nil {
		return err
	}
	_, err = a.readManifest(ctx, m.Name)
	return err
}

func (a *Archive) readManifest(ctx context.Context, name string) (*manifest, error) {
	file, err := a.bucket.get(ctx, name+manifestSuffix)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxManifestBytes))
	if err != nil {
		return nil, err
	}
	line, given, _ := bytes.Cut(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))
	if !a.authentic(line, string(given)) {
		return nil, damage("its manifest was changed or cut short, or was written under a hash key that is neither audit.hash_key nor retired")
	}
	if err := compat.Archive.CheckJSON(line); err != nil {
		return nil, fmt.Errorf("%s: %w", name+manifestSuffix, err)
	}
	var m manifest
	switch err := json.Unmarshal(line, &m); {
	case err != nil:
		return nil, damage("its manifest cannot be read: " + err.Error())
	case m.Name != name:
		return nil, damage("its manifest is that of " + m.Name)
	}
	return &m, nil
}
