package archive

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/actions/audit/sqliteaudit"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	day  = 24 * time.Hour
	week = 7 * day
	year = 365 * day
)

type hotLog interface {
	audit.Log
	Hot
}

// rig is an archive in a folder with three holders, and a real audit.
type rig struct {
	testing.TB
	options   Options
	now       time.Time
	holders   []Identity
	forgotten *tombstone.Register
	hot       hotLog
	// settle makes the rows so far as old, to the audit, as their times are.
	settle func()
}

func newRig(tb testing.TB) *rig {
	r := &rig{TB: tb, now: time.Now().UTC().Truncate(day), settle: func() {}}
	dir := tb.TempDir()
	r.options = Options{
		Settings: config.Archive{Folder: filepath.Join(dir, "archive"), Retention: year}, HashKeys: [][]byte{[]byte("the hash key of the tests")},
		DataDir: dir, Writes: true, Now: func() time.Time { return r.now },
	}
	for _, name := range []string{"first", "second", "third"} {
		private, public, err := NewKey()
		r.must(err)
		path := filepath.Join(dir, name+".pub")
		r.must(os.WriteFile(path, []byte(public), 0o600))
		identity, err := ReadIdentity(strings.NewReader(private))
		r.must(err)
		r.holders, r.options.Settings.Holders = append(r.holders, identity), append(r.options.Settings.Holders, config.Holder{Name: name, PublicKey: path})
	}
	keys, err := audit.NewKeys(r.options.HashKeys[0])
	r.must(err)
	r.forgotten = tombstone.NewRegister(keys.Digests, year+tombstone.Margin)
	r.use(sqliteaudit.Open(filepath.Join(dir, "audit.db")))
	return r
}

func (r *rig) use(log audit.Log, err error) {
	r.must(err)
	r.Cleanup(func() { r.must(log.Close()) })
	r.hot = log.(hotLog)
}

func (r *rig) onClickHouse(server *testenv.ClickHouseServer, database string) *rig {
	r.use(clickhouseaudit.Open(clickhouseaudit.Options{URL: server.URL, Database: database, Retention: week, Archived: true}))
	r.settle = func() {
		server.AgeRows(database+".audit", "true")
	}
	return r
}

func (r *rig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

// open gives the archive as a new process has it.
func (r *rig) open() *Archive {
	a, err := Open(r.options)
	r.must(err)
	r.Cleanup(a.Close)
	return a
}

// row has every field set, and is so many days old.
func (r *rig) row(id string, days int) schemas.AuditRecord {
	at := r.now.Add(-time.Duration(days)*day + 123456789)
	return schemas.AuditRecord{
		ID: id, Kind: schemas.AuditDecision, Time: at, Expires: at.Add(time.Hour), Site: "shop", TraceID: "t1", SubjectKind: schemas.KindAddress,
		Network: schemas.MaskedNetwork{Family: 4, Lead: [6]byte{203}}, KeyID: "0123abcd", SubjectHash: schemas.Digest{1, id[0]}, UserHash: schemas.Digest{2, id[0]},
		DeviceHash: schemas.Digest{3, id[0]}, Campaign: "c1", Members: 9, Action: schemas.Ban, Observed: true, Strike: 5, Guard: "shared", Author: "on-call",
		Detector: "flood", Rule: "flood.repeat", Score: 0.1 + 0.7, Summary: "It's “loud”\n<b>", Routes: []string{"/a/*"}, AgentFamily: "curl",
		Reasons: []schemas.Reason{{Feature: "rate", Seen: 900, Normal: 12, Weight: 0.5}}, Statuses: schemas.StatusMix{Success: 1, Redirect: 2, ClientError: 3, ServerError: 4},
		MessageType: "join", LatencyMS: 1.5, DecisionID: "d1", Requests: 1 << 40, Refused: 7,
	}
}

func (r *rig) add(rows ...schemas.AuditRecord) []schemas.AuditRecord {
	r.must(r.hot.Append(r.Context(), rows))
	r.settle()
	return rows
}

func (r *rig) runWith(a *Archive, hot Hot) (Report, error) {
	return a.Run(r.Context(), hot, r.now.Add(-week), r.forgotten)
}

func (r *rig) run() Report {
	r.Helper()
	report, err := r.runWith(r.open(), r.hot)
	r.must(err)
	return report
}

func (r *rig) keys(span Span) map[string]string {
	r.Helper()
	ring, err := r.open().Request(r.Context(), span)
	r.must(err)
	r.must(ring.Turn(r.holders[2]))
	r.must(ring.Turn(r.holders[0]))
	return ring.Keys()
}

func (r *rig) read(keys map[string]string) (rows []schemas.AuditRecord, result Restored) {
	r.Helper()
	result, err := r.open().Read(r.Context(), Span{}, keys, nil, func(record *schemas.AuditRecord) error {
		rows = append(rows, *record)
		return nil
	})
	r.must(err)
	return rows, result
}

func (r *rig) same(where string, got, want []schemas.AuditRecord) {
	r.Helper()
	byID := func(a, b schemas.AuditRecord) int { return cmp.Compare(a.ID, b.ID) }
	if got, want = slices.SortedFunc(slices.Values(got), byID), slices.SortedFunc(slices.Values(want), byID); !reflect.DeepEqual(got, want) {
		r.Fatalf("%s has %d rows, want %d:\n got %.2000s\nwant %.2000s", where, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) wantArchived(want ...schemas.AuditRecord) {
	r.Helper()
	got, result := r.read(r.keys(Span{}))
	if r.same("the archive", got, want); len(result.Problems) > 0 {
		r.Errorf("problems: %v", result.Problems)
	}
}

func (r *rig) wantHot(want ...schemas.AuditRecord) {
	r.Helper()
	got, err := r.hot.Query(r.Context(), audit.Query{Limit: audit.MaxLimit})
	r.must(err)
	r.same("the audit", got, want)
}

func (r *rig) wantError(err error, part string) {
	if r.Helper(); err == nil || !strings.Contains(err.Error(), part) {
		r.Fatalf("got %v, want %q", err, part)
	}
}
