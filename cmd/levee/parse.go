package main

import (
	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/internal/report"
)

func newParseCommand(e env) *cobra.Command {
	var input inputFlags
	cmd := &cobra.Command{
		Use:   "parse FILE...",
		Short: "Print a log's events as levee reads them, one JSON object a line",
		Long: `Print a log's events as levee reads them, one JSON object a line.

Use it to check that levee understands a format and sees the real client. Files may be
globs, plain, gzip or zstd, and are merged by time. "-" is standard input. Bad lines are
skipped, and the first few are named on standard error.`,
		Example: `  levee parse access.log | head
  levee parse --trusted-proxy 10.0.0.0/8 access.log
  levee parse --log-format '$remote_addr [$time_local] "$request" $status' access.log
  levee parse --json-field ip=peer.address --json-field time=at gateway.jsonl`,
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := filesOrStdin(args, e.stdin)
			if err != nil {
				return err
			}
			settings, err := input.load()
			if err != nil {
				return err
			}
			tuneHeapForReading()
			progress := newProgress(e, true)
			options := pipeline.CollectorOptions(settings.Input, settings.TrustedProxies)
			var lines []byte
			read, err := collector.ReadFiles(cmd.Context(), files, e.stdin, options, func(batch *collector.Batch) error {
				lines = lines[:0]
				for i := range batch.Events {
					lines = append(batch.Events[i].AppendJSON(lines), '\n')
				}
				progress.Update(batch)
				_, err := e.stdout.Write(lines)
				return err
			})
			progress.Done()
			if err == nil && gotNothing(args, read) {
				return noFileError()
			}
			if !isClosedPipe(err) {
				printNotes(e.stderr, "", report.BadLines(read))
				printNotes(e.stderr, "warning: ", report.Warnings(&replay.Result{Read: read}))
			}
			return err
		},
	}
	input.add(cmd)
	return cmd
}
