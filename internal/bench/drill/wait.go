//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/levee/levee/internal/wake"
)

const (
	// patience bounds each wait for the fleet. It is meant for a busy machine, and is no target.
	patience  = 3 * time.Minute
	pollEvery = 400 * time.Millisecond
)

// await polls until a check passes, and otherwise gives its last complaint.
func await(ctx context.Context, within time.Duration, check func(context.Context) error) error {
	for deadline := time.Now().Add(within); ; {
		err := check(ctx)
		switch {
		case err == nil:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("after %s, %w", within, err)
		case !wake.After(ctx, pollEvery):
			return context.Cause(ctx)
		}
	}
}

// schedule calls act at the times that gap sets, until the context ends. A late call does not delay the next.
func schedule(ctx context.Context, gap func() time.Duration, act func(due time.Time)) {
	for due := time.Now().Add(gap()); wake.After(ctx, time.Until(due)) && ctx.Err() == nil; due = due.Add(gap()) {
		act(due)
	}
}

func steadily(perSecond float64) func() time.Duration {
	return func() time.Duration { return time.Duration(float64(time.Second) / perSecond) }
}

func atRandom(perSecond float64) func() time.Duration {
	return func() time.Duration { return time.Duration(rand.ExpFloat64() * float64(time.Second) / perSecond) }
}

func pick[T any](items []T) T { return items[rand.IntN(len(items))] }
