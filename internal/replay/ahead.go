package replay

import (
	"context"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/pipeline"
)

const (
	// batchesAhead keeps the core at work while the reader waits for a processor or the disk.
	batchesAhead = 16
	// batchesPerWake go back to the reader together, since waking it costs the core a system call.
	batchesPerWake = 4
)

// readyBatch has been through the core's stateless half.
type readyBatch struct {
	collector.Batch
	prepared []pipeline.Prepared
}

// readAhead reads and prepares on other goroutines, so that the caller's has only each to run.
func (j *Job) readAhead(ctx context.Context, preparer *pipeline.Preparer, each func(*readyBatch) error) (collector.Summary, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ready, spare := make(chan *readyBatch, batchesAhead), make(chan *readyBatch, batchesAhead)
	for range batchesAhead {
		spare <- &readyBatch{}
	}
	var summary collector.Summary
	var readErr error
	go func() {
		defer close(ready)
		summary, readErr = j.read(ctx, func(read *collector.Batch) error {
			next := <-spare
			events, lines := next.Events[:0], next.Lines[:0]
			next.Batch = *read
			read.Events, read.Lines = events, lines
			next.prepared = preparer.Prepare(next.Events, next.prepared[:0])
			ready <- next
			return nil
		})
	}()

	var err error
	var used []*readyBatch
	for batch := range ready {
		if err == nil {
			if err = each(batch); err != nil {
				stop()
			}
		}
		if used = append(used, batch); len(used) == batchesPerWake {
			for _, batch := range used {
				spare <- batch
			}
			used = used[:0]
		}
	}
	if err == nil {
		err = readErr
	}
	return summary, err
}

func (j *Job) read(ctx context.Context, each func(*collector.Batch) error) (collector.Summary, error) {
	options := pipeline.CollectorOptions(j.Settings.Input, j.Settings.TrustedProxies)
	if j.Read != nil {
		return j.Read(ctx, options, each)
	}
	return collector.ReadFiles(ctx, j.Files, j.Stdin, options, each)
}
