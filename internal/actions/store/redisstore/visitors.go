package redisstore

import (
	"time"

	"github.com/levee/levee/internal/match"
)

// pageLife is how long a page of visitors outlasts its writer.
const pageLife = 7 * 24 * time.Hour

// VisitorSink is a [Sink] that also takes the established visitors, whom decisions on strangers spare.
type VisitorSink interface {
	Sink
	// PutVisitors may keep the page. It comes before any decision that was made after it.
	PutVisitors(page []byte)
}

func (v value) page() string { return string(v[headSize+rankSize:]) }

// addPages adds to a change the pages that would tell Redis something new, or that need renewing.
func (s *Store) addPages(change entries, pages [][]byte) error {
	now := s.client.options.Now()
	present, renewBefore, until := stamp(now), stamp(now.Add(pageLife-48*time.Hour)), stamp(now.Add(pageLife))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, page := range pages {
		name, empty, err := match.PageName(page)
		if err != nil {
			return err
		}
		key, written, lasts := kindVisitors+name, present, until
		switch old := s.memory[key]; {
		case old == "" && empty, old != "" && old.page() == string(page) && (empty || old.until() > renewBefore):
			delete(change, key)
			continue
		case old != "":
			// The latest writer wins, even if the clock of the one before it was ahead.
			written, lasts = max(written, string(old[headSize:headSize+stampSize])), max(lasts, old.until())
		}
		change[key] = value(format + kindVisitors + lasts + written + stamp(time.Time{}) + string(page))
	}
	return nil
}

func (f *Follower) takePage(v value) {
	if sink, ok := f.sink.(VisitorSink); ok {
		sink.PutVisitors([]byte(v.page()))
	}
}
