package reputation

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/redisvalues"
)

var (
	start    = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)
	settings = &Settings{Threshold: 60, Probation: 5 * time.Minute}
	errAway  = errors.New("away")
)

// fleet is a store and a clock.
type fleet struct {
	t      *testing.T
	now    time.Time
	values map[string]redisvalues.Write
	away   bool
}

func newFleet(t *testing.T) *fleet {
	return &fleet{t: t, now: start, values: map[string]redisvalues.Write{}}
}

func (f *fleet) Get(_ context.Context, keys []string) (texts []string, _ error) {
	if f.away {
		return nil, errAway
	}
	for _, key := range keys {
		texts = append(texts, f.values[key].Value)
	}
	return texts, nil
}

func (f *fleet) Put(_ context.Context, writes []redisvalues.Write) error {
	for _, w := range writes {
		f.values[w.Key] = w
	}
	return nil
}

func (f *fleet) visit(device uint64) Visit { return Visit{Device: device, Address: 1 << 40, At: f.now} }

func (f *fleet) sync(b *Book) {
	if err := b.Sync(f.t.Context(), settings, f, 99, f.now); (err != nil) != f.away {
		f.t.Fatal(err)
	}
}

// minutes has device 1 do the same at each of the gates, in each of so many minutes.
func (f *fleet) minutes(count int, deed Deed, books ...*Book) {
	for range count {
		f.now = f.now.Add(time.Minute)
		for _, b := range books {
			b.Look(f.visit(1))
			b.Note(settings, f.visit(1), deed)
			f.sync(b)
		}
	}
}

func (f *fleet) expect(why string, want int) {
	f.t.Helper()
	fresh := New(f.now, true)
	fresh.Look(f.visit(1))
	if f.sync(fresh); fresh.Look(f.visit(1)).Score != want || !fresh.Since().Equal(start) {
		f.t.Fatalf("%s: a new gate finds %+v since %v, want a score of %d", why, fresh.Look(f.visit(1)), fresh.Since(), want)
	}
}

func TestADeedCountsOnceHoweverManyGatesSeeIt(t *testing.T) {
	f, a, b := newFleet(t), New(start, true), New(start, true)
	f.minutes(3, Behaved, a, b)
	if f.expect("three minutes", 36); f.values[keyOf(1)].Keep != ShortMemory {
		t.Errorf("it is kept as %+v", f.values[keyOf(1)])
	}
	f.minutes(1, Passed, a, b)
	if f.expect("a challenge", 70); f.values[keyOf(1)].Keep != Memory {
		t.Errorf("it is kept as %+v", f.values[keyOf(1)])
	}
	f.minutes(2, Refused, a, b)
	f.minutes(1, Behaved, b)
	f.minutes(1, Passed, a)
	f.expect("two minutes of refusals, and too soon for good deeds", 50)
}

func TestScoresOutlastAnOutageAndAFlush(t *testing.T) {
	f, b := newFleet(t), New(start, true)
	f.minutes(1, Behaved, b)
	f.away = true
	f.minutes(3, Behaved, b)
	f.away = false
	f.minutes(1, Behaved, b)
	f.expect("an outage", 60)
	clear(f.values)
	f.minutes(1, Behaved, b)
	f.expect("a flush", 70)
	f.values[keyOf(1)] = redisvalues.Write{Value: "NaN 1 1 1 1"}
	f.minutes(1, Behaved, b)
	f.expect("a damaged record", 70)
	f.values[keyOf(1)] = Blank(1)
	f.minutes(1, Behaved, b)
	f.expect("forgotten", 0)
}

func TestAnAddressThatBringsStrangersLosesTheBenefitOfTheDoubt(t *testing.T) {
	f, b := newFleet(t), New(start, true)
	if !b.Look(f.visit(1)).Pending {
		t.Error("the first device is not pending")
	}
	if f.sync(b); b.Look(f.visit(1)).Pending || b.Look(f.visit(2)).Pending || len(f.values) != 1 {
		t.Errorf("a stranger is pending, or is in %v", f.values)
	}
	if !b.Look(Visit{Device: 3, Address: 2 << 40, At: f.now}).Pending {
		t.Error("another address's device is not pending")
	}
}

func TestAFloodOfIdsDisplacesNoScore(t *testing.T) {
	b, random := New(start, true), rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		b.Note(settings, Visit{Device: random.Uint64(), At: start}, Passed)
	}
	for range 2 * Capacity {
		b.Look(Visit{Device: random.Uint64(), At: start})
	}
	if scored, established := b.Count(settings, start); scored != 10_000 || established != scored {
		t.Errorf("%d have a score, and %d are established", scored, established)
	}
}
