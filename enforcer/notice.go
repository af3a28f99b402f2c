package enforcer

import (
	"fmt"
	"net/netip"
	"os"
	"sync"

	"github.com/levee/levee/schemas"
)

// maxNotices is for one rule in a minute, since traffic can cause most of them.
const maxNotices = 30

// about says whom a notice concerns. The zero value is the whole gate.
type about struct {
	// site is a name from the policy.
	site string
	// At most one of these is set.
	client       netip.Addr
	user, device string
}

// aboutSender names the request's user, or else its address.
func (q *request) aboutSender() about {
	if q.event.User != "" {
		return about{site: q.site.name, user: q.event.User}
	}
	return about{site: q.site.name, client: q.event.Client}
}

type noticeBudget struct {
	mu     sync.Mutex
	minute int64
	sent   map[string]int
}

func (b *noticeBudget) spend(rule string, minute int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sent == nil || minute != b.minute {
		b.minute, b.sent = minute, map[string]int{}
	}
	b.sent[rule]++
	return b.sent[rule] <= maxNotices
}

var hostName = sync.OnceValue(func() string {
	name, _ := os.Hostname() // A notice can do without it.
	return name
})

// notice enters a change in the audit, by way of the events. The rule is a constant, and the sentence quotes no request.
func (g *Gate) notice(rule string, whom about, format string, args ...any) {
	now := g.options.Now()
	if g.outbox == nil || !g.notices.spend(rule, now.Unix()/60) {
		return
	}
	e := schemas.Event{
		Time: now, Site: whom.site, Client: whom.client, User: whom.user, Device: whom.device, Note: true,
		Notice: schemas.Notice{Rule: rule, Summary: fmt.Sprintf(format, args...)},
	}
	if !e.Client.IsValid() {
		e.Client = netip.IPv4Unspecified()
	}
	if host := hostName(); host != "" {
		e.Notice.Summary += " Gate: " + host + "."
	}
	g.outbox.Add(&e)
}
