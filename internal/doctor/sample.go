package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// minSkipped bad lines, being a tenth of all, point to a wrong format.
const minSkipped = 3

// sample is what the newest lines of a file or a topic show.
type sample struct {
	settings *config.Config
	input    *config.Input

	lines, skipped, requests int
	formats, causes          map[string]int
	// shapes has that of one line for each cause.
	shapes map[string]string
	// has counts the requests by the fields that they have.
	has     map[string]int
	stamps  stamps
	senders senders
}

func (e *exam) newSample(input *config.Input) *sample {
	return &sample{
		settings: e.settings, input: input, formats: map[string]int{}, causes: map[string]int{}, shapes: map[string]string{}, has: map[string]int{},
		stamps: stamps{zone: input.Zone()}, senders: senders{trusted: e.settings.TrustedProxies, byAddress: map[netip.Addr]*sender{}},
	}
}

// reader adds one stream of lines to a sample. It reads each twice: as levee would, and as if every proxy were trusted
// and the zone another. The differences show what the settings leave unused.
type reader struct {
	*sample
	asSet, credulous *kafka.Parser
}

func (s *sample) newReader() (*reader, error) {
	options := pipeline.CollectorOptions(*s.input, s.settings.TrustedProxies)
	asSet, err := kafka.NewParser(options)
	options.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	options.Zone = time.FixedZone("no real zone", 1)
	credulous, otherErr := kafka.NewParser(options)
	return &reader{s, asSet, credulous}, errors.Join(err, otherErr)
}

// read takes a line or a record, and gives the stamp of its last request, if it has one.
func (r *reader) read(text string) (stamp time.Time) {
	skipped := r.skipped
	events, _ := r.asSet.Parse(text, nil, func(line string, cause error) {
		r.skipped++
		r.causes[cause.Error()]++
		r.shapes[cause.Error()] = collector.Sample(line)
	})
	others, _ := r.credulous.Parse(text, nil, func(string, error) {})
	if r.lines += len(events) + r.skipped - skipped; len(others) != len(events) {
		others = events
	}
	for i := range events {
		event := &events[i]
		if r.formats[r.asSet.Format()]++; event.Note || event.IsReport() {
			continue
		}
		r.requests++
		r.noteFields(event)
		r.senders.note(event, others[i].Client)
		r.stamps.zoneless, stamp = r.stamps.zoneless || !event.Time.Equal(others[i].Time), event.Time
	}
	return stamp
}

func (s *sample) check(r *report, target, written string) {
	if s.checkParsing(r.on("log.parse", target)); s.requests == 0 {
		return
	}
	s.checkFields(r.on("log.fields", target))
	s.stamps.check(r.on("log.clock", target), written)
	s.senders.check(r.on("log.addresses", target), s.howToLog("forwarded_for"))
}

// commonest gives the keys by falling count.
func commonest[K comparable](counts map[K]int) []K {
	return slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	})
}

func (s *sample) checkParsing(on subject) {
	if s.lines == 0 {
		on.skip("it holds no line yet")
		return
	}
	fact := fmt.Sprintf("%d%% of the newest %s can be read", percent(s.lines-s.skipped, s.lines), count(s.lines, "line"))
	if formats := commonest(s.formats); len(formats) > 0 {
		fact += ", as " + strings.Join(formats[:min(len(formats), 3)], " and ")
	}
	parts, causes := []string{fact}, commonest(s.causes)
	for _, cause := range causes[:min(len(causes), 3)] {
		parts = append(parts, fmt.Sprintf("%d skipped: %s", s.causes[cause], cause))
	}
	fact = strings.Join(parts, "; ")
	if s.skipped < s.lines && (s.skipped < minSkipped || s.skipped*10 < s.lines) {
		on.ok("%s", fact)
		return
	}
	result := Warning
	if s.skipped*2 >= s.lines {
		result = Failure
	}
	on.say(result, s.parseRemedy(causes[0]), "%s; a line's shape: %s", fact, s.shapes[causes[0]])
}

