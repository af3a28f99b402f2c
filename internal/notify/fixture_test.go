package notify

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

// Receivers read these, so each key that a release has sent must stay.
func TestWebhookFixture(t *testing.T) {
	m := fixture.Fill[message]()
	m.Type = opened
	bodies := map[string]json.RawMessage{}
	for _, format := range []string{"json", slack, alertmanager} {
		var err error
		bodies[format], err = m.body(format, m.Time)
		fixture.Must(t, err)
	}
	fixture.Check(t, fixture.Sample{
		Name: "webhooks", Formats: []compat.Format{compat.Webhooks}, Shape: fixture.Types(m) + fmt.Sprintf("%s\n", fixture.JSON(t, bodies)),
		Write: func() ([]byte, any) { return fixture.JSON(t, bodies), bodies["json"] },
		Read:  func(data []byte) any { return fixture.Decode[struct{ JSON message }](t, data).JSON },
	})
}

func TestStateFixture(t *testing.T) {
	saved := fixture.Fill[state]()
	saved.Version = compat.Incidents.Version()
	read := func(data []byte) any {
		var s state
		fixture.Must(t, s.read(data))
		return &s
	}
	data := fixture.Check(t, fixture.Sample{
		Name: "incidents", Formats: []compat.Format{compat.Incidents}, Shape: fixture.Types(saved), Read: read,
		Write: func() ([]byte, any) { return fixture.JSON(t, &saved), &saved },
	})
	fixture.Holds(t, "the next release's incidents", read(fixture.AddKeys(t, data, 0)), &saved)
}
