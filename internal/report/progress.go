package report

import (
	"fmt"
	"io"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/termtext"
)

const (
	// A terminal's line is redrawn in place. Anything else gets a new line each time, and so far fewer.
	terminalDelay, terminalPeriod = time.Second, 200 * time.Millisecond
	logDelay, logPeriod           = 10 * time.Second, 10 * time.Second

	eraseLine = "\r\x1b[K"
)

// Progress shows how far a long read has come. A short one shows nothing.
type Progress struct {
	out         io.Writer
	columns     int
	now         func() time.Time
	start, next time.Time
	drawn       bool
}

// NewProgress starts the clock. Columns is the width of the terminal behind out, or 0 if there is none.
func NewProgress(out io.Writer, columns int, now func() time.Time) *Progress {
	p := &Progress{out: out, columns: columns, now: now, start: now()}
	if p.next = p.start.Add(logDelay); columns > 0 {
		p.next = p.start.Add(terminalDelay)
	}
	return p
}

// Update takes the latest batch, and writes if it is time to.
func (p *Progress) Update(batch *collector.Batch) {
	now := p.now()
	if now.Before(p.next) {
		return
	}
	text := "levee: read " + count(batch.LinesRead, "line")
	if batch.BytesTotal > 0 && batch.BytesRead > 0 {
		done := float64(batch.BytesRead) / float64(batch.BytesTotal)
		left := time.Duration(float64(now.Sub(p.start)) * (1 - done) / done)
		text += fmt.Sprintf(", %d%%, about %s left", int(100*done), length(max(left, time.Second)))
	}
	if p.columns == 0 {
		fmt.Fprintln(p.out, text)
		p.next = now.Add(logPeriod)
		return
	}
	fmt.Fprint(p.out, eraseLine, termtext.Clip(text, p.columns-1))
	p.drawn, p.next = true, now.Add(terminalPeriod)
}

// Done clears the terminal's line.
func (p *Progress) Done() {
	if p.drawn {
		fmt.Fprint(p.out, eraseLine)
	}
}
