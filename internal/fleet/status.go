package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

// recentLines is about how many lines a topic's parse rate is judged by.
const recentLines = 1000

// Status describes a worker and what it knows of its fleet. Its totals are this worker's, from its start.
type Status struct {
	Worker, Group string
	// Starting says that it has not joined, or that one of its partitions is still being loaded.
	Starting bool
	// Trouble is a request to Kafka that keeps failing.
	Trouble error
	// LogPartitions and Shares count its own, and AllShares the fleet's.
	LogPartitions, Shares, AllShares int
	Peers                            []Peer
	// Clock is the fleet's event time.
	Clock time.Time
	// Lag is how long events take from a collector to the judge, at the slowest share.
	Lag    time.Duration
	Topics []TopicStatus
	// Stats sums its shares, and Court is what the judge last said. That has no Worker if there is no judge.
	Stats pipeline.Stats
	Court CourtStatus

	Repeats, Expired, Rejected int64
	// Unreadable counts the records of any topic whose batch was damaged or too large.
	Unreadable int64
	// These sum the time spent on each kind of work.
	Parsing, Counting, Judging, Checkpointing time.Duration
	// CheckpointAt is that of the share or judge whose latest checkpoint is the oldest, and CheckpointBytes their sum.
	CheckpointAt    time.Time
	CheckpointBytes int
	CheckpointError error
}

// Peer is a worker of the fleet, this one included.
type Peer struct {
	Name  string
	Roles []string
	// LogPartitions and Shares count those that it has, and Policy is the digest of its settings.
	LogPartitions, Shares int
	Judge                 bool
	Policy                string
	Version               int
}

// CourtStatus is what the judge tells all workers. They exchange it by its fields' names, which must therefore stay.
type CourtStatus struct {
	Worker string
	Sites  []pipeline.SiteStats
	// Ceilings runs parallel to Sites.
	Ceilings []schemas.Action
	InForce  []pipeline.DecisionCount
	Refusals map[string]uint64
	Warnings []string

	TrainingFailures uint64
	Rollout          rollout.Status
}

// TopicStatus describes this worker's partitions of a log topic.
type TopicStatus struct {
	Name string
	TopicCounts
	// Lag is how long the oldest record that is not yet sent on has waited.
	Lag time.Duration
	// Thinned events are those of a flood that another stands for.
	Thinned int64
	// LateAt is when an event last came that the fleet's clock had left behind.
	LateAt time.Time
}

// TopicCounts are what has been read of a log topic.
type TopicCounts struct {
	Lines, Events, Skipped int64
	// Skewed events were left out for their date, and Expired records deleted before they could be read.
	Skewed, Expired int64
	// RecentLines and RecentSkipped count about the last thousand lines.
	RecentLines, RecentSkipped int
	LastLine                   time.Time
	LastProblem                *live.Problem
	// Delay is how old the latest event was when it was read, and Live says that it was its partition's last.
	Delay time.Duration
	Live  bool
}

type topicTally struct {
	mu              sync.Mutex
	counts          TopicCounts
	thinned, lateAt atomic.Int64
}

// fetchCounts describe one fetch.
type fetchCounts struct {
	lines, events, skipped, skewed int
	expired                        int64
	problem                        *live.Problem
	delay                          time.Duration
	punctual, live                 bool
}

func (c *fetchCounts) skip(line string, cause error) {
	c.skipped++
	if c.problem == nil {
		c.problem = &live.Problem{Cause: cause.Error(), Sample: collector.Sample(line)}
	}
}

func (t *topicTally) add(fetch *fetchCounts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &t.counts
	c.Lines, c.Events, c.Skipped = c.Lines+int64(fetch.lines), c.Events+int64(fetch.events), c.Skipped+int64(fetch.skipped)
	c.Skewed, c.Expired, c.LastProblem = c.Skewed+int64(fetch.skewed), c.Expired+fetch.expired, cmp.Or(fetch.problem, c.LastProblem)
	for c.RecentLines, c.RecentSkipped = c.RecentLines+fetch.lines, c.RecentSkipped+fetch.skipped; c.RecentLines > recentLines; {
		c.RecentLines, c.RecentSkipped = c.RecentLines/2, c.RecentSkipped/2
	}
	if fetch.lines > 0 {
		c.LastLine = time.Now()
	}
	if fetch.events > 0 {
		c.Delay, c.Live = fetch.delay, fetch.live
	}
}

