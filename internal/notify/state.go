package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/incident"
)

const (
	// Counts are saved every saveEvery, and anything about messages at once.
	saveEvery = 10 * time.Second
	// saveWait is how long sending waits for a save. Beyond it, a message that may be repeated is better than none.
	saveWait = 2 * time.Second
)

// state is all that the next leader needs.
type state struct {
	Version int              `json:"version"`
	Tracker incident.Tracker `json:"tracker"`
	Heard   marks            `json:"heard"`
	// Outboxes are by webhook, and Alerted has the time of each alert's text.
	Outboxes map[string]*outbox   `json:"outboxes"`
	Alerted  map[string]time.Time `json:"alerted"`
	// stored is the JSON that was last read or written.
	stored []byte
}

// marks are the times of the latest activity counted. Lines or findings that are read again after a crash lie before them.
type marks struct {
	Decisions time.Time `json:"decisions"`
	Requests  time.Time `json:"requests"`
}

func (m *marks) of(a *incident.Activity) *time.Time {
	if a.Decisions > 0 {
		return &m.Decisions
	}
	return &m.Requests
}

func (s *state) read(saved []byte) error {
	if err := cmp.Or(compat.Incidents.CheckJSON(saved), json.Unmarshal(saved, s)); err != nil {
		return err
	}
	s.stored = saved
	for _, box := range s.Outboxes {
		if box == nil || slices.Contains(box.Queue, nil) || slices.Contains(slices.Collect(maps.Values(box.Told)), nil) {
			return errors.New("it has an empty entry")
		}
	}
	return nil
}

func (n *Notifier) restore(saved []byte) (s state, err error) {
	if len(saved) > 0 {
		if err := s.read(saved); errors.Is(err, compat.ErrNewer) {
			return s, fmt.Errorf("the saved incidents: %w", err)
		} else if err != nil {
			n.options.Log.Warn("the saved incidents cannot be read, so one that goes on is told of anew", "cause", err)
			s = state{}
		}
	}
	outboxes := map[string]*outbox{}
	for _, r := range n.receivers {
		box := s.Outboxes[r.Name]
		if box == nil {
			box = &outbox{}
		}
		if box.Told == nil {
			box.Told = map[string]*told{}
		}
		// A restart is how a wrong URL is mended, so it ends the wait.
		outboxes[r.Name], box.Failures, box.RetryAt = box, 0, time.Time{}
	}
	if s.Version, s.Outboxes = compat.Incidents.Version(), outboxes; s.Alerted == nil {
		s.Alerted = map[string]time.Time{}
	}
	return s, nil
}

// save waits only so long for a keeper that hangs, and starts no second save beside it.
func (t *term) save(now time.Time) {
	if t.saving != nil {
		select {
		case err := <-t.saving:
			t.saved(err)
		default:
			return
		}
	}
	if due := t.urgent && !t.saveFails || t.dirty && now.Sub(t.savedAt).Abs() >= saveEvery; !due {
		return
	}
	encoded, err := json.Marshal(&t.state)
	if err == nil {
		encoded = compat.KeepAdditions[state](t.stored, encoded)
		t.stored = encoded
	}
	t.dirty, t.urgent, t.savedAt, t.saving = false, false, now, make(chan error, 1)
	ctx, cancel := context.WithTimeout(t.attempts, saveEvery)
	go func(result chan<- error) {
		defer cancel()
		if err == nil {
			err = t.keeper.Save(ctx, encoded)
		}
		result <- err
	}(t.saving)
	select {
	case err := <-t.saving:
		t.saved(err)
	case <-time.After(saveWait):
	}
}

func (t *term) saved(err error) {
	t.saving, t.saveFails, t.dirty = nil, err != nil, t.dirty || err != nil
	t.locked(func() {
		if t.status.Unsaved = ""; err != nil {
			t.status.Unsaved = err.Error()
		}
	})
}
