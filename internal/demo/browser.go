package demo

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/levee/levee/internal/puzzle"
)

var browsers = [...]string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
	"Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6 Safari/605.1.15",
	"Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
}

var (
	assetPattern = regexp.MustCompile(`(?:href|src)="(/[^"]+\.(?:css|svg))"`)
	linkPattern  = regexp.MustCompile(`<a [^>]*href="(/books/\d+)"`)
)

// newBrowser gives a client with a browser's agent, which bots have too.
func (s *show) newBrowser(g *group) *client {
	return s.newClient(g, s.newAddress(), browsers[s.random.IntN(len(browsers))])
}

// fetch asks for a page with the headers of a browser, and does nothing with it.
func (c *client) fetch(ctx context.Context, path, referer string) answer {
	site := "cross-site"
	if referer == "" {
		site = "none"
	} else if strings.HasPrefix(referer, c.show.stage.gate.String()) {
		site = "same-origin"
	}
	return c.send(ctx, http.MethodGet, path, "", "Accept", "text/html,application/xhtml+xml,*/*;q=0.8", "Referer", referer,
		"Upgrade-Insecure-Requests", "1", "Sec-Fetch-Dest", "document", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", site)
}

// browse is a person who opens a page, reads it, and follows so many links from there.
func (c *client) browse(ctx context.Context, path, referer string, clicks int) {
	s, page := c.show, c.fetch(ctx, path, referer)
	if page.outcome == puzzled {
		hashes := c.solve(ctx, page.body)
		if page = c.fetch(ctx, path, referer); page.outcome == served {
			c.group.solved++
			s.sayOnce("solved", fmt.Sprintf("A person at %s opens %s just as the bots do, and gets the puzzle too. "+
				"Their browser solves it with %s hashes, and lands on the page.", c.address, path, thousands(hashes)))
		}
	}
	if page.outcome != served {
		return
	}
	here := s.stage.gate.String() + path
	for _, asset := range assetPattern.FindAllStringSubmatch(page.body, -1) {
		if !c.cached || !strings.HasPrefix(asset[1], "/static/") {
			c.send(ctx, http.MethodGet, asset[1], "", "Accept", "*/*", "Referer", here, "Sec-Fetch-Mode", "no-cors", "Sec-Fetch-Site", "same-origin")
		}
	}
	c.cached = true
	if links := linkPattern.FindAllStringSubmatch(page.body, -1); clicks > 0 && len(links) > 0 {
		next, reading := links[s.random.IntN(len(links))][1], 4*time.Second+s.arrival(1.0/15)
		s.after(reading, func(ctx context.Context) { c.browse(ctx, next, here, clicks-1) })
	}
}

// solve does what the puzzle's script does, and keeps the pass. It gives the number of hashes that this took.
func (c *client) solve(ctx context.Context, page string) int {
	form, hashes := puzzle.Solve(page)
	verified, err := c.exchange(ctx, http.MethodPost, puzzle.VerifyPath, form.Encode(), "Sec-Fetch-Site", "same-origin")
	if err != nil {
		return 0
	}
	c.cookies = verified.cookies
	if verified.status != http.StatusSeeOther || len(c.cookies) == 0 {
		c.show.fail(fmt.Errorf("the answer to a puzzle got status %d and no pass", verified.status))
	}
	return hashes
}
