package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

const readAhead = 8

// share is the shard role for one partition of the events topic.
type share struct {
	w      *Worker
	task   *task
	index  int
	core   *pipeline.Share
	policy *localPolicy
	shareLedger

	batch batchReader
	ahead [readAhead]batchEvent
	// part and payload are memory for making a message of reports.
	part, payload    []byte
	reports, answers [][]byte
	// asOf is when the latest batch was sent.
	asOf        time.Time
	publishedAt time.Time
}

// shareLedger is what a share keeps beside its core. Fields are exported for gob.
type shareLedger struct {
	Life int64
	// Counted holds, by log partition, the last event that has counted. A collector may send any of them again.
	Counted map[string]countedUpTo
	Advice  stamp
	// HistoryUntil is the second at which history ends, and ReopenedFor the latest such end that the clock has passed.
	HistoryUntil, ReopenedFor int64
	// Reported and ReportedAt are the clock and the batch's time at the latest report.
	Reported   pipeline.Moment
	ReportedAt time.Time
}

type countedUpTo struct {
	Began    int64
	Position position
}

var errOtherFleet = errors.New("the hash key, the sites or the number of partitions have changed")

func (s *share) newCore() {
	s.policy = s.w.policy.Load()
	options := s.w.options.Core
	options.Crawlers = s.policy.crawlers
	s.core, s.shareLedger = pipeline.NewShare(s.policy.settings, options), shareLedger{Counted: map[string]countedUpTo{}}
}

func (s *share) load(snapshot io.Reader, foreign bool) error {
	if foreign {
		return errOtherFleet
	}
	s.newCore()
	from := bufio.NewReader(snapshot) // Given any other reader, each gob decoder would read ahead.
	if err := loosegob.NewDecoder(from).Decode(&s.shareLedger); err != nil {
		return err
	}
	return s.core.Load(from)
}

func (s *share) begin(_ context.Context, loaded, resumed bool) error {
	if !loaded {
		s.newCore()
	}
	if !resumed {
		s.Life = time.Now().UnixMilli()
	}
	return nil
}

func (s *share) save(to io.Writer) error {
	if err := loosegob.NewEncoder(to).Encode(&s.shareLedger); err != nil {
		return err
	}
	return s.core.Save(to)
}

func (s *share) barrier() func(context.Context) error {
	return func(context.Context) error { return nil }
}

func (s *share) step(offset int64, k kind, payload []byte) (busy bool, err error) {
	if policy := s.w.policy.Load(); policy != s.policy {
		s.policy = policy
		s.core.Configure(policy.settings, policy.crawlers)
	}
	switch k {
	case kindBatch:
		busy, err = s.count(payload)
		s.report(offset)
	case kindAdvice:
		busy, err = true, s.follow(payload)
	case kindQuestion:
		err = s.answer(payload)
	}
	return busy, err
}

func (s *share) count(payload []byte) (busy bool, err error) {
	batch := &s.batch
	if err := batch.begin(payload); err != nil {
		return false, err
	}
	s.asOf, s.HistoryUntil = batch.head.Sent, max(s.HistoryUntil, batch.head.HistoryUntil)
	counted := make([]countedUpTo, len(batch.head.Sources))
	for i, source := range batch.head.Sources {
		var known bool
		if counted[i], known = s.Counted[source.Name]; !known || source.Began > counted[i].Began {
			counted[i] = countedUpTo{source.Began, -1}
		}
	}
	for at := range s.events() {
		s.advance(at.moment)
		// Only an offset that a person has set has no time of beginning.
		began := batch.head.Sources[at.source].Began
		if at.position <= counted[at.source].Position || began != 0 && began < counted[at.source].Began {
			s.w.repeats.Add(1)
			continue
		}
		counted[at.source].Position, busy = at.position, true
		if gate := &at.event.Gate; *gate != "" && !gate.Known() {
			*gate = ""
		}
		if problem := s.core.Count(&at.event, at.site, at.parts, at.weight); problem != nil {
			err = problem
		}
	}
	for i, source := range batch.head.Sources {
		s.Counted[source.Name] = counted[i]
	}
	s.advance(batch.moment)
	return busy, errors.Join(err, batch.err)
}

