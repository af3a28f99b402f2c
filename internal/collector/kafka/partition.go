package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/schemas"
)

const (
	// clockSlack allows for a producer whose clock is behind its gateway's.
	clockSlack = 15 * time.Minute
	// shippingSlack is how long after the end of a range its stragglers are looked for.
	shippingSlack = time.Hour

	// An event more than maxStep after the one before it is checked against the next lookahead events.
	maxStep   = time.Minute
	lookahead = 15
)

// partition is the merge's place in one partition. A goroutine fetches one answer ahead of it.
type partition struct {
	id      int
	answers chan broker.Fetched
	stop    context.CancelFunc
	// err is set before answers is closed.
	err error

	parser  *Parser
	records []broker.Record
	parsed  int64
	// beyond counts the events in a row that, like their records, are past the range.
	beyond int
	ended  bool

	// events have been parsed, and those from next on not yet merged. origins runs parallel.
	events  []schemas.Event
	origins []origin
	next    int
	due     time.Time
}

type origin struct {
	offset int64
	stamp  time.Time
}

// offsets finds what to read: from shortly before since to what is now the end.
func (t *Topic) offsets(ctx context.Context, partition int, since time.Time) (from, end int64, err error) {
	at := broker.First
	if early := since.Add(-clockSlack).UnixMilli(); early > 0 {
		at = early
	}
	if from, err = t.topic.OffsetAt(ctx, partition, at); err != nil || from < 0 {
		return 0, 0, err
	}
	end, err = t.topic.OffsetAt(ctx, partition, broker.End)
	return from, end, err
}

// prefetch takes a slot for each request, which bounds the connections.
func (p *partition) prefetch(ctx context.Context, t *Topic, from, end int64, slots chan struct{}) {
	defer close(p.answers)
	for from < end {
		slots <- struct{}{}
		got, err := t.topic.Fetch(ctx, p.id, from)
		<-slots
		if err != nil {
			p.err = fmt.Errorf("partition %d, offset %d: %w", p.id, from, err)
			return
		}
		got.Records = slices.DeleteFunc(got.Records, func(r broker.Record) bool { return r.Offset >= end })
		got.Expired = min(got.Expired, end-from)
		got.Skipped = slices.DeleteFunc(got.Skipped, func(s broker.Skipped) bool { return s.First >= end })
		select {
		case p.answers <- got:
			from = got.Next
		case <-ctx.Done():
			p.err = ctx.Err()
			return
		}
	}
}

// advance finds when the partition's next event is due, and reports whether there is one.
func (r *reading) advance(p *partition) (bool, error) {
	if err := r.fill(p, 1); err != nil || p.next == len(p.events) {
		return false, err
	}
	due := p.events[p.next].Time
	if due.Sub(p.due) > maxStep {
		if err := r.fill(p, lookahead); err != nil {
			return false, err
		}
		due = DueTime(p.events[p.next:], func(e *schemas.Event) time.Time { return e.Time })
	}
	p.due = due
	return true, nil
}

// fill reads on until the partition holds n events or ends.
func (r *reading) fill(p *partition, n int) error {
	if len(p.events)-p.next < n {
		p.events, p.origins, p.next = slices.Delete(p.events, 0, p.next), slices.Delete(p.origins, 0, p.next), 0
	}
	for len(p.events)-p.next < n && !p.ended {
		if len(p.records) > 0 {
			rec := p.records[0]
			p.records = p.records[1:]
			r.parse(p, rec)
			continue
		}
		got, ok := <-p.answers
		if p.ended = !ok; p.ended {
			return p.err
		}
		p.records = got.Records
		r.expired += got.Expired
		for _, batch := range got.Skipped {
			if r.unreadable == 0 {
				r.firstUnreadable = fmt.Errorf("partition %d, offset %d: %w", p.id, batch.First, batch.Cause)
			}
			r.unreadable += batch.Records()
		}
	}
	return nil
}

// parse adds a record's events that lie in the range.
func (r *reading) parse(p *partition, rec broker.Record) {
	r.out.BytesRead++
	kept := len(p.events)
	var lines int
	p.events, lines = p.parser.Parse(rec.Value, p.events, func(line string, cause error) { r.skip(p.id, rec.Offset, line, cause) })
	r.out.LinesRead += int64(lines)
	p.parsed += int64(len(p.events) - kept)
	for i := kept; i < len(p.events); i++ {
		at := p.events[i].Time
		past := !r.span.Until.IsZero() && !at.Before(r.span.Until)
		if p.beyond++; !past || rec.Stamp.Sub(r.span.Until) < shippingSlack {
			p.beyond = 0
		}
		if past || at.Before(r.span.Since) {
			r.leaveOut(at)
			continue
		}
		p.events[kept] = p.events[i]
		p.origins = append(p.origins, origin{rec.Offset, rec.Stamp})
		kept++
	}
	p.events = p.events[:kept]
	if p.beyond >= lookahead {
		p.ended, p.records = true, nil
		p.stop()
	}
}
