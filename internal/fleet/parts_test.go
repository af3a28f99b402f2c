package fleet

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

func TestPartitionsAreSpreadEvenlyAndMoveLittle(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		places, logs, shares := []broker.Place{{Topic: "findings"}}, 1+dice.IntN(12), 1+dice.IntN(12)
		for i := range logs + shares {
			places = append(places, broker.Place{Topic: map[bool]string{true: "logs", false: "events"}[i < logs], Partition: i})
		}
		owned := map[string][]broker.Place{}
		for workers := 1; workers <= 6; workers++ {
			candidates := []broker.Candidate{{ID: "collector", Topics: []string{"logs"}, Note: encode(joinNote{Owned: owned["collector"]})}}
			for i := range workers {
				id := fmt.Sprint(9 - i)
				candidates = append(candidates, broker.Candidate{ID: id, Topics: []string{"logs", "events", "findings"}, Note: encode(joinNote{Owned: owned[id]})})
			}
			given := assign(candidates, slices.Clone(places), "findings")
			all := slices.Concat(slices.Collect(maps.Values(given))...)
			if len(all) != len(places) || slices.ContainsFunc(places, func(p broker.Place) bool { return !slices.Contains(all, p) }) {
				t.Fatalf("%v does not hold each of %v once", given, places)
			}
			expectFairShares(t, given, owned, shares, workers)
			if owned = given; !slices.Contains(given["9"], places[0]) {
				t.Fatalf("the judge has moved: %v", given)
			}
		}
	}
}

func expectFairShares(t *testing.T, given, owned map[string][]broker.Place, shares, workers int) {
	t.Helper()
	newcomer := fmt.Sprint(10 - workers)
	for id, has := range given {
		events := len(slices.DeleteFunc(slices.Clone(has), func(p broker.Place) bool { return p.Topic != "events" }))
		if id == "collector" && events > 0 || id != "collector" && (events < shares/workers || events > (shares+workers-1)/workers) {
			t.Fatalf("%s has %d of %d shares among %d workers", id, events, shares, workers)
		}
		if workers > 1 && id != newcomer && slices.ContainsFunc(has, func(p broker.Place) bool { return !slices.Contains(owned[id], p) }) {
			t.Fatalf("%s had %v and now has %v, though only the newcomer needs any", id, owned[id], has)
		}
	}
}

func TestTheJudgeGoesToAWorkerWithStores(t *testing.T) {
	judge, topics := []broker.Place{{Topic: "findings"}}, []string{"findings"}
	given := assign([]broker.Candidate{
		{ID: "a", Topics: topics, Note: encode(joinNote{Owned: judge, Stores: 1})}, {ID: "b", Topics: topics, Note: encode(joinNote{Stores: 2})},
	}, judge, "findings")
	if len(given["a"]) != 0 || len(given["b"]) != 1 {
		t.Errorf("got %v", given)
	}
}

func TestOnlyAFloodIsThinned(t *testing.T) {
	var thin thinning
	sent, total, flood := 0, 0, measure.Key{ID: 7, Scope: 1}
	for i := range 300_000 {
		second := int64(1000 + i/100_000)
		if weight := thin.weigh(flood, second); weight > 0 {
			sent, total = sent+1, total+weight
		}
		if weight := thin.weigh(measure.Key{ID: uint64(100 + i%50_000), Scope: 1}, second); weight != 1 {
			t.Fatalf("an ordinary sender's event stands for %d", weight)
		}
	}
	if sent > 3*(fullPerSecond+100_000/thinnedBy) || sent < 3*fullPerSecond || total <= 300_000-thinnedBy || total > 300_000 {
		t.Errorf("%d events stand for %d of 300,000", sent, total)
	}
}

func TestAFloodThinsNoOtherUserAtItsAddress(t *testing.T) {
	var thin thinning
	address := measure.Key{ID: 7, Scope: 1}
	for range 500 {
		for range 50 {
			thin.weigh(voiceOf(address, &schemas.Event{}), 1000)
		}
		if weight := thin.weigh(voiceOf(address, &schemas.Event{User: "ann", Authenticated: true}), 1000); weight != 1 {
			t.Fatalf("the user's event stands for %d", weight)
		}
	}
}

