package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
)

const (
	// sampleBytes is how much of a file or a topic is read, and maxFiles how many of a glob's.
	sampleBytes, maxFiles = 1 << 20, 8
	// quietAfter is how long a source may give no line before it is pointed out.
	quietAfter = 10 * time.Minute
)

func (e *exam) checkLogs(_ context.Context, r *report) {
	sources, s := &e.settings.Sources, r.on("log.source", "")
	streams := len(sources.Syslog)+len(sources.HTTP) > 0 || e.Stdin != nil
	switch {
	case e.Edge != nil:
		s.skip("an edge reads no log")
		return
	case e.Fleet != nil:
		return
	case streams || len(sources.Tail) == 0 && e.settings.Gate.Listen != "":
		s.skip("what comes by the gate, syslog, HTTP or a pipe cannot be sampled; a running levee warns of it")
	case len(sources.Tail) == 0:
		s.warn("name a log with --tail FILE, or put levee in front of the site with --listen ADDR --upstream URL", "there is no source, so levee only takes orders")
	}
	tails, err := daemon.Tails(e.settings)
	if err != nil {
		s.failWith(err, "name each file once")
	}
	each(r, tails, func(r *report, _ int, source config.TailSource) { e.checkTail(r, source) })
}

func (e *exam) checkTail(r *report, source config.TailSource) {
	s := r.on("log.source", source.Path)
	ends, err := live.Ends(source.Path, sampleBytes, maxFiles)
	access := fmt.Sprintf("let user %d read it and enter its folders; on Debian, the group adm may read /var/log", os.Geteuid())
	switch {
	case errors.Is(err, fs.ErrPermission):
		s.fail(access, "%v", err)
	case err != nil && len(ends) > 0:
		s.failWith(err, access)
	case err != nil:
		s.failWith(err, "correct the path in --tail or sources.tail")
	case len(ends) == 0:
		remedy := "correct the path in --tail or sources.tail"
		if os.Geteuid() != 0 {
			remedy += ", or " + access
		}
		s.fail(remedy, "no file that can be followed is there, so levee would wait for one")
	case time.Since(ends[0].Modified) >= quietAfter:
		s.warn("check that the gateway writes to this file, and opens it again after a rotation", "nothing has been written for %s", admin.Roughly(time.Since(ends[0].Modified)))
	default:
		s.ok("it can be read, and was written %s ago", admin.Roughly(max(time.Since(ends[0].Modified), 0)))
	}
	for i := range ends {
		e.checkEnd(r, &ends[i], cmp.Or(source.Input, &e.settings.Input))
	}
}

func (e *exam) checkEnd(r *report, end *live.End, input *config.Input) {
	if end.Text == "" && end.Size > 0 {
		r.on("log.parse", end.Name).warn("have the gateway end each line with a line feed", "it holds no whole line")
		return
	}
	s := e.newSample(input)
	lines, err := s.newReader()
	if err != nil {
		r.on("log.parse", end.Name).failWith(err, "correct the source's input")
		return
	}
	// A long request is logged after later ones began, so the last line need not have the latest stamp.
	const lastLines = 8
	var latest []time.Time
	endsUnread := false
	if end.Fields != "" {
		lines.read(end.Fields)
	}
	for line := range strings.Lines(end.Text) {
		skipped := s.skipped
		if stamp := lines.read(line); !stamp.IsZero() {
			latest, endsUnread = append(latest, stamp), false
		}
		endsUnread = endsUnread || s.skipped > skipped
	}
	// The file's time says when its last line was written, also if the site has been quiet since.
	if ahead, ok := newestAhead(latest[max(len(latest)-lastLines, 0):], earlier(end.Modified, time.Now())); ok && (ahead > 0 || !endsUnread) {
		s.stamps.ahead = []time.Duration{ahead}
	}
	s.check(r, end.Name, "the file's last change")
}

// newestAhead passes over a stamp that no zone explains, if there are others.
func newestAhead(stamps []time.Time, written time.Time) (ahead time.Duration, found bool) {
	for _, stamp := range stamps {
		switch d := stamp.Sub(written); {
		case !found, ahead > widestZones, d > ahead && d <= widestZones:
			ahead, found = d, true
		}
	}
	return ahead, found
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
