package enforcer

import (
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/schemas"
)

func TestVoucherFixture(t *testing.T) {
	q := request{event: schemas.Event{Decision: "feed:a b", Pass: "0123456789abcdef"}}
	v := verdict{outcome: schemas.GateChallenged, strike: 2, count: limit.Result{Limit: 10, Remaining: 3, RetryAfter: time.Second, ResetAfter: time.Minute}}
	describe := func(v *verdict, e *schemas.Event) any { return []any{v.outcome, v.strike, v.count, e.Decision, e.Pass} }
	read := func(text []byte) any {
		var e schemas.Event
		v, _ := readVoucher(string(text), &e)
		return describe(&v, &e)
	}
	text := fixture.Check(t, fixture.Sample{
		Name: "voucher", Formats: []compat.Format{compat.Voucher}, Read: read,
		Write: func() ([]byte, any) { return []byte(new(hooks).voucher(&q, &v)), describe(&v, &q.event) },
	})
	fixture.Holds(t, "a voucher with another field", read(append(text, ":added"...)), describe(&v, &q.event))
	if _, ok := readVoucher("2"+string(text[1:]), new(schemas.Event)); ok {
		t.Error("a newer voucher was taken")
	}
}