func TestDeadLettersCoverRunsOfOneCause(t *testing.T) {
	var letters []deadLetter
	cut, wrong := errors.New("cut"), errors.New("wrong")
	for _, line := range []struct {
		offset int64
		cause  error
	}{{4, wrong}, {4, cut}, {5, wrong}, {5, wrong}, {9, wrong}} {
		letters = addDeadLetter(letters, broker.Place{Topic: "logs", Partition: 2}, line.offset, line.cause)
	}
	if want := []deadLetter{{1, "logs", 2, 4, 5, 3, "wrong"}, {1, "logs", 2, 4, 4, 1, "cut"}, {1, "logs", 2, 9, 9, 1, "wrong"}}; !slices.Equal(letters, want) {
		t.Errorf("got %v, want %v", letters, want)
	}
}

func TestOnlyTheFleetsOwnRecordsOpen(t *testing.T) {
	own := newFramer([]byte("secret"), "one")
	record := own.seal(kindQuestion, []byte("ban"))
	if k, payload, err := own.open(string(record)); k != kindQuestion || string(payload) != "ban" || err != nil {
		t.Fatalf("got %d, %q, %v", k, payload, err)
	}
	foreign := []string{"", string(newFramer([]byte("guess"), "one").seal(kindQuestion, nil)), string(newFramer([]byte("secret"), "two").seal(kindQuestion, nil))}
	for i := range record {
		changed := slices.Clone(record)
		changed[i] ^= 1
		foreign = append(foreign, string(changed), string(record[:i]))
	}
	for _, value := range foreign {
		if _, _, err := own.open(value); !errors.Is(err, errForeign) {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func TestAPolicyHoldsOnAWorkerWithOtherSettings(t *testing.T) {
	theirs, ours := enforcing(), new(config.Default())
	theirs.Sites = []config.Site{{Name: "default", Enforce: "limit"}, {Name: "shop", Enforce: "challenge"}, {Name: "blog"}}
	theirs.Allow, theirs.Ladder.BanBudget, theirs.Detectors.Scan.Mode = []schemas.Subject{must(schemas.ParseSubject("192.0.2.0/24"))}, 3, config.Shadow
	ours.Sites = []config.Site{{Name: "shop"}, {Name: "blog", Enforce: "off"}}
	var p policy
	ok(t, decoding.Unmarshal(newLocalPolicy(theirs, nil, nil).encoded, &p))
	got := p.over(ours)
	for _, site := range theirs.SiteNames() {
		if got.Ceiling(site) != theirs.Ceiling(site) {
			t.Errorf("%s enforces up to %s, want %s", site, got.Ceiling(site), theirs.Ceiling(site))
		}
	}
	if !reflect.DeepEqual([]any{got.Allow, got.Ladder, got.Detectors}, []any{theirs.Allow, theirs.Ladder, theirs.Detectors}) || ours.Sites[1].Enforce != "off" {
		t.Errorf("got %+v, and the worker's own sites are now %+v", got, ours.Sites)
	}
}

func TestASkippedBatchIsCountedAndGetsADeadLetter(t *testing.T) {
	r := &reader{w: idleWorker(enforcing(), nil), log: &logTopic{Source: Source{Topic: "logs"}}, partition: 2, openedAt: -1}
	next, letters := r.parse(&broker.Fetched{Next: 10, End: 10, Skipped: []broker.Skipped{{First: 7, Last: 9, Cause: errors.New("damaged")}}})
	if want := []deadLetter{{1, "logs", 2, 7, 9, 3, "damaged"}}; !slices.Equal(letters, want) || next.resume != 10 {
		t.Errorf("got the letters %v and offset %d, want %v and 10", letters, next.resume, want)
	}
	if skipped, unreadable := r.log.tally.counts.Skipped, r.w.unreadable.Load(); skipped != 3 || unreadable != 3 {
		t.Errorf("counted %d skipped lines and %d unreadable records, want 3 of each", skipped, unreadable)
	}
}
