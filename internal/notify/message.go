package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/termtext"
)

// The types of message.
const (
	opened    = "incident.opened"
	escalated = "incident.escalated"
	ended     = "incident.ended"
	// ongoing goes only to an Alertmanager, which resolves an alert that is not repeated.
	ongoing = "incident.ongoing"
	alerted = "alert"
	test    = "test"
)

const (
	slack, alertmanager = "slack", "alertmanager"
	// firingFor outlasts a restart or a failover, and the longest wait between two attempts.
	firingFor = 15 * time.Minute
)

// message is one thing to tell. The plain JSON shape is all but its Outgrown.
type message struct {
	// Version is set only in the plain shape.
	Version int       `json:"version,omitempty"`
	ID      string    `json:"id"`
	Type    string    `json:"type"`
	Time    time.Time `json:"timestamp"`
	Data    data      `json:"data"`
	// Outgrown are the incident's earlier severities, each of which is another alert to an Alertmanager.
	Outgrown []incident.Severity `json:"outgrown,omitempty"`
}

type data struct {
	Sender   string             `json:"sender"`
	Site     string             `json:"site,omitempty"`
	Severity incident.Severity  `json:"severity"`
	Summary  string             `json:"summary"`
	Link     string             `json:"link,omitempty"`
	Incident *incident.Incident `json:"incident,omitempty"`
}

func (m *message) incidentID() string {
	if m.Data.Incident == nil {
		return ""
	}
	return m.Data.Incident.ID
}

func (m *message) body(format string, now time.Time) ([]byte, error) {
	switch format {
	case slack:
		return json.Marshal(m.forSlack())
	case alertmanager:
		return json.Marshal(m.forAlertmanager(now))
	}
	plain := *m
	plain.Version, plain.Outgrown = compat.Webhooks.Version(), nil
	return json.Marshal(&plain)
}

func names(counts []incident.Count, most int) string {
	var list []string
	for _, count := range counts[:min(len(counts), most)] {
		list = append(list, termtext.Clean(count.Name))
	}
	return strings.Join(list, ", ")
}

func (m *message) title() string {
	switch d := &m.Data; m.Type {
	case opened:
		return fmt.Sprintf("Incident on %s (%s)", d.Site, d.Severity)
	case escalated:
		return fmt.Sprintf("Incident on %s has grown (%s)", d.Site, d.Severity)
	case ended:
		return fmt.Sprintf("Incident on %s is over, after %.0f min", d.Site, d.Incident.End.Sub(d.Incident.Start).Minutes())
	case alerted:
		return fmt.Sprintf("levee needs attention (%s)", d.Severity)
	}
	return "A test from levee"
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Emoji is false, so that a route's ":name:" stays as it is.
	Emoji *bool `json:"emoji,omitempty"`
}

type slackBlock struct {
	Type     string      `json:"type"`
	Text     *slackText  `json:"text,omitempty"`
	Elements []slackText `json:"elements,omitempty"`
}

// forSlack has routes only in plain text, where no markup, link or mention takes effect. The top-level text,
// which is all that some other chats show, is markup and so has none.
func (m *message) forSlack() any {
	d := &m.Data
	text := "*" + slackEscaper.Replace(m.title()) + "*\n" + slackEscaper.Replace(d.Summary)
	if d.Link != "" {
		text += "\n<" + slackEscaper.Replace(d.Link) + "|Open the console>"
	}
	var details []slackText
	add := func(label, value string) {
		// Slack refuses a text of over 2,000 characters, and escaping can make one five times as long.
		if value != "" {
			details = append(details, slackText{"plain_text", slackEscaper.Replace(fmt.Sprintf("%s: %.380s", label, value)), new(false)})
		}
	}
	if i := d.Incident; i != nil {
		add("Since", i.Start.Format("Jan 2 15:04 MST"))
		add("Rules", names(i.Rules, 5))
		add("Routes", names(i.Routes, 3))
	}
	add("From", d.Sender)
	return map[string]any{
		"text": text, "unfurl_links": false,
		"blocks": []slackBlock{{Type: "section", Text: &slackText{Type: "mrkdwn", Text: text}}, {Type: "context", Elements: details}},
	}
}

// postableAlert is an item of Alertmanager's POST /api/v2/alerts.
type postableAlert struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
}

func (m *message) forAlertmanager(now time.Time) (alerts []postableAlert) {
	d := &m.Data
	alert := func(severity incident.Severity, ends time.Time) postableAlert {
		a := postableAlert{
			Labels:      map[string]string{"alertname": "LeveeTest", "severity": string(severity), "sender": d.Sender},
			Annotations: map[string]string{"summary": d.Summary}, StartsAt: m.Time, EndsAt: ends, GeneratorURL: d.Link,
		}
		if i := d.Incident; i != nil {
			a.Labels["alertname"], a.Labels["incident"], a.StartsAt = "LeveeIncident", i.ID, i.Start
			// Routes are left out, since Alertmanager's templates pass annotations on to chats unescaped.
			a.Annotations["description"] = "Rules: " + cmp.Or(names(i.Rules, 5), "none")
		} else if m.Type == alerted {
			a.Labels["alertname"] = "LeveeAlert"
		}
		if d.Site != "" {
			a.Labels["site"] = d.Site
		}
		if a.StartsAt.After(ends) {
			a.StartsAt = ends
		}
		return a
	}
	// A second back, so that an Alertmanager whose clock is a little behind resolves them at once too.
	past := now.Add(-time.Second)
	for _, severity := range m.Outgrown {
		alerts = append(alerts, alert(severity, past))
	}
	ends := map[string]time.Time{ended: past, alerted: now.Add(alertEvery + firingFor), test: now.Add(time.Minute)}[m.Type]
	return append(alerts, alert(d.Severity, cmp.Or(ends, now.Add(firingFor))))
}
