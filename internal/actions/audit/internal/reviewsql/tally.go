package reviewsql

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

// Reader turns the present row into a value. It keeps its own memory, so it serves one statement.
type Reader[T any] func(scan func(...any) error) (T, error)

// totalRow is a total in the types that both drivers scan.
type totalRow struct {
	audit.Total
	kind, action, network, subject, subjectKind string
	step, last                                  int64
}

func (r *totalRow) total(step int64) (audit.Total, error) {
	t := r.Total
	t.Kind, t.SubjectKind = schemas.AuditKind(r.kind), schemas.SubjectKind(r.subjectKind)
	if step > 0 {
		t.Time = time.Unix(r.step*step, 0).UTC()
	}
	if r.last != 0 {
		t.Last = time.Unix(0, r.last).UTC()
	}
	if r.Routes = nil; len(t.Routes) == 0 {
		t.Routes = nil
	}
	err := errors.Join(t.Action.UnmarshalText([]byte(r.action)), t.Network.UnmarshalText([]byte(r.network)), t.Subject.UnmarshalText([]byte(r.subject)))
	return t, err
}

// Tally sums records up.
func (d *Dialect) Tally(filter *audit.Filter, grouping audit.Grouping) (Statement, Reader[audit.Total], error) {
	if err := filter.Validate(); err != nil {
		return Statement{}, nil, err
	}
	if grouping.Limit < 0 || grouping.Limit > audit.MaxTotals {
		return Statement{}, nil, fmt.Errorf("%w: the limit of %d is not between 0 and %d", audit.ErrBadQuery, grouping.Limit, audit.MaxTotals)
	}
	row, step := &totalRow{action: schemas.Allow.String()}, int64(grouping.Step/time.Second)
	s := summing{
		table: "audit", step: step, limit: cmp.Or(grouping.Limit, audit.MaxTotals),
		since: filter.Since, until: filter.Until, unit: unitFor(*filter, grouping.Fields, step),
		where: func(since, until time.Time) *conditions {
			within := *filter
			within.Since, within.Until = since, until
			c, _ := d.records(&within)
			return c
		},
	}
	var targets []any
	if step > 0 {
		targets = append(targets, &row.step)
	}
	text := func(column string) string { return fmt.Sprintf(d.Text, column) }
	key := func(field audit.Fields, column string, target any) {
		if grouping.Fields&field != 0 {
			s.keys, targets = append(s.keys, column), append(targets, target)
		}
	}
	key(audit.ByKind, d.Unindexed+"kind", &row.kind)
	key(audit.BySite, d.Unindexed+"site", &row.Site)
	key(audit.ByAction, "action", &row.action)
	key(audit.ByObserved, "observed", &row.Observed)
	key(audit.ByRule, "rule", &row.Rule)
	key(audit.ByGuard, text("guard"), &row.Guard)
	key(audit.ByNetwork, text("network"), &row.network)
	key(audit.BySubject, text("subject_hash"), &row.subject)
	key(audit.BySubjectKind, "subject_kind", &row.subjectKind)
	key(audit.ByCampaign, text("campaign"), &row.Campaign)
	key(audit.ByRoutes, "routes", d.Routes(&row.Routes))
	if targets == nil {
		return Statement{}, nil, fmt.Errorf("%w: a tally needs something to tell groups apart", audit.ErrBadQuery)
	}
	s.sums, targets = append(s.sums, sum{fmt.Sprintf(d.Integer, "count(*)"), "sum(%s)"}), append(targets, &row.Records)
	first := len(targets)
	add := func(field audit.Fields, column sum, target any) {
		if grouping.Fields&field != 0 {
			s.sums, targets = append(s.sums, column), append(targets, target)
		}
	}
	add(audit.WithRequests, sum{"sum(requests)", "sum(%s)"}, &row.Requests)
	add(audit.WithRequests, sum{"sum(refused)", "sum(%s)"}, &row.Refused)
	add(audit.WithMembers, sum{"max(members)", "max(%s)"}, &row.Members)
	if add(audit.WithLast|audit.WithLastID, sum{fmt.Sprintf(d.Nanos, "max(time)"), "max(%s)"}, &row.last); grouping.Fields&(audit.WithLast|audit.WithLastID) != 0 {
		first = len(targets)
	}
	add(audit.WithLastID, sum{d.LastID, "argMax(%s, c" + strconv.Itoa(first) + ")"}, &row.LastID)
	if s.order = strconv.Itoa(first) + " DESC, " + s.groups(); step > 0 {
		s.order = "1 DESC"
	}
	statement := d.summed(&s)
	return statement, func(scan func(...any) error) (audit.Total, error) {
		if err := scan(targets...); err != nil {
			return audit.Total{}, err
		}
		return row.total(step)
	}, nil
}

func (d *Dialect) traffic(span *audit.Span) *summing {
	s := &summing{table: "traffic", since: span.Since, until: span.Until, unit: hourSeconds, where: func(since, until time.Time) *conditions {
		return d.span(&audit.Span{Site: span.Site, Since: since, Until: until})
	}}
	for _, term := range [...]string{"requests", "requests * suspect", "status_5xx", "refused", "refused * suspect"} {
		s.sums = append(s.sums, sum{"sum(" + term + ")", "sum(%s)"})
	}
	return s
}

// TrafficByTime sums traffic up by steps.
func (d *Dialect) TrafficByTime(span *audit.Span, step time.Duration) (Statement, Reader[audit.TrafficTotal], error) {
	if step < time.Minute || step%time.Minute != 0 {
		return Statement{}, nil, fmt.Errorf("%w: traffic is counted by whole minutes, not by %s", audit.ErrBadQuery, step)
	}
	s := d.traffic(span)
	s.step, s.order, s.limit = int64(step/time.Second), "1", audit.MaxTotals
	if s.step%s.unit != 0 {
		s.unit = 0
	}
	return d.summed(s), func(scan func(...any) error) (t audit.TrafficTotal, err error) {
		var number int64
		err = scan(&number, &t.Requests, &t.Suspect, &t.Errors, &t.Refused, &t.SuspectRefused)
		t.Time = time.Unix(number*s.step, 0).UTC()
		return t, err
	}, nil
}

// TrafficByRoute sums traffic up by routes.
func (d *Dialect) TrafficByRoute(span *audit.Span) (Statement, Reader[audit.TrafficTotal], error) {
	s := d.traffic(span)
	s.keys, s.order, s.limit = []string{fmt.Sprintf(d.Text, "route")}, "3 DESC, 2 DESC, 1", cmp.Or(span.Limit, audit.MaxLimit)
	return d.summed(s), func(scan func(...any) error) (t audit.TrafficTotal, err error) {
		err = scan(&t.Route, &t.Requests, &t.Suspect, &t.Errors, &t.Refused, &t.SuspectRefused)
		return t, err
	}, span.Validate()
}
