package fleet

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

const (
	// rememberedOrders is how many orders are recognised when they arrive twice.
	rememberedOrders = 1024
	// policyEvery is the least time between two attempts to bring in this worker's settings.
	policyEvery = 2 * time.Second
)

var errNoSuchShare = errors.New("the report is of a share that this fleet does not have")

// Clerk keeps what the judge decides. Its methods are called only while this worker has that role, one at a time.
type Clerk interface {
	// Recall gives all that the store holds, for a judge that has no checkpoint to go on from.
	Recall(ctx context.Context) (store.State, error)
	// Resume is given what a new judge holds. A store can put back only what it knows of, should its server come back empty.
	Resume(ctx context.Context, state store.State)
	// Record takes an outcome. After a failover it may be one that has been recorded before.
	Record(ctx context.Context, outcome actions.Outcome)
	// Mend is called whenever the judge has read all there is, and may bring the store in line with the court.
	Mend(court *pipeline.Court)
	// Barrier gives a function that returns nil once the outcomes so far are safe.
	Barrier() func(context.Context) error
	// Answer deals with what was passed to [Worker.Ask], and records the court's outcome if that changes anything.
	// The function that it gives is called on another goroutine, if anyone still waits for the answer.
	Answer(ctx context.Context, court *pipeline.FleetCourt, question []byte, at time.Time) func(context.Context) []byte
}

// judge is the role that holds the fleet's court, over the one partition of the findings topic.
type judge struct {
	w     *Worker
	ctx   context.Context
	court *pipeline.FleetCourt
	judgeLedger

	// advice holds the messages that wait, by share.
	advice     [][][]byte
	proposedAt time.Time
	describeAt time.Time
}

// judgeLedger is what the judge keeps beside its court. Fields are exported for gob.
type judgeLedger struct {
	Life int64
	// Policy is the encoded settings that the court judges by. They come through the partition as well,
	// so a worker with other settings still repeats the decisions that were made under these.
	Policy []byte
	Shares []heardShare
	Orders []string
	Memo   []byte
	// Wall is the latest time in any message. It stands in for the wall clock, which would differ in a repeat.
	Wall time.Time
}

type heardShare struct {
	Stamp stamp
	AsOf  time.Time
}

func (j *judge) newCourt(p *policy) {
	local, options := j.w.policy.Load(), j.w.options.Core
	options.Own, options.Crawlers = p.Own, local.crawlers
	j.court = pipeline.NewFleetCourt(p.over(local.settings), options, j.w.shares)
}

func (j *judge) load(snapshot io.Reader, foreign bool) error {
	from := bufio.NewReader(snapshot) // Given any other reader, each gob decoder would read ahead.
	var p policy
	if err := loosegob.NewDecoder(from).Decode(&j.judgeLedger); err != nil {
		return err
	}
	if err := decoding.Unmarshal(j.Policy, &p); err != nil {
		return err
	}
	j.newCourt(&p)
	note, err := j.court.Load(from)
	if note != "" && foreign {
		j.w.log.Warn("part of the judge's checkpoint does not apply", "cause", note)
	}
	return err
}

func (j *judge) begin(ctx context.Context, loaded, resumed bool) error {
	j.ctx, j.advice = ctx, make([][][]byte, j.w.shares)
	clerk := j.w.options.Clerk
	if !loaded {
		own := &j.w.policy.Load().policy
		j.judgeLedger = judgeLedger{Policy: encode(own)}
		j.newCourt(own)
	}
	if !resumed {
		state, err := clerk.Recall(ctx)
		if err != nil {
			return err
		}
		j.Life, j.Wall, j.Shares = time.Now().UnixMilli(), time.Now(), make([]heardShare, j.w.shares)
		state.Decisions = slices.DeleteFunc(state.Decisions, func(d schemas.Decision) bool { _, held := j.court.Decision(d.ID); return held })
		j.court.SetWall(j.Wall)
		j.court.Restore(state)
		j.court.BriefAll()
	}
	clerk.Resume(ctx, j.court.State())
	if !resumed {
		j.settle(-1)
	}
	return nil
}

func (j *judge) save(to io.Writer) error {
	if err := loosegob.NewEncoder(to).Encode(&j.judgeLedger); err != nil {
		return err
	}
	return j.court.Save(to)
}

func (j *judge) barrier() func(context.Context) error { return j.w.options.Clerk.Barrier() }

func (j *judge) step(offset int64, k kind, payload []byte) (busy bool, err error) {
	switch k {
	case kindReports:
		busy, err = j.hear(payload)
	case kindPolicy:
		busy, err = true, j.adopt(payload)
	case kindMemo:
		busy, j.Memo = true, payload
	case kindQuestion:
		busy, err = j.answer(payload)
	}
	j.settle(offset)
	return busy, err
}

func (j *judge) pass(to time.Time) {
	if to.After(j.Wall) {
		j.Wall = to
	}
	j.court.SetWall(j.Wall)
}

