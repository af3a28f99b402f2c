package format

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
)

// Options says how to read a log. The zero value detects the format and trusts nobody.
type Options struct {
	// Format is one of Names. By default each line's format is detected.
	Format string
	// LogFormat is an nginx log_format: the string alone, or the whole directive.
	LogFormat string
	// JSONFields maps event fields to dotted paths, with an optional unit: "duration": "timing.total:ms".
	JSONFields map[string]string
	// W3CFields is the field list of a W3C log that has no #Fields line.
	W3CFields []string
	// Zone applies to stamps that carry none. Nil is UTC.
	Zone *time.Location
	// TrustedProxies are the peers whose forwarded headers count.
	TrustedProxies []netip.Prefix
	// TrustIdentity sets Event.Authenticated, which no line can do.
	TrustIdentity bool
	// Site is the Event.Site of lines that name no host.
	Site string
}

// New returns a parser for one stream, or an error that names every bad option.
func New(o Options) (*Parser, error) {
	p := &Parser{
		asked:         strings.ToLower(cmp.Or(o.Format, none.String())),
		site:          forwarded.Site(o.Site),
		trustIdentity: o.TrustIdentity,
		clock:         scan.Clock{Zone: o.Zone},
		spill:         spill{left: map[streamKey]int{}},
		unfinished:    map[streamKey]*fragments{},
	}
	err := errors.Join(
		p.useFormat(), p.useLogFormat(o), p.useJSONFields(o.JSONFields), p.useW3CFields(o.W3CFields), p.useProxies(o.TrustedProxies),
	)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Parser) useFormat() error {
	var ok bool
	if p.accepted, ok = accepted(p.asked); !ok {
		return fmt.Errorf("format: unknown format %q; the formats are %s", p.asked, strings.Join(Names(), ", "))
	}
	p.accepted |= setOf(logFormat, jsonFields)
	return nil
}

func (p *Parser) useLogFormat(o Options) error {
	if o.LogFormat == "" {
		return nil
	}
	if len(o.JSONFields) > 0 || len(o.W3CFields) > 0 {
		return errors.New("log_format: it describes the whole line, so it cannot be combined with json_fields or w3c_fields")
	}
	t, err := compileTemplate(o.LogFormat)
	if err != nil {
		return fmt.Errorf("log_format: %w", err)
	}
	p.template = &matcher{template: t, values: make([]string, len(t.variables))}
	return nil
}

func (p *Parser) useJSONFields(fields map[string]string) error {
	if len(fields) == 0 {
		return nil
	}
	user, err := parseJSONFields(fields)
	p.json = newJSONTables(user)
	return err
}

func (p *Parser) useW3CFields(fields []string) error {
	list := strings.TrimPrefix(strings.Join(fields, " "), "#Fields:")
	if list == "" && strings.HasPrefix(p.asked, "iis") {
		list = iisDefault
	}
	if list == "" {
		return nil
	}
	if p.w3c = newW3CLayout(list); p.w3c == nil {
		return fmt.Errorf("w3c_fields: the list needs date, time and c-ip among at most %d fields", maxColumns)
	}
	return nil
}

func (p *Parser) useProxies(proxies []netip.Prefix) error {
	for _, prefix := range proxies {
		if !prefix.IsValid() {
			return errors.New("trusted_proxies: an entry is not a network such as 192.0.2.0/24")
		}
		if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		p.proxies = append(p.proxies, prefix)
	}
	return nil
}
