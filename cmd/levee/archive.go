package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/tombstone"
)

func newArchiveCommand(e env) *cobra.Command {
	list := newSurveyCommand(e, (*archive.Archive).List, showObjects, &cobra.Command{
		Use:   "list",
		Short: "List the archive's objects",
		Long:  "List the archive's objects, and any that are missing or of the wrong size. levee need not be running.",
	})
	verify := newSurveyCommand(e, (*archive.Archive).Verify, showVerified, &cobra.Command{
		Use:   "verify",
		Short: "Read every object, and check that none is changed or missing",
		Long:  "Read every object, and check that none is changed, cut short, swapped or missing.\nIt needs no holder's key, and levee need not be running.",
	})
	return newGroup("archive", "Move, check and restore the audit's old rows", newArchiveRunCommand(e), list, verify, newRestoreCommand(e), newKeysCommand(e))
}

func newArchiveRunCommand(e env) *cobra.Command {
	var flags operatorFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Have a running levee archive its old rows now",
		Long:  "Have a running levee archive the rows that are older than audit.retention, and delete expired objects.\nIt also does so by itself, once in archive.every.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (archive.Report, error) { return client.RunArchive(ctx) },
				func(s *screen, report archive.Report) {
					s.line("", "Moved %s out of the audit, wrote and verified %s, and deleted %s.", english.Plural(int(report.Moved), "row", ""),
						english.Plural(len(report.Written), "object", ""), english.Plural(report.Expired, "expired object", ""))
					s.archiveProblems(report.Problems)
				})
		},
	}
	flags.add(cmd)
	return cmd
}

// archiveFlags name the archive by a config, and some of its days.
type archiveFlags struct {
	config, dataDir string
	span            archive.Span
}

func (f *archiveFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "read the archive's settings from this YAML `FILE`")
	cmd.Flags().StringVar(&f.dataDir, "data", "", "levee's data `DIR`, for the hash key (default: data_dir)")
	f.addSpan(cmd)
}

func (f *archiveFlags) addSpan(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.span.From, "from", "", "the first `DAY`, in UTC, such as 2030-03-14")
	cmd.Flags().StringVar(&f.span.To, "to", "", "the last `DAY`")
}

func (f *archiveFlags) open(cmd *cobra.Command) (*archive.Archive, tombstone.Stones, error) {
	if err := refuseEmpty(cmd, "config", "data", "from", "to"); err != nil {
		return nil, nil, err
	}
	if err := f.span.Check(); err != nil {
		return nil, nil, usageErrorf("%w", err)
	}
	if f.config == "" {
		return nil, nil, usageErrorf("name the config that describes the archive with --config")
	}
	settings, err := config.Load(f.config, checkInput)
	if err != nil {
		return nil, nil, err
	}
	settings.DataDir = cmp.Or(f.dataDir, settings.DataDir)
	return daemon.OpenArchive(&settings)
}

type surveyor func(*archive.Archive, context.Context, archive.Span) (archive.Listing, error)

func newSurveyCommand(e env, survey surveyor, show func(*screen, archive.Listing), cmd *cobra.Command) *cobra.Command {
	var flags archiveFlags
	var output string
	cmd.Args, cmd.Example = cobra.NoArgs, "  levee archive "+cmd.Use+" --config /etc/levee/levee.yaml --from 2030-03-01"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if output != "text" && output != "json" {
			return usageErrorf("--output: %.40q is not text or json", output)
		}
		opened, _, err := flags.open(cmd)
		if err != nil {
			return err
		}
		defer opened.Close()
		listing, err := survey(opened, cmd.Context(), flags.span)
		if err != nil {
			return err
		}
		out := newScreen(e.stdout)
		if output == "text" {
			show(out, listing)
			out.archiveProblems(listing.Problems)
		} else if err := out.json(listing, false); err != nil {
			return err
		}
		if err := out.Flush(); err != nil || len(listing.Problems) == 0 {
			return err
		}
		return fmt.Errorf("the archive has %s", english.Plural(len(listing.Problems), "problem", ""))
	}
	flags.add(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "text", "`FORM` of the answer: text or json")
	return cmd
}

func showObjects(s *screen, listing archive.Listing) {
	rows := [][]string{{"OBJECT", "ROWS", "SIZE", "HOLDERS"}}
	for _, object := range listing.Objects {
		rows = append(rows, []string{object.Name, humanize.Comma(object.Rows), humanize.IBytes(uint64(object.Bytes)), strings.Join(object.Holders, ", ")})
	}
	if len(rows) > 1 {
		s.table("", rows)
	}
	s.line("", "%s.", listingLabel(listing))
}

func showVerified(s *screen, listing archive.Listing) {
	if len(listing.Problems) == 0 {
		s.line("", "Verified %s.", listingLabel(listing))
	} else {
		s.line("", "Checked %s.", listingLabel(listing))
	}
}

func listingLabel(listing archive.Listing) string {
	var rows, bytes int64
	for _, object := range listing.Objects {
		rows, bytes = rows+object.Rows, bytes+object.Bytes
	}
	return fmt.Sprintf("%s with %s in %s, and %s", english.Plural(len(listing.Objects), "object", ""), english.Plural(int(rows), "row", ""),
		humanize.IBytes(uint64(bytes)), english.Plural(listing.Tombstones, "tombstone", ""))
}

func (s *screen) archiveProblems(problems []archive.Problem) {
	for _, problem := range problems {
		s.line("Problem  ", "%s", problem)
	}
}

func archiveLabel(a *admin.Archive, ago func(time.Time) string) string {
	state := "no run has succeeded yet"
	if !a.LastSuccess.IsZero() {
		state = "last run " + ago(a.LastSuccess)
	}
	return fmt.Sprintf("%s: %s, %d rows overdue", a.Place, state, a.Overdue)
}
