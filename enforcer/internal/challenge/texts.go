package challenge

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Status is that of the puzzle page. A 5xx would make gateways fail open.
const Status = http.StatusForbidden

// Refusal is what a refusal page says.
type Refusal struct {
	Reference string
	// RetryAfter is how long the refusal lasts. Zero leaves that unsaid.
	RetryAfter time.Duration
	// Invitation, from [Challenger.Invite], is offered on the 429 page as a way to skip the wait.
	Invitation string
}

// Puzzle writes the puzzle page with the status [Status]. It stores nothing and sets no cookie.
func (c *Challenger) Puzzle(w http.ResponseWriter, v Visit, now time.Time) {
	page := c.puzzleOf(c.issue(&v, now))
	c.pages.write(w, &page, now)
}

func (c *Challenger) puzzleOf(t *ticket) view {
	task := &puzzle{Ticket: c.seal(t), Seed: t.name(), Threshold: t.Threshold, Proofs: proofs}
	page := view{
		status: Status, Icon: "check", Title: "Checking your browser",
		Text:      "This site is holding back automated traffic. The check takes a moment, and your page then opens by itself.",
		Reference: t.reference, Puzzle: task, WaitURL: waitPath + "?ticket=" + task.Ticket, WaitSeconds: int(t.WaitSeconds),
	}
	if p := c.provider; p != nil {
		task.Provider, task.SiteKey, task.ScriptURL = p.Provider, p.SiteKey, p.ScriptURL
		page.Title, page.Text = "One quick check", "This site is holding back automated traffic. Complete the check below, and your page opens by itself."
	}
	return page
}

// Banned writes the 403 page. Headers that are already set stay.
func (c *Challenger) Banned(w http.ResponseWriter, r Refusal, now time.Time) {
	text := "This site has blocked your request after traffic that looked abusive. It may have come from someone else on your network."
	if r.RetryAfter > 0 {
		text += " The block ends in " + span(r.RetryAfter) + "."
	}
	c.pages.write(w, &view{status: http.StatusForbidden, Icon: "stop", Title: "Access is blocked", Text: text, Reference: r.Reference}, now)
}

// Listed writes the 403 page for an address that a feed lists. It does not name the feed.
func (c *Challenger) Listed(w http.ResponseWriter, r Refusal, now time.Time) {
	text := "This site has blocked your request because your network's address is on a list that it refuses. A VPN or a proxy may be the cause."
	c.pages.write(w, &view{status: http.StatusForbidden, Icon: "stop", Title: "Access is blocked", Text: text, Reference: r.Reference}, now)
}

// TooMany writes the 429 page. The caller sets Retry-After and the X-RateLimit headers first.
func (c *Challenger) TooMany(w http.ResponseWriter, r Refusal, now time.Time) {
	c.pages.write(w, r.putOff(http.StatusTooManyRequests, "Too many requests"), now)
}

// Busy writes the 503 page of an overloaded site. The caller sets Retry-After first.
func (c *Challenger) Busy(w http.ResponseWriter, r Refusal, now time.Time) {
	c.pages.write(w, r.putOff(http.StatusServiceUnavailable, "The site is very busy"), now)
}

// Unavailable writes the 503 page of a route that is failing. The caller sets Retry-After first.
func (c *Challenger) Unavailable(w http.ResponseWriter, r Refusal, now time.Time) {
	c.pages.write(w, r.putOff(http.StatusServiceUnavailable, "This page is unavailable for now"), now)
}

// putOff asks the visitor to come again.
func (r *Refusal) putOff(status int, title string) *view {
	wait := "a moment"
	if r.RetryAfter > 0 {
		wait = span(r.RetryAfter)
	}
	text := "This request was not carried out. Wait " + wait + ", then reload this page. If you sent a form, reloading sends it again."
	return &view{status: status, Icon: "clock", Title: title, Text: text, Reference: r.Reference, Invitation: r.Invitation}
}

// span rounds up, so that whoever waits that long gets in.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	unit, name := time.Second, "second"
	switch {
	case d > 2*day:
		unit, name = day, "day"
	case d > 2*time.Hour:
		unit, name = time.Hour, "hour"
	case d > 90*time.Second:
		unit, name = time.Minute, "minute"
	}
	if count := int64((d-1)/unit) + 1; count > 1 {
		return fmt.Sprintf("%d %ss", count, name)
	}
	return "1 " + name
}

// explain tells a visitor why an answer did not let them on.
func explain(reason error) view {
	v := view{status: http.StatusForbidden, Icon: "note", Title: "The check did not go through"}
	switch {
	case errors.Is(reason, ErrInvalid):
		v.status, v.Text = http.StatusBadRequest, "The site did not recognise this check. Trying again starts a new one."
	case errors.Is(reason, ErrExpired), errors.Is(reason, ErrReused):
		v.Title, v.Text = "The check has expired", "Each check works once, for a few minutes. Trying again starts a new one."
	case errors.Is(reason, ErrEarly):
		v.status, v.Icon, v.Title, v.Text = http.StatusTooEarly, "clock", "Nearly there", "Your page opens by itself in a few seconds."
	case errors.Is(reason, ErrTooOften):
		v.status, v.Icon, v.Title, v.Text = http.StatusTooManyRequests, "clock", "Too many requests", "Wait a minute, then try again."
	case errors.Is(reason, ErrNoWait):
		v.Title = "The check could not load"
		v.Text = "It needs JavaScript, and a widget from another site. Allow both in your browser or content blocker, then try again."
	case errors.Is(reason, ErrNoCookies):
		v.Title = "Cookies are needed"
		v.Text = "You passed the check, but your browser did not keep the cookie that says so. Allow cookies for this site, then try again."
	case errors.Is(reason, ErrLooping):
		v.Title = "The site keeps asking"
		v.Text = "You passed the check several times, and were asked again each time. The fault is probably the site's. Try again in a minute."
	default:
		v.Text = "The site did not accept the answer. Trying again starts a new check."
	}
	return v
}
