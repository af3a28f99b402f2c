package detector

import (
	"cmp"
	"fmt"
	"math"
	"slices"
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

func hundredths(value float64) string { return strconv.FormatFloat(value, 'f', 2, 64) }

func asides(step *measure.Step, span measure.Span, model *Model) string {
	switch s := step.Subject; {
	case step.Kind == schemas.KindNetwork:
		return fmt.Sprintf(", spread over about %s addresses", number(s.Count(measure.Senders, measure.Hours)))
	case s.Churns(span, &model.Habits):
		return ", changing its agent as it went"
	}
	return ""
}

// units are what each feature counts, and over what time.
var units = [measure.NumFeatures][2]string{
	measure.RequestsPerMinute: {"request", " a minute"}, measure.DynamicPerMinute: {"such request", " a minute"},
	measure.PagesPerMinute: {"page", " a minute"}, measure.ReloadsPerMinute: {"reload", " a minute"},
	measure.PagesPerQuarter: {"page", " in 15 minutes"}, measure.MissingRoutes: {"missing route"},
	measure.RepeatedPosts: {"such submission"}, measure.Denials: {"refusal"}, measure.Unfinished: {"unfinished request"},
	measure.IDsInOrder: {"id", " in order"}, measure.NewQueries: {"new query string"}, measure.RefetchedBytes: {"byte", " fetched again"},
	measure.BarrenUses: {"such second"}, measure.BytesConsumed: {"byte", " in 15 minutes"},
}

func noMoreThan(value float32, feature measure.Feature) string {
	return strings.Replace("at most "+atMost(value, feature), "at most 0 ", "no ", 1)
}

// atMost words an upper bound on a feature, such as "3 pages a minute".
func atMost(value float32, feature measure.Feature) string {
	if feature == measure.ClientErrorShare {
		return fmt.Sprintf("%.0f%% of their requests fail", 100*value)
	}
	unit := units[feature]
	count := number(float32(math.Ceil(float64(value) - roundingSlack)))
	if count != "1" {
		unit[0] += "s"
	}
	return count + " " + unit[0] + unit[1]
}

// number writes a count for people, with thousands grouped.
func number(value float32) string {
	// The shortest form of a whole number has no point, and is far quicker to find than a given precision.
	digits := strconv.FormatFloat(math.Abs(math.Round(float64(value))), 'f', -1, 64)
	for end := len(digits) - 3; end > 0; end -= 3 {
		digits = digits[:end] + "," + digits[end:]
	}
	return digits
}

func round(value float64, digits int) float64 {
	scale := math.Pow10(digits)
	return math.Round(value*scale) / scale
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

// Describe gives a subject's anomaly score, or 0 without a forest, and its features that are not zero.
func (m *Model) Describe(s *measure.Subject) (anomaly float64, features []schemas.Reason) {
	vector := s.Vector()
	var weights [measure.NumFeatures]float64
	if m.forest != nil {
		scaled := vector.Scaled()
		anomaly = round(m.forest.Score(scaled[:]), 2)
		m.forest.Attribute(scaled[:], weights[:])
	}
	for feature := range measure.NumFeatures {
		if vector[feature] != 0 {
			features = append(features, m.reason(feature, &vector, weights[feature]))
		}
	}
	return anomaly, features
}

func (m *Model) reason(feature measure.Feature, vector *measure.Vector, weight float64) schemas.Reason {
	return schemas.Reason{
		Feature: feature.String(), Seen: round(float64(vector[feature]), 2), Normal: round(float64(m.typical[feature]), 2), Weight: round(weight, 2),
	}
}

// attribute names the features that isolate a vector, the weightiest first, and the harmful one in any case.
func (m *Model) attribute(vector *measure.Vector, harmful measure.Feature) []schemas.Reason {
	var weights [measure.NumFeatures]float64
	scaled := vector.Scaled()
	m.forest.Attribute(scaled[:], weights[:])
	features := make([]measure.Feature, measure.NumFeatures)
	for f := range features {
		features[f] = measure.Feature(f)
	}
	slices.SortStableFunc(features, func(a, b measure.Feature) int { return cmp.Compare(weights[b], weights[a]) })
	if features = features[:maxReasons]; !slices.Contains(features, harmful) {
		features[maxReasons-1] = harmful
	}
	reasons := make([]schemas.Reason, len(features))
	for i, feature := range features {
		reasons[i] = m.reason(feature, vector, weights[feature])
	}
	return reasons
}

func (j *Judge) describe(c *campaign, g *group, charged charge, tick int64) schemas.Evidence {
	first := &g.members[0].Act
	evidence := schemas.Evidence{
		Detector: "campaign", Rule: "campaign." + charged.name, Campaign: c.ID, Members: c.Members,
		Score:       round(1-math.Exp(-float64(c.Members)/(2*minGroup)), 2),
		AgentFamily: agentFamily(g),
		Request:     schemas.Request{Example: example(first.Method, first.MessageType, g.route()), MessageType: clip(first.MessageType)},
	}
	if name := j.Routes.publicName(first.Routes[g.level:]...); name != "" {
		evidence.Routes = []string{name}
	}
	if charged.slow {
		evidence.Summary = fmt.Sprintf("%s addresses in %s %s; they claim to be browsers, but real ones load this site's assets.",
			number(g.size()), stretch(tick-g.began()), charged.what)
		evidence.Reasons = []schemas.Reason{{Feature: "share_loading_assets", Normal: round(float64(j.model.Habits.AssetShare), 2)}}
		return evidence
	}
	evidence.Summary = fmt.Sprintf("%s addresses %s, at about %s such requests a minute where %s is usual.",
		number(float32(c.Members)), charged.what, number(charged.perMinute), number(charged.usual))
	evidence.Reasons = []schemas.Reason{
		{Feature: "route_requests_per_minute", Seen: round(float64(charged.perMinute), 0), Normal: round(float64(charged.usual), 1)},
	}
	return evidence
}

func agentFamily(g *group) string {
	if agent := shared(g, func(m *member) string { return m.Act.Agent }); agent != "" {
		return classify.Family(agent)
	}
	return "various"
}

func stretch(seconds int64) string {
	if seconds < 2*3600 {
		return fmt.Sprintf("%d minutes", max((seconds+30)/60, 2))
	}
	return fmt.Sprintf("%d hours", (seconds+1800)/3600)
}
