package kafka

import (
	"context"
	"io"
	"strings"

	"github.com/levee/levee/internal/collector"
)

// Shipped counts lines. A container's line counts once, however many fragments it has.
type Shipped struct {
	// Lines have been acknowledged by all in-sync replicas.
	Lines int64
	// TooLong were left out for being over collector.MaxLineBytes, or over the topic's own limit.
	TooLong int64
	// Unfinished were left out because their end never came.
	Unfinished int64
}

// ShipFiles sends the lines of the files that the patterns name, "-" being stdin, one record a line and without keys.
// A request whose answer is lost is sent again, so lines may arrive twice. The input options only serve to find the
// file that begins earliest. The counts hold after an error too.
func (t *Topic) ShipFiles(ctx context.Context, patterns []string, stdin io.Reader, input collector.Options) (Shipped, error) {
	var counts Shipped
	var pack packer
	var file, fields string
	all := func(string) bool { return true }
	err := collector.ReadText(ctx, patterns, stdin, input, func(name, text string) error {
		if name != file {
			pack.abandon(all, &counts)
			file, fields = name, ""
		}
		for line := range strings.Lines(text) {
			line = strings.TrimPrefix(strings.TrimLeft(line, "\x00"), byteOrderMark)
			line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
			if strings.HasPrefix(line, fieldsPrefix) && len(line) <= collector.MaxLineBytes {
				fields = line
			}
			pack.add(name, fields, line, &counts)
		}
		return t.send(ctx, pack.take(), &counts)
	})
	pack.abandon(all, &counts)
	return counts, err
}
