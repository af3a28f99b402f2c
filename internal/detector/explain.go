package detector

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// maxReasons is how many of the forest's features a finding names.
	maxReasons = 4
	// maxExampleBytes bounds the log text kept for the operator's screen.
	maxExampleBytes = 120
)

// evidenceOf names a breach.
func evidenceOf(step *measure.Step, b breach) schemas.Evidence {
	r := b.rule
	if b.anomaly > 0 {
		return schemas.Evidence{Detector: "forest", Rule: "forest." + r.name, Score: round(b.anomaly, 2)}
	}
	count := step.Subject.Count(r.counter, b.span)
	return schemas.Evidence{Detector: r.detector, Rule: r.detector + "." + r.name, Score: round(float64(count/(count+b.threshold)), 2)}
}

// explain puts a breach into words and numbers, which is most of what a finding costs.
func explain(evidence *schemas.Evidence, step *measure.Step, model *Model, b breach) {
	vector := step.Subject.Vector()
	if b.anomaly > 0 {
		evidence.Reasons = model.attribute(&vector, b.rule.feature)
	} else {
		evidence.Reasons = []schemas.Reason{model.reason(b.rule.feature, &vector, 0)}
	}
	evidence.AgentFamily, evidence.Statuses = classify.Family(step.Event.Agent), statusMix(step.Subject, b.span)
	evidence.Request, evidence.Summary = requestOf(step.Event), summarise(step, model, b)
}

// summarise says what was seen, why that is enough, and what is normal here.
func summarise(step *measure.Step, model *Model, b breach) string {
	grounds := "the threshold is " + number(b.threshold)
	if b.anomaly > 0 {
		grounds = "its anomaly score is " + hundredths(b.anomaly) + " against a usual " + hundredths(model.usualScore) + " in model " + strconv.Itoa(model.version)
	}
	r := b.rule
	if b.pursued {
		return summarisePursuit(step.Use, model, b, grounds)
	}
	normal := "no normal is learned for this site yet"
	if model.forest != nil {
		normal = "99% of clients here have " + noMoreThan(model.high[r.feature], r.feature)
	}
	return "Made about " + number(step.Subject.Count(r.counter, b.span)) + " " + r.what + " within " + b.span.String() + asides(step, b.span, model) +
		"; " + grounds + ", and " + normal + "."
}

func asides(step *measure.Step, span measure.Span, model *Model) string {
	switch s := step.Subject; {
	case step.Kind == schemas.KindNetwork:
		return fmt.Sprintf(", spread over about %s addresses", number(s.Count(measure.Senders, measure.Hours)))
	case s.Churns(span, &model.Habits):
		return ", changing its agent as it went"
	}
	return ""
}

func statusMix(s *measure.Subject, span measure.Span) schemas.StatusMix {
	count := func(c measure.Counter) int { return int(s.Count(c, span) + 0.5) }
	return schemas.StatusMix{
		Success: count(measure.Served), Redirect: count(measure.Redirects),
		ClientError: count(measure.ClientErrors) + count(measure.Stalls), ServerError: count(measure.ServerErrors),
	}
}

func requestOf(e *schemas.Event) schemas.Request {
	return schemas.Request{
		TraceID: clip(e.TraceID), MessageType: clip(e.MessageType), LatencyMS: round(e.Duration.Seconds()*1000, 3),
		User: strings.Clone(e.User), Device: strings.Clone(e.Device), Example: example(e.Method, e.MessageType, e.Path),
	}
}

func example(method, messageType, path string) string {
	return clip(strings.TrimSpace(cmp.Or(messageType, method) + " " + path))
}

func clip(text string) string { return strings.Clone(text[:min(len(text), maxExampleBytes)]) }
