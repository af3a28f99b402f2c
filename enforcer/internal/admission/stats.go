package admission

import "time"

// calmAfter is the time without shedding that ends a spell.
const calmAfter = 10 * time.Second

// Spell is a stretch of shedding.
type Spell struct {
	First, Last time.Time
	Shed        uint64
	announced   bool
}

func (s *Spell) add(now time.Time) {
	if s.Shed++; s.Shed == 1 {
		s.First = now
	}
	s.Last = now
}

func (s *Spell) lasts(now time.Time) bool { return s.Shed > 0 && now.Sub(s.Last) < calmAfter }

// News tells of each spell's beginning once, and once of its end. Ask it before and after a request is settled.
func (q *Queue) News(now time.Time) (spell Spell, began, ended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch spell = q.spell; {
	case spell.Shed == 0:
	case !spell.announced:
		q.spell.announced, began = true, true
	case !spell.lasts(now):
		q.spell, ended = Spell{}, true
	}
	return spell, began, ended
}

// Stats are a queue's totals and its present state.
type Stats struct {
	InFlight, Waiting int
	Shedding          bool
	// Unenforced counts the observed requests that found all places taken.
	Unenforced uint64
	// Admitted and Shed are by lane.
	Admitted, Shed, Reasons map[string]uint64
}

// Stats gives maps that the caller may keep.
func (q *Queue) Stats(now time.Time) Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := Stats{
		InFlight: q.taken + q.spareTaken + q.observed, Waiting: q.waiting, Shedding: q.spell.lasts(now), Unenforced: q.unenforced,
		Admitted: map[string]uint64{}, Shed: map[string]uint64{}, Reasons: map[string]uint64{},
	}
	for _, l := range q.lanes {
		s.Admitted[l.name], s.Shed[l.name] = l.admitted, l.shed
	}
	for reason, count := range q.shed {
		s.Reasons[string(reason)] = count
	}
	return s
}
