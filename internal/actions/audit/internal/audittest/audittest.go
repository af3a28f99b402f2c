// Package audittest is the contract that every back end of [audit.Log] meets.
package audittest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

// Opener opens the same storage each time it is called.
type Opener func() (audit.Log, error)

// Run checks a back end. Each call of fresh gives new, empty storage.
func Run(t *testing.T, fresh func(*testing.T) Opener) {
	for name, test := range map[string]func(*fixture){
		"every field survives reopening":    roundTrip,
		"repeats are ignored":               repeats,
		"a failed append leaves nothing":    atomic,
		"filters":                           filters,
		"searches":                          searches,
		"tallies":                           tallies,
		"sums of long spans":                longSpans,
		"sums of roll-ups":                  rollupReview,
		"limits":                            limits,
		"prune":                             prune,
		"every field of a roll-up survives": rollupRoundTrip,
		"repeated roll-ups are ignored":     rollupRepeats,
		"spans":                             spans,
		"traffic is pruned on its own":      rollupPrune,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, open: fresh(t)}
			f.reopen()
			t.Cleanup(func() { f.must(f.log.Close()) })
			test(f)
		})
	}
}

func minute(n int) time.Time { return time.Date(2100, 3, 1, 12, n, 0, 123456789, time.UTC) }

// Record is a sample with every field set. Its time is n minutes after the first one's.
func Record(id string, n int) schemas.AuditRecord {
	return schemas.AuditRecord{
		ID: id, Kind: schemas.AuditDecision, Time: minute(n), Site: "shop", TraceID: "t1",
		SubjectKind: schemas.KindAddress, Network: schemas.MaskAddress(netip.MustParseAddr("203.0.113.7")), KeyID: "0123abcd",
		SubjectHash: schemas.Digest{1, byte(n)}, UserHash: schemas.Digest{2, byte(n)}, DeviceHash: schemas.Digest{3, byte(n)},
		Campaign: "c1", Members: 9, Action: schemas.Ban, Expires: minute(n + 60), Observed: true, Strike: 5,
		Guard: "shared", Author: "on-call", Detector: "flood", Rule: "flood.repeat", Score: 0.75, Summary: "It's “loud”; --",
		Reasons: []schemas.Reason{{Feature: "rate", Seen: 900, Normal: 12, Weight: 0.5}}, Routes: []string{"/a/*", "/b"},
		AgentFamily: "curl", Statuses: schemas.StatusMix{Success: 1, Redirect: 2, ClientError: 3, ServerError: 4},
		MessageType: "join", LatencyMS: 1.5, DecisionID: "d1", Requests: 1 << 40, Refused: 7,
	}
}

type fixture struct {
	*testing.T
	open Opener
	log  audit.Log
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) reopen() {
	f.Helper()
	if f.log != nil {
		f.must(f.log.Close())
	}
	opened, err := f.open()
	f.must(err)
	f.log = opened
}

func (f *fixture) append(records ...schemas.AuditRecord) {
	f.Helper()
	f.must(f.log.Append(f.Context(), records))
}

func (f *fixture) query(query audit.Query) []schemas.AuditRecord {
	f.Helper()
	records, err := f.log.Query(f.Context(), query)
	f.must(err)
	return records
}

func (f *fixture) expectAll(want ...schemas.AuditRecord) {
	f.Helper()
	if got := f.query(audit.Query{}); !reflect.DeepEqual(got, want) {
		f.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func (f *fixture) expectIDs(query audit.Query, want string) {
	f.Helper()
	var ids []string
	for _, record := range f.query(query) {
		ids = append(ids, record.ID)
	}
	if got := strings.Join(ids, " "); got != want {
		f.Errorf("%+v: got %q, want %q", query, got, want)
	}
}

func (f *fixture) expectEveryField(sample any) {
	for field, value := range reflect.ValueOf(sample).Fields() {
		if value.IsZero() {
			f.Errorf("the sample does not set %s", field.Name)
		}
	}
}

func roundTrip(f *fixture) {
	full, sparse := Record("full", 1), schemas.AuditRecord{ID: "sparse", Kind: schemas.AuditPardon, Time: minute(0)}
	f.expectEveryField(full)
	f.append()
	f.append(sparse, full)
	f.reopen()
	f.expectAll(full, sparse)
}

func repeats(f *fixture) {
	first, pardon := Record("a", 1), Record("a", 1)
	pardon.Kind = schemas.AuditPardon
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if err := f.log.Append(f.Context(), []schemas.AuditRecord{pardon, first, first}); err != nil {
				f.Error(err)
			}
		})
	}
	group.Wait()
	f.append(Record("a", 2))
	f.expectAll(first, pardon)
	// Only what comes from traffic has its time in its id.
	late := Record("a", 5000)
	late.Kind = schemas.AuditPardon
	f.append(late)
	f.expectAll(first, pardon)
}

