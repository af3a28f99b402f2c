package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/levee/levee/collector"
	"github.com/levee/levee/collector/internal/format"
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
	answers chan fetched
	stop    context.CancelFunc
	// err is set before answers is closed.
	err error

	parser *format.Parser
	// fields is the #Fields line that the parser saw last.
	fields  string
	records []record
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
	at := kafkago.FirstOffset
	if early := since.Add(-clockSlack).UnixMilli(); early > 0 {
		at = early
	}
	if from, err = t.offsetAt(ctx, partition, at); err != nil || from < 0 {
		return 0, 0, err
	}
	end, err = t.offsetAt(ctx, partition, kafkago.LastOffset)
	return from, end, err
}

// prefetch takes a slot for each request, which bounds the connections.
func (p *partition) prefetch(ctx context.Context, t *Topic, from, end int64, slots chan struct{}) {
	defer close(p.answers)
	for from < end {
		slots <- struct{}{}
		got, err := t.fetch(ctx, p.id, from, end)
		<-slots
		if err != nil {
			p.err = fmt.Errorf("partition %d, offset %d: %w", p.id, from, err)
			return
		}
		select {
		case p.answers <- got:
			from = got.next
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
		due = plausibleTime(p.events[p.next:])
	}
	p.due = due
	return true, nil
}

// plausibleTime is the first event's, unless most of those after it are earlier. Then its date is wrong, and must not
// hold up its partition until the others have ended.
func plausibleTime(events []schemas.Event) time.Time {
	times := make([]time.Time, min(len(events), lookahead))
	for i := range times {
		times[i] = events[i].Time
	}
	if slices.SortFunc(times, time.Time.Compare); events[0].Time.After(times[(len(times)-1)/2]) {
		return times[0]
	}
	return events[0].Time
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
		p.records = got.records
		r.expired += got.expired
	}
	return nil
}

// parse adds a record's events that lie in the range.
func (r *reading) parse(p *partition, rec record) {
	r.out.BytesRead++
	kept := len(p.events)
	for line := range linesOf(rec.value) {
		// A shipped W3C line has its header in front, which is no line of the log.
		switch {
		case !strings.HasPrefix(line, fieldsPrefix):
			r.out.LinesRead++
		case line == p.fields:
			continue
		default:
			p.fields = line
		}
		var err error
		if p.events, err = p.parser.Parse(line, p.events); err != nil {
			r.skip(p.id, rec.offset, line, err)
		}
	}
	p.parsed += int64(len(p.events) - kept)
	for i := kept; i < len(p.events); i++ {
		at := p.events[i].Time
		past := !r.span.Until.IsZero() && !at.Before(r.span.Until)
		if p.beyond++; !past || rec.stamp.Sub(r.span.Until) < shippingSlack {
			p.beyond = 0
		}
		if past || at.Before(r.span.Since) {
			r.leaveOut(at)
			continue
		}
		p.events[kept] = p.events[i]
		p.origins = append(p.origins, origin{rec.offset, rec.stamp})
		kept++
	}
	p.events = p.events[:kept]
	if p.beyond >= lookahead {
		p.ended, p.records = true, nil
		p.stop()
	}
}

// linesOf gives a record's lines. JSON that is spread over lines becomes one, and an array that is too long for a line,
// as APISIX's can be, becomes a line for each element.
func linesOf(value string) iter.Seq[string] {
	text := strings.TrimSpace(value)
	if text == "" || text[0] != '{' && text[0] != '[' || len(text) <= collector.MaxLineBytes && !strings.Contains(text, "\n") {
		return strings.Lines(value)
	}
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		return strings.Lines(value)
	}
	var elements []json.RawMessage
	if compact.Len() <= collector.MaxLineBytes || json.Unmarshal(compact.Bytes(), &elements) != nil {
		return strings.Lines(compact.String())
	}
	return func(yield func(string) bool) {
		for _, element := range elements {
			if !yield(string(element)) {
				return
			}
		}
	}
}
