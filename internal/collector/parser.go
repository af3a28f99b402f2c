// Package collector reads the access logs of gateways, bare or wrapped by log shippers, into events.
//
// A [Parser] reads one stream line by line. [ReadFiles] reads whole files and merges them by time.
package collector

import (
	"github.com/levee/levee/internal/collector/internal/format"
	"github.com/levee/levee/internal/collector/internal/lines"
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

type (
	// Options say how to read a log.
	Options = format.Options
	// Parser reads one stream line by line.
	Parser = format.Parser
)

// NewParser checks the options. Its error names every bad one.
func NewParser(opts Options) (*Parser, error) { return format.New(opts) }

// Formats lists the values that Options.Format takes.
func Formats() []string { return format.Names() }
