package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
)

const joinGrace = 2 * time.Second

// ErrMismatch is wrapped by the error for a worker that differs from those in its group.
var ErrMismatch = errors.New("its other workers have another hash key or list of sites, or are over one release older; " +
	"give every worker the same audit.hash_key and sites, and stop all of them to change either")

// membership is a worker's place in the group.
type membership struct {
	mu     sync.Mutex
	member broker.Member
	joins  int
	// admitted is closed once the group has taken this worker.
	admitted chan struct{}
	// leaving says that it is stopping, and takes no further partitions.
	leaving bool
	tasks   map[broker.Place]*task
	// retired sums the counts of the shares that have moved away.
	retired pipeline.Stats
}

func (w *Worker) join() (*broker.Group, error) {
	var topics []string
	for _, log := range w.logs {
		topics = append(topics, log.Topic)
	}
	if w.has(config.RoleShard) {
		topics = append(topics, w.names.events)
	}
	if w.has(config.RoleJudge) {
		topics = append(topics, w.names.findings)
	}
	return broker.Join(w.options.Kafka, broker.GroupOptions{
		Group: w.names.group, Topics: topics, Protocol: protocolOf(w.identity), Timeout: w.options.Settings.Fleet.Failover,
		Assign: func(candidates []broker.Candidate, places []broker.Place) map[string][]broker.Place {
			return assign(candidates, places, w.names.findings)
		},
		Note: func() []byte {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.joins++
			return encode(joinNote{w.joins, slices.Collect(maps.Keys(w.tasks)), w.stores()})
		},
	})
}

// Protocol is what Kafka makes a group's members agree on. A release that reads two versions offers one for each.
func Protocol(settings *config.Config, secret []byte, shares int) string {
	return protocolOf(identityOf(settings, secret, shares))
}

func protocolOf(identity string) string {
	return fmt.Sprintf("%s-v%d", identity, compat.Fleet.Version())
}

func (w *Worker) stores() (count int) {
	for _, url := range [...]string{w.options.Settings.Redis.URL, w.options.Settings.ClickHouse.URL} {
		if url != "" {
			count++
		}
	}
	return count
}

// attend takes each generation's partitions until the context ends. Between generations the tasks go on: whatever
// two owners of a partition both do is done once, and only a current member can commit.
func (w *Worker) attend(ctx context.Context, group *broker.Group) error {
	var failingSince, refusedSince time.Time
	for joined := false; ; {
		member, places, err := group.Next(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			if !joined {
				close(w.admitted)
			}
			joined, failingSince, refusedSince = true, time.Time{}, time.Time{}
			w.take(ctx, member, places)
		case errors.Is(err, broker.ErrTimeout) && !joined:
			return fmt.Errorf("%w; set fleet.failover between their group.min.session.timeout.ms and group.max.session.timeout.ms", err)
		case errors.Is(err, broker.ErrRefused) && !joined:
			return err
		case !errors.Is(err, broker.ErrOtherProtocol):
		case refusedSince.IsZero():
			// They may be workers that were killed, and that the broker has yet to give up.
			refusedSince = time.Now()
		case time.Since(refusedSince) > w.options.Settings.Fleet.Failover+2*time.Second:
			return fmt.Errorf("group %s refuses this worker: %w", w.names.group, w.control.mismatch())
		}
		if errors.Is(err, broker.ErrOtherProtocol) {
			err = fmt.Errorf("group %s: %w", w.names.group, w.control.mismatch())
		}
		if err != nil && failingSince.IsZero() {
			failingSince = time.Now()
		}
		// A new group's first attempts fail while the broker finds it a coordinator.
		if err == nil || time.Since(failingSince) > joinGrace {
			w.troubles.note("joining the group", err)
		}
	}
}

func (w *Worker) take(ctx context.Context, member broker.Member, places []broker.Place) {
	// A further partition of the findings topic would be a second judge.
	places = slices.DeleteFunc(places, func(p broker.Place) bool {
		return p.Topic == w.names.findings && p.Partition > 0 || p.Topic == w.names.events && p.Partition >= w.shares
	})
	lost := slices.DeleteFunc(w.allTasks(), func(t *task) bool { return slices.Contains(places, t.place) })
	for _, t := range lost {
		t.cancel()
	}
	for _, t := range lost {
		<-t.done
	}
	logPartitions := w.countLogPartitions(ctx)
	w.control.locked(func() { w.control.changedAt, w.control.logPartitions = time.Now(), logPartitions })
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := len(lost) > 0 || w.member.ID == ""
	w.member = member
	if w.leaving {
		return
	}
	for _, place := range places {
		if w.tasks[place] == nil {
			w.tasks[place], changed = w.start(ctx, place), true
		}
	}
	if changed {
		logs, shares, judge := w.countTasks()
		w.log.Info("partitions assigned", "worker", w.name, "log_partitions", logs, "shares", shares, "judge", judge)
	}
}

// countLogPartitions does not wait for a broker, since the number only shortens the wait for other collectors.
func (w *Worker) countLogPartitions(ctx context.Context) (total int) {
	ctx, cancel := context.WithTimeout(ctx, pulseEvery)
	defer cancel()
	for _, log := range w.logs {
		partitions, _ := log.topic.Partitions(ctx)
		total += partitions
	}
	return total
}
