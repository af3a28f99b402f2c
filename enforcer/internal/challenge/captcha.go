package challenge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	providerTimeout = 4 * time.Second
	maxReplyBytes   = 64 << 10
	probeEvery      = 10 * time.Second
	// turnstileDummy is what Turnstile's test keys produce. Only its test secrets accept it.
	turnstileDummy = "XXXX.DUMMY.TOKEN.XXXX"
)

// Captcha names a provider, "turnstile" or "hcaptcha", and the site's keys with it.
type Captcha struct {
	Provider, SiteKey, Secret string
	// Wait offers the timed wait even while the provider is up, for visitors who cannot load its widget.
	Wait bool
	// ScriptURL and VerifyURL replace the provider's own, for a proxy or a test.
	ScriptURL, VerifyURL string
}

type provider struct {
	Captcha
	// origins are those that the page may load the widget from.
	origins string
	client  *http.Client
	calls   calls

	mu     sync.Mutex
	probed time.Time
	down   error
}

type reply struct {
	Success bool     `json:"success"`
	Codes   []string `json:"error-codes"`
	CData   string   `json:"cdata"`
}

func newProvider(c Captcha) (*provider, error) {
	p := &provider{Captcha: c}
	switch c.Provider {
	case "turnstile":
		p.origins = "https://challenges.cloudflare.com"
		p.ScriptURL = cmp.Or(c.ScriptURL, "https://challenges.cloudflare.com/turnstile/v0/api.js")
		p.VerifyURL = cmp.Or(c.VerifyURL, "https://challenges.cloudflare.com/turnstile/v0/siteverify")
	case "hcaptcha":
		p.origins = "https://hcaptcha.com https://*.hcaptcha.com"
		p.ScriptURL = cmp.Or(c.ScriptURL, "https://js.hcaptcha.com/1/api.js")
		p.VerifyURL = cmp.Or(c.VerifyURL, "https://api.hcaptcha.com/siteverify")
	default:
		if c == (Captcha{}) {
			return nil, nil
		}
		return nil, fmt.Errorf("the CAPTCHA provider is %.40q, but must be turnstile or hcaptcha", c.Provider)
	}
	if c.SiteKey == "" || c.Secret == "" {
		return nil, errors.New("a CAPTCHA needs both a site key and a secret")
	}
	script := webURL(p.ScriptURL)
	if script == nil || webURL(p.VerifyURL) == nil {
		return nil, errors.New("a CAPTCHA's script and verify URLs must be http or https URLs")
	}
	if c.ScriptURL != "" {
		p.origins += " " + script.Scheme + "://" + script.Host
	}
	// A redirect would take the secret elsewhere.
	p.client = &http.Client{Timeout: providerTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return p, nil
}

// webURL gives nil for anything but an absolute http or https URL.
func webURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(u.Host, ";,'") || strings.Contains(text, " ") {
		return nil
	}
	return u
}

// verify asks the provider about a widget's token. Where it cannot tell, the visitor is sent to the timed wait,
// which probes for itself, so a token crafted to upset the provider earns nothing.
func (p *provider) verify(ctx context.Context, token, ticketName string, client netip.Addr) (refusal, trouble error) {
	if token == "" {
		return ErrWrong, nil
	}
	switch began, full := p.calls.begin(client); {
	case full:
		return ErrTooOften, fmt.Errorf("%d calls to %s are under way", maxProviderCalls, p.Provider)
	case !began:
		return ErrTooOften, nil
	}
	defer p.calls.end(client)
	r, err := p.ask(ctx, token, client)
	switch {
	case err != nil:
		p.doubt()
		return ErrEarly, err
	case slices.Contains(r.Codes, "sitekey-secret-mismatch"):
		return ErrWrong, fmt.Errorf("%s says that the site key does not belong to the secret", p.Provider)
	case !r.Success, p.Provider == "turnstile" && r.CData != ticketName && token != turnstileDummy:
		return ErrWrong, nil
	}
	return nil, nil
}

// doubt has the next wait probe again. It does nothing while a probe is under way.
func (p *provider) doubt() {
	if p.mu.TryLock() {
		defer p.mu.Unlock()
		if p.down == nil {
			p.probed = time.Time{}
		}
	}
}

// outage is nil if the provider is well enough to turn down an invented token. Callers share one probe.
func (p *provider) outage(ctx context.Context, now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.probed).Abs() >= probeEvery {
		_, p.down = p.ask(ctx, "probe", netip.Addr{})
		p.probed = now
	}
	return p.down
}

func (p *provider) ask(ctx context.Context, token string, client netip.Addr) (r reply, err error) {
	form := url.Values{"secret": {p.Secret}, "response": {token}}
	if client.IsValid() {
		form.Set("remoteip", client.Unmap().WithZone("").String())
	}
	if p.Provider == "hcaptcha" {
		form.Set("sitekey", p.SiteKey)
	}
	// A client that hangs up must not be able to pass for an outage.
	request, err := http.NewRequestWithContext(context.WithoutCancel(ctx), http.MethodPost, p.VerifyURL, strings.NewReader(form.Encode()))
	if err != nil {
		return r, fmt.Errorf("asking %s: %w", p.Provider, err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := p.client.Do(request)
	if err != nil {
		return r, fmt.Errorf("asking %s: %w", p.Provider, err)
	}
	defer response.Body.Close()
	// A refusal may come with 200 or 400.
	status := response.StatusCode
	if status != http.StatusOK && status != http.StatusBadRequest || json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&r) != nil {
		return r, fmt.Errorf("%s answered %d with no verdict", p.Provider, status)
	}
	for _, code := range []string{"internal-error", "missing-input-secret", "invalid-input-secret"} {
		if slices.Contains(r.Codes, code) {
			return r, fmt.Errorf("%s answered %s", p.Provider, code)
		}
	}
	return r, nil
}
