package fleet

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
)

const rigShares, rigPartitions = 4, 6

// rig runs a fleet's roles in a seeded order, with slices for its topics. The tests on real Kafka are in fleettest.
type rig struct {
	t      testing.TB
	dice   *rand.Rand
	wall   time.Time
	clerk  *recorder
	logs   [rigPartitions][]broker.Record
	pumps  []*pump
	shares [rigShares]*share
	judge  *judge
	// events and findings are the topics, and the offsets are those of their readers.
	events        [rigShares][][]byte
	findings      [][]byte
	eventOffsets  [rigShares]int
	findingOffset int
	// fetchRecords gives the size of the next fetch from a log.
	fetchRecords func() int
}

// pump is a collector, with readers that the rig drives.
type pump struct {
	*collect
	readers []*reader
	offsets []int
}

type recorder struct {
	entries []actions.Entry
	// requests sums the roll-ups.
	requests int
}

func (*recorder) Recall(context.Context) (store.State, error) { return store.State{}, nil }
func (*recorder) Resume(context.Context, store.State)         {}
func (*recorder) Mend(*pipeline.Court)                        {}
func (*recorder) Barrier() func(context.Context) error        { return nil }

func (r *recorder) Record(_ context.Context, outcome actions.Outcome) {
	r.entries = append(r.entries, outcome.Entries...)
	for _, page := range outcome.Pages {
		for _, row := range page.Traffic {
			r.requests += int(row.Counts.Requests)
		}
	}
}

func (*recorder) Answer(context.Context, *pipeline.FleetCourt, []byte, time.Time) func(context.Context) []byte {
	return nil
}

func enforcing() *config.Config {
	settings := config.Default()
	settings.Enforce = "ban"
	return &settings
}

func idleWorker(settings *config.Config, clerk Clerk) *Worker {
	w := newWorker(Options{Settings: settings, Clerk: clerk, Log: slog.New(slog.DiscardHandler), Core: pipeline.Options{Rollups: true}})
	w.divide(rigShares)
	return w
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRig spreads the hits over the log partitions, in runs of the given length.
func newRig(t testing.TB, seed uint64, collectors int, hits []sim.Hit, run int) *rig {
	r := &rig{t: t, dice: rand.New(rand.NewPCG(seed, 0)), wall: time.Now(), clerk: &recorder{}}
	r.fetchRecords = func() int { return 1 + r.dice.IntN(500) }
	partition := 0
	for i := range hits {
		if i%run == 0 {
			partition = r.dice.IntN(rigPartitions)
		}
		log := &r.logs[partition]
		*log = append(*log, broker.Record{Offset: int64(len(*log)), Stamp: time.UnixMilli(int64(i)), Value: string(hits[i].AppendJSON(nil))})
	}
	w := idleWorker(enforcing(), r.clerk)
	for i := range r.shares {
		r.shares[i] = &share{w: w, index: i}
		ok(t, r.shares[i].begin(t.Context(), false, false))
	}
	r.judge = &judge{w: w}
	ok(t, r.judge.begin(t.Context(), false, false))
	r.pumps = make([]*pump, collectors)
	for i := range r.pumps {
		r.startPump(i, nil)
	}
	return r
}

// startPump makes a collector anew, at the given offsets of its partitions.
func (r *rig) startPump(index int, offsets []int) {
	w := idleWorker(enforcing(), nil)
	p := &pump{collect: w.collect}
	for partition := index; partition < rigPartitions; partition += len(r.pumps) {
		parser, err := kafka.NewParser(collector.Options{TrustIdentity: true})
		ok(r.t, err)
		log := &logTopic{Source: Source{Topic: "logs"}}
		p.readers, p.queues = append(p.readers, &reader{w: w, log: log, partition: partition, parser: parser, openedAt: -1}), append(p.queues, newQueue(log, partition))
	}
	if p.offsets = offsets; offsets == nil {
		p.offsets = make([]int, len(p.queues))
	}
	r.pumps[index] = p
}

// turn lets one part of the fleet work, and reports whether the logs have lines that are not yet sent.
func (r *rig) turn() bool {
	r.wall = r.wall.Add(time.Millisecond)
	switch pick := r.dice.IntN(len(r.pumps) + rigShares + 1); {
	case pick < len(r.pumps):
		r.round(r.pumps[pick])
	case pick < len(r.pumps)+rigShares:
		r.runShare(pick - len(r.pumps))
	default:
		r.runJudge()
	}
	return r.waiting()
}

func (r *rig) waiting() (waiting bool) {
	for _, p := range r.pumps {
		for i, q := range p.queues {
			waiting = waiting || q.head() != 0 || len(q.chunks) > 0 || p.offsets[i] < len(r.logs[q.partition])
		}
	}
	return waiting
}

// finish runs until the logs are sent, and on for as long as it takes to close the last ticks.
func (r *rig) finish() {
	for r.turn() {
	}
	for range 6000 {
		r.turn()
	}
	r.judge.pass(time.Now().Add(time.Hour))
	r.judge.court.CloseTicks()
	r.judge.settle(int64(r.findingOffset))
}

func (r *rig) round(p *pump) {
	for i, q := range p.queues {
		if log, from := r.logs[q.partition], p.offsets[i]; len(q.chunks) == 0 && (from < len(log) || !q.known) {
			p.offsets[i] = min(from+r.fetchRecords(), len(log))
			next, _ := p.readers[i].parse(&broker.Fetched{Records: log[from:p.offsets[i]], Next: int64(p.offsets[i]), End: int64(len(log))})
			q.chunks <- next
		}
	}
	p.fill(p.queues, r.wall)
	for share, record := range p.seal(p.queues, r.wall) {
		if record != nil {
			r.events[share] = append(r.events[share], record)
		}
	}
	word, _ := p.standing(p.queues, r.wall)
	r.tell(p.w, pulse{Worker: p.w.name, Collector: &word})
}

func (r *rig) tell(from *Worker, word pulse) {
	record := broker.Record{Value: string(from.framer.sealMessage(kindPulse, &word))}
	for _, p := range r.pumps {
		p.w.control.hear(record)
	}
}

func feed(t testing.TB, w *Worker, m machine, offset int, record []byte) {
	t.Helper()
	k, payload, err := w.framer.open(string(record))
	ok(t, err)
	_, err = m.step(int64(offset), k, payload)
	ok(t, err)
}

func (r *rig) runShare(index int) {
	s := r.shares[index]
	for offset := &r.eventOffsets[index]; *offset < len(r.events[index]); *offset++ {
		feed(r.t, s.w, s, *offset, r.events[index][*offset])
	}
	r.findings, s.reports = append(r.findings, s.reports...), nil
}

func (r *rig) runJudge() {
	j := r.judge
	for ; r.findingOffset < len(r.findings); r.findingOffset++ {
		feed(r.t, j.w, j, r.findingOffset, r.findings[r.findingOffset])
	}
	for share, messages := range j.advice {
		r.events[share], j.advice[share] = append(r.events[share], messages...), nil
	}
	r.tell(j.w, pulse{Worker: "judge", Judge: &judgePulse{Slowest: j.court.Slowest(), Furthest: j.court.Furthest(), AsOf: r.wall}})
}

func (r *rig) counted() (events uint64) {
	for _, s := range r.shares {
		events += s.core.Stats().Events
	}
	return events
}
