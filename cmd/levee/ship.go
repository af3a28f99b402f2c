package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/termtext"
)

// leftOutPeriod keeps a stream of over-long lines from filling levee's own log.
const leftOutPeriod = time.Minute

type shipFlags struct {
	kafka           kafkaFlags
	config, dataDir string
	tails           []string
	fromEnd         bool
}

func newShipCommand(e env) *cobra.Command {
	var flags shipFlags
	cmd := &cobra.Command{
		Use:   "ship --kafka HOST:PORT [FILE... | --tail FILE]",
		Short: "Send log lines to a Kafka topic",
		Long: `Send log lines to a Kafka topic, as they are, and wait until all replicas have them.

Files may be globs, plain, gzip or zstd, and "-" is standard input. With --tail, levee
follows a file until it is stopped, and keeps its position in the data folder, so that
neither a restart nor an outage of Kafka loses a line. The topic must exist. TLS and
SASL are set in the config's kafka section.`,
		Example: `  levee ship --kafka 127.0.0.1:9092 --topic gateway-logs access.log.2.gz access.log.1
  levee ship --kafka 127.0.0.1:9092 --tail /var/log/nginx/access.log --data /var/lib/levee`,
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd.Context(), e, args) },
	}
	flags.kafka.add(cmd)
	cmd.Flags().StringVar(&flags.config, "config", "", "read settings from this YAML `FILE`")
	cmd.Flags().StringArrayVar(&flags.tails, "tail", nil, "follow this `FILE` or glob (repeatable)")
	cmd.Flags().StringVar(&flags.dataDir, "data", "", "keep a tail's position in this `DIR` (default: levee-data)")
	cmd.Flags().BoolVar(&flags.fromEnd, "from-end", false, "at a tail's first start, leave out the lines that are already there")
	return cmd
}

func (f *shipFlags) run(ctx context.Context, e env, args []string) error {
	if err := cmp.Or(refuseEmpty(f.kafka.cmd, "config", "data"), f.check(args)); err != nil {
		return err
	}
	settings, err := config.Needs{"kafka"}.Load(f.config, checkInput)
	if err != nil {
		return err
	}
	options, err := f.kafka.options(settings.Kafka)
	if err != nil {
		return err
	}
	input := pipeline.CollectorOptions(settings.Input, nil)
	if len(f.tails) > 0 {
		return f.follow(ctx, e, options, kafka.TailOptions{Folder: cmp.Or(f.dataDir, settings.DataDir), FromEnd: f.fromEnd, Input: input})
	}
	return shipFiles(ctx, e, options, args, input)
}

func (f *shipFlags) check(args []string) error {
	switch {
	case len(f.tails) > 0 && len(args) > 0:
		return usageErrorf("give either files or --tail; put a glob after --tail in quotes")
	case slices.Contains(f.tails, "") || slices.Contains(f.tails, "-"):
		return usageErrorf("--tail needs a file; to send standard input, use: levee ship -")
	case len(f.tails) == 0 && f.fromEnd:
		return usageErrorf("--from-end needs --tail")
	}
	return nil
}

// reachTopic is for commands that someone waits for: it fails at once if the topic cannot be reached.
func reachTopic(ctx context.Context, e env, options kafka.Options) (*kafka.Topic, error) {
	var once sync.Once
	options.Notify = func(err error) {
		once.Do(func() {
			printNotes(e.stderr, "warning: ", []string{termtext.Clean(fmt.Sprintf("%v; trying again for up to a minute", err))})
		})
	}
	topic, err := kafka.NewTopic(options)
	if err != nil {
		return nil, err
	}
	if err := topic.Ping(ctx); err != nil {
		topic.Close()
		return nil, err
	}
	return topic, nil
}

func shipFiles(ctx context.Context, e env, options kafka.Options, args []string, input collector.Options) error {
	files, err := filesOrStdin(args, e.stdin)
	if err != nil {
		return err
	}
	topic, err := reachTopic(ctx, e, options)
	if err != nil {
		return err
	}
	defer topic.Close()
	counts, err := topic.ShipFiles(ctx, files, e.stdin, input)
	if counts == (kafka.Shipped{}) && (err != nil || len(args) == 0) {
		return cmp.Or(err, noFileError())
	}
	lines := func(n int64) string { return humanize.Comma(n) + " " + english.PluralWord(int(n), "line", "") }
	if counts.TooLong > 0 {
		printNotes(e.stderr, "warning: ", []string{"left out " + lines(counts.TooLong) + " over 256 KiB or the topic's max.message.bytes"})
	}
	if counts.Unfinished > 0 {
		printNotes(e.stderr, "warning: ", []string{"left out " + lines(counts.Unfinished) + " whose last fragment never came"})
	}
	_, lost := fmt.Fprintf(e.stdout, "Sent %s to %s.\n", lines(counts.Lines), options.Topic)
	return errors.Join(err, lost)
}

func (f *shipFlags) follow(ctx context.Context, e env, options kafka.Options, tail kafka.TailOptions) error {
	log := slog.New(slog.NewTextHandler(e.stderr, nil))
	options.Patience = 0
	options.Notify = func(err error) {
		if err != nil {
			log.Warn("Kafka is out of reach; lines wait in their files", "error", err)
		} else {
			log.Info("Kafka is back")
		}
	}
	topic, err := kafka.NewTopic(options)
	if err != nil {
		return err
	}
	defer topic.Close()
	tails, ctx := errgroup.WithContext(ctx)
	for _, path := range f.tails {
		tail := tail
		tail.Path = path
		tails.Go(func() error { return shipTail(ctx, log.With("file", path, "topic", options.Topic), topic, tail) })
	}
	return tails.Wait()
}

func shipTail(ctx context.Context, log *slog.Logger, topic *kafka.Topic, tail kafka.TailOptions) error {
	var reported int64
	var reportedAt time.Time
	tail.Trouble = func(text string) { log.Warn(text) }
	tail.Progress = func(counts kafka.Shipped) {
		if leftOut := counts.TooLong + counts.Unfinished; leftOut > reported && time.Since(reportedAt) > leftOutPeriod {
			reported, reportedAt = leftOut, time.Now()
			log.Warn("lines were left out", "too_long", counts.TooLong, "unfinished", counts.Unfinished)
		}
	}
	log.Info("shipping")
	counts, err := topic.ShipTail(ctx, tail)
	log.Info("stopped", "sent", counts.Lines, "too_long", counts.TooLong, "unfinished", counts.Unfinished)
	return err
}
