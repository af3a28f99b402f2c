package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/notify"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const incidentsFile = "incidents.json"

// Sender says whom a levee's webhooks come from.
func Sender(settings *config.Config, inFleet bool, consoleURL string) notify.Sender {
	name, _ := os.Hostname() // It only helps people tell senders apart.
	if inFleet {
		name = settings.Fleet.Group
	}
	return notify.Sender{Name: cmp.Or(name, "levee"), ConsoleURL: consoleURL}
}

// openNotifier has the journal show all outcomes to the notifier and the meters.
func (d *Daemon) openNotifier(settings *config.Config) error {
	if d.options.Fleet == nil {
		if _, err := (stateFile{d.folder}).Load(context.Background()); err != nil {
			return fmt.Errorf("%s: %w", d.folder.file(incidentsFile), err)
		}
	}
	d.notifier = notify.New(notify.Options{
		Webhooks: settings.Notify.Webhooks, Sender: Sender(settings, d.options.Fleet != nil, d.consoleURL()), Behind: d.behind, Now: d.now, Log: d.log,
		Redact: func(routes []string) []string {
			if len(routes) == 0 {
				return nil
			}
			return d.folder.keys.Record(schemas.AuditDecision, &schemas.Decision{Evidence: schemas.Evidence{Routes: routes}}).Routes
		},
	})
	d.journal.witness = func(outcome *actions.Outcome) {
		d.meters.count(outcome.Entries, d.now())
		d.notifier.Hear(activityIn(outcome), d.alertsIn(outcome))
	}
	return nil
}

// activityIn agrees with [incident.ActivityOf] on the audit's records of the same outcome.
func activityIn(outcome *actions.Outcome) (all []incident.Activity) {
	add := func(record *schemas.AuditRecord) {
		if activity, counts := incident.ActivityOf(record); counts {
			all = append(all, activity)
		}
	}
	for i := range outcome.Pages {
		page := &outcome.Pages[i]
		for j := range page.Enforcement {
			step := &page.Enforcement[j].Step
			add(&schemas.AuditRecord{
				Kind: schemas.AuditEnforcement, Time: time.Unix(page.Minute, 0), Site: page.Site, Detector: step.Detector, Rule: step.Rule,
				Campaign: step.Campaign, Action: step.Action, Observed: step.Observed, Requests: page.Enforcement[j].Counts.Requests,
			})
		}
	}
	for i := range outcome.Entries {
		entry := &outcome.Entries[i]
		if d := &entry.Decision; entry.Kind == schemas.AuditDecision {
			add(&schemas.AuditRecord{
				Kind: entry.Kind, Time: d.Start, Site: d.Site, Detector: d.Detector, Rule: d.Rule, Campaign: d.Campaign, Members: d.Members,
				Action: d.Action, Observed: d.Observed, Guard: d.Guard, Author: d.Author, Routes: d.Routes,
			})
		}
	}
	return all
}

// alertsIn dates the alerts by the findings that came with them, so that those on old lines are known as such.
func (d *Daemon) alertsIn(outcome *actions.Outcome) (alerts []notify.Alert) {
	for _, text := range outcome.Alerts {
		alert, settings := notify.Alert{Time: d.now(), Severity: incident.Warning, Text: text}, d.settings.Load()
		if n := len(outcome.Entries); n > 0 {
			alert.Time = outcome.Entries[n-1].Decision.Start
		}
		if rest, ok := strings.CutPrefix(text, "site "); ok {
			alert.Site, _, _ = strings.Cut(rest, ":")
		}
		if settings.Ceiling(alert.Site) == schemas.Ban && settings.Ladder.BanBudget > 0 {
			alert.Severity = incident.Critical
		}
		alerts = append(alerts, alert)
	}
	return alerts
}

// behind is how much older than the present the events may be that are still to come.
func (d *Daemon) behind() (behind time.Duration) {
	sources, _ := d.describeSources(d.now())
	for i := range sources {
		if behind = max(behind, time.Duration(sources[i].LagSeconds*float64(time.Second))); sources[i].live {
			behind = max(behind, sources[i].delay)
		}
	}
	if status := d.snapshot.Load().fleet; status != nil {
		behind += status.Lag
	}
	return behind
}

// startNotifier gives the function that stops it. In a fleet it sends only while this worker is the judge.
func (d *Daemon) startNotifier(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		var logged string
		for running := true; running; running = wake.After(ctx, tickEvery) {
			if err := d.lead(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, fleet.ErrUnanswered) && err.Error() != logged {
				logged = err.Error()
				d.log.Error("no webhook is sent until the saved incidents can be read", "error", err)
			}
		}
	}()
	return func() { cancel(); <-done }
}

func (d *Daemon) lead(ctx context.Context) error {
	if d.worker == nil {
		return d.notifier.Lead(ctx, stateFile{d.folder})
	}
	tenure := d.worker.Tenure()
	if tenure == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-tenure:
			cancel()
		case <-ctx.Done():
		}
	}()
	return d.notifier.Lead(ctx, memo{d.worker})
}

// stateFile is the [notify.Keeper] of one machine.
type stateFile struct{ folder *folder }

func (f stateFile) Load(context.Context) ([]byte, error) {
	saved, err := os.ReadFile(f.folder.file(incidentsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return saved, err
}

func (f stateFile) Save(_ context.Context, state []byte) error {
	return f.folder.replace(incidentsFile, state, "")
}

// memo is that of a fleet.
type memo struct{ worker *fleet.Worker }

func (m memo) Load(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*judgeWait)
	defer cancel()
	return m.worker.Memo(ctx)
}

func (m memo) Save(ctx context.Context, state []byte) error { return m.worker.LeaveMemo(ctx, state) }

func (l *warningList) addWebhooks(status notify.Status) {
	for _, hook := range status.Webhooks {
		if hook.Failure != "" {
			l.add("", "the webhook %s is failing, so incidents go untold there: %s; try it with levee webhook test", hook.Name, hook.Failure)
		}
	}
	if status.Unsaved != "" && len(status.Webhooks) > 0 {
		l.add("incidents", "the incidents cannot be saved, so a restart may repeat a webhook: %s", status.Unsaved)
	}
}
