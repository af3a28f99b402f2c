package oplog

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/access"
)

var ann = access.Operator{Name: "ann", By: access.Password}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir string, count int) (entries []Entry) {
	for i := range count {
		entry, err := Append(t.Context(), dir, New(time.Unix(1e9, int64(i)*1e9+123), ann, "ban", fmt.Sprint("Made ban ", i, ".")))
		check(t, err)
		entries = append(entries, entry)
	}
	return entries
}

func save(t *testing.T, dir string, entries []Entry, lineEnd string) {
	var text []byte
	for _, entry := range entries {
		line, err := json.Marshal(entry)
		check(t, err)
		text = append(append(text, line...), lineEnd...)
	}
	check(t, os.WriteFile(filepath.Join(dir, File), text, 0o600))
}

func problems(t *testing.T, dir string, copies []Entry, head string) string {
	report, err := Verify(dir, slices.Clone(copies), head)
	if check(t, err); report.Intact != (len(report.Problems) == 0) {
		t.Errorf("got %+v", report)
	}
	return strings.Join(report.Problems, "\n")
}

// rehash is the work of a forger who knows the format.
func rehash(entries []Entry) []Entry {
	previous := ""
	for i := range entries {
		entries[i].Number, entries[i].Previous = int64(i+1), previous
		entries[i].Hash = entries[i].sum()
		previous = entries[i].Hash
	}
	return entries
}

func TestEveryKindOfTamperingShows(t *testing.T) {
	dir := t.TempDir()
	written := write(t, dir, 5)
	for name, c := range map[string]struct {
		tamper func([]Entry) []Entry
		// alone is what the file shows by itself, and witnessed what it shows beside the audit's copies.
		alone, witnessed string
	}{
		"nothing":     {func(e []Entry) []Entry { return e }, "", ""},
		"a name":      {func(e []Entry) []Entry { e[2].Operator = "bob"; return e }, "entry 3 in line 3 of operations.log was changed", "was changed"},
		"a time":      {func(e []Entry) []Entry { e[4].Time = e[0].Time; return e }, "entry 5 in line 5 of operations.log was changed", "was changed"},
		"one gone":    {func(e []Entry) []Entry { return slices.Delete(e, 1, 2) }, "so 1 are missing", "missing"},
		"start gone":  {func(e []Entry) []Entry { return e[2:] }, "so 2 are missing", "missing"},
		"order":       {func(e []Entry) []Entry { e[1], e[2] = e[2], e[1]; return e }, "does not follow", "does not follow"},
		"one forged":  {func(e []Entry) []Entry { e[1].Detail = "x"; e[1].Hash = e[1].sum(); return e }, "entry 3 in line 3", "differs from its copy"},
		"end gone":    {func(e []Entry) []Entry { return e[:3] }, "", "ends at entry 3, but the audit has copies up to 5"},
		"all forged":  {func(e []Entry) []Entry { return rehash(slices.Delete(e, 1, 2)) }, "", "entry 2 in line 2 of operations.log differs from its copy"},
		"from future": {func(e []Entry) []Entry { e[4].Version = 2; return e }, "operators-log, version 2", "newer levee"},
	} {
		save(t, dir, c.tamper(slices.Clone(written)), "\n")
		for _, got := range [][2]string{{problems(t, dir, nil, ""), c.alone}, {problems(t, dir, written, ""), c.witnessed}} {
			if !strings.Contains(got[0], got[1]) || (got[0] == "") != (got[1] == "") {
				t.Errorf("%s: got %q, want %q", name, got[0], got[1])
			}
		}
		if got := problems(t, dir, nil, written[4].Hash[:MinHeadDigits]); (got == "") != (name == "nothing") {
			t.Errorf("%s, with the head: got %q", name, got)
		}
	}
}

func TestAnotherHostsChainIsCheckedInTheAudit(t *testing.T) {
	var copies []Entry
	for _, entry := range write(t, t.TempDir(), 5) {
		copies = append(copies, FromRecord(new(entry.Record())))
	}
	if got := problems(t, t.TempDir(), copies[2:], copies[4].Hash); got != "" {
		t.Errorf("with the oldest expired: %s", got)
	}
	copies[1].Detail = "Did nothing."
	got := problems(t, t.TempDir(), slices.Delete(copies, 3, 4), "")
	if !strings.Contains(got, "entry 2 of chain") || !strings.Contains(got, "1 are missing") {
		t.Errorf("got %q", got)
	}
}

func TestTheChainGoesOnAfterACrashOrAnEditor(t *testing.T) {
	for name, alter := range map[string]func(string) string{
		"a torn line":       func(text string) string { return text + `{"version":1,"cha` },
		"no last line end":  strings.TrimSpace,
		"saved for Windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n" },
	} {
		dir := t.TempDir()
		first := write(t, dir, 2)
		text, err := os.ReadFile(filepath.Join(dir, File))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, File), []byte(alter(string(text))), 0o600))
		if got := problems(t, dir, first, first[1].Hash); got != "" {
			t.Errorf("%s, before the next entry: %q", name, got)
		}
		all := slices.Concat(first, write(t, dir, 1))
		if got := problems(t, dir, all, all[2].Hash); got != "" || all[2].Number != 3 {
			t.Errorf("%s: entry %d, and %q", name, all[2].Number, got)
		}
	}
}

func TestWritersAtOnceMakeOneChain(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			hostile := access.Operator{Name: "a\nb\x1b\xff" + strings.Repeat("é", 500), By: access.SharedToken}
			if _, err := Append(t.Context(), dir, New(time.Unix(1e9, 0), hostile, "ban", strings.Repeat("<\n", 50_000))); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	entries, err := Recent(dir)
	if got := problems(t, dir, nil, ""); err != nil || got != "" || len(entries) != 8 || strings.ContainsAny(entries[0].Operator+entries[0].Detail, "\n\x1b") {
		t.Errorf("got %d entries, %v and %q", len(entries), err, got)
	}
}
