package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/redisurl"
)

// pauseAnswerWait is how long a levee on this host has to answer before the command does the work itself.
const pauseAnswerWait = 5 * time.Second

func newPauseCommand(e env) *cobra.Command {
	return newSwitchCommand(e, true, &cobra.Command{
		Use:   "pause",
		Short: "Stop all enforcement at once, everywhere",
		Long: `Stop all enforcement at once: bans, challenges, limits and quotas, at every gate and in the kernel.

It works with Redis or Kafka down, and on levee's own host even if levee is dead or hangs. It holds
across restarts. Detection goes on, but what it decides during the pause is only observed.`,
		Example: `  levee pause --reason "customers are locked out"
  levee pause --for 30m`,
	})
}

func newResumeCommand(e env) *cobra.Command {
	return newSwitchCommand(e, false, &cobra.Command{
		Use:   "resume",
		Short: "End a pause",
		Long: `End a pause. The decisions from before it take effect again, unless they have ended
or were lifted, so undo the wrong ones first.`,
		Example: `  levee undo --since 03:10 && levee resume`,
	})
}

// switchFlags are those of pause and resume.
type switchFlags struct {
	operatorFlags
	order  admin.PauseOrder
	paused bool
	redis  string
}

func newSwitchCommand(e env, paused bool, cmd *cobra.Command) *cobra.Command {
	flags := &switchFlags{paused: paused}
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		receipt, err := flags.give(cmd.Context(), e)
		if err != nil {
			return withRemedy(err)
		}
		if err := tell(e, &flags.operatorFlags, receipt, showPauseReceipt); err != nil || !receipt.FailedHere {
			return err
		}
		return errors.New("the order has not fully taken effect on this host")
	}
	flags.add(cmd)
	if paused {
		cmd.Flags().StringVar(&flags.order.For, "for", "", "resume by itself after this `DURATION`, such as 30m (default: never)")
	}
	cmd.Flags().StringVar(&flags.redis, "redis", "", "if no levee answers, also tell the Redis at this `URL` (default: redis.url)")
	addSignature(cmd, &flags.order.Author, &flags.order.Reason)
	return cmd
}

func (f *switchFlags) give(ctx context.Context, e env) (admin.PauseReceipt, error) {
	f.order.Author = cmp.Or(f.order.Author, systemUser())
	checked, err := f.order.Check(f.paused)
	if err = cmp.Or(err, f.checkOutput(), refuseEmpty(f.cmd, "for", "author", "redis")); err != nil {
		return admin.PauseReceipt{}, err
	}
	if _, err := redisurl.Parse(f.redis); f.redis != "" && err != nil {
		return admin.PauseReceipt{}, usageErrorf("--redis %v", err)
	}
	receipt, err := f.call(ctx)
	if err == nil || f.folder == "" || admin.StatusOf(err) != 0 || ctx.Err() != nil {
		return receipt, err
	}
	if !errors.Is(err, admin.ErrNotRunning) {
		printError(e.stderr, fmt.Errorf("%w; going on without it", err))
	}
	settings, err := config.Needs{"redis"}.Load(f.config)
	if err != nil {
		// A mistake in the config may be the very reason for the pause.
		printError(e.stderr, fmt.Errorf("%w\ngoing on without that", err))
		if settings, err = (config.Needs{}).Load(f.config); err != nil {
			settings = config.Default()
		}
	}
	settings.DataDir, settings.Redis.URL = f.folder, cmp.Or(f.redis, settings.Redis.URL)
	return daemon.PauseDirectly(ctx, &settings, checked)
}

func (f *switchFlags) call(ctx context.Context) (admin.PauseReceipt, error) {
	if f.admin == "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, pauseAnswerWait)
		defer cancel()
	}
	client, err := f.connect(ctx)
	if err != nil {
		return admin.PauseReceipt{}, err
	}
	if f.paused {
		return client.Pause(ctx, f.order)
	}
	return client.Resume(ctx, f.order)
}

func showPauseReceipt(s *screen, receipt admin.PauseReceipt) {
	if receipt.Pause.Paused {
		s.line("", "%s", pauseLabel(&receipt.Pause, time.Now()))
		s.line("", "Detection goes on, and what it decides meanwhile is only observed. To lift earlier decisions: levee undo --since TIME")
	} else {
		s.line("", "Enforcement is resumed. The decisions from before the pause hold again, unless they have ended or were lifted.")
	}
	s.enforcers(receipt.Applied)
	for _, enforcer := range receipt.Unreached {
		s.line("", "NOT REACHED %s: %s", enforcer.Name, enforcer.About)
	}
	for _, problem := range receipt.Problems {
		s.line("Warning: ", "%s", problem)
	}
	s.notes(receipt.Notes)
}

func pauseLabel(p *control.Pause, now time.Time) string {
	label := "PAUSED: nothing is enforced until levee resume."
	if !p.Until.IsZero() {
		label = fmt.Sprintf("PAUSED: nothing is enforced %s, or levee resume.", endLabel(p.Until, now))
	}
	return fmt.Sprintf("%s Since %s. %s", label, utcStamp(p.At), whyLabel(p.Author, p.Reason))
}
