package enforcer

import (
	"testing"
	"time"

	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/schemas"
)

func TestTheLatestOrderToPauseOrResumeHolds(t *testing.T) {
	r := newRig(t)
	r.impose(suspect, schemas.Ban)
	for _, step := range []struct {
		name   string
		do     func()
		status int
	}{
		{"paused", func() { r.Pause(time.Time{}) }, 200},
		{"resumed at the same instant", r.Resume, 403},
		{"paused for a minute", func() { r.Pause(start.Add(time.Minute)) }, 200},
		{"a minute later", func() { r.advance(time.Minute) }, 403},
		{"an older order from elsewhere", func() { r.SetPause(control.Pause{Paused: true, At: start.Add(-time.Second)}) }, 403},
		{"an order from a clock that is ahead", func() { r.SetPause(control.Pause{Paused: true, At: start.Add(time.Hour)}) }, 200},
		{"resumed after that", r.Resume, 403},
	} {
		step.do()
		r.expect(step.name, r.via(suspect, "GET /"), step.status)
	}
}
