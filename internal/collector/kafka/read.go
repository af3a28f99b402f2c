package kafka

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/collector"
)

const (
	maxRequests  = 8
	mergedEvents = 1024
)

// Range holds the events from Since up to but not including Until, by their own time. A zero end is open.
type Range struct{ Since, Until time.Time }

// reading is one call of Read.
type reading struct {
	span Range
	// out counts records where a file's batch counts bytes.
	out     collector.Batch
	summary collector.FileSummary
	// outside counts the events that are not in the range, which are dated from earliest to latest.
	outside          int64
	earliest, latest time.Time
	expired          int64
	// unreadable counts the records of batches that were skipped.
	unreadable        int64
	firstUnreadable   error
	partitions, queue partitionHeap
}

// Read passes the events of a range to each, merged by time over all partitions. It reads what is committed when it
// is called, joins no group and commits nothing. A batch's Lines are offsets, and its progress is measured in records.
// Errors and the Summary are as for collector.ReadFiles.
func (t *Topic) Read(ctx context.Context, span Range, input collector.Options, each func(*collector.Batch) error) (collector.Summary, error) {
	r := &reading{span: span, summary: collector.FileSummary{Name: "topic " + t.topic.Name()}}
	var fetching sync.WaitGroup
	ctx, stop := context.WithCancel(ctx)
	defer fetching.Wait()
	defer stop()

	if err := r.start(ctx, t, input, &fetching); err != nil {
		return collector.Summary{}, err
	}
	err := r.merge(ctx, each)
	summary, unparsed := r.summarise()
	if err != nil {
		// What is said of a topic that was read to its end would mislead.
		summary.Warnings = nil
	}
	return summary, cmp.Or(err, unparsed)
}

func (r *reading) start(ctx context.Context, t *Topic, input collector.Options, fetching *sync.WaitGroup) error {
	count, err := t.topic.Partitions(ctx)
	if err != nil {
		return err
	}
	from, end := make([]int64, count), make([]int64, count)
	lookups, looking := errgroup.WithContext(ctx)
	lookups.SetLimit(maxRequests)
	for id := range count {
		lookups.Go(func() (err error) {
			from[id], end[id], err = t.offsets(looking, id, r.span.Since)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	slots := make(chan struct{}, maxRequests)
	for id := range count {
		parser, err := NewParser(input)
		if err != nil {
			return err
		}
		own, stop := context.WithCancel(ctx)
		p := &partition{id: id, parser: parser, answers: make(chan broker.Fetched), stop: stop}
		fetching.Go(func() { p.prefetch(own, t, from[id], end[id], slots) })
		r.partitions = append(r.partitions, p)
		r.out.BytesTotal += max(end[id]-from[id], 0)
	}
	return nil
}

func (r *reading) merge(ctx context.Context, each func(*collector.Batch) error) error {
	deliver := func() error {
		r.summary.Events += int64(len(r.out.Events))
		err := each(&r.out)
		r.out.Events, r.out.Lines = r.out.Events[:0], r.out.Lines[:0]
		return cmp.Or(err, ctx.Err())
	}
	for _, p := range r.partitions {
		if more, err := r.advance(p); err != nil {
			return err
		} else if more {
			heap.Push(&r.queue, p)
		}
	}
	for len(r.queue) > 0 {
		p := r.queue[0]
		r.out.Events, r.out.Lines = append(r.out.Events, p.events[p.next]), append(r.out.Lines, p.origins[p.next].offset)
		p.next++
		switch more, err := r.advance(p); {
		case err != nil:
			return cmp.Or(deliver(), err)
		case more:
			heap.Fix(&r.queue, 0)
		default:
			heap.Pop(&r.queue)
		}
		if len(r.out.Events) == mergedEvents {
			if err := deliver(); err != nil {
				return err
			}
		}
	}
	return deliver()
}

func (r *reading) skip(partition int, offset int64, line string, cause error) {
	r.summary.Skip(collector.BadLine{Place: fmt.Sprintf("partition %d, offset %d", partition, offset)}, line, cause)
}

func (r *reading) leaveOut(at time.Time) {
	if r.outside++; r.outside == 1 || at.Before(r.earliest) {
		r.earliest = at
	}
	if at.After(r.latest) {
		r.latest = at
	}
}

func (r *reading) summarise() (summary collector.Summary, err error) {
	name := r.summary.Name
	warn := func(text string, args ...any) {
		summary.Warnings = append(summary.Warnings, name+": "+fmt.Sprintf(text, args...))
	}
	var forwarded, unfinished int64
	for _, p := range r.partitions {
		r.summary.Formats = append(r.summary.Formats, p.parser.lines.Seen()...)
		forwarded += p.parser.lines.Forwarding.Suspicious(p.parsed)
		if p.parser.Unfinished() {
			unfinished++
		}
	}
	slices.Sort(r.summary.Formats)
	r.summary.Formats, r.summary.Lines = slices.Compact(r.summary.Formats), r.out.LinesRead
	summary.Files = []collector.FileSummary{r.summary}

	if forwarded > 0 {
		warn("%s", collector.ForwardedWarning(forwarded, r.summary.Events+r.outside))
	}
	if r.expired > 0 {
		warn("%d records were deleted before they could be read", r.expired)
	}
	if r.unreadable > 0 {
		warn("%d records were skipped, the first at %v", r.unreadable, r.firstUnreadable)
	}
	if unfinished > 0 {
		warn("%d of its partitions end in the middle of a fragmented line; have the shipper join fragments", unfinished)
	}
	switch {
	case r.summary.Events > 0:
	case r.outside > 0:
		warn("no request is in the range; the %d that were read are dated %s to %s",
			r.outside, r.earliest.UTC().Format(time.RFC3339), r.latest.UTC().Format(time.RFC3339))
	case len(r.summary.BadLines) > 0:
		bad := r.summary.BadLines[0]
		err = fmt.Errorf("%s: %w (%d read); tried %s; %s: %s; its shape is: %s",
			name, collector.ErrNothingParsed, r.summary.Lines, r.partitions[0].parser.lines.Tried(), bad.Place, bad.Cause, bad.Sample)
	case r.span.Since.IsZero():
		warn("it holds no log lines")
	default:
		warn("it got no log lines since %s", r.span.Since.UTC().Format(time.RFC3339))
	}
	return summary, err
}

// partitionHeap has the partition that is due first on top. Many logs have whole seconds, and within one the records'
// own times are the best guide.
type partitionHeap []*partition

func (h partitionHeap) Len() int      { return len(h) }
func (h partitionHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h partitionHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return cmp.Or(a.due.Compare(b.due), a.origins[a.next].stamp.Compare(b.origins[b.next].stamp), cmp.Compare(a.id, b.id)) < 0
}

func (h *partitionHeap) Push(p any) { *h = append(*h, p.(*partition)) }

func (h *partitionHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
