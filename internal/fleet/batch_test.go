package fleet

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// fullEvent has a value of its own in every field, also in those that are added later.
func fullEvent(t testing.TB) (e schemas.Event) {
	fields := reflect.ValueOf(&e).Elem()
	for i := range fields.NumField() {
		switch field, name := fields.Field(i), fields.Type().Field(i).Name; {
		case field.Kind() == reflect.String:
			field.SetString(name + "\xff")
		case field.Kind() == reflect.Bool:
			field.SetBool(true)
		case field.CanInt():
			field.SetInt(int64(-1000 * i))
		case field.Type() == reflect.TypeFor[schemas.Notice]():
			e.Notice = schemas.Notice{Rule: "rule", Summary: "summary"}
		case field.Type() != reflect.TypeFor[time.Time]() && field.Type() != reflect.TypeFor[netip.Addr]():
			t.Fatalf("a batch cannot carry Event.%s", name)
		}
	}
	e.Time, e.Client, e.Proxy = time.Unix(past, 123456789).UTC(), netip.MustParseAddr("2001:db8::7"), netip.MustParseAddr("192.0.2.1")
	return e
}

// sampleBatch has a full event, an empty one, and the first again.
func sampleBatch(t testing.TB) (payload []byte, entries []entry, events []schemas.Event) {
	entries = []entry{{1, positionOf(1<<40, 999), 3, 5, 64}, {0, positionOf(7, 0), 0, 1, 1}, {1, positionOf(1<<40+1, 0), 0, 1, 1}}
	events = []schemas.Event{fullEvent(t), {Time: time.Unix(past-500, 0).UTC()}, fullEvent(t)}
	var w batchWriter
	var packer eventPacker
	w.reach(past + 2)
	for i, at := range entries {
		var e outbound
		packer.pack(&e, new(events[i]), sampleRouter(), new(chunkMemory))
		e.position, e.site = at.position, int32(at.site)
		w.add(at.source, at.parts, at.weight, &e)
	}
	w.reach(past + 3)
	return w.appendPayload(nil, encode(batchHead{Sources: make([]batchSource, 2)})), entries, events
}

func sampleRouter() *pipeline.Router {
	return pipeline.NewRouter(enforcing(), pipeline.Options{}, rigShares)
}

func TestABatchCarriesAllButTheQueryAndTheReferer(t *testing.T) {
	payload, entries, events := sampleBatch(t)
	if text := string(payload); strings.Contains(text, events[0].Query) || strings.Contains(text, events[0].Referer) || strings.Count(text, events[0].Agent) != 1 {
		t.Errorf("the batch holds the query or the referer, or repeats the agent: %q", text)
	}
	events[0].Query, events[0].Referer = string(sampleRouter().AppendQueryDigest(nil, events[0].Query)), "-"
	events[2] = events[0]
	var r batchReader
	ok(t, r.begin(payload))
	var got batchEvent
	for i := range events {
		if !r.next(&got) || got.entry != entries[i] || got.event != events[i] || got.moment != past+2 {
			t.Errorf("got %+v and %+v at %d\nwant %+v and %+v", got.entry, got.event, got.moment, entries[i], events[i])
		}
	}
	if r.next(&got) || r.err != nil || r.moment != past+3 {
		t.Errorf("the batch ends at %d with %v", r.moment, r.err)
	}
}

func TestLongPathsStayApartAndKeepTheirEnds(t *testing.T) {
	long := func(middle string) string {
		return shortened("/a/" + strings.Repeat("x", 5000) + middle + strings.Repeat("y", 100) + ".png")
	}
	if a, b := long("1"), long("2"); a == b || len(a) > maxTextBytes || !strings.HasPrefix(a, "/a/x") || !strings.HasSuffix(a, "y.png") {
		t.Errorf("got %q and %q", a, b)
	}
}

func FuzzBatch(f *testing.F) {
	payload, _, _ := sampleBatch(f)
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		var r batchReader
		err := r.begin(payload)
		var at batchEvent
		for events := 0; err == nil && r.next(&at); events++ {
			if events > len(payload) || at.source >= len(r.head.Sources) {
				t.Fatalf("event %d is from source %d of %d", events, at.source, len(r.head.Sources))
			}
		}
	})
}
