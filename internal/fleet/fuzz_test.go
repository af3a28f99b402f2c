package fleet

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// afterAScan is a fleet that has counted the first minute of a scan.
func afterAScan(f *testing.F) *rig {
	r := newRig(f, 1, 1, world(sim.Scanner)[:60], 60)
	for r.turn() {
	}
	for range 100 {
		r.turn()
	}
	return r
}

// FuzzRecord signs any payload. A role may refuse it, but must still be able to save its state.
func FuzzRecord(f *testing.F) {
	r := afterAScan(f)
	w, longest := r.judge.w, map[kind][]byte{}
	for _, record := range slices.Concat(append(r.events[:], r.findings)...) {
		k, payload, err := w.framer.open(string(record))
		if ok(f, err); len(payload) > len(longest[k]) {
			longest[k] = payload
		}
	}
	longest[kindPolicy] = r.judge.Policy
	longest[kindQuestion] = encode(question{Sent: time.Now().AddDate(100, 0, 0), Body: encode(schemas.Subject{Kind: schemas.KindUser, ID: "ann"})})
	for _, k := range []kind{kindBatch, kindAdvice, kindReports, kindPolicy, kindQuestion} {
		if longest[k] == nil {
			f.Fatalf("no record of kind %d", k)
		}
		f.Add(byte(k), longest[k])
	}
	f.Fuzz(func(t *testing.T, k byte, payload []byte) {
		if _, _, err := w.framer.open(string(payload)); !errors.Is(err, errForeign) {
			t.Fatalf("without a MAC: %v", err)
		}
		w := idleWorker(enforcing(), &recorder{})
		opened, payload, err := w.framer.open(string(w.framer.seal(kind(k), payload)))
		ok(t, err)
		var role machine = &share{w: w}
		if opened == kindReports || opened == kindPolicy {
			role = &judge{w: w}
		}
		ok(t, role.begin(t.Context(), false, false))
		_, _ = role.step(0, opened, slices.Clip(payload))
		ok(t, role.save(io.Discard))
	})
}

// FuzzSnapshot wants a role that has loaded a snapshot to be able to save it.
func FuzzSnapshot(f *testing.F) {
	r := afterAScan(f)
	for _, role := range []machine{r.judge, slices.MaxFunc(r.shares[:], func(a, b *share) int { return len(a.Counted) - len(b.Counted) })} {
		var saved bytes.Buffer
		ok(f, role.save(&saved))
		f.Add(saved.Bytes(), role == r.judge)
	}
	f.Fuzz(func(t *testing.T, snapshot []byte, ofJudge bool) {
		var role machine = &share{w: r.judge.w}
		if ofJudge {
			role = &judge{w: r.judge.w}
		}
		if role.load(bytes.NewReader(snapshot), false) == nil {
			ok(t, role.save(io.Discard))
		}
	})
}

// FuzzNotes wants each partition to get one reader, whatever the workers claim.
func FuzzNotes(f *testing.F) {
	places := []broker.Place{{Topic: "a"}, {Topic: "a", Partition: 1}, {Topic: "a", Partition: 2}, {Topic: "judge"}}
	f.Add(encode(joinNote{Joins: 1, Owned: places, Stores: 2}), encode(joinNote{Owned: places[1:]}))
	f.Add([]byte(`{"version":1,"fleet":"a","slot":1,"from":7,"pieces":2,"digest":"00"}`), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		topics := []string{"a", "judge"}
		given := assign([]broker.Candidate{{ID: "1", Topics: topics, Note: first}, {ID: "2", Topics: topics, Note: second}}, slices.Clone(places), "judge")
		all := slices.Concat(given["1"], given["2"])
		if len(all) != len(places) || slices.ContainsFunc(places, func(p broker.Place) bool { return !slices.Contains(all, p) }) || len(given) != 2 {
			t.Errorf("got %v", given)
		}
		if note, err := parseSnapshotNote(string(first)); err == nil && (note.Pieces < 1 || note.Version > compat.Checkpoint.Version()) {
			t.Errorf("got %+v", note)
		}
	})
}
