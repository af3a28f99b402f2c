package rollup

import (
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// A sheet tells this many cells apart, and as many hits. Further requests are counted under [Other].
	sheetRoom = 8192
	// sheetLimit leaves room for the cells of [Other], of which there are up to four for each site and second.
	sheetLimit = 2 * sheetRoom
	// crowdedAt keeps an encoded sheet well below a megabyte.
	crowdedAt      = 512
	maxTenantBytes = 256
)

// Sheet counts the requests of one tick. The zero value is empty, and the exported fields are all of its content.
type Sheet struct {
	Cells   []Cell
	Hits    []Hit
	Allowed []Allowed
	Vectors []Vector
	// Lost counts the requests of so many different seconds that not even [Other] had room for them.
	Lost int64

	// The indexes go by 64-bit hashes, of routes that are themselves hashed with a secret.
	cells, hits map[uint64]int32
	// tenants outlives a tick, so that a name is copied from the log once.
	tenants map[uint64]Tenant
}

// Cell is one second of one route and tenant.
type Cell struct {
	// Key lets a sheet that gob has saved go on as it would have. A book has no use for it.
	Key    uint64 `json:"-"`
	Second int64
	Site   int
	// Routes are zero for [Other].
	Routes  measure.RouteKeys
	Tenant  Tenant
	Suspect bool
	Counts  Counts
}

// Hit counts the requests that met a step in the minute that begins at Minute.
type Hit struct {
	Key    uint64 `json:"-"`
	Minute int64
	Site   int
	Step   Step
	Counts Counts
}

// Note counts a request. The decision is the one that it met, enforced or observed, or nil. Refused says that a gate
// answered in place of the origin.
func (s *Sheet) Note(e *schemas.Event, site int, routes measure.RouteKeys, suspect bool, decision *schemas.Decision, refused bool) {
	s.NoteMany(1, e, site, routes, suspect, decision, refused)
}

// NoteMany is Note for a request that stands for several.
func (s *Sheet) NoteMany(weight int, e *schemas.Event, site int, routes measure.RouteKeys, suspect bool, decision *schemas.Decision, refused bool) {
	if s.cells == nil {
		s.index()
	}
	second := e.Time.Unix()
	cell := s.cell(e, second, site, routes, suspect)
	if cell == nil {
		s.Lost += int64(weight)
		return
	}
	for range weight {
		cell.Counts.note(e, refused)
	}
	var step Step
	switch d := decision; {
	case refused && (d == nil || d.Observed || d.Action == schemas.Allow):
		step = Step{Action: schemas.Limit, Rule: NoDecision}
	case d != nil:
		step = Step{ID: d.ID, Subject: d.Subject, Action: d.Action, Observed: d.Observed, Detector: d.Detector, Rule: d.Rule, Campaign: d.Campaign}
	default:
		s.sample(e, site, routes)
		return
	}
	if hit := s.hit(minuteOf(second), site, &step); hit != nil {
		for range weight {
			hit.Counts.note(e, refused)
		}
	} else {
		s.Lost += int64(weight)
	}
}

func (s *Sheet) index() {
	s.cells, s.hits, s.tenants = map[uint64]int32{}, map[uint64]int32{}, map[uint64]Tenant{}
	for i := range s.Cells {
		s.cells[s.Cells[i].Key] = int32(i)
	}
	for i := range s.Hits {
		s.hits[s.Hits[i].Key] = int32(i)
	}
}

func (s *Sheet) cell(e *schemas.Event, second int64, site int, routes measure.RouteKeys, suspect bool) *Cell {
	other := measure.Mix(uint64(second), uint64(site)<<1|bit(suspect))
	key, tenantKey := measure.Mix(other, routes[measure.OneRoute]), uint64(0)
	hasTenant := e.Authenticated && e.Tenant != ""
	if hasTenant {
		tenantKey = xxh3.HashString(e.Tenant)
		key = measure.Mix(key, tenantKey)
	}
	if at, ok := s.cells[key]; ok {
		return &s.Cells[at]
	}
	cell := Cell{Second: second, Site: site, Suspect: suspect}
	// A known scanner's paths must leave room for everyone else's.
	if len(s.Cells) < sheetRoom>>bit(suspect) {
		if cell.Routes = routes; hasTenant {
			cell.Tenant = s.tenant(tenantKey, e.Tenant)
		}
	} else {
		key, cell.Tenant.Other = other+bit(hasTenant), hasTenant
		if at, ok := s.cells[key]; ok {
			return &s.Cells[at]
		}
		if len(s.Cells) >= sheetLimit {
			return nil
		}
	}
	cell.Key = key
	s.cells[key], s.Cells = int32(len(s.Cells)), append(s.Cells, cell)
	return &s.Cells[len(s.Cells)-1]
}

func (s *Sheet) tenant(key uint64, name string) Tenant {
	tenant, ok := s.tenants[key]
	if ok {
		return tenant
	}
	if len(name) > maxTenantBytes || !utf8.ValidString(name) {
		return Tenant{Other: true}
	}
	if len(s.tenants) >= sheetRoom {
		clear(s.tenants)
	}
	s.tenants[key] = Tenant{Name: strings.Clone(name)}
	return s.tenants[key]
}

func (s *Sheet) hit(minute int64, site int, step *Step) *Hit {
	keyOf := func(step *Step) uint64 {
		kind := uint64(site)<<16 | uint64(step.Action)<<2 | bit(step.Observed)<<1 | bit(step.Rule == NoDecision)
		return measure.Mix(measure.Mix(uint64(minute), kind), xxh3.HashString(step.ID))
	}
	key := keyOf(step)
	at, ok := s.hits[key]
	if !ok && len(s.Hits) >= sheetRoom {
		*step = step.asOther()
		key = keyOf(step)
		at, ok = s.hits[key]
	}
	if !ok {
		if len(s.Hits) >= sheetLimit {
			return nil
		}
		at = int32(len(s.Hits))
		s.hits[key], s.Hits = at, append(s.Hits, Hit{Key: key, Minute: minute, Site: site, Step: *step})
	}
	return &s.Hits[at]
}

// Empty reports whether there is nothing to hand over.
func (s *Sheet) Empty() bool { return len(s.Cells)+len(s.Vectors) == 0 }

// Crowded reports whether the sheet should be handed over before its tick ends. A caller that does so loses no detail.
func (s *Sheet) Crowded() bool { return max(len(s.Cells), len(s.Hits), len(s.Vectors)) >= crowdedAt }

// Reset empties the sheet and keeps its memory.
func (s *Sheet) Reset() {
	clear(s.cells)
	clear(s.hits)
	s.Cells, s.Hits, s.Allowed, s.Vectors, s.Lost = s.Cells[:0], s.Hits[:0], s.Allowed[:0], s.Vectors[:0], 0
}
