package adaptive

import (
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

func TestFixture(t *testing.T) {
	settings, now := &Settings{MinRatio: 0.1, MaxRatio: 2}, time.Unix(4e9, 0)
	describe := func(l *Loop) any { return []any{l.ratio, l.step, l.run, l.learner.baseline} }
	read := func(text []byte) any {
		var l Loop
		l.Agree(settings, now, string(text))
		return describe(&l)
	}
	sender := &Loop{course: course{ratio: 0.5, step: maxStep, run: -2}, readUntil: now.Add(time.Second)}
	sender.learner.baseline = 0.25
	text := fixture.Check(t, fixture.Sample{Name: "redis-ratio", Formats: []compat.Format{compat.RedisValues}, Read: read, Write: func() ([]byte, any) {
		text, _ := sender.Agree(settings, now, "")
		return []byte(text), describe(sender)
	}})
	fixture.Holds(t, "a longer value", read(append(text, " added"...)), describe(sender))
}