func (s *sample) parseRemedy(cause string) string {
	switch {
	case strings.Contains(cause, "error log"):
		return "give levee the access log alone, since a client can write lines into an error log"
	case strings.HasPrefix(s.shapes[cause], "??x?") || strings.HasPrefix(s.shapes[cause], "?9?") || strings.HasPrefix(s.shapes[cause], "?x?"):
		return "write the log as UTF-8 text; levee replay reads UTF-16 and compressed files, but they cannot be followed"
	case strings.Contains(cause, "#Fields"):
		return "put the names from the log's #Fields line into input.w3c_fields"
	case strings.HasPrefix(cause, "client is missing"):
		return "log the client's address as it is, neither hashed nor left out, and say where it stands with --log-format or --json-field ip=PATH"
	case strings.HasPrefix(cause, "JSON"):
		return "name the keys with --json-field time=PATH --json-field ip=PATH --json-field request=PATH --json-field status=PATH"
	case s.input.LogFormat != "":
		return "make --log-format (input.log_format) the very log_format that the gateway writes now"
	case s.input.Format != "":
		return "leave out --format " + s.input.Format + " (input.format), so that the format is detected"
	}
	return "describe the line with --log-format 'THE NGINX LOG_FORMAT', or have the gateway log one of the formats that levee detects, such as combined"
}

func (s *sample) noteFields(e *schemas.Event) {
	message := e.MessageType != ""
	for name, present := range map[string]bool{
		"path": e.Path != "" || message, "status": e.Status != 0 || e.Gate != "" || message, "user_agent": e.Agent != "" || message,
		"referer": e.Referer != "", "duration": e.HasDuration, "site": e.Site != "",
	} {
		if present {
			s.has[name]++
		}
	}
}

func (s *sample) checkFields(on subject) {
	if s.requests < minRequests {
		on.skip("%s are too few to tell", count(s.requests, "request"))
		return
	}
	var has, lacks []string
	sound := true
	for _, field := range [...]struct {
		name, loss string
		needed     bool
	}{
		{"path", "scans, guessing and campaigns go unseen", true},
		{"status", "scans and guessing go unseen", true},
		{"user_agent", "browsers, crawlers and shared addresses are not told apart", true},
		{"site", "every request counts for the site default", len(s.settings.Sites) > 0},
		{"referer", "", false},
		{"duration", "", false},
	} {
		switch {
		case s.has[field.name] > 0:
			has = append(has, field.name)
		case field.needed:
			sound = false
			on.warn(s.howToLog(field.name), "no line has the field %s, so %s", field.name, field.loss)
		default:
			lacks = append(lacks, field.name)
		}
	}
	if sound && len(lacks) > 0 {
		on.ok("lines have %s, and no %s, which detection can do without", strings.Join(has, ", "), strings.Join(lacks, " or "))
	} else if sound {
		on.ok("lines have %s", strings.Join(has, ", "))
	}
}

// howToLog says how the sample's gateway would come to supply a field.
func (s *sample) howToLog(field string) string {
	variable := map[string]string{
		"path": "$request", "status": "$status", "user_agent": "$http_user_agent", "site": "$host", "forwarded_for": "$http_x_forwarded_for",
	}[field]
	format, _, _ := strings.Cut(commonest(s.formats)[0], " ")
	var how string
	switch plain := format == "common" || format == "combined" || format == "vhost-combined"; {
	case plain && field == "user_agent":
		how = "have the gateway log the format combined"
	case plain && field == "forwarded_for":
		how = `have the gateway log the format combined with X-Forwarded-For after it: "$http_x_forwarded_for" in nginx, \"%{X-Forwarded-For}i\" in Apache`
	case format == "haproxy" && field == "forwarded_for":
		how = "have HAProxy log the client, with http-request set-src hdr_ip(X-Forwarded-For,-1) if { src PROXIES }"
	case strings.HasPrefix(format, "traefik") && field == "user_agent":
		how = "set accessLog.fields.headers.names.User-Agent to keep in Traefik"
	case strings.Contains(format, "json"):
		how = "log it, and name its key with --json-field " + field + "=PATH"
	default:
		how = `log it, and describe the line with --log-format, in which it is "` + variable + `"`
	}
	if field == "site" {
		return "set input.site if the log is of one site; otherwise " + how
	}
	return how
}