func (j *judge) hear(payload []byte) (busy bool, err error) {
	var message reportHead
	rest := cursor{data: payload}
	if err := decoding.Unmarshal(rest.sized(), &message); err != nil {
		return false, err
	}
	if uint(message.Share) >= uint(len(j.Shares)) {
		return false, errNoSuchShare
	}
	heard := &j.Shares[message.Share]
	if !heard.Stamp.advance(message.Stamp) {
		return false, nil
	}
	heard.AsOf = message.AsOf
	if j.Wall.Sub(message.Sent) > pipeline.WallTolerance {
		// Some worker's clock was ahead.
		j.Wall = message.Sent
	}
	j.pass(message.Sent)
	if message.HistoryUntil != 0 {
		j.court.ObserveUntil(time.Unix(message.HistoryUntil, 0))
	}
	j.court.Reach(message.Share, message.Reached, message.Advised)
	for busy = rest.more(); rest.more(); {
		report, problem := readReport(&rest)
		if problem == nil {
			problem = j.court.Hear(message.Share, &report)
		}
		err = errors.Join(err, problem)
	}
	j.court.CloseTicks()
	return busy, err
}

func (j *judge) adopt(payload []byte) error {
	var p policy
	if err := decoding.Unmarshal(payload, &p); err != nil {
		return err
	}
	local := j.w.policy.Load()
	j.Policy, j.describeAt = payload, time.Time{}
	j.pass(p.Loaded)
	j.court.Configure(p.over(local.settings), p.Own, local.crawlers)
	return nil
}

func (j *judge) answer(payload []byte) (busy bool, err error) {
	var q question
	if err := decoding.Unmarshal(payload, &q); err != nil {
		return false, err
	}
	if q.Memo {
		j.recite(&q)
		return false, nil
	}
	awaited := time.Since(q.Sent) <= staleQuestion
	if !q.Order && !awaited || slices.Contains(j.Orders, q.ID) {
		return false, nil
	}
	if q.Order {
		j.Orders, j.describeAt = append(j.Orders[max(0, len(j.Orders)-rememberedOrders+1):], q.ID), time.Time{}
		j.pass(q.Sent)
	}
	if reply := j.w.options.Clerk.Answer(j.ctx, j.court, q.Body, q.Sent); awaited {
		go func(ctx context.Context) {
			// Whoever asked says so if no answer comes.
			_ = send(ctx, j.w.topics.control, 0, j.w.answerParts(q.ID, reply(ctx)))
		}(j.ctx)
	}
	return q.Order, nil
}

// settle records what a record has led to, and makes messages of the advice.
func (j *judge) settle(offset int64) {
	if j.court.Pending() {
		j.w.options.Clerk.Record(j.ctx, j.court.Take())
	}
	for share := range j.advice {
		advice := j.court.TakeAdvice(share)
		if len(advice) == 0 {
			continue
		}
		for i, part := range inParts(advice) {
			message := adviceMessage[cbor.RawMessage]{stamp{j.Life, offset, i}, part}
			j.advice[share] = append(j.advice[share], j.w.framer.sealMessage(kindAdvice, &message))
		}
	}
}

func (j *judge) flush(ctx context.Context, behind bool) error {
	var writes errgroup.Group
	for share, messages := range j.advice {
		if len(messages) > 0 {
			writes.Go(func() error { return send(ctx, j.w.topics.events, share, messages) })
		}
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	clear(j.advice)
	if !behind {
		j.w.options.Clerk.Mend(j.court.Court)
	}
	j.announce(time.Now())
	if time.Since(j.proposedAt) < policyEvery {
		return nil
	}
	return j.propose(ctx)
}

// propose writes this worker's settings to the partition, unless the court has them.
func (j *judge) propose(ctx context.Context) error {
	own := j.w.policy.Load()
	if slices.Equal(own.encoded, j.Policy) {
		return nil
	}
	j.proposedAt = time.Now()
	return send(ctx, j.w.topics.findings, 0, [][]byte{j.w.framer.seal(kindPolicy, own.encoded)})
}

func (j *judge) announce(now time.Time) {
	word := &judgePulse{
		Slowest: j.court.Slowest(), Furthest: j.court.Furthest(),
		AsOf: slices.MinFunc(j.Shares, func(a, b heardShare) int { return a.AsOf.Compare(b.AsOf) }).AsOf,
	}
	if !now.Before(j.describeAt) {
		word.Court = j.describe(now)
		j.describeAt = now.Add(max(pulseEvery, restPerCost*time.Since(now)))
	}
	j.w.control.announceJudge(word)
}

func (j *judge) describe(now time.Time) *CourtStatus {
	var stats pipeline.Stats
	j.court.Describe(&stats)
	settings := j.court.Settings()
	status := &CourtStatus{Worker: j.w.name, Sites: stats.Sites, Warnings: stats.Warnings, Refusals: stats.Refusals}
	for _, site := range stats.Sites {
		status.Ceilings = append(status.Ceilings, settings.Ceiling(site.Name))
	}
	status.InForce, status.TrainingFailures = j.court.CountInForce(now), stats.TrainingFailures
	status.Rollout = j.court.Rollout()
	return status
}