// events gives those of the batch. It reads a few ahead, so that their senders' windows are on their way from memory.
func (s *share) events() iter.Seq[*batchEvent] {
	return func(yield func(*batchEvent) bool) {
		var senders [readAhead]measure.Key
		for read, given := 0, 0; ; given++ {
			for ; read < given+readAhead && s.batch.next(&s.ahead[read%readAhead]); read++ {
				next := &s.ahead[read%readAhead]
				senders[read%readAhead] = s.core.Expect(&next.event, next.site)
			}
			if soon := given + readAhead/2; soon < read {
				s.core.ExpectSoon(senders[soon%readAhead])
			}
			if given == read || !yield(&s.ahead[given%readAhead]) {
				return
			}
		}
	}
}

func (s *share) advance(to pipeline.Moment) {
	s.core.Advance(to)
	if s.ReopenedFor < s.HistoryUntil && to.Second() >= s.HistoryUntil {
		// Abuse that was only observed is reported again with its next request.
		s.ReopenedFor = s.HistoryUntil
		s.core.Reopen()
	}
}

// report tells the judge what a batch has led to, or at least that time has passed.
func (s *share) report(offset int64) {
	reports := s.core.Take()
	if len(reports) == 0 && s.core.Now == s.Reported && s.asOf.Sub(s.ReportedAt).Abs() < beatEvery*3/4 {
		return
	}
	s.Reported, s.ReportedAt = s.core.Now, s.asOf
	head := reportHead{Stamp: stamp{s.Life, offset, 0}, Share: s.index, Sent: time.Now(), AsOf: s.asOf, Advised: s.core.Advised, HistoryUntil: s.HistoryUntil}
	for ; head.Stamp.Part == 0 || len(reports) > 0; head.Stamp.Part++ {
		for s.part = s.part[:0]; len(reports) > 0 && (len(s.part) == 0 || len(s.part)+len(reports[0].Lists) < partBytes); reports = reports[1:] {
			s.part = appendReport(s.part, &reports[0])
		}
		if len(reports) == 0 {
			head.Reached = s.core.Now
		}
		s.payload = append(appendSized(s.payload[:0], encode(&head)), s.part...)
		s.reports = append(s.reports, s.w.framer.seal(kindReports, s.payload))
	}
}

func (s *share) follow(payload []byte) (err error) {
	var message adviceMessage[pipeline.Advice]
	if err := decoding.Unmarshal(payload, &message); err != nil || !s.Advice.advance(message.Stamp) {
		return err
	}
	for i := range message.Advice {
		err = errors.Join(err, s.core.Follow(&message.Advice[i]))
	}
	return err
}

// answer describes the activity of the subject that a question names, or else the audience of some traits.
func (s *share) answer(payload []byte) error {
	var q question
	if err := decoding.Unmarshal(payload, &q); err != nil || time.Since(q.Sent) > staleQuestion {
		return err
	}
	var found any
	if q.Audience != nil {
		found = s.core.Audience(q.Audience)
	} else {
		var subject schemas.Subject
		if err := decoding.Unmarshal(q.Body, &subject); err != nil {
			return err
		}
		found = s.core.Activity(subject)
	}
	body, err := json.Marshal(found)
	s.answers = append(s.answers, s.w.answerParts(q.ID, body)...)
	return err
}

func (s *share) flush(ctx context.Context, behind bool) error {
	if err := send(ctx, s.w.topics.findings, 0, s.reports); err != nil {
		return err
	}
	s.reports = nil
	if err := send(ctx, s.w.topics.control, 0, s.answers); err != nil {
		return err
	}
	s.answers = nil
	if now := time.Now(); !behind || now.Sub(s.publishedAt) >= lookEvery {
		s.publishedAt = now
		s.task.stats.Store(new(s.core.Stats()))
	}
	return nil
}
