package daemon

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

const (
	// At most loggedPerPeriod automatic entries of one logClass are logged in a logPeriod.
	loggedPerPeriod, logPeriod = 30, 10 * time.Second
	maxAlerts                  = 16
)

// ledger counts what the core has done, for the status.
type ledger struct {
	// mu is for a fleet, whose judge has a goroutine of its own.
	mu   sync.Mutex
	made map[admin.DecisionKind]uint64
	// changed says that the decisions in force need counting again.
	changed bool
	history
	throttles map[logClass]throttle
	// omitted counts the entries not logged since omittedSince.
	omitted      int
	omittedSince time.Time
}

// logClass is what entries are throttled by, so that a campaign's members or a log's history cannot crowd out a ban.
type logClass struct {
	kind            schemas.AuditKind
	action          schemas.Action
	member, expired bool
}

func (l *ledger) mayLog(entry *actions.Entry, now time.Time) bool {
	d := &entry.Decision
	class := logClass{entry.Kind, d.Action, d.Campaign != "" && d.Subject.Kind != schemas.KindCampaign, !d.Expires.After(now)}
	throttle := l.throttles[class]
	// One order may make thousands of these.
	inBulk := d.Rule == actions.RuleUndo || class.member
	allowed := d.Author != "" && !inBulk || throttle.allows(now, loggedPerPeriod, logPeriod)
	l.throttles[class] = throttle
	if !allowed {
		if l.omitted++; l.omitted == 1 {
			l.omittedSince = now
		}
	}
	return allowed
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
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed = l.changed || len(outcome.Change.Put)+len(outcome.Change.Lift) > 0
	for i := range outcome.Entries {
		entry := &outcome.Entries[i]
		decision := &entry.Decision
		if entry.Kind == schemas.AuditDecision {
			l.made[kindOf(decision)]++
			if !decision.Expires.After(now) {
				l.expired, l.expiredAt, l.expiredAge = l.expired+1, now, now.Sub(decision.Start)
			}
		}
		// A finding that changes nothing is no news, and a label comes with an order that is logged.
		if entry.Kind != schemas.AuditFinding && entry.Kind != schemas.AuditLabel && l.mayLog(entry, now) {
			d.logEntry(entry, now)
		}
	}
	for _, text := range outcome.Alerts {
		d.log.Error("alert", "text", text)
		l.alerts = append(l.alerts[max(0, len(l.alerts)-maxAlerts+1):], alert{now, text})
		l.alertCount++
	}
}

// logOmissions says how many entries went unlogged, if the first of them was at least so long ago.
func (d *Daemon) logOmissions(after time.Duration) {
	l := &d.loop.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.omitted > 0 && d.now().Sub(l.omittedSince) >= after {
		d.log.Warn("too many decisions to log each; the audit has them all", "omitted", l.omitted)
		l.omitted = 0
	}
}

// logEntry logs the audit's redacted record, and beyond that only the sender's address or host name.
func (d *Daemon) logEntry(entry *actions.Entry, now time.Time) {
	record, subject := d.folder.keys.Record(entry.Kind, &entry.Decision), entry.Decision.Subject
	if entry.Kind == schemas.AuditPolicy || entry.Kind == schemas.AuditGate {
		d.log.Info(string(entry.Kind), "rule", record.Rule, "site", record.Site, "author", record.Author, "why", record.Summary)
		return
	}
	label := subject.String()
	if subject.Kind == schemas.KindUser || subject.Kind == schemas.KindDevice {
		label = string(subject.Kind) + ":hash:" + record.SubjectHash.String()
	}
	var attrs []slog.Attr
	add := func(applies bool, attr slog.Attr) {
		if applies {
			attrs = append(attrs, attr)
		}
	}
	add(entry.Kind != schemas.AuditPardon, slog.String("action", record.Action.String()))
	attrs = append(attrs, slog.String("subject", label), slog.String("site", record.Site), slog.String("id", record.ID), slog.String("rule", record.Rule))
	ends := !record.Expires.IsZero()
	add(ends, slog.String("until", record.Expires.Format(time.RFC3339)))
	add(ends && !record.Expires.After(now), slog.Bool("expired", true))
	add(record.Observed, slog.Bool("observed", true))
	add(record.Guard != "", slog.String("guard", record.Guard))
	add(record.Author != "", slog.String("author", record.Author))
	add(record.Summary != "", slog.String("why", record.Summary))
	d.log.LogAttrs(context.Background(), slog.LevelInfo, string(entry.Kind), attrs...)
}
