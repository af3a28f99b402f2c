package daemon

import (
	"context"
	"log/slog"
	"time"

	"github.com/levee/levee/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

const (
	// At most loggedPerPeriod automatic decisions are logged in a logPeriod.
	loggedPerPeriod, logPeriod = 100, 10 * time.Second
	maxAlerts                  = 16
)

// ledger counts what the core has done, for the status.
type ledger struct {
	made map[admin.DecisionKind]uint64
	// changed says that the decisions in force need counting again.
	changed bool
	history
	throttle throttle
	omitted  int
}

// history is the part of the ledger that a snapshot takes as it is.
type history struct {
	// expired counts the decisions that were over before they were made. The latest was made at
	// expiredAt, on a line of age expiredAge.
	expired    uint64
	expiredAt  time.Time
	expiredAge time.Duration
	// alerts are the latest few. Snapshots share them, so they are only ever appended to.
	alerts     []alert
	alertCount uint64
}

type alert struct {
	at   time.Time
	text string
}

// throttle allows so many things in each period.
type throttle struct {
	until time.Time
	used  int
}

func (t *throttle) allows(now time.Time, limit int, period time.Duration) bool {
	if !now.Before(t.until) {
		t.until, t.used = now.Add(period), 0
	}
	t.used++
	return t.used <= limit
}

func kindOf(d *schemas.Decision) admin.DecisionKind {
	return admin.DecisionKind{Site: d.Site, Action: d.Action, Observed: d.Observed}
}

// enter counts and logs an outcome.
func (d *Daemon) enter(outcome *actions.Outcome) {
	l, now := &d.loop.ledger, d.now()
	l.changed = l.changed || len(outcome.Change.Put)+len(outcome.Change.Lift) > 0
	d.logOmissions(now)
	for i := range outcome.Entries {
		entry := &outcome.Entries[i]
		decision := &entry.Decision
		if entry.Kind == schemas.AuditDecision {
			l.made[kindOf(decision)]++
			if !decision.Expires.After(now) {
				l.expired, l.expiredAt, l.expiredAge = l.expired+1, now, now.Sub(decision.Start)
			}
		}
		if decision.Author != "" || l.throttle.allows(now, loggedPerPeriod, logPeriod) {
			d.logEntry(entry, now)
		} else {
			l.omitted++
		}
	}
	for _, text := range outcome.Alerts {
		d.log.Error("alert", "text", text)
		l.alerts = append(l.alerts[max(0, len(l.alerts)-maxAlerts+1):], alert{now, text})
		l.alertCount++
	}
}

func (d *Daemon) logOmissions(now time.Time) {
	if l := &d.loop.ledger; l.omitted > 0 && !now.Before(l.throttle.until) {
		d.log.Warn("too many decisions to log each; the audit has them all", "omitted", l.omitted)
		l.omitted = 0
	}
}

// logEntry logs the audit's redacted record, and beyond that only the sender's address or host name.
func (d *Daemon) logEntry(entry *actions.Entry, now time.Time) {
	record, subject := d.folder.keys.Record(entry.Kind, &entry.Decision), entry.Decision.Subject
	label := subject.String()
	if subject.Kind == schemas.KindUser || subject.Kind == schemas.KindDevice {
		label = string(subject.Kind) + ":hash:" + record.SubjectHash.String()
	}
	attrs := []slog.Attr{
		slog.String("action", record.Action.String()), slog.String("subject", label), slog.String("site", record.Site),
		slog.String("id", record.ID), slog.String("rule", record.Rule),
	}
	add := func(applies bool, attr slog.Attr) {
		if applies {
			attrs = append(attrs, attr)
		}
	}
	ends := !record.Expires.IsZero()
	add(ends, slog.String("until", record.Expires.Format(time.RFC3339)))
	add(ends && !record.Expires.After(now), slog.Bool("expired", true))
	add(record.Observed, slog.Bool("observed", true))
	add(record.Guard != "", slog.String("guard", record.Guard))
	add(record.Author != "", slog.String("author", record.Author))
	add(record.Summary != "", slog.String("why", record.Summary))
	d.log.LogAttrs(context.Background(), slog.LevelInfo, string(entry.Kind), attrs...)
}
