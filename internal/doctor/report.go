package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Result is how a check came out.
type Result string

// With a Failure levee would not start, or would not do what it is asked to. With a Warning it would, and something is at risk.
const (
	OK            Result = "ok"
	Warning       Result = "warning"
	Failure       Result = "failure"
	NotApplicable Result = "not_applicable"
)

// Finding is the result of one check on one thing. Its text may come from a server or a file's name.
type Finding struct {
	Check  string `json:"check"`
	Target string `json:"target,omitempty"`
	Result Result `json:"result"`
	Fact   string `json:"fact"`
	// Remedy is there for every warning and failure.
	Remedy string `json:"remedy,omitempty"`
}

const (
	maxErrorRunes = 400
	// A secret shorter than this is hidden only between quotes, or it would take pieces out of ordinary words.
	leastBareSecret = 8
)

// report keeps findings in order, also where its parts are written side by side.
type report struct {
	secrets []string

	mu      sync.Mutex
	entries []entry
}

type entry struct {
	Finding
	part *report
}

func (r *report) add(e entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, e)
}

// part keeps a place for later findings.
func (r *report) part() *report {
	part := &report{secrets: r.secrets}
	r.add(entry{part: part})
	return part
}

func (r *report) findings() (all []Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.part != nil {
			all = append(all, e.part.findings()...)
		} else {
			all = append(all, e.Finding)
		}
	}
	return all
}

// each works on all items side by side.
func each[T any](r *report, items []T, work func(r *report, index int, item T)) {
	var group sync.WaitGroup
	for i, item := range items {
		part := r.part()
		group.Go(func() { work(part, i, item) })
	}
	group.Wait()
}

// quote gives an error's text on one line, and without any secret that a server has repeated.
func (r *report) quote(err error) string {
	text := err.Error()
	for _, secret := range r.secrets {
		if len(secret) >= leastBareSecret {
			text = strings.ReplaceAll(text, secret, "[secret]")
		}
		for _, mark := range [...]string{"'", "`", `"`} {
			text = strings.ReplaceAll(text, mark+secret+mark, mark+"[secret]"+mark)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		text = "no answer came in time"
	}
	return fmt.Sprintf("%.*s", maxErrorRunes, strings.Join(strings.Fields(text), " "))
}

// subject is a check on one thing.
type subject struct {
	*report
	check, target string
}

func (r *report) on(check, target string) subject { return subject{r, check, target} }

func (s subject) ok(format string, args ...any)   { s.say(OK, "", format, args...) }
func (s subject) skip(format string, args ...any) { s.say(NotApplicable, "", format, args...) }

func (s subject) warn(remedy, format string, args ...any) { s.say(Warning, remedy, format, args...) }
func (s subject) fail(remedy, format string, args ...any) { s.say(Failure, remedy, format, args...) }

func (s subject) say(result Result, remedy, format string, args ...any) {
	for i, arg := range args {
		if err, ok := arg.(error); ok {
			args[i] = s.quote(err)
		}
	}
	s.add(entry{Finding: Finding{s.check, s.target, result, fmt.Sprintf(format, args...), remedy}})
}

// failWith takes one of levee's own errors, which has its remedy after a semicolon if it knows one.
func (s subject) failWith(err error, otherwise string) {
	fact, remedy, found := strings.Cut(s.quote(err), "; ")
	if !found {
		remedy = otherwise
	}
	s.fail(remedy, "%s", fact)
}

func count[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), noun, "")
}

func percent(part, whole int) int { return 100 * part / max(whole, 1) }
