package reputation

import (
	"context"
	"fmt"
	"time"

	"github.com/levee/levee/enforcer/internal/redisvalues"
)

const (
	maxQueued, maxBatch = 16384, 2048
	// ShortMemory is how long the store keeps a device that is not established, and the blank that replaces a forgotten one.
	ShortMemory = 24 * time.Hour
)

// Store is where gates keep the records that they share.
type Store interface {
	Get(ctx context.Context, keys []string) ([]string, error)
	Put(ctx context.Context, writes []redisvalues.Write) error
}

type question struct{ device, address uint64 }

func keyOf(id uint64) string { return fmt.Sprintf("device:%016x", id) }

// Blank erases a device in the store. A missing record would be taken for one that Redis had lost, and be put back.
func Blank(device uint64) redisvalues.Write {
	return redisvalues.Write{Key: keyOf(device), Value: new(record).text(), Keep: ShortMemory}
}

// ask never waits. A device that finds no room is asked about with its next request.
func (b *Book) ask(e *entry, address uint64) {
	if e.queued || b.queue == nil {
		return
	}
	select {
	case b.queue <- question{e.id, address}:
		e.queued = true
	default:
	}
}

// Sync reads the devices that wait, and writes those with news. The time at which scoring began is kept under the id since.
// Calls must not overlap.
func (b *Book) Sync(ctx context.Context, s *Settings, store Store, since uint64, at time.Time) error {
	questions, keys, now := make([]question, min(len(b.queue), maxBatch)), []string{keyOf(since)}, minuteOf(at)
	if len(questions) == 0 && b.sinceKept == now {
		return nil
	}
	for i := range questions {
		questions[i] = <-b.queue
		keys = append(keys, keyOf(questions[i].device))
	}
	texts, err := store.Get(ctx, keys)
	var writes []redisvalues.Write
	for i, q := range questions {
		mu, set := b.lock(q.device)
		if e := find(set, q.device); e != nil {
			if e.queued = false; err == nil && b.merge(s, e, texts[i+1], q.address, now) {
				writes = append(writes, redisvalues.Write{Key: keys[i+1], Value: e.text(), Keep: e.keep(s)})
			}
		}
		mu.Unlock()
	}
	if err != nil {
		return err
	}
	var began uint32
	if _, err = fmt.Sscan(texts[0], &began); err == nil && began < b.since.Load() {
		b.since.Store(began)
	}
	if err != nil || b.sinceKept != now {
		b.sinceKept = now
		writes = append(writes, redisvalues.Write{Key: keys[0], Value: fmt.Sprint(b.since.Load()), Keep: Memory})
	}
	return store.Put(ctx, writes)
}

func (e *entry) keep(s *Settings) time.Duration {
	if int(e.score) < s.Threshold {
		return ShortMemory
	}
	return Memory
}

// merge takes in what the store has, and reports whether the store should be given the result.
func (b *Book) merge(s *Settings, e *entry, text string, address uint64, now minute) (write bool) {
	theirs, found := parseRecord(text)
	switch {
	case !found && e.checked == 0:
		b.strangers.Set(address, now.start())
	case !found && e.shared.score > 0 && now >= e.checked+minutes(ShortMemory):
		// It may have been forgotten, and its blank have expired.
		e.record = record{}
	case found && theirs != e.shared, found && e.checked == 0:
		ours := e.record
		e.record = theirs
		for deed := range deeds {
			if e.news&(1<<deed) != 0 {
				e.apply(s, deed, [deeds]minute{ours.behaved, ours.passed, ours.blamed, ours.blamed, ours.blamed, ours.blamed}[deed])
			}
		}
	}
	e.shared, e.news, e.checked = e.record, 0, now
	// Ids that have earned nothing take no room in the store.
	return found && e.record != theirs || !found && e.score > 0
}
