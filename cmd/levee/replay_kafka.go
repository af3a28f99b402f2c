package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/replay"
)

// topicFlags make replay read a range of a topic in place of files.
type topicFlags struct {
	kafkaFlags
	since, until string
}

func (f *topicFlags) add(cmd *cobra.Command) {
	f.kafkaFlags.add(cmd)
	cmd.Flags().StringVar(&f.since, "since", "", "with Kafka, begin at this `TIME`, or this long ago, as in 24h (default: the oldest record)")
	cmd.Flags().StringVar(&f.until, "until", "", "with Kafka, end before this `TIME`, or this long ago (default: the newest record)")
}

func (f *topicFlags) check(args []string, verdicts bool) error {
	switch {
	case !f.given() && (f.cmd.Flags().Changed("since") || f.cmd.Flags().Changed("until")):
		return usageErrorf("--since and --until need --kafka or --topic")
	case f.given() && len(args) > 0:
		return usageErrorf("give either files or a Kafka topic")
	case f.given() && verdicts:
		return usageErrorf("--verdicts takes a file, since its words stand for that file's lines")
	}
	return refuseEmpty(f.cmd, "since", "until")
}

// connect makes the job read the topic. The caller closes that.
func (f *topicFlags) connect(ctx context.Context, e env, job *replay.Job) (*kafka.Topic, error) {
	span, err := f.span(time.Now())
	if err != nil {
		return nil, err
	}
	options, err := f.options(job.Settings.Kafka)
	if err != nil {
		return nil, err
	}
	topic, err := reachTopic(ctx, e, options)
	job.Read = func(ctx context.Context, input collector.Options, each func(*collector.Batch) error) (collector.Summary, error) {
		return topic.Read(ctx, span, input, each)
	}
	return topic, err
}

func (f *topicFlags) span(now time.Time) (span kafka.Range, err error) {
	if span.Since, err = parseMoment("since", f.since, now); err != nil {
		return span, err
	}
	if span.Until, err = parseMoment("until", f.until, now); err != nil {
		return span, err
	}
	if !span.Until.IsZero() && !span.Since.Before(span.Until) {
		return span, usageErrorf("--since (%s) is not before --until (%s)", span.Since.UTC().Format(time.RFC3339), span.Until.UTC().Format(time.RFC3339))
	}
	return span, nil
}

// parseMoment takes a time without a zone as UTC, as the report does.
func parseMoment(flag, text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := config.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{
		time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05 Z0700",
		"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly,
	} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, usageErrorf("--%s: %.40q is neither a duration such as 24h nor a time such as 2026-03-14T09:30:00Z", flag, text)
}

// needs names the secrets that reading the logs takes.
func (f *topicFlags) needs() config.Needs {
	if f.given() {
		return config.Needs{"kafka"}
	}
	return config.Needs{}
}
