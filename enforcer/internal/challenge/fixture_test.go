package challenge

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

func TestFixture(t *testing.T) {
	c, now := newGate(t, Options{}), time.UnixMilli(4e12)
	pass := Pass{ID: "0123456789abcdef", Earned: now.UTC(), Expires: now.Add(time.Hour).UTC(), Budget: 500}
	issued := &ticket{fixture.Fill[terms](), "/page?a=1", "d1", "7K2M-Q9XD-41BV", site}
	issued.Version = ticketVersion
	describe := func(p Pass, t *ticket) any {
		return []any{p.ID, p.Earned.UTC(), p.Expires.UTC(), p.Budget, t.terms, t.target, t.decision, t.reference, t.site}
	}
	fixture.Check(t, fixture.Sample{
		Name: "challenge", Formats: []compat.Format{compat.Challenge},
		Write: func() ([]byte, any) {
			return fmt.Appendln(nil, passCookie+"="+c.writePass(pass, site), c.seal(issued)), describe(pass, issued)
		},
		Read: func(data []byte) any {
			texts := strings.Fields(string(data))
			pass, found := c.Pass(http.Header{"Cookie": texts[:1]}, site, now)
			opened := c.open(texts[1])
			if !found || opened == nil {
				t.Fatalf("got the pass %v and the ticket %v", pass, opened)
			}
			return describe(pass, opened)
		},
	})
	issued.Version++
	if _, ok := c.readPass("2"+c.writePass(pass, site)[1:], site); ok || c.open(c.seal(issued)) != nil {
		t.Error("a newer pass or ticket was taken")
	}
}
