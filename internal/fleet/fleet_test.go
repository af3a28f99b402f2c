package fleet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func world(parts ...func(*sim.World)) []sim.Hit {
	w := sim.New(1)
	for _, part := range parts {
		part(w)
	}
	return w.Hits()
}

// stopped gives the start of each subject's first challenge or ban. All campaigns count as one subject.
func stopped(entries []actions.Entry) map[schemas.Subject]int64 {
	first := map[schemas.Subject]int64{}
	for _, entry := range entries {
		d := entry.Decision
		if d.Subject.Kind == schemas.KindCampaign {
			d.Subject.ID = ""
		}
		if _, known := first[d.Subject]; !known && entry.Kind == schemas.AuditDecision && d.Action >= schemas.Challenge {
			first[d.Subject] = d.Start.Unix()
		}
	}
	return first
}

func TestABacklogIsJudgedAsItsFileIs(t *testing.T) {
	for name, scenario := range map[string]func(*sim.World){"botnet": sim.Botnet, "residential": sim.Residential, "stuffing": sim.Stuffing, "crowd": sim.FlashCrowd} {
		hits := world(sim.Readers, scenario)
		core, abusers := pipeline.NewCore(enforcing(), pipeline.Options{}), map[schemas.Subject]bool{}
		for i := range hits {
			core.Process(&hits[i].Event)
			abusers[hits[i].Sender()] = abusers[hits[i].Sender()] || hits[i].Abusive
		}
		core.Flush()
		want := stopped(core.Take().Entries)
		for _, spread := range []struct{ collectors, run int }{{1, 3000}, {3, 1}} {
			t.Run(fmt.Sprint(name, spread), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, 1, spread.collectors, hits, spread.run)
				r.finish()
				got, alike := stopped(r.clerk.entries), 0
				for subject, at := range got {
					if since, known := want[subject]; known && max(at-since, since-at) <= 10 {
						alike++
					}
					if subject.Kind == schemas.KindAddress && !abusers[subject] {
						t.Errorf("%s is honest, and was stopped", subject)
					}
				}
				if alike*10 < 9*max(len(got), len(want)) || r.counted() != uint64(len(hits)) {
					t.Errorf("%d subjects were stopped and %d by replay, %d of them alike; %d of %d events counted", len(got), len(want), alike, r.counted(), len(hits))
				}
			})
		}
	}
}

// Every kind of owner dies again and again, and the next goes on from an earlier checkpoint or offset.
func TestANewOwnerRepeatsTheLastOnesWork(t *testing.T) {
	t.Parallel()
	hits := world(sim.Readers, sim.Stuffing, sim.Scanner, sim.Flood)
	r := newRig(t, 2, 2, hits, 20)
	type checkpoint struct {
		data   []byte
		offset int
	}
	take := func(m machine, offset int) checkpoint {
		var data bytes.Buffer
		ok(t, m.save(&data))
		return checkpoint{data.Bytes(), offset}
	}
	judgeAt, shareAt, pumpAt := take(r.judge, 0), take(r.shares[1], 0), slices.Clone(r.pumps[0].offsets)
	entriesAt, repeated := 0, 0
	for turn := 1; r.turn(); turn++ {
		switch turn % 2500 {
		case 1000:
			judgeAt, shareAt, entriesAt = take(r.judge, r.findingOffset), take(r.shares[1], r.eventOffsets[1]), len(r.clerk.entries)
			for i, q := range r.pumps[0].queues {
				pumpAt[i] = int(q.progress.Load().mark.Offset)
			}
		case 1500:
			r.startPump(0, slices.Clone(pumpAt))
		case 1700:
			last := r.shares[1]
			r.shares[1], r.eventOffsets[1] = &share{w: last.w, index: 1}, shareAt.offset
			ok(t, r.shares[1].load(bytes.NewReader(shareAt.data), false))
			r.runShare(1)
		case 0:
			r.runJudge()
			first, again := r.clerk.entries[entriesAt:], &recorder{}
			// The new judge's worker only observes, which must not bear on what the last one decided.
			observing := enforcing()
			observing.Enforce = "off"
			r.judge, r.findingOffset = &judge{w: idleWorker(observing, again)}, judgeAt.offset
			ok(t, r.judge.load(bytes.NewReader(judgeAt.data), false))
			ok(t, r.judge.begin(t.Context(), true, true))
			r.runJudge()
			if got, want := must(json.Marshal(again.entries)), must(json.Marshal(first)); len(first)+len(again.entries) > 0 && !bytes.Equal(got, want) {
				t.Fatalf("turn %d: the new judge made %d entries, which are not the last one's %d", turn, len(again.entries), len(first))
			}
			r.judge.w.options.Clerk, repeated = r.clerk, repeated+len(first)
		}
	}
	r.finish()
	if repeated < 100 || r.shares[0].w.repeats.Load() == 0 {
		t.Fatalf("only %d entries and %d events were repeated", repeated, r.shares[0].w.repeats.Load())
	}
	if got := r.clerk.requests; got != len(hits) {
		t.Errorf("the roll-ups hold %d requests, want %d", got, len(hits))
	}
}

func TestAUsersEvidenceIsWholeAcrossShares(t *testing.T) {
	w := sim.New(1)
	sim.Readers(w)
	hits := w.Hits()[:2000]
	last := hits[len(hits)-1].Event
	for i := range 3000 {
		e := last
		e.Time, e.Client = last.Time.Add(time.Duration(i)*10*time.Millisecond), netip.AddrFrom4([4]byte{100, 64 + byte(i>>8), byte(i), 9})
		e.Method, e.Path, e.Query, e.Referer, e.Status, e.ResponseBytes, e.Agent = "GET", "/report", "", "", 200, 50_000, "curl/8.5.0"
		e.User, e.Authenticated = "mallory", true
		hits = append(hits, sim.Hit{Event: e})
	}
	r := newRig(t, 1, 3, hits, 1)
	r.finish()
	got := stopped(r.clerk.entries)
	if _, found := got[schemas.Subject{Kind: schemas.KindUser, ID: "mallory"}]; !found || r.counted() != uint64(len(hits)) {
		t.Errorf("stopped %d subjects, among them %v; %d of %d events counted", len(got), slices.Collect(maps.Keys(got))[:min(len(got), 3)], r.counted(), len(hits))
	}
}
