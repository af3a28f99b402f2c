package challenge

import (
	"net/http"
	"time"
)

// Listed writes the 403 page for an address that a feed lists. It does not name the feed.
func (c *Challenger) Listed(w http.ResponseWriter, r Refusal, now time.Time) {
	text := "This site has blocked your request because your network's address is on a list that it refuses. A VPN or a proxy may be the cause."
	c.pages.write(w, &view{status: http.StatusForbidden, Icon: "stop", Title: "Access is blocked", Text: text, Reference: r.Reference}, now)
}
