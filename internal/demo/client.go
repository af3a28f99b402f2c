package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/puzzle"
)

// group is a kind of client, and what became of its requests.
type group struct {
	name    string
	clients int
	answers [numOutcomes]int
	solved  int
}

func (s *show) newGroup(name string) *group {
	g := &group{name: name}
	s.groups = append(s.groups, g)
	return g
}

func (g *group) requests() (total int) {
	for _, count := range g.answers {
		total += count
	}
	return total
}

// outcome is what a client can tell from an answer.
type outcome int

const (
	served outcome = iota
	slowed
	puzzled
	banned
	numOutcomes
)

type answer struct {
	outcome    outcome
	body       string
	retryAfter time.Duration
}

// client is one address. The gate believes it because the demo's connections come from a trusted proxy.
type client struct {
	show    *show
	group   *group
	address netip.Addr
	agent   string
	// cookies are those of a browser. Bots keep none.
	cookies []*http.Cookie
	// cached says that a browser has the shop's style and logo.
	cached bool
}

func (s *show) newClient(g *group, address netip.Addr, agent string) *client {
	g.clients++
	s.groupOf[address] = g
	return &client{show: s, group: g, address: address, agent: agent}
}

// send makes a request with headers given as names and values, and counts what became of it.
func (c *client) send(ctx context.Context, method, path, form string, headers ...string) answer {
	response, err := c.exchange(ctx, method, path, form, headers...)
	if err != nil {
		return answer{}
	}
	a := answer{body: response.body}
	switch status := response.status; {
	case response.header.Get(shopHeader) != "":
	case status == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(response.header.Get("Retry-After"))
		a.outcome, a.retryAfter = slowed, time.Duration(seconds)*time.Second
	case status == http.StatusForbidden && puzzle.Is(a.body):
		a.outcome = puzzled
	case status == http.StatusForbidden:
		a.outcome = banned
	default:
		c.show.fail(fmt.Errorf("%s %s got status %d, from neither the shop nor a decision", method, path, status))
	}
	c.group.answers[a.outcome]++
	return a
}

type reply struct {
	status  int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

// exchange ends the show if it fails.
func (c *client) exchange(ctx context.Context, method, path, form string, headers ...string) (_ reply, err error) {
	defer func() { c.show.fail(err) }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.show.stage.gate.String()+path, strings.NewReader(form))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("X-Forwarded-For", c.address.String())
	request.Header.Set("User-Agent", c.agent)
	if form != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(headers); i += 2 {
		if headers[i+1] != "" {
			request.Header.Set(headers[i], headers[i+1])
		}
	}
	for _, cookie := range c.cookies {
		request.AddCookie(cookie)
	}
	response, err := c.show.stage.transport.RoundTrip(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	c.show.sent++
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, response.Cookies(), string(body)}, err
}

func (s *show) fail(err error) {
	if s.failure == nil && err != nil {
		s.failure = fmt.Errorf("a client of the demo: %w", err)
	}
}
