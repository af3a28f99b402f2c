//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/puzzle"
)

// longestWait bounds any client's wait.
const longestWait = 30 * time.Second

var agents = []string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
	"Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
}

// browser is one address. Bots are browsers too, which only ever get pages.
type browser struct {
	address   netip.Addr
	agent     string
	transport *http.Transport
	// cookies and cached hold values by name, and assets by path.
	cookies, cached sync.Map
}

func (s site) newBrowser(within netip.Prefix) *browser {
	address := addressIn(within)
	return &browser{address: address, agent: pick(agents), transport: s.transport(address)}
}

type answer struct {
	status int
	body   string
	// stale marks the last good answer, which the gate gave in the origin's stead.
	stale bool
}

func (a answer) served() error {
	if a.status != http.StatusOK || a.body != originText {
		return fmt.Errorf("status %d", a.status)
	}
	return nil
}

// send takes headers as names and values.
func (b *browser) send(ctx context.Context, method, path, form string, headers ...string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, siteURL+path, strings.NewReader(form))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("User-Agent", b.agent)
	for i := 0; i < len(headers); i += 2 {
		if headers[i+1] != "" {
			request.Header.Set(headers[i], headers[i+1])
		}
	}
	for _, cookie := range b.cookies.Range {
		request.AddCookie(cookie.(*http.Cookie))
	}
	response, err := b.transport.RoundTrip(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	for _, cookie := range response.Cookies() {
		b.cookies.Store(cookie.Name, cookie)
	}
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(body), response.Header.Get("Cache-Status") != ""}, err
}

func (b *browser) getPage(ctx context.Context, path, referer string) (answer, error) {
	return b.send(ctx, http.MethodGet, path, "", "Accept", "text/html,application/xhtml+xml,*/*;q=0.8", "Upgrade-Insecure-Requests", "1", "Referer", referer)
}

// outcome is what became of a page view.
type outcome struct {
	solved, stale bool
	failure       error
}

// view opens a page on a new connection, solves any puzzle, and loads the assets that it lacks. It tries nothing twice.
func (b *browser) view(ctx context.Context, path, referer string) (o outcome) {
	defer b.transport.CloseIdleConnections()
	page, err := b.getPage(ctx, path, referer)
	if o.solved = err == nil && page.status == http.StatusForbidden && puzzle.Is(page.body); o.solved {
		form, _ := puzzle.Solve(page.body)
		if _, err = b.send(ctx, http.MethodPost, puzzle.VerifyPath, form.Encode(), "Content-Type", "application/x-www-form-urlencoded"); err == nil {
			page, err = b.getPage(ctx, path, referer)
		}
	}
	if o.stale = page.stale; err == nil {
		err = page.served()
	}
	for _, asset := range []string{"/static/site.css", "/pictures" + strings.TrimSuffix(path, "/") + "/main.jpg"} {
		if _, cached := b.cached.Load(asset); cached || err != nil {
			continue
		}
		if page, err = b.send(ctx, http.MethodGet, asset, "", "Accept", "*/*", "Referer", siteURL+path); err == nil {
			err = page.served()
		}
		if err == nil {
			b.cached.Store(asset, true)
		}
	}
	if o.failure = err; err != nil && ctx.Err() != nil {
		o.failure = errors.New("no answer in time")
	}
	return o
}