// Status never waits for Kafka or for a task.
func (w *Worker) Status() Status {
	now := time.Now()
	status := Status{
		Worker: w.name, Group: w.names.group, Trouble: w.trouble(), AllShares: w.shares,
		Repeats: w.repeats.Load(), Expired: w.expired.Load(), Rejected: w.rejected.Load(), Unreadable: w.unreadable.Load(),
		Parsing: w.parsing.Total(), Counting: w.counting.Total(), Judging: w.judging.Total(), Checkpointing: w.checkpointing.Total(),
	}
	self := w.describeTasks(&status)
	for _, log := range w.logs {
		status.Topics = append(status.Topics, w.describeTopic(log, now))
	}
	c := w.control
	c.mu.Lock()
	defer c.mu.Unlock()
	status.Peers = []Peer{self}
	for _, name := range slices.Sorted(maps.Keys(c.others)) {
		other := c.others[name]
		peer := Peer{Name: name, Roles: other.Roles, Shares: other.Shares, Judge: other.Judge != nil, Policy: other.Policy, Version: other.Version}
		if other.Collector != nil {
			peer.LogPartitions = len(other.Collector.Heads)
		}
		status.Peers = append(status.Peers, peer)
	}
	status.Court = c.court
	if !slices.ContainsFunc(status.Peers, func(p Peer) bool { return p.Judge }) {
		status.Court.Worker = ""
	}
	if c.judge.Furthest != 0 {
		status.Clock = c.judge.Furthest.Time()
	}
	asOf := c.judge.AsOf
	if asOf.IsZero() {
		asOf = w.openedAt
	}
	// Word of a quiet fleet comes only with its beats and pulses.
	status.Lag = max(now.Sub(asOf)-beatEvery-pulseEvery-lookEvery, 0)
	return status
}

func (w *Worker) describeTasks(status *Status) Peer {
	w.mu.Lock()
	defer w.mu.Unlock()
	self := Peer{Name: w.name, Roles: w.options.Settings.Fleet.Roles, Policy: w.policy.Load().digest, Version: int(w.version.Load())}
	self.LogPartitions, self.Shares, self.Judge = w.countTasks()
	status.LogPartitions, status.Shares, status.Starting = self.LogPartitions, self.Shares, w.member.ID == ""
	status.Stats.Add(&w.retired)
	for _, t := range w.tasks {
		status.Starting = status.Starting || !t.running.Load()
		if stats := t.stats.Load(); stats != nil {
			status.Stats.Add(stats)
		}
		if result := t.checkpoint.Load(); result != nil {
			status.CheckpointBytes, status.CheckpointError = status.CheckpointBytes+result.bytes, cmp.Or(status.CheckpointError, result.err)
			if result.err == nil && (status.CheckpointAt.IsZero() || result.at.Before(status.CheckpointAt)) {
				status.CheckpointAt = result.at
			}
		}
	}
	return self
}

func (w *Worker) describeTopic(log *logTopic, now time.Time) TopicStatus {
	log.tally.mu.Lock()
	status := TopicStatus{Name: log.Topic, TopicCounts: log.tally.counts, Thinned: log.tally.thinned.Load(), LateAt: time.Unix(log.tally.lateAt.Load(), 0)}
	log.tally.mu.Unlock()
	for _, q := range w.collect.owned() {
		if sent := q.progress.Load(); q.log == log && sent != nil && !sent.oldest.IsZero() {
			status.Lag = max(status.Lag, now.Sub(sent.oldest))
		}
	}
	return status
}
