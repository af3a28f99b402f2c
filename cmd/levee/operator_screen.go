package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/termtext"
	"github.com/levee/levee/schemas"
)

// screen writes text for an operator, and makes all of it inert. Flush reports any error.
type screen struct {
	*bufio.Writer
	// columns is the terminal's width. Without one, lines stay whole for grep.
	columns int
}

func newScreen(to io.Writer) *screen {
	return &screen{Writer: bufio.NewWriter(to), columns: terminalWidth(to)}
}

// line writes a paragraph whose further lines hang under the end of lead.
func (s *screen) line(lead, format string, args ...any) {
	text := termtext.Clean(fmt.Sprintf(format, args...))
	if s.columns > 0 && len(lead)+termtext.Width(text) > s.columns {
		fmt.Fprintln(s, strings.TrimRight(termtext.Wrap(lead, text, s.columns), "\n"))
		return
	}
	fmt.Fprintln(s, lead+text)
}

func (s *screen) heading(format string, args ...any) {
	fmt.Fprintln(s)
	s.line("", format, args...)
}

// table aligns rows. One long cell, such as a made-up user name, does not widen its column.
func (s *screen) table(indent string, rows [][]string) {
	const maxAligned = 44
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = termtext.Clean(row[i])
			if width := termtext.Width(row[i]); width <= maxAligned {
				widths[i] = max(widths[i], width)
			}
		}
	}
	for _, row := range rows {
		var text strings.Builder
		for i, cell := range row {
			text.WriteString(cell + strings.Repeat(" ", max(widths[i]-termtext.Width(cell), 0)+2))
		}
		fmt.Fprintln(s, indent+strings.TrimRight(text.String(), " "))
	}
}

func utcStamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }

func stepLabel(action schemas.Action, observed bool) string {
	if observed {
		return action.String() + " (observed)"
	}
	return action.String()
}

func siteLabel(site string) string {
	if site == schemas.AllSites {
		return "all sites"
	}
	return "site " + site
}

func endLabel(expires, now time.Time) string {
	return fmt.Sprintf("until %s (%s left)", utcStamp(expires), admin.Roughly(max(expires.Sub(now), 0)))
}

// decisionLabel names a decision in one line.
func decisionLabel(d *schemas.Decision, now time.Time) string {
	if d.Spares {
		return fmt.Sprintf("%s  %s is spared on %s %s", d.ID, d.Subject, siteLabel(d.Site), endLabel(d.Expires, now))
	}
	return fmt.Sprintf("%s  %s of %s on %s %s", d.ID, stepLabel(d.Action, d.Observed), targetLabel(d), siteLabel(d.Site), endLabel(d.Expires, now))
}

// targetLabel names a decision's subject, or the route that a person has challenged.
func targetLabel(d *schemas.Decision) string {
	t := &d.Traits
	switch route := strings.TrimSpace(t.Method + " " + t.Route); {
	case !t.Pattern:
		return d.Subject.String()
	case t.Strangers:
		return route + " (strangers)"
	default:
		return route + " (everyone)"
	}
}

func (s *screen) listing(list admin.Listing, now time.Time) {
	for i := range list.First {
		s.line("  ", "%s", decisionLabel(&list.First[i], now))
	}
	if more := list.Total - len(list.First); more > 0 {
		s.line("  ", "and %d more", more)
	}
}

// traitsLabel lists what a request must have to meet a decision.
func traitsLabel(t schemas.Traits) string {
	var parts []string
	add := func(applies bool, text string) {
		if applies {
			parts = append(parts, text)
		}
	}
	add(t.Method != "", "method "+t.Method)
	add(t.Route != "", "route "+t.Route)
	add(t.MessageType != "", "message type "+t.MessageType)
	add(t.Query != "", "query "+string(t.Query))
	add(t.Referer != "", "referer "+string(t.Referer))
	add(t.Browser, "an agent that claims to be a browser")
	add(t.Agent != "", fmt.Sprintf("agent %q", t.Agent))
	add(t.TLSFingerprint != "", "TLS fingerprint "+t.TLSFingerprint)
	add(t.Identity != "", "the identity with digest "+t.Identity)
	add(t.Strangers && t.KnownBefore.IsZero(), "no history as a visitor")
	add(t.Strangers && !t.KnownBefore.IsZero(), "no history as a visitor before "+utcStamp(t.KnownBefore))
	return strings.Join(parts, ", ")
}
