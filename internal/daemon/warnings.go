package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/admin"
)

const (
	// warnFor is how long a past trouble stays in the status, and how often a lasting one is logged.
	warnFor = time.Hour
	// quietAfter is how long a source may give no line before it is pointed out.
	quietAfter = 10 * time.Minute
	// maxDelay is how far lines may be stamped from the present before the log's clock is doubted.
	maxDelay = 5 * time.Minute
	// minSkipped bad lines, being a tenth of the recent ones, point to a wrong format.
	minSkipped = 3

	clockHint = "check the gateway's clock, and set input.time_zone if its stamps carry no zone"
)

// warning is a sentence for the operator.
type warning struct {
	// key stays the same while the figures in the text change. Without one, the matter is logged where it happens.
	key   string
	level slog.Level
	text  string
}

type warningList []warning

func (l *warningList) add(key, format string, args ...any) {
	*l = append(*l, warning{key, slog.LevelWarn, fmt.Sprintf(format, args...)})
}

func (d *Daemon) warnings(latest *snapshot, sources []sourceReport, now time.Time) warningList {
	var list warningList
	d.addPauseWarnings(&list)
	list.addWaiting(latest.waiting)
	list.addShedding(latest.shedding, now)
	for _, alert := range latest.alerts {
		if now.Sub(alert.at) < warnFor {
			list.add("", "%s", alert.text)
		}
	}
	if d.addFleetWarnings(&list, latest.fleet, now); len(sources) == 0 && latest.fleet == nil {
		list.add("no source", "there is no source, so levee only takes orders; name a log with --tail FILE, or put levee in front of the site with --listen ADDR --upstream URL")
	}
	for i := range sources {
		list.addSource(&sources[i], d.started, now)
	}
	for _, text := range latest.stats.Warnings {
		list.add(text, "%s", text)
	}
	if latest.expired > 0 && now.Sub(latest.expiredAt) < warnFor {
		list.add("expired", "some decisions (%d) were over before they were made, so they are in the audit and never in force: the lines behind "+
			"the latest were %s old. That is normal for a log's history; for new lines, %s", latest.expired, admin.Roughly(latest.expiredAge), clockHint)
	}
	list.addReload(d.lastReload.Load())
	if lost := d.journal.look().lost; lost > 0 {
		list.add("lost", "audit records (%d) were lost while storage was failing", lost)
	}
	d.addAccessWarnings(&list)
	d.addPolicyWarnings(&list)
	list.addTrial(&latest.rollout, now)
	d.addGateWarnings(&list)
	d.addBreakerWarnings(&list)
	d.addKernelWarnings(&list)
	list.addWebhooks(d.notifier.Status())
	list.addRedis(d.redisStatus())
	list.addClickHouse(d.clickHouseStatus())
	d.addRecordsWarnings(&list)
	if problem := problemOf(&d.pruneProblem); problem != nil {
		list.add("prune", "expired rows are not erased yet, and the next try is within an hour: %v", problem)
	}
	return list
}

func (l *warningList) addReload(reload *admin.Reload) {
	if len(reload.Problems) > 0 {
		l.add("", "the latest reload failed, so the old settings hold: %s", strings.Join(reload.Problems, "; "))
	} else if len(reload.NeedRestart) > 0 {
		l.add("", "these keys have changed and need a restart: %s", strings.Join(reload.NeedRestart, ", "))
	}
}

func (l *warningList) addSource(s *sourceReport, started, now time.Time) {
	add := func(matter, format string, args ...any) {
		l.add(s.Name+" "+matter, "%s: %s", s.Name, fmt.Sprintf(format, args...))
	}
	lagging := s.LagSeconds >= maxLag.Seconds()
	lastLine := s.LastLine
	if lastLine.IsZero() {
		lastLine = started
	}
	switch quiet := now.Sub(lastLine); {
	case lagging:
		add("lag", "levee is %s behind, so its decisions come late", admin.Roughly(time.Duration(s.LagSeconds)*time.Second))
	case s.State == "waiting":
		add("waiting", "no such file can be read yet, so levee waits for it")
	case s.State == "reading" && quiet >= quietAfter && s.Name != gateSourceName:
		add("quiet", "no line has come for %s", admin.Roughly(quiet))
	}
	switch {
	case s.delay <= -farAhead:
		add("ahead", "lines are stamped %s ahead of this host's clock, so they do not count and lead to no decision; %s", admin.Roughly(s.delay), clockHint)
	case s.delay <= -maxDelay:
		add("ahead", "lines are stamped %s ahead of this host's clock, so decisions start that late; %s", admin.Roughly(s.delay), clockHint)
	case s.delay >= maxDelay && s.live && !lagging:
		add("behind", "new lines are stamped %s in the past, so shorter decisions are over before they are made; "+
			"if no shipper is behind, %s", admin.Roughly(s.delay), clockHint)
	}
	if s.skipped >= minSkipped && s.skipped*10 >= s.lines && s.LastProblem != nil {
		add("format", "%d%% of the recent lines could not be read (%s; a line's shape: %s); see --format and --log-format",
			100*s.skipped/s.lines, s.LastProblem.Cause, s.LastProblem.Sample)
		(*l)[len(*l)-1].level = slog.LevelError
	}
	if s.Dropped > 0 {
		add("dropped", "datagrams (%d) were dropped because levee was behind", s.Dropped)
	}
	if s.LastError != "" && now.Sub(s.LastErrorAt) < warnFor && s.failure == nil {
		add("error", "%s", s.LastError)
	}
}

func (d *Daemon) logWarnings(list warningList, now time.Time) {
	warnedAt := d.loop.warnedAt
	d.logClosedBreakers(warnedAt)
	maps.DeleteFunc(warnedAt, func(_ string, at time.Time) bool { return now.Sub(at) >= warnFor })
	for _, warning := range list {
		if _, logged := warnedAt[warning.key]; !logged && warning.key != "" {
			warnedAt[warning.key] = now
			d.log.Log(context.Background(), warning.level, warning.text)
		}
	}
}

// problemOf gives the error of the latest attempt, or nil.
func problemOf(latest *atomic.Pointer[error]) error {
	if err := latest.Load(); err != nil {
		return *err
	}
	return nil
}

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

func becauseOf(failure string) string {
	if failure == "" {
		return ""
	}
	return ": " + failure
}
