// Package format turns the lines of gateways and log shippers into events.
package format

import (
	"net/netip"
	"strings"
	"time"

	"github.com/levee/levee/collector/internal/lines"
	"github.com/levee/levee/collector/internal/scan"
	"github.com/levee/levee/schemas"
)

// Options mirrors collector.Options.
type Options struct {
	Format         string
	LogFormat      string
	JSONFields     map[string]string
	W3CFields      []string
	Zone           *time.Location
	TrustedProxies []netip.Prefix
	TrustIdentity  bool
	Site           string
}
type Parser struct {
	Forwarding Forwarding
	proxies    []netip.Prefix
	site       string
	trust      bool
	clock      scan.Clock
	headOrder  headOrder
	last       kind
}

func New(o Options) (*Parser, error) {
	return &Parser{proxies: o.TrustedProxies, site: o.Site, trust: o.TrustIdentity}, nil
}
func (p *Parser) Format() string   { return p.last.String() }
func (p *Parser) Seen() []string   { return []string{p.last.String()} }
func (p *Parser) Tried() string    { return "combined" }
func (p *Parser) Unfinished() bool { return false }
func Trim(s string) string         { return strings.TrimSpace(s) }
func (p *Parser) Parse(line string, events []schemas.Event) ([]schemas.Event, error) {
	if len(line) > lines.Max {
		return events, ErrTooLong
	}
	if line = Trim(line); line == "" {
		return events, nil
	}
	e := schemas.Event{Authenticated: p.trust}
	k, err := p.parseCLF(line, &e)
	if err != nil {
		return events, err
	}
	if e.Site == "" {
		e.Site = p.site
	}
	p.last = k
	return append(events, e), nil
}
