// Package collector reads the access logs of gateways, bare or wrapped by log shippers, into events.
//
// A [Parser] reads one stream line by line. [ReadFiles] reads whole files and merges them by time.
package collector

import (
	"net/netip"
	"time"

	"github.com/levee/levee/internal/collector/internal/format"
	"github.com/levee/levee/internal/collector/internal/lines"
	"github.com/levee/levee/schemas"
)

// MaxLineBytes is the length of the longest line that is read, without its ending.
const MaxLineBytes = lines.Max

// Causes for which a line is refused. Test for them with errors.Is.
var (
	// ErrTooLong refuses a line over MaxLineBytes, also one that arrives in fragments.
	ErrTooLong = format.ErrTooLong
	// ErrTooDeep refuses JSON that is nested deeper than 32 levels.
	ErrTooDeep = format.ErrTooDeep
	// ErrUnknownFormat refuses a line that is not an access line of any format that was tried.
	ErrUnknownFormat = format.ErrUnknown
)

// Options says how to read a log. The zero value detects the format and trusts nobody.
type Options struct {
	// Format is one of Formats. By default each line's format is detected.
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

// Parser reads one stream, and remembers its W3C field list and unfinished fragments.
// It is not safe for concurrent use.
type Parser struct {
	stream *format.Parser
}

// NewParser checks the options. Its error names every bad one.
func NewParser(opts Options) (*Parser, error) {
	stream, err := format.New(format.Options(opts))
	if err != nil {
		return nil, err
	}
	return &Parser{stream}, nil
}

// Parse appends the events of one line. Blank lines, comments and fragments give no event and no error.
// A line that holds a batch may give both: its good records, and the cause of the first bad one.
// Errors never quote the line. The events' strings are valid UTF-8, and may share memory with line.
func (p *Parser) Parse(line string, events []schemas.Event) ([]schemas.Event, error) {
	return p.stream.Parse(line, events)
}

// Format describes the latest event's format, such as "combined" or "caddy in cri". It is empty before the first.
func (p *Parser) Format() string { return p.stream.Format() }

// Formats lists the values that Options.Format takes.
func Formats() []string { return format.Names() }
