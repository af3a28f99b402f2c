package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/internal/termtext"
	"github.com/levee/levee/schemas"
)

const (
	// Narrower lines hold nothing after their label, and wider ones are hard to read.
	minColumns, maxColumns = 40, 140
	// maxFileNames is how many files the first line names.
	maxFileNames = 3
)

// Options shape a report.
type Options struct {
	// Top is how many campaigns, and how many offenders, are shown.
	Top     int
	Columns int
	// Incomplete says that the replay ended with an error.
	Incomplete bool
	// Configured says that a config or input flags were given, which a live run needs too.
	Configured bool
}

// page is a report being written. All text reaches it through line, which makes it inert.
type page struct {
	*Tally
	Options
	result *replay.Result
	text   strings.Builder
}

// Write writes the report.
func (t *Tally) Write(w io.Writer, result *replay.Result, options Options) error {
	options.Columns = min(max(options.Columns, minColumns), maxColumns)
	p := &page{Tally: t, Options: options, result: result}
	p.line("", p.whatWasRead())
	if options.Incomplete {
		p.paragraph("INCOMPLETE: ", "not all of the input was read, and this report covers only what was.")
	}
	// With masked addresses, everything below is about the proxies.
	for _, warning := range result.Stats.Warnings {
		p.paragraph("WARNING: ", sentence(warning))
	}
	if result.Stats.Events > 0 {
		p.paragraph("", p.headline())
		p.writeCases("CAMPAIGNS", "campaign", &t.campaigns, p.writeCampaign)
		p.writeCases("WORST OFFENDERS", "offender", &t.offenders, p.writeOffender)
		p.writeTotals()
		p.writeNotes("GUARDS THAT HELD LEVEE BACK", p.guardNotes())
		p.writeShadow()
	}
	p.writeNotes("ALERTS", Alerts(result))
	p.writeNotes("WARNINGS", slices.Concat(result.Read.Warnings, p.limitsReached()))
	p.writeNextStep()
	_, err := io.WriteString(w, p.text.String())
	return err
}

func (p *page) line(lead, text string) {
	p.text.WriteString(termtext.Wrap(lead, termtext.Clean(text), p.Columns) + "\n")
}

func (p *page) paragraph(lead, text string) {
	p.text.WriteByte('\n')
	p.line(lead, text)
}

func (p *page) heading(title string) { p.paragraph("", title) }

func (p *page) writeNotes(title string, notes []string) {
	if len(notes) > 0 {
		p.heading(title)
	}
	for _, note := range notes {
		p.line("  - ", strings.TrimSuffix(note, ".")+".")
	}
}

func (p *page) whatWasRead() string {
	var names, formats []string
	var lines, bad int64
	for _, file := range p.result.Read.Files {
		names, formats = append(names, file.Name), append(formats, file.Formats...)
		lines += file.Lines
		for _, n := range file.Skipped {
			bad += n
		}
	}
	if len(names) > maxFileNames {
		names = []string{names[0], count(len(names)-1, "other file")}
	}
	stats := &p.result.Stats
	if stats.Events == 0 {
		return fmt.Sprintf("Read %s: no requests, so there is nothing to judge.", list(names))
	}
	slices.Sort(formats)
	amount := count(lines, "line")
	if uint64(lines-bad) != stats.Events {
		amount = count(stats.Events, "request") + " in " + amount
	}
	text := fmt.Sprintf("Read %s (%s): %s %s.", list(names), strings.Join(slices.Compact(formats), ", "), amount, &p.span)

	var left []string
	if bad > 0 {
		left = append(left, count(bad, "bad line"))
	}
	if stats.Late > 0 {
		left = append(left, count(stats.Late, "request")+" too far out of order")
	}
	if stats.Skewed > 0 {
		left = append(left, count(stats.Skewed, "request")+" dated far ahead of the rest")
	}
	if len(left) > 0 {
		text += " Skipped " + list(left) + "."
	}
	if stats.Rewinds > 0 {
		text += " The log goes back in time " + times(stats.Rewinds) + ", which loses evidence; name rotated files as arguments, and levee merges them by time."
	}
	return text
}

func (p *page) headline() string {
	stats := &p.result.Stats
	var found []string
	if len(p.campaigns.cases) > 0 {
		found = append(found, p.campaigns.size("campaign"))
	}
	if len(p.offenders.cases) > 0 {
		found = append(found, p.offenders.size("offender"))
	}
	switch {
	case len(found) == 0 && stats.Findings == 0:
		return "No abuse found. levee would have let every request through. It learns what is usual from the first five minutes, " +
			"so if you suspect trouble in those, replay from a quarter of an hour earlier."
	case len(found) == 0:
		return "levee would have let every request through. All that it found was spared by a guard or seen in shadow mode."
	}
	stopped, limited := stats.Verdicts[schemas.Challenge]+stats.Verdicts[schemas.Ban], stats.Verdicts[schemas.Limit]
	effect := fmt.Sprintf("levee would have stopped %s of %s (%s).", number(stopped), count(stats.Events, "request"), percent(stopped, stats.Events))
	if stopped == 0 && limited > 0 {
		effect = fmt.Sprintf("levee would have put a soft limit on %s, and stopped none.", count(limited, "request"))
	} else if stopped == 0 {
		effect = "No request came while a decision was in force, so none would have been stopped."
	}
	return "Found " + list(found) + ". " + effect
}

func (l *caseList) size(noun string) string {
	if l.capped {
		return "more than " + count(maxCases, noun)
	}
	return count(len(l.cases), noun)
}

func (p *page) limitsReached() (notes []string) {
	if p.campaigns.capped || p.offenders.capped || p.spared.capped || p.shadowed.capped {
		notes = append(notes, fmt.Sprintf("The report keeps %s subjects a list and has forgotten lesser ones, so a subject's own "+
			"figures may be too low. The totals are exact, and --output jsonl lists every decision", number(maxCases)))
	}
	if failures := p.result.Stats.TrainingFailures; failures > 0 {
		notes = append(notes, "Training a site's model failed "+times(failures))
	}
	return notes
}

func (p *page) writeNextStep() {
	stats := &p.result.Stats
	if stats.Events == 0 {
		return
	}
	p.heading("NEXT")
	if len(stats.Warnings) > 0 || len(p.result.Read.Warnings) > 0 {
		p.line("  ", "Deal with the warnings and replay again. 'levee parse FILE' shows each line as levee reads it.")
		return
	}
	if len(p.campaigns.cases)+len(p.offenders.cases) > 0 {
		p.line("  ", "Nobody was blocked: this was a replay. If you know one of these clients, list it under 'allow' in the config.")
	}
	p.line("  ", "To watch live traffic, which only observes until you add --enforce:")
	p.line("      ", "levee run --tail "+p.liveFile())
	if p.Configured {
		p.line("  ", "Give it the same config and input flags as this replay.")
	}
}

// liveFile is the file that was replayed, if it could be followed and is safe to paste into a shell.
func (p *page) liveFile() string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"
	for _, file := range p.result.Read.Files {
		if strings.HasSuffix(file.Name, "log") && strings.Trim(file.Name, plain) == "" {
			return file.Name
		}
	}
	return "FILE"
}