func atomic(f *fixture) {
	bad := Record("bad", 2)
	bad.Reasons[0].Seen = math.NaN()
	err := f.log.Append(f.Context(), []schemas.AuditRecord{Record("good", 1), bad})
	if _, ok := errors.AsType[*json.UnsupportedValueError](err); !ok {
		f.Errorf("got %v, want a refusal of NaN", err)
	}
	f.expectAll()
}

func filters(f *fixture) {
	other := Record("b1", 3)
	other.Kind, other.Site, other.Campaign, other.UserHash = schemas.AuditShadow, "wiki", "c2", schemas.Digest{}
	f.append(Record("ab2", 2), other, Record("aa1", 1))
	for _, test := range []struct {
		query audit.Query
		want  string
	}{
		{audit.Query{}, "b1 ab2 aa1"},
		{audit.Query{Digests: []schemas.Digest{{1, 1}}}, "aa1"},
		{audit.Query{Digests: []schemas.Digest{{2, 2}, {3, 3}, {1, 3}}}, "b1 ab2"},
		{audit.Query{Digests: []schemas.Digest{{2, 2}, {3, 3}}, Site: "shop"}, "ab2"},
		{audit.Query{Digests: []schemas.Digest{{}}}, ""},
		{audit.Query{ID: "a"}, "ab2 aa1"},
		{audit.Query{ID: "aa1"}, "aa1"},
		{audit.Query{ID: "a_%"}, ""},
		{audit.Query{ID: "*"}, ""},
		{audit.Query{Campaign: "c2"}, "b1"},
		{audit.Query{Kind: schemas.AuditDecision}, "ab2 aa1"},
		{audit.Query{Kinds: []schemas.AuditKind{schemas.AuditPardon, schemas.AuditShadow}}, "b1"},
		{audit.Query{Site: "wiki"}, "b1"},
		{audit.Query{Site: "' OR ''='"}, ""},
		{audit.Query{Since: minute(2), Until: minute(3)}, "ab2"},
		{audit.Query{Since: minute(2).Add(1).In(time.FixedZone("east", 3600))}, "b1"},
		{audit.Query{Limit: 2}, "b1 ab2"},
	} {
		f.expectIDs(test.query, test.want)
	}
}

func many(count int) []schemas.AuditRecord {
	records := make([]schemas.AuditRecord, count)
	for n := range records {
		records[n] = Record(fmt.Sprint("r", n), 0)
	}
	return records
}

func limits(f *fixture) {
	f.append(many(audit.DefaultLimit + 1)...)
	if got := len(f.query(audit.Query{})); got != audit.DefaultLimit {
		f.Errorf("got %d records by default, want %d", got, audit.DefaultLimit)
	}
	f.expectIDs(audit.Query{Limit: audit.MaxLimit, Digests: make([]schemas.Digest, audit.MaxDigests)}, "")
	for _, query := range []audit.Query{{Limit: -1}, {Limit: audit.MaxLimit + 1}, {Digests: make([]schemas.Digest, audit.MaxDigests+1)}} {
		if _, err := f.log.Query(f.Context(), query); !errors.Is(err, audit.ErrBadQuery) {
			f.Errorf("got %v, want %v", err, audit.ErrBadQuery)
		}
	}
}

func prune(f *fixture) {
	instant, late := Record("instant", 60), Record("late", 61)
	instant.Expires, late.Expires = time.Time{}, minute(0)
	f.append(append(many(2500), Record("running", 1), instant, late)...)
	f.must(f.log.Prune(f.Context(), minute(61)))
	f.expectIDs(audit.Query{}, "late running")
}
