//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/wake"
)

// roundLength is how often each attack and each chore of a soak comes again.
const roundLength = time.Minute

// churn gives the levees new things to hold, and takes the old ones away, until the context ends.
func (k *soak) churn(ctx context.Context, fleet, single *crowd) {
	for _, c := range []*crowd{fleet, single} {
		go schedule(ctx, steadily(0.5), func(time.Time) { go func() { k.chores.noteUnlessEnded(ctx, "WebSockets", c.chat(ctx)) }() })
	}
	for round, began := 1, time.Now(); ctx.Err() == nil; round++ {
		go func() {
			flooding, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			k.chores.note("SYN floods", k.synFlood(flooding, newMeter(forgedRange), 1000, fleet.known))
		}()
		go fleet.site.attackInTurn(ctx)
		go single.site.attackInTurn(ctx)
		wake.After(ctx, roundLength*2/3)
		k.chores.note("reloads", k.configure(k.settings(round)))
		for _, l := range k.levees {
			_, err := l.api.Reload(ctx)
			if k.chores.noteUnlessEnded(ctx, "reloads", err); l != k.gate {
				k.chores.noteUnlessEnded(ctx, "reviews by the API and the console", review(ctx, l))
			}
		}
		wake.After(ctx, time.Until(began.Add(time.Duration(round)*roundLength)))
	}
}

// attackInTurn is a crawl and a scan from addresses that come once, and then a flood, a scan and slow requests from a few.
func (s site) attackInTurn(ctx context.Context) {
	during := func(length time.Duration, attack func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, length)
		defer cancel()
		attack(ctx)
	}
	from := func(next func() (*browser, string), perSecond float64) func(context.Context) {
		return func(attacking context.Context) {
			schedule(attacking, steadily(perSecond), func(time.Time) {
				bot, path := next()
				go func() { bot.hit(attacking, path); bot.transport.CloseIdleConnections() }()
			})
		}
	}
	flooder, scanner := s.newBrowser(botRange), s.newBrowser(botRange)
	during(15*time.Second, from(func() (*browser, string) { return s.newBrowser(botRange), anyPage() }, 80))
	// Only harmful requests fill the table of networks.
	during(10*time.Second, from(func() (*browser, string) { return s.newBrowser(botRange), missingPage() }, 40))
	during(4*time.Second, from(func() (*browser, string) { return flooder, "/" }, 30))
	during(4*time.Second, from(func() (*browser, string) { return scanner, missingPage() }, 15))
	during(8*time.Second, func(ctx context.Context) { s.slowRequests(ctx, newMeter(slowRange), 4) })
}

func missingPage() string {
	return fmt.Sprintf("/old%c%c/setup.php", 'a'+rand.IntN(26), 'a'+rand.IntN(26))
}

// chat sends a few messages on a WebSocket. It then closes it, drops it, or falls silent until the gate does.
func (c *crowd) chat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*longestWait)
	defer cancel()
	b := c.newVisitor()
	defer b.transport.CloseIdleConnections()
	socket, _, err := websocket.Dial(ctx, siteURL+socketPath, &websocket.DialOptions{ //nolint:bodyclose // The library does.
		HTTPClient: &http.Client{Transport: b.transport}, HTTPHeader: http.Header{"User-Agent": {b.agent}, "Origin": {siteURL}},
	})
	if err != nil {
		return err
	}
	defer socket.CloseNow() //nolint:errcheck // It may be closed already.
	for i := 0; i < 3 && err == nil && wake.After(ctx, time.Second); i++ {
		if err = socket.Write(ctx, websocket.MessageText, []byte(`{"type":"chat"}`)); err == nil {
			_, _, err = socket.Read(ctx)
		}
	}
	switch ending := rand.IntN(10); {
	case err != nil || ending < 4:
		return err
	case ending < 9:
		return socket.Close(websocket.StatusNormalClosure, "")
	}
	if _, _, err = socket.Read(ctx); ctx.Err() != nil {
		return fmt.Errorf("the gate has not closed a silent socket: %w", err)
	}
	return nil
}

// review does what an operator does: bans, looks, pardons, and signs in to the console.
func review(ctx context.Context, l *levee) error {
	order := admin.Order{Subject: addressIn(orderRange).String(), Author: l.api.Author}
	_, banning := l.api.Order(ctx, admin.Ban, order)
	_, listing := l.api.Decisions(ctx)
	_, explaining := l.api.Explain(ctx, order.Subject)
	_, pardoning := l.api.Order(ctx, admin.Unban, order)
	link, linking := l.api.ConsoleLink(ctx)
	jar, err := cookiejar.New(nil)
	if err = errors.Join(err, banning, listing, explaining, pardoning, linking); err != nil {
		return err
	}
	console := *localClient
	console.Jar = jar
	for _, page := range []string{link.URL, l.adminURL + pick([]string{"/queue", "/audit", "/changes", "/subject?q=" + order.Subject})} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, page, nil)
		if err == nil {
			_, err = fetch(&console, request)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// chores counts the churn by kind, since a soak in which it fails proves nothing.
type chores struct {
	mu    sync.Mutex
	kinds map[string]*chore
}

type chore struct {
	done, failed int
	lastFailure  error
}

func (c *chores) note(kind string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kinds == nil {
		c.kinds = map[string]*chore{}
	}
	if c.kinds[kind] == nil {
		c.kinds[kind] = new(chore)
	}
	if count := c.kinds[kind]; err == nil {
		count.done++
	} else {
		count.failed, count.lastFailure = count.failed+1, err
	}
}

// noteUnlessEnded leaves out what the end of the soak has cut short.
func (c *chores) noteUnlessEnded(ctx context.Context, kind string, err error) {
	if ctx.Err() == nil {
		c.note(kind, err)
	}
}

func (c *chores) judge(r *report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kind := range slices.Sorted(maps.Keys(c.kinds)) {
		count := c.kinds[kind]
		result := fmt.Sprintf("%d worked", count.done)
		if count.failed > 0 {
			result += fmt.Sprintf(", and %d did not; the last: %v", count.failed, count.lastFailure)
		}
		r.check("Churn: "+kind, count.failed*20 <= count.done, "95% work", result)
	}
}
