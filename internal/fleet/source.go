package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	// fetchEvery lets a little gather at a partition's end, so that steady traffic is not fetched a record at a time.
	// All partitions keep the same beat, and so share one request and one round.
	fetchEvery = 200 * time.Millisecond
	// maxOpenRecords is how far the committed offset stays behind for a fragmented line that does not end.
	maxOpenRecords = 10_000
)

var errTooManyEvents = errors.New("the record holds over a million events")

// Source is a topic of log lines.
type Source struct {
	Topic string
	Input collector.Options
}

// logTopic is a source, and this worker's account of it.
type logTopic struct {
	Source
	topic *broker.Topic
	tally topicTally
	// begun says that the group has had marks in it. It is guarded by [Worker.beginning].
	begun bool
}

// sourceNote is kept with a log partition's committed offset.
type sourceNote struct {
	Version int `json:"version"`
	// Began is when the group began to read the partition, in milliseconds.
	Began int64 `json:"began"`
	// History says that the lines stamped before that are only learned from.
	History bool `json:"history,omitempty"`
}

// reader fetches and parses one partition of a log topic.
type reader struct {
	w         *Worker
	log       *logTopic
	partition int
	parser    *kafka.Parser
	// parsed holds one record's events.
	parsed []schemas.Event
	packer eventPacker
	note   sourceNote
	// openedAt is the offset at which a fragmented line began, or -1.
	openedAt int64
	// lastStamp is the greatest of the records so far, in milliseconds.
	lastStamp int64
	dater
	// atEnd says that the last fetch reached the partition's end, so that the next brings lines as they are written.
	atEnd bool
}

// read passes on the partition's events from where the group had come to. Its first chunk is empty.
func (w *Worker) read(ctx context.Context, log *logTopic, partition int, deliver func(chunk) error) error {
	parser, err := kafka.NewParser(log.Input)
	if err != nil {
		return err
	}
	r := &reader{w: w, log: log, partition: partition, parser: parser, openedAt: -1}
	from, err := r.begin(ctx)
	if err != nil {
		return err
	}
	end, err := log.topic.OffsetAt(ctx, partition, broker.End)
	if err == nil {
		err = deliver(chunk{note: r.note, resume: from, more: from < end})
	}
	for err == nil {
		var got broker.Fetched
		if got, err = r.fetch(ctx, from); err != nil {
			break
		}
		next, unreadable := r.parse(&got)
		if err = w.bury(ctx, unreadable); err == nil {
			from, err = got.Next, deliver(next)
		}
		if !next.more && len(got.Records) > 0 {
			wake.After(ctx, time.Until(time.Now().Truncate(fetchEvery).Add(fetchEvery)))
		}
	}
	return err
}

