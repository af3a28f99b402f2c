package collector

import (
	"cmp"
	"container/heap"
	"context"
	"slices"
	"time"

	"github.com/levee/levee/internal/collector/internal/lines"
	"github.com/levee/levee/schemas"
)

const (
	// A merged batch ends at mergedEvents, or once it draws on mergedBatches of the files'. Each of those pins a block,
	// even for a single event among other lines.
	mergedEvents, mergedBatches = 1024, 8
	// An event more than maxStep after the one before it is checked against the next lookahead events.
	maxStep   = time.Minute
	lookahead = 15
	// A file's start is sought in its first probeBytes.
	probeBytes     = 1 << 20
	probeBlockSize = 8 << 10
)

// merge delivers the files' events by time. A file is opened only when the merge reaches its start,
// so a rotated set of any size has one or two open at once.
func merge(ctx context.Context, files []*file, each func(*Batch) error) error {
	m := merger{}
	for _, f := range files {
		m.cursors = append(m.cursors, &cursor{file: f, key: f.startKey(ctx)})
	}
	// Where one rotated file ends in the second in which the next begins, the older goes first.
	slices.SortStableFunc(m.cursors, func(a, b *cursor) int { return cmp.Compare(a.key, b.key) })
	for i, c := range m.cursors {
		c.rank = i
	}

	for len(m.cursors) > 0 && ctx.Err() == nil {
		c := m.cursors[0]
		if c.parsed == nil {
			c.start(ctx)
			c.key = 0
		} else {
			m.out.Events, m.out.Lines = append(m.out.Events, c.events[c.next]), append(m.out.Lines, c.lines[c.next])
			c.next++
		}
		// What has arrived must not wait for a pipe.
		mayWait := !c.isRegular() && len(c.events)-c.next < lookahead && len(m.out.Events) > 0
		if len(m.out.Events) == mergedEvents || m.drawn >= mergedBatches || mayWait {
			if err := each(&m.out); err != nil {
				return err
			}
			m.out.Events, m.out.Lines, m.drawn = m.out.Events[:0], m.out.Lines[:0], 0
		}
		if m.advance(c) {
			heap.Fix(&m.cursors, 0)
		} else {
			heap.Pop(&m.cursors)
			c.events, c.lines, c.spare = nil, nil, nil
		}
	}
	return each(&m.out)
}

type merger struct {
	cursors cursorHeap
	out     Batch
	// drawn counts the files' batches with events that were taken since out was last delivered.
	drawn int
}

// cursor is the merge's place in one file.
type cursor struct {
	*file
	key  int64 // when the next event is due, in nanoseconds since 1970
	rank int

	events               []schemas.Event
	lines                []int64
	next                 int
	linesRead, bytesRead int64
}

// advance sets the key of the cursor's next event, and reports whether there is one.
func (m *merger) advance(c *cursor) bool {
	if m.fill(c, 1); c.next == len(c.events) {
		return false
	}
	key := c.events[c.next].Time.UnixNano()
	if key-c.key > int64(maxStep) {
		m.fill(c, lookahead)
		key = plausibleKey(c.events[c.next:])
	}
	c.key = key
	return true
}

// fill reads on until the cursor holds n events or its file ends.
func (m *merger) fill(c *cursor, n int) {
	for len(c.events)-c.next < n {
		batch, ok := <-c.parsed
		if !ok {
			return
		}
		c.events = append(c.events[:copy(c.events, c.events[c.next:])], batch.Events...)
		c.lines = append(c.lines[:copy(c.lines, c.lines[c.next:])], batch.Lines...)
		c.next = 0
		m.drawn += min(len(batch.Events), 1)
		m.out.LinesRead += batch.LinesRead - c.linesRead
		m.out.BytesRead += batch.BytesRead - c.bytesRead
		c.linesRead, c.bytesRead = batch.LinesRead, batch.BytesRead
		c.spare <- batch
	}
}

// plausibleKey is the time of the first event, unless most of those after it are earlier. Then its stamp
// is wrong, and it is due with the earliest of them.
func plausibleKey(events []schemas.Event) int64 {
	var buffer [lookahead]int64
	keys := buffer[:min(len(events), lookahead)]
	for i := range keys {
		keys[i] = events[i].Time.UnixNano()
	}
	first := keys[0]
	slices.Sort(keys)
	if first <= keys[(len(keys)-1)/2] {
		return first
	}
	return keys[0]
}

// startKey looks up when the file's first event is due. If it cannot, the file is opened at once.
func (f *file) startKey(ctx context.Context) int64 {
	parser, err := NewParser(f.opts)
	if err != nil || !f.isRegular() {
		return 0
	}
	var events []schemas.Event
	read := 0
	// The full reading meets the same errors, and reports them.
	_ = f.eachBlock(ctx, probeBlockSize, func(b block) bool {
		for text := b.text; text != "" && len(events) < lookahead; {
			var line string
			line, text = lines.Cut(text)
			events, _ = parser.Parse(line, events)
		}
		read += len(b.text)
		return len(events) < lookahead && read < probeBytes
	})
	if len(events) == 0 {
		return 0
	}
	return plausibleKey(events)
}

// cursorHeap has the cursor that is due first on top.
type cursorHeap []*cursor

func (h cursorHeap) Len() int      { return len(h) }
func (h cursorHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h cursorHeap) Less(i, j int) bool {
	return h[i].key < h[j].key || h[i].key == h[j].key && h[i].rank < h[j].rank
}

func (h *cursorHeap) Push(c any) { *h = append(*h, c.(*cursor)) }

func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
