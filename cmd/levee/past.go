package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/history"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/internal/report"
	"github.com/levee/levee/internal/termtext"
)

// storedWindow is how far back the audit is read without --since.
const storedWindow = 14 * 24 * time.Hour

// pastFlags say which past traffic to read, and where its labels are.
type pastFlags struct {
	input                       inputFlags
	topic                       topicFlags
	data, clickHouse, labelFile string
	policy                      string
	storedLabels                bool
}

func (f *pastFlags) add(cmd *cobra.Command) {
	f.input.add(cmd)
	f.topic.kafkaFlags.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.topic.since, "since", "", "begin at this `TIME`, or this long ago, as in 7d (default: all of the logs, or 14d of the audit)")
	flags.StringVar(&f.topic.until, "until", "", "end before this `TIME`, or this long ago")
	flags.StringVar(&f.data, "data", "", "levee's data `DIR`, with the audit and its key (default: data_dir, or "+config.Default().DataDir+")")
	flags.StringVar(&f.clickHouse, "clickhouse", "", "read the audit from ClickHouse at this `URL` (default: clickhouse.url)")
	flags.StringVar(&f.policy, "policy", "", "lay this `FILE` from levee policy show over the config; a diff or a candidate is then a policy too")
	flags.StringVar(&f.labelFile, "labels", "", "a CSV `FILE` of subjects and their labels, honest or abusive")
	flags.BoolVar(&f.storedLabels, "stored-labels", true, "use the audit's pardons and confirmations as labels")
}

// past is the traffic that a command was pointed at.
type past struct {
	settings config.Config
	// store has no Log where logs are read and there is no audit.
	store history.Store
	// secret is that of the audit's levee, with which a replay grows the same forests.
	secret []byte
	// job is nil where the audit is read in place of logs.
	job      *replay.Job
	progress *report.Progress
	closers  []func()
}

// open loads the config and the labels. The caller closes the result, also after an error.
func (f *pastFlags) open(ctx context.Context, e env, files []string) (p *past, err error) {
	p = &past{}
	if err := refuseEmpty(f.input.cmd, "config", "policy", "data", "clickhouse", "labels", "since", "until"); err != nil {
		return p, err
	}
	if f.topic.given() && len(files) > 0 {
		return p, usageErrorf("give either files or a Kafka topic")
	}
	now, fromLogs := time.Now(), len(files) > 0 || f.topic.given()
	span, err := f.topic.span(now)
	if err != nil {
		return p, err
	}
	if p.store.Window = (history.Window{Since: span.Since, Until: span.Until}); !fromLogs && span.Since.IsZero() {
		p.store.Window.Since = cmp.Or(span.Until, now).Add(-storedWindow)
	}
	f.input.needs = append(f.topic.needs(), "audit", "clickhouse")
	if p.settings, err = f.input.load(); err == nil && f.policy != "" {
		p.settings, err = withPolicyFile(&p.settings, f.policy)
	}
	if err != nil {
		return p, err
	}
	if err := f.openAudit(ctx, p, fromLogs); err != nil {
		return p, err
	}
	if err := f.addLabels(e, p, fromLogs); err != nil || !fromLogs {
		return p, err
	}
	p.progress = newProgress(e, false)
	p.job = &replay.Job{Settings: p.settings, Files: files, Stdin: e.stdin, Progress: p.progress.Update}
	if p.job.Options.Secret = p.secret; f.topic.given() {
		// A topic's range goes by its records' times, as in a replay.
		p.store.Window = history.Window{}
		topic, err := f.topic.connect(ctx, e, p.job)
		if err != nil {
			return p, err
		}
		p.closers = append(p.closers, topic.Close)
	}
	return p, nil
}

func withPolicyFile(settings *config.Config, path string) (config.Config, error) {
	text, err := config.ReadPolicy(path)
	if err != nil {
		return config.Config{}, err
	}
	return withPolicy(settings, path, text)
}

func withPolicy(settings *config.Config, path, text string) (config.Config, error) {
	policy, _, err := settings.ParsePolicy(path, text)
	return *settings.With(policy), err
}

// addLabels reads the file of labels, and checks that labels and traffic can be matched.
func (f *pastFlags) addLabels(e env, p *past, fromLogs bool) error {
	labels := p.store.Labels
	if f.labelFile != "" {
		if err := labels.LoadCSV(f.labelFile); err != nil {
			return err
		}
	}
	if p.store.Keys == nil && (fromLogs && labels.Stored > 0 || !fromLogs && labels.Listed > 0) {
		return errors.New("labels cannot be matched without the audit's hash key; name levee's folder with --data, or its config with --config")
	}
	if fromLogs && labels.ForeignKeys > 0 && len(p.settings.Audit.RetiredHashKeys) == 0 {
		printNotes(e.stderr, "warning: ", []string{fmt.Sprintf("stored labels (%d) were hashed with another key, and match nobody", labels.ForeignKeys)})
	}
	return nil
}

func (f *pastFlags) openAudit(ctx context.Context, p *past, fromLogs bool) error {
	if p.store.Labels = labelset.New(nil); fromLogs && !f.storedLabels {
		return nil
	}
	where := p.settings
	where.DataDir = cmp.Or(f.data, where.DataDir)
	if err := useClickHouse(&where, f.clickHouse); err != nil {
		return err
	}
	log, err := daemon.ReadAudit(&where)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && fromLogs && f.data == "":
		return nil
	case missing:
		return fmt.Errorf("%s holds no audit; name log files, levee's folder with --data, or its config with --config", where.DataDir)
	case err != nil:
		return err
	}
	p.store.Log, p.closers = log, append(p.closers, func() { log.Close() })
	if p.store.Keys, p.secret, err = daemon.ReadKeys(&where); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if p.store.Labels = labelset.New(p.store.Keys); !f.storedLabels {
		return nil
	}
	if err = history.LoadLabels(ctx, log, p.store.Labels); err != nil && fromLogs {
		return fmt.Errorf("read the labels: %w; --stored-labels=false does without them", err)
	}
	return err
}

func (p *past) close() {
	for _, closer := range p.closers {
		closer()
	}
}

// limitMemory allows for so many cores side by side.
func (p *past) limitMemory(cores int) {
	all := p.settings
	all.Limits = config.Limits{MaxSubjects: cores * all.Subjects(), MaxDecisions: (cores + 1) * all.Limits.MaxDecisions}
	limitMemory(&all)
}

// done ends the progress line, and gives the reasons to doubt what was read.
func (p *past) done(e env, read *replay.Result) {
	p.progress.Done()
	printNotes(e.stderr, "", report.BadLines(read.Read))
	printNotes(e.stderr, "warning: ", report.Warnings(read))
}

// explainEmpty adds the window to the error for one without traffic.
func (p *past) explainEmpty(err error) error {
	when := ""
	if since := p.store.Window.Since; !since.IsZero() {
		when = " since " + utcStamp(since)
	}
	if until := p.store.Window.Until; !until.IsZero() {
		when += " before " + utcStamp(until)
	}
	if when == "" {
		return err
	}
	return fmt.Errorf("%w%s; --since and --until choose another time", err, when)
}

func writeIndentedJSON(w io.Writer, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = w.Write(append(termtext.CleanJSON(data), '\n'))
	}
	return err
}
