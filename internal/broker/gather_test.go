package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// doubler answers a second after each request, which holds up to two calls.
type doubler struct {
	gathering[int, int]
	sent, abandoned []string
}

func newDoubler() *doubler {
	d := new(doubler)
	note := func(list *[]string, calls []int) {
		d.mu.Lock()
		defer d.mu.Unlock()
		*list = append(*list, fmt.Sprint(calls))
		slices.Sort(*list)
	}
	d.window, d.fits = time.Millisecond, func(joined []int, _ int) bool { return len(joined) < 2 }
	d.send = func(ctx context.Context, calls []int) (results []int, _ error) {
		note(&d.sent, calls)
		select {
		case <-ctx.Done():
			note(&d.abandoned, calls)
			return nil, ctx.Err()
		case <-time.After(time.Second):
		}
		for _, call := range calls {
			results = append(results, 2*call)
		}
		return results, nil
	}
	return d
}

func TestCallsShareARequestToTheirBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoubler()
		var calls sync.WaitGroup
		for call, broker := range []int{0, 1, 0, 0} {
			calls.Go(func() {
				if got, err := d.do(t.Context(), broker, call); got != 2*call || err != nil {
					t.Errorf("call %d got %d, %v", call, got, err)
				}
			})
			synctest.Wait()
		}
		if calls.Wait(); !slices.Equal(d.sent, []string{"[0 2]", "[1]", "[3]"}) {
			t.Errorf("sent %v", d.sent)
		}
	})
}

func TestARequestGoesOnWhileAnyoneWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDoubler()
		brief, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		var calls sync.WaitGroup
		for call, ctx := range []context.Context{brief, t.Context(), brief, brief} {
			calls.Go(func() {
				if got, err := d.do(ctx, 0, call); !errors.Is(err, ctx.Err()) || err == nil && got != 2*call {
					t.Errorf("call %d got %d, %v", call, got, err)
				}
			})
			synctest.Wait()
		}
		calls.Wait()
		if synctest.Wait(); !slices.Equal(d.abandoned, []string{"[2 3]"}) {
			t.Errorf("abandoned %v", d.abandoned)
		}
	})
}
