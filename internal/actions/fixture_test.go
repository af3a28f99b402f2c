package actions

import (
	"fmt"
	"testing"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/schemas"
)

// A judge that takes over from another release repeats its last decisions. Under other ids they would count twice.
func TestIDsFixture(t *testing.T) {
	ids, onTraits := newIDMaker([]byte("secret")), fixture.Fill[schemas.Decision]()
	plain := onTraits
	plain.Traits = schemas.Traits{}
	read := func(data []byte) any {
		var got []string
		for _, d := range fixture.Decode[[]schemas.Decision](t, data) {
			got = append(got, ids.of(schemas.AuditDecision, &d))
		}
		return got
	}
	want := []string{ids.of(schemas.AuditDecision, &plain), ids.of(schemas.AuditDecision, &onTraits)}
	fixture.Check(t, fixture.Sample{
		Name: "decision-ids", Formats: []compat.Format{compat.DecisionsDB, compat.Fleet}, Shape: fmt.Sprintln(".ids", want), Read: read,
		Write: func() ([]byte, any) { return fixture.JSON(t, []schemas.Decision{plain, onTraits}), want },
	})
}
