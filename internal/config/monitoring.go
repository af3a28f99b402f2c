package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	maxWebhooks           = 16
	minWebhookSecretBytes = 24
)

// Notify says who is told of incidents.
type Notify struct {
	Webhooks []Webhook `yaml:"webhooks" doc:"Receivers of incidents, up to 16."`
}

// Webhook is one receiver.
type Webhook struct {
	Name        string   `yaml:"name" format:"name" required:"true" doc:"Name in logs, metrics and levee webhook test."`
	URL         Secret   `yaml:"url" required:"true" doc:"Where to post. It is a secret, since it often is all that a sender needs."`
	Format      string   `yaml:"format" enum:"json,slack,alertmanager" doc:"Shape of the body. By default json."`
	Secret      Secret   `yaml:"secret" doc:"Signs each request as Standard Webhooks does: whsec_ and base64, or any other text of at least 24 bytes."`
	Token       Secret   `yaml:"token" doc:"Bearer token that the receiver asks for."`
	MinSeverity string   `yaml:"min_severity" enum:"info,warning,critical" doc:"Milder incidents are left out. By default none is."`
	Sites       []string `yaml:"sites" format:"name" doc:"Only these sites. By default all."`
}

// Traces sends the gate's spans to an OpenTelemetry collector.
type Traces struct {
	Endpoint  string  `yaml:"endpoint" doc:"URL of OTLP over HTTP, such as http://127.0.0.1:4318. If set, the gate makes spans."`
	Token     Secret  `yaml:"token" doc:"Bearer token that the collector asks for."`
	Share     float64 `yaml:"share" min:"0" max:"1" doc:"Share of the allowed requests that get a span. All refusals get one."`
	PerSecond int     `yaml:"per_second" min:"1" max:"100000" doc:"Most spans a second of refusals, and as many of allowed requests. Further ones are dropped and counted."`
}

func defaultTraces() Traces { return Traces{Share: 0.01, PerSecond: 1000} }

func (d *decoder) checkMonitoring(c *Config) {
	if c.Traces.Endpoint != "" && CheckUpstream(c.Traces.Endpoint) != nil {
		d.report("traces.endpoint", "must be a URL such as http://127.0.0.1:4318, with no password or query")
	}
	d.checkBearer("traces.token", c.Traces.Token)
	if len(c.Notify.Webhooks) > maxWebhooks {
		d.report("notify.webhooks", "has %d receivers, and the most is %d", len(c.Notify.Webhooks), maxWebhooks)
	}
	names := map[string]string{}
	for i, hook := range c.Notify.Webhooks {
		key := at("notify.webhooks", i)
		d.claim(names, hook.Name, key+".name")
		d.checkBearer(key+".token", hook.Token)
		if text := strings.TrimSpace(hook.URL.Reveal()); hook.URL.Reveal() != "" {
			if target, err := url.Parse(text); err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
				d.report(key+".url", "must hold one URL that begins with https:// or http://")
			}
		}
		if _, err := hook.SigningKey(); err != nil {
			d.report(key+".secret", "%v", err)
		}
		d.checkSiteNames(key+".sites", hook.Sites, c.Sites)
	}
}

func (d *decoder) checkBearer(key string, token Secret) {
	if !httpguts.ValidHeaderFieldValue(token.Reveal()) {
		d.report(key, "must be one line of text")
	}
}

// SigningKey gives the bytes that sign a webhook's requests, or nil if it has no secret.
func (w *Webhook) SigningKey() ([]byte, error) {
	if w.Secret.Reveal() == "" {
		return nil, nil
	}
	text := strings.TrimSpace(w.Secret.Reveal())
	key := []byte(text)
	if encoded, ok := strings.CutPrefix(text, "whsec_"); ok {
		var err error
		if key, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); err != nil {
			return nil, errors.New("begins with whsec_, but the rest is not base64")
		}
	}
	if len(key) < minWebhookSecretBytes {
		return nil, fmt.Errorf("needs at least %d bytes; make one with: echo whsec_$(openssl rand -base64 32)", minWebhookSecretBytes)
	}
	return key, nil
}