// begin finds the offset to read from. A topic that the group has never read begins at its end, or at the start of
// the history that is asked for. All its partitions get their marks at once, so one without a mark is a new one.
// So are those of a topic that has lost its marks by being deleted and created anew.
func (r *reader) begin(ctx context.Context) (int64, error) {
	w, topic := r.w, r.log.topic
	select {
	case w.beginning <- struct{}{}:
		defer func() { <-w.beginning }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	marks, err := topic.Committed(ctx, w.names.group)
	if _, known := marks[r.partition]; !known && len(marks) > 0 {
		// The cached layout may be older than the partition, and then its mark was not asked for.
		topic.Close()
		marks, err = topic.Committed(ctx, w.names.group)
	}
	if err != nil {
		return 0, err
	}
	if _, known := marks[r.partition]; !known {
		if marks, err = r.firstMarks(ctx, len(marks) == 0 && !r.log.begun); err == nil {
			err = w.commitSoon(ctx, topic, marks)
		}
	}
	r.log.begun = r.log.begun || err == nil
	// A mark that a person has set has no note.
	note := []byte(marks[r.partition].Note)
	_ = json.Unmarshal(note, &r.note)
	return marks[r.partition].Offset, cmp.Or(err, compat.Fleet.CheckJSON(note))
}

func (r *reader) firstMarks(ctx context.Context, newTopic bool) (map[int]broker.Mark, error) {
	topic, since := r.log.topic, r.w.options.Since
	note := noteText(sourceNote{Version: compat.Fleet.Version(), Began: time.Now().UnixMilli(), History: newTopic && !since.IsZero()})
	if !newTopic {
		first, err := topic.OffsetAt(ctx, r.partition, broker.First)
		return map[int]broker.Mark{r.partition: {Offset: first, Note: note}}, err
	}
	marks := map[int]broker.Mark{}
	partitions, err := topic.Partitions(ctx)
	for partition := 0; partition < partitions && err == nil; partition++ {
		offset := int64(-1)
		if !since.IsZero() {
			offset, err = topic.OffsetAt(ctx, partition, max(since.UnixMilli(), 0))
		}
		if offset < 0 && err == nil {
			offset, err = topic.OffsetAt(ctx, partition, broker.End)
		}
		marks[partition] = broker.Mark{Offset: offset, Note: note}
	}
	return marks, err
}

func (r *reader) fetch(ctx context.Context, from int64) (broker.Fetched, error) {
	got, err := r.log.topic.Fetch(ctx, r.partition, from)
	if !errors.Is(err, broker.ErrShorter) {
		return got, err
	}
	// Offsets are being used again, so only the records' times tell which are new.
	r.w.log.Warn("a log partition has become shorter, so reading goes on after the time of the last record", "topic", r.log.Topic, "partition", r.partition)
	next, err := r.log.topic.OffsetAt(ctx, r.partition, r.lastStamp+1)
	if err == nil && (next < 0 || r.lastStamp == 0) {
		next, err = r.log.topic.OffsetAt(ctx, r.partition, broker.End)
	}
	r.note, r.openedAt, r.undated = sourceNote{Version: compat.Fleet.Version(), Began: time.Now().UnixMilli()}, -1, nil
	return broker.Fetched{Next: next, End: next}, err
}

func (r *reader) parse(got *broker.Fetched) (next chunk, unreadable []deadLetter) {
	defer r.w.parsing.Since(time.Now())
	next = chunk{note: r.note, more: got.Next < got.End, memory: chunkMemories.Get().(*chunkMemory)}
	next.events = append(slices.Grow(next.memory.events[:0], len(r.undated)+len(got.Records)), r.undated...)
	carried := len(r.undated)
	r.undated = nil
	counts := fetchCounts{expired: got.Expired, live: r.atEnd}
	r.atEnd = !next.more
	var offset int64
	skip := func(line string, cause error) {
		counts.skip(line, cause)
		unreadable = addDeadLetter(unreadable, broker.Place{Topic: r.log.Topic, Partition: r.partition}, offset, cause)
	}
	for _, batch := range got.Skipped {
		// How many lines it held is not known, so each record counts as one.
		records := int(batch.Records())
		counts.lines, counts.skipped, counts.problem = counts.lines+records, counts.skipped+records, &live.Problem{Cause: batch.Cause.Error()}
		unreadable = append(unreadable, deadLetter{compat.DeadLetters.Version(), r.log.Topic, r.partition, batch.First, batch.Last, records, batch.Cause.Error()})
		r.w.noteSkipped(broker.Place{Topic: r.log.Topic, Partition: r.partition}, &batch)
	}
	for i := range got.Records {
		record, lines := &got.Records[i], 0
		offset = record.Offset
		if r.parsed, lines = r.parser.Parse(record.Value, r.parsed[:0], skip); len(r.parsed) > 1<<indexBits {
			r.parsed = r.parsed[:1<<indexBits]
			skip("", errTooManyEvents)
		}
		resume, stamp := r.resumeAt(offset), record.Stamp.UnixMilli()
		r.lastStamp = max(r.lastStamp, stamp)
		for index := range r.parsed {
			next.events = append(next.events, outbound{position: positionOf(offset, index), resume: resume, stamp: stamp})
			r.packer.pack(&next.events[len(next.events)-1], &r.parsed[index], r.w.router, next.memory)
		}
		counts.lines += lines
		if !r.parser.Unfinished() {
			r.openedAt = -1
		} else if r.openedAt < 0 {
			r.openedAt = offset
		}
	}
	next.resume, counts.events = r.resumeAt(got.Next), len(next.events)-carried
	next.memory.events = next.events
	wall := time.Now()
	r.date(&next, &counts, wall, r.w.control.punctual(wall))
	if counts.punctual {
		r.w.control.notePunctual(wall)
	}
	r.log.tally.add(&counts)
	return next, unreadable
}

func (r *reader) resumeAt(offset int64) int64 {
	if r.openedAt >= 0 && offset-r.openedAt < maxOpenRecords {
		return r.openedAt
	}
	return offset
}
