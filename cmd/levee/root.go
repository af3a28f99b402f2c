package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/termtext"
)

const (
	exitDone = iota
	exitFailed
	exitUsage
)

// env is the process's surroundings. Results go to stdout, progress and logs to stderr.
type env struct {
	stdin          io.Reader
	stdout, stderr io.Writer
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// failure is an error of a command's own work. All that cobra itself reports is wrong usage.
type failure struct{ error }

func (e failure) Unwrap() error { return e.error }

// run runs one command line, and gives the exit status.
func run(ctx context.Context, args []string, e env) int {
	stdout := &watchedWriter{to: e.stdout}
	e.stdout = stdout
	root := newRootCommand(e)
	root.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	cmd, err := root.ExecuteContextC(ctx)

	if lost := stdout.firstError(); lost != nil && (err == nil || errors.Is(err, lost)) {
		if isClosedPipe(lost) {
			return exitDone
		}
		err = failure{fmt.Errorf("the output is incomplete: %w", lost)}
	}
	if err == nil {
		return exitDone
	}
	if _, failed := errors.AsType[failure](err); !failed {
		printError(e.stderr, err)
		fmt.Fprintf(e.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		err = errors.New("interrupted")
	}
	printError(e.stderr, err)
	return exitFailed
}

func printError(w io.Writer, err error) {
	// cobra indents its suggestions with tabs.
	text := strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n\t", "\n  ")
	fmt.Fprintln(w, "levee:", termtext.CleanLines(text))
}

func newRootCommand(e env) *cobra.Command {
	root := &cobra.Command{
		Use:   "levee",
		Short: "Find abuse in gateway logs and answer it with the mildest step that works",
		Long: `levee reads gateway logs, learns what a site's traffic normally looks like, and answers
abuse with the mildest step that works: a soft limit, then a challenge, then a ban.

Exit status: 0 done, 1 failed, 2 wrong usage.`,
		Example: `  levee demo                                   a small site under attack, on loopback
  levee replay /var/log/nginx/access.log       who abused the site, and what levee would have done
  levee run --tail /var/log/nginx/access.log   the same, live`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentPreRunE = aimAtService
	root.SetVersionTemplate("levee {{.Version}}\n")
	root.SetIn(e.stdin)
	root.SetOut(e.stdout)
	root.SetErr(e.stderr)
	root.AddCommand(newDemoCommand(e), newReplayCommand(e), newParseCommand(e), newShipCommand(e), newConfigCommand(e), newCrawlersCommand(e), newVersionCommand(e))
	root.AddCommand(newSubjectCommand(e), newClickHouseCommand(e), newKafkaCommand(e), newXDPCommand(e), newWebhookCommand(e), newPayloadCommand(e))
	root.AddCommand(newConsoleCommand(e), newUserCommand(e), newTokenCommand(e), newAuditCommand(e))
	root.AddCommand(newTuneCommand(e), newBacktestCommand(e), newEvalCommand(e), newSimulateCommand(e))
	root.AddCommand(newRunCommand(e), newDoctorCommand(e), newStatusCommand(e), newDecisionsCommand(e), newExplainCommand(e), newReloadCommand(e))
	root.AddCommand(newBanCommand(e), newAllowCommand(e), newUnbanCommand(e), newConfirmCommand(e), newLabelsCommand(e))
	root.AddCommand(newPauseCommand(e), newResumeCommand(e), newChallengeCommand(e), newBudgetCommand(e), newUndoCommand(e))
	root.AddCommand(newBreakersCommand(e), newBreakerCommand(e), newFeedCommand(e), newPolicyCommand(e), newModelCommand(e))
	root.AddCommand(newForgetCommand(e), newArchiveCommand(e))
	refuseUnknownTopics(root)
	markFailures(root)
	return root
}

// refuseUnknownTopics makes help on a misspelt command wrong usage, which cobra lets pass.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
}

// newGroup makes a command that only holds others. Left to cobra, a misspelt one would print the help and exit 0.
func newGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var names []string
			for _, command := range commands {
				names = append(names, command.Name())
			}
			return usageErrorf("%s needs a command: %s", cmd.Name(), strings.Join(names, " or "))
		},
	}
	group.AddCommand(commands...)
	return group
}

// markFailures wraps the errors of every command's work, except for those about usage.
func markFailures(cmd *cobra.Command) {
	for _, hook := range []*func(*cobra.Command, []string) error{&cmd.PersistentPreRunE, &cmd.PreRunE, &cmd.RunE} {
		work := *hook
		if work == nil {
			continue
		}
		*hook = func(cmd *cobra.Command, args []string) error {
			err := work(cmd, args)
			if _, usage := errors.AsType[usageError](err); err == nil || usage {
				return err
			}
			return failure{err}
		}
	}
	for _, child := range cmd.Commands() {
		markFailures(child)
	}
}
