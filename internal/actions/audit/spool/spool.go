// Package spool puts bounded queues on disk before an [audit.Log] that can be down or slow.
package spool

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

const (
	// closeWait is how long Close waits for the last delivery. What is left goes out after the next Open.
	closeWait = 3 * time.Second
	// The names of the two queues' segments, with their version. Files of other queues are left for the release that has those.
	segmentName, rollupName = "%016d.v1.rows", "%016d.v1.rollup"
)

// Spool is an [audit.Log] whose appends wait only for the local disk. A record may be sent more than
// once, and the remote log's contract makes that harmless.
//
// Roll-ups have a queue of their own, so they neither take a decision's room nor delay its delivery.
type Spool struct {
	remote           audit.Log
	records, rollups *queue
}

// rollupLine has one of its fields set.
type rollupLine struct {
	Record  *schemas.AuditRecord `json:"record,omitempty"`
	Traffic *audit.TrafficRow    `json:"traffic,omitempty"`
	Vector  *audit.VectorRow     `json:"vector,omitempty"`
}

// Open starts to deliver what the folder holds, without waiting for the remote log. Records may take maxBytes, and
// roll-ups as much again. Only one spool may use a folder at a time. Closing the spool closes the remote log.
func Open(dir string, maxBytes int64, remote audit.Log) (*Spool, error) {
	s := &Spool{remote: remote}
	s.records, s.rollups = newQueue(dir, segmentName, maxBytes, s.sendRecords), newQueue(dir, rollupName, maxBytes, s.sendRollups)
	for _, q := range s.queues() {
		if err := q.recover(); err != nil {
			return nil, fmt.Errorf("open the audit's spool: %w", err)
		}
	}
	for _, q := range s.queues() {
		q.start()
	}
	return s, nil
}

func (s *Spool) queues() []*queue { return []*queue{s.records, s.rollups} }

// Append returns once the records are on disk. Those that find no room are counted and dropped without
// an error, since trying again would only hold up the caller's other work.
func (s *Spool) Append(_ context.Context, records []schemas.AuditRecord) error {
	records = slices.Clone(records)
	for i := range records {
		records[i].Time, records[i].Expires = writable(records[i].Time), writable(records[i].Expires)
	}
	return put(s.records, records)
}

// AppendRollup is like Append.
func (s *Spool) AppendRollup(_ context.Context, rollup audit.Rollup) error {
	lines := make([]rollupLine, 0, rollup.Rows())
	for _, record := range rollup.Records {
		record.Time, record.Expires = writable(record.Time), writable(record.Expires)
		lines = append(lines, rollupLine{Record: &record})
	}
	for _, row := range rollup.Traffic {
		row.Time = writable(row.Time)
		lines = append(lines, rollupLine{Traffic: &row})
	}
	for _, row := range rollup.Vectors {
		row.Time = writable(row.Time)
		lines = append(lines, rollupLine{Vector: &row})
	}
	return put(s.rollups, lines)
}

func put[T any](q *queue, items []T) error {
	lines, err := encode(items)
	if err == nil && len(lines) > 0 {
		err = q.append(lines)
	}
	if err != nil {
		return fmt.Errorf("append to the audit's spool: %w", err)
	}
	return nil
}

func decode[T any](lines [][]byte) (items []T) {
	for _, line := range lines {
		var item T
		if json.Unmarshal(line, &item) == nil {
			items = append(items, item)
		}
	}
	return items
}

func (s *Spool) sendRecords(ctx context.Context, lines [][]byte) (int, error) {
	records := decode[schemas.AuditRecord](lines)
	return len(records), s.remote.Append(ctx, records)
}

func (s *Spool) sendRollups(ctx context.Context, lines [][]byte) (int, error) {
	var rollup audit.Rollup
	for _, line := range decode[rollupLine](lines) {
		switch {
		case line.Record != nil:
			rollup.Records = append(rollup.Records, *line.Record)
		case line.Traffic != nil:
			rollup.Traffic = append(rollup.Traffic, *line.Traffic)
		case line.Vector != nil:
			rollup.Vectors = append(rollup.Vectors, *line.Vector)
		}
	}
	if rollup.Rows() == 0 {
		return 0, nil // The other queue finds out whether the remote log is there.
	}
	return rollup.Rows(), s.remote.AppendRollup(ctx, rollup)
}

// Query first waits until the records so far are delivered, and the roll-ups too if it names one of their kinds.
// It fails at once while those deliveries fail.
func (s *Spool) Query(ctx context.Context, query audit.Query) ([]schemas.AuditRecord, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	if err := drain(ctx, s.queuesOf(append(slices.Clone(query.Kinds), query.Kind)...)...); err != nil {
		return nil, err
	}
	return s.remote.Query(ctx, query)
}

// Traffic is the remote log's, once the roll-ups so far are delivered.
func (s *Spool) Traffic(ctx context.Context, span audit.Span) ([]audit.TrafficRow, error) {
	if err := drain(ctx, s.rollups); err != nil {
		return nil, err
	}
	return s.remote.Traffic(ctx, span)
}

// Vectors is the remote log's, once the roll-ups so far are delivered.
func (s *Spool) Vectors(ctx context.Context, span audit.Span) ([]audit.VectorRow, error) {
	if err := drain(ctx, s.rollups); err != nil {
		return nil, err
	}
	return s.remote.Vectors(ctx, span)
}

// Prune is the remote log's, once all rows so far are delivered.
func (s *Spool) Prune(ctx context.Context, before time.Time) error {
	if err := drain(ctx, s.queues()...); err != nil {
		return err
	}
	return s.remote.Prune(ctx, before)
}

// PruneTraffic is the remote log's, once the roll-ups so far are delivered.
func (s *Spool) PruneTraffic(ctx context.Context, before time.Time) error {
	if err := drain(ctx, s.rollups); err != nil {
		return err
	}
	return s.remote.PruneTraffic(ctx, before)
}

func drain(ctx context.Context, queues ...*queue) error {
	for _, q := range queues {
		if err := q.drain(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close gives the waiting rows a short while to be delivered.
func (s *Spool) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	_ = drain(ctx, s.queues()...) // What is not delivered stays on disk.
	for _, q := range s.queues() {
		q.close()
	}
	return s.remote.Close()
}

// State describes the queue of records. It never waits for the disk or the remote log.
func (s *Spool) State() State { return s.records.look() }

// RollupState is State for the queue of roll-ups.
func (s *Spool) RollupState() State { return s.rollups.look() }
