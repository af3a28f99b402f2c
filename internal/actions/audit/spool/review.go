package spool

import (
	"context"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

// queuesOf gives the queues that a look-up of some kinds must wait for.
func (s *Spool) queuesOf(kinds ...schemas.AuditKind) []*queue {
	if slices.Contains(kinds, schemas.AuditEnforcement) || slices.Contains(kinds, schemas.AuditSample) {
		return s.queues()
	}
	return s.queues()[:1]
}

// Search waits as [Spool.Query] does.
func (s *Spool) Search(ctx context.Context, filter audit.Filter, page audit.Page) ([]schemas.AuditRecord, error) {
	if err := drain(ctx, s.queuesOf(filter.Kinds...)...); err != nil {
		return nil, err
	}
	return s.remote.Search(ctx, filter, page)
}

// Tally waits as [Spool.Query] does.
func (s *Spool) Tally(ctx context.Context, filter audit.Filter, grouping audit.Grouping) ([]audit.Total, error) {
	if err := drain(ctx, s.queuesOf(filter.Kinds...)...); err != nil {
		return nil, err
	}
	return s.remote.Tally(ctx, filter, grouping)
}

// TrafficByTime is the remote log's, once all rows so far are delivered.
func (s *Spool) TrafficByTime(ctx context.Context, span audit.Span, step time.Duration) ([]audit.TrafficTotal, error) {
	if err := drain(ctx, s.queues()...); err != nil {
		return nil, err
	}
	return s.remote.TrafficByTime(ctx, span, step)
}

// TrafficByRoute is the remote log's, once all rows so far are delivered.
func (s *Spool) TrafficByRoute(ctx context.Context, span audit.Span) ([]audit.TrafficTotal, error) {
	if err := drain(ctx, s.queues()...); err != nil {
		return nil, err
	}
	return s.remote.TrafficByRoute(ctx, span)
}

// LatestVectors is the remote log's, once all rows so far are delivered.
func (s *Spool) LatestVectors(ctx context.Context, filter audit.VectorFilter) ([]audit.VectorRow, error) {
	if err := drain(ctx, s.queues()...); err != nil {
		return nil, err
	}
	return s.remote.LatestVectors(ctx, filter)
}
