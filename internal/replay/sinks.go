package replay

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/termtext"
	"github.com/levee/levee/schemas"
)

const bufferBytes = 64 << 10

// Verdicts writes one word for each line of a single file: the hardest verdict of its events, or skip if it has none.
type Verdicts struct {
	// out keeps its first error for Flush.
	out     *bufio.Writer
	written int64
	// open is the line whose events are arriving, and hardest their verdict so far.
	open    int64
	hardest schemas.Action
}

// NewVerdicts makes a [Verdicts].
func NewVerdicts(w io.Writer) *Verdicts { return &Verdicts{out: bufio.NewWriterSize(w, bufferBytes)} }

// Request implements [Sink].
func (v *Verdicts) Request(_ *schemas.Event, line int64, verdict schemas.Action, _ *schemas.Decision) {
	if line != v.open {
		v.writeThrough(line - 1)
		v.open, v.hardest = line, schemas.Allow
	}
	v.hardest = max(v.hardest, verdict)
}

// Outcome implements [Sink].
func (*Verdicts) Outcome(actions.Outcome) {}

// Flush implements [Sink].
func (v *Verdicts) Flush(lines int64) error {
	v.writeThrough(lines)
	return v.out.Flush()
}

func (v *Verdicts) writeThrough(line int64) {
	for v.written < line {
		word := "skip"
		if v.written++; v.written == v.open {
			word = v.hardest.String()
		}
		_, _ = v.out.WriteString(word)
		_ = v.out.WriteByte('\n')
	}
}

// Decisions writes each decision as a line of JSON.
type Decisions struct {
	out *bufio.Writer
	err error
}

// NewDecisions makes a [Decisions].
func NewDecisions(w io.Writer) *Decisions {
	return &Decisions{out: bufio.NewWriterSize(w, bufferBytes)}
}

// Request implements [Sink].
func (*Decisions) Request(*schemas.Event, int64, schemas.Action, *schemas.Decision) {}

// Outcome implements [Sink].
func (d *Decisions) Outcome(outcome actions.Outcome) {
	for i := range outcome.Entries {
		if entry := &outcome.Entries[i]; entry.Kind == schemas.AuditDecision && d.err == nil {
			d.err = d.write(&entry.Decision)
		}
	}
}

func (d *Decisions) write(decision *schemas.Decision) error {
	line, err := json.Marshal(decision)
	if err != nil {
		return fmt.Errorf("write decision %s: %w", decision.ID, err)
	}
	_, err = d.out.Write(append(termtext.CleanJSON(line), '\n'))
	return err
}

// Flush implements [Sink].
func (d *Decisions) Flush(int64) error {
	if err := d.out.Flush(); err != nil {
		return err
	}
	return d.err
}
