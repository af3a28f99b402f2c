package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/doctor"
)

func newDoctorCommand(e env) *cobra.Command {
	var flags runFlags
	var form operatorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check a config against the servers, logs and kernel that it names",
		Long: `Check a config against the servers, logs and kernel that it names.

It takes the command line of levee run, and changes nothing, so it works before the first start
and beside a running levee. Run it on levee's host, as levee's user. Each warning and failure names
its remedy. The checks run side by side, for ` + doctor.Limit.String() + ` at most.

Exit status: 0 with no failure, even if there are warnings; 1 with any; 2 for wrong usage.`,
		Example: `  levee doctor --config /etc/levee/levee.yaml
  levee doctor --tail /var/log/nginx/access.log --listen 127.0.0.1:9000 --enforce
  levee doctor --kafka 127.0.0.1:9092 --redis redis://127.0.0.1:6379 --output jsonl`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := form.checkOutput(); err != nil {
				return err
			}
			options, err := flags.options(e)
			var findings []doctor.Finding
			if _, usage := errors.AsType[usageError](err); usage {
				return err
			} else if err != nil {
				findings = doctor.Unloadable(flags.input.config, err)
			} else if err := options.Check(); err != nil {
				return usageError{err}
			} else {
				findings = doctor.Run(cmd.Context(), doctor.Options{Options: options, ConfigFile: flags.input.config})
			}
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if err := tell(e, &form, findings, showFindings); err != nil {
				return err
			}
			if failures := countResults(findings)[doctor.Failure]; failures > 0 {
				return fmt.Errorf("%d of %d checks failed", failures, len(findings))
			}
			return nil
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVarP(&form.output, "output", "o", "text", "`FORM` of the answer: text, json or jsonl")
	return cmd
}

func countResults(findings []doctor.Finding) map[doctor.Result]int {
	counts := map[doctor.Result]int{}
	for _, finding := range findings {
		counts[finding.Result]++
	}
	return counts
}

func showFindings(s *screen, findings []doctor.Finding) {
	labels := map[doctor.Result]string{doctor.OK: "ok", doctor.Warning: "WARNING", doctor.Failure: "FAILURE", doctor.NotApplicable: "n/a"}
	width := 0
	for _, finding := range findings {
		width = max(width, len(finding.Check))
	}
	for _, finding := range findings {
		lead, text := fmt.Sprintf("%-7s  %-*s  ", labels[finding.Result], width, finding.Check), finding.Fact
		if finding.Target != "" {
			text = finding.Target + ": " + text
		}
		if s.line(lead, "%s", text); finding.Remedy != "" {
			// It is not wrapped, so that a command in it can be copied.
			s.table(strings.Repeat(" ", len(lead)), [][]string{{"Remedy: " + finding.Remedy}})
		}
	}
	counts := countResults(findings)
	s.heading("%d ok, %d with a warning, %d failed, %d not applicable.", counts[doctor.OK], counts[doctor.Warning], counts[doctor.Failure], counts[doctor.NotApplicable])
}
