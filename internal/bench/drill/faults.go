//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/wake"
)

// fault is one thing that goes wrong. It counts only if levee feels it, and gets over it.
type fault struct {
	name string
	// lasts is the least time between inflict and mend.
	lasts         time.Duration
	inflict, mend func() error
	felt, over    func(context.Context) error
	// meanwhile, if set, runs once the fault is felt.
	meanwhile func(context.Context) error
}

func (d *drill) suffer(ctx context.Context, f fault) error {
	began := time.Now()
	var mended time.Time
	d.say("%s.", f.name)
	for _, step := range []func() error{
		f.inflict,
		func() error { return await(ctx, patience, f.felt) },
		func() (err error) {
			if f.meanwhile != nil {
				err = f.meanwhile(ctx)
			}
			wake.After(ctx, f.lasts-time.Since(began))
			return err
		},
		func() error { mended = time.Now(); return f.mend() },
		func() error { return await(ctx, patience, f.over) },
	} {
		if err := step(); err != nil {
			d.report.check(f.name, false, "felt, and got over", err.Error())
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	d.say("%s: over.", f.name)
	d.report.check(f.name, true, "felt, and got over", fmt.Sprintf("for %.0f s, and over %.0f s later", mended.Sub(began).Seconds(), time.Since(mended).Seconds()))
	return nil
}

func (d *drill) judgeKilled() fault {
	var victim *levee
	return fault{
		name: "The judge's worker is killed",
		inflict: func() error {
			err := await(context.Background(), patience, func(ctx context.Context) (err error) { victim, err = d.judge(ctx); return err })
			if err != nil {
				return err
			}
			return victim.kill()
		},
		felt: func(ctx context.Context) error { _, err := d.judge(ctx); return err },
		mend: func() error { return victim.start() },
		over: d.hasCaughtUp,
	}
}

func (d *drill) brokerRestarted() fault {
	return fault{
		name: "The broker is restarted", inflict: d.kafka.kill, mend: d.kafka.start,
		felt: func(ctx context.Context) error {
			return allPass(ctx, d.workers, func(s *admin.Status) string { return unless(!s.Fleet.KafkaUp, "does not miss Kafka") })
		},
		over: func(ctx context.Context) error {
			reports := func(s *admin.Status) string { return unless(s.Gate.EventsFailure == "", "cannot write to Kafka") }
			return errors.Join(d.hasCaughtUp(ctx), d.gate.passes(ctx, reports))
		},
	}
}

func stopped(server *process, f fault) fault {
	f.name, f.inflict, f.mend = server.name+" is stopped", server.kill, server.start
	return f
}

func hung(server *process, f fault) fault {
	f.name, f.inflict, f.mend = server.name+" hangs", server.hang, server.resume
	return f
}

func (d *drill) redisOutage() fault {
	has := func(want bool) func(context.Context) error {
		return func(ctx context.Context) error {
			return allPass(ctx, append(d.runningWorkers(), d.gate), func(s *admin.Status) string {
				got := s.Edge && s.Follower.InSync || !s.Edge && s.Redis.Failure == ""
				return unless(got == want, fmt.Sprintf("says that Redis is up: %t", got))
			})
		}
	}
	return fault{lasts: d.outage, felt: has(false), over: has(true)}
}

func (d *drill) clickHouseOutage() fault {
	return fault{
		lasts: d.outage,
		felt: func(ctx context.Context) error {
			_, err := firstToPass(ctx, d.runningWorkers(), func(s *admin.Status) string {
				return unless(s.ClickHouse.Failure != "" && s.ClickHouse.SpoolRows > 0, "has no rows that wait for ClickHouse")
			})
			return err
		},
		over: func(ctx context.Context) error {
			return allPass(ctx, d.runningWorkers(), func(s *admin.Status) string { return unless(s.ClickHouse.Failure == "", "cannot reach ClickHouse") })
		},
	}
}

// diskFull is for a time at which ClickHouse is away, so that nothing leaves the spool.
func (d *drill) diskFull() fault {
	ballast := filepath.Join(d.smallDisk, "ballast")
	var before int
	return fault{
		name: "The spool's disk is full", lasts: d.fullDisk,
		inflict: func() error { d.books.diskFull.from = time.Now(); return fill(ballast) },
		felt: func(ctx context.Context) error {
			// A worker may have made a little room, by replacing a file.
			if err := fill(ballast); err != nil {
				return err
			}
			_, err := firstToPass(ctx, d.workers, func(s *admin.Status) string {
				return unless(s.Fleet.Workers[0].Judge && s.Storage.Errors > 0 && !s.Ready && s.Redis.Failure == "", "is no judge whose writes fail")
			})
			before = d.books.orderCount()
			return err
		},
		meanwhile: func(ctx context.Context) error {
			began := time.Now()
			err := await(ctx, longestWait, func(context.Context) error { return d.books.hasOrderAfter(before) })
			d.report.check("A ban while the disk is full", err == nil, "reaches Redis", fmt.Sprintf("waited %.0f s for it", time.Since(began).Seconds()))
			return nil
		},
		mend: func() error { d.books.diskFull.to = time.Now(); return os.Remove(ballast) },
		over: func(ctx context.Context) error {
			return allPass(ctx, d.workers, func(s *admin.Status) string { return unless(s.Ready, fmt.Sprint("is not ready: ", s.NotReady)) })
		},
	}
}

// fill appends to a file until its disk has no room.
func fill(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

// badConfig has a mistake, and a sound change that would let every attack in if a part of the file were taken.
func (d *drill) badConfig() fault {
	push := func(settings string) func() error {
		return func() error {
			err := d.configure(settings)
			for _, l := range d.fleet() {
				err = errors.Join(err, l.reload())
			}
			return err
		}
	}
	refused := func(want bool) func(context.Context) error {
		return func(ctx context.Context) error {
			return allPass(ctx, d.fleet(), func(s *admin.Status) string {
				return unless(len(s.Reload.Problems) > 0 == want, fmt.Sprintf("has the problems %q", s.Reload.Problems))
			})
		}
	}
	return fault{
		name: "A bad config is pushed", lasts: d.outage,
		inflict: push(d.settings + fmt.Sprintf("allow: [%s, %s, %s]\nladder: {ban_fr: 1h}\n", botRange, slowRange, forgedRange)), mend: push(d.settings),
		felt: refused(true), over: refused(false),
	}
}
