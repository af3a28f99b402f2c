package incident

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// Quiet is how long after its End an incident is over.
	Quiet = quietMinutes * time.Minute
	// Memory is how far back a tracker looks for what is usual. To agree with one that has been running, feed it from so much earlier.
	Memory = usualMinutes * time.Minute

	quietMinutes, windowMinutes, usualMinutes = 10, 5, 360
	// A surge is so many times what is usual.
	surge = 3
	// A wave is at least so many challenges and bans of lone senders in the window.
	leastWave = 50
	// A known campaign is active while it has so many decisions in the window.
	leastMembers = 5
	// An attack goes on while its decisions meet leastRequests a minute. At surelyRequests it does so even if that is usual.
	leastRequests, surelyRequests = 300, 6000
	// Further sites are ignored, and the oldest of the ended incidents that nobody takes are dropped.
	maxSites, maxEnded = 1024, 1 << 14
)

// Tracker follows the incidents of all sites. The zero value is ready, and JSON saves all of it.
// It is not safe for concurrent use.
type Tracker struct {
	Sites map[string]*site `json:"sites,omitempty"`
	Ended []Incident       `json:"ended,omitempty"`
}

type site struct {
	// Latest is the newest minute, and Window holds it and those before it, each at its number modulo the length.
	Latest int64
	Window [windowMinutes]minute
	// Stops and Requests are kept likewise for longer, to tell what is usual.
	Stops, Requests [usualMinutes]int32
	// Campaigns gives the last minute of each that has been part of an incident.
	Campaigns map[string]int `json:",omitempty"`
	Open      *episode       `json:",omitempty"`

	usualAt                   int64
	usualStops, usualRequests int64
}

// minute holds what has not yet become part of an incident: activity that may be an attack, and that of lone senders.
type minute struct {
	Attack, Lone tally `json:",omitzero"`
	// Members counts decisions on campaigns. Direct counts the requests that met those, or decisions on floods.
	Members int   `json:",omitempty"`
	Direct  int64 `json:",omitempty"`
}

func minuteOf(t time.Time) int64 { return max(t.Unix()/60, usualMinutes) }

// Add counts activity, which should come roughly in the order of time. Within a minute the order makes no difference.
// What is more than five minutes behind its site's latest counts as if it were that late.
func (t *Tracker) Add(a Activity) {
	if a.Action == schemas.Allow || a.Site == schemas.AllSites || a.Decisions <= 0 && a.Requests <= 0 {
		return
	}
	s := t.Sites[a.Site]
	if s == nil {
		if len(t.Sites) >= maxSites {
			return
		}
		if s = new(site); t.Sites == nil {
			t.Sites = map[string]*site{}
		}
		t.Sites[a.Site] = s
	}
	at := minuteOf(a.Time)
	t.end(a.Site, at)
	s.moveTo(at)
	s.add(&a, max(at, s.Latest-windowMinutes+1))
}

// Advance ends the incidents that have been quiet for long enough.
func (t *Tracker) Advance(now time.Time) {
	for _, name := range slices.Sorted(maps.Keys(t.Sites)) {
		t.end(name, minuteOf(now))
	}
}

func (t *Tracker) end(name string, now int64) {
	if s := t.Sites[name]; s.Open != nil && now > s.Open.Last+quietMinutes {
		t.Ended = append(t.Ended[max(0, len(t.Ended)-maxEnded+1):], s.Open.incident(name, false))
		s.Open = nil
	}
}

// Open gives the incidents that go on, by site.
func (t *Tracker) Open() (open []Incident) {
	for _, name := range slices.Sorted(maps.Keys(t.Sites)) {
		if s := t.Sites[name]; s.Open != nil {
			open = append(open, s.Open.incident(name, true))
		}
	}
	return open
}

// TakeEnded gives the incidents that have ended since the last call.
func (t *Tracker) TakeEnded() []Incident {
	ended := t.Ended
	t.Ended = nil
	return ended
}

// Group sorts the rows by time and gives their incidents as of now, the newest first.
func Group(rows []Activity, now time.Time) []Incident {
	slices.SortStableFunc(rows, func(a, b Activity) int { return a.Time.Compare(b.Time) })
	var t Tracker
	for i := range rows {
		t.Add(rows[i])
	}
	t.Advance(now)
	all := append(t.TakeEnded(), t.Open()...)
	slices.SortFunc(all, func(a, b Incident) int { return cmp.Or(b.Start.Compare(a.Start), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (s *site) moveTo(at int64) {
	if at <= s.Latest {
		return
	}
	for next := max(s.Latest+1, at-usualMinutes+1); next <= at; next++ {
		s.Window[next%windowMinutes], s.Stops[next%usualMinutes], s.Requests[next%usualMinutes] = minute{}, 0, 0
	}
	s.Latest = at
	maps.DeleteFunc(s.Campaigns, func(_ string, last int) bool { return at-int64(last) > usualMinutes })
}

// usual gives the medians of the minutes before the latest.
func (s *site) usual() (stops, requests int64) {
	if s.usualAt != s.Latest {
		of := func(counts [usualMinutes]int32, before int64) int64 {
			counts[s.Latest%usualMinutes] = 0
			return int64(median(counts[:], int32(before)))
		}
		s.usualAt, s.usualStops, s.usualRequests = s.Latest, of(s.Stops, s.usualStops), of(s.Requests, s.usualRequests)
	}
	return s.usualStops, s.usualRequests
}

// median steps from a guess to the upper middle value. That seldom moves far in a minute, and a review asks for thousands of minutes.
func median(counts []int32, guess int32) int32 {
	for {
		below, above, lower, higher := 0, 0, int32(math.MinInt32), int32(math.MaxInt32)
		for _, count := range counts {
			if count < guess {
				below, lower = below+1, max(lower, count)
			} else if count > guess {
				above, higher = above+1, min(higher, count)
			}
		}
		switch middle := len(counts) / 2; {
		case below > middle:
			guess = lower
		case len(counts)-above <= middle:
			guess = higher
		default:
			return guess
		}
	}
}

func saturate(count *int32, more int64) {
	const most = 1 << 30
	*count = int32(min(int64(*count)+min(more, most), most))
}

func (s *site) add(a *Activity, at int64) {
	m, detector, stopped := &s.Window[at%windowMinutes], detectorOf(a.Rule), a.Action >= schemas.Challenge
	direct := a.Campaign != "" || detector == flood || detector == slow
	// A scanner hammers through challenges too, so the gate's rules keep an incident going and never open one.
	attack := direct || stopped && (detector == "gate" || a.Rule == manyRules)
	if !attack || !stopped {
		if a.Requests = 0; a.Decisions <= 0 {
			return
		}
	}
	if attack {
		m.Attack.add(a, at)
	} else {
		m.Lone.add(a, at)
	}
	if direct && stopped {
		m.Direct += a.Requests
	}
	saturate(&s.Requests[at%usualMinutes], a.Requests)
	if stopped && a.Campaign != "" {
		m.Members += a.Decisions
	} else if stopped {
		saturate(&s.Stops[at%usualMinutes], int64(a.Decisions))
	}
	opens, prolongs := s.signs(a, at, direct && stopped)
	height := s.waveHeight(at)
	if s.Open == nil && (opens || height > 0) {
		s.Open = &episode{Opened: at, Last: at}
	}
	if s.Open != nil {
		s.absorb(at, prolongs || height > 0, height)
	}
}

// signs says whether activity opens an incident, and whether it keeps one open. A challenged flooder alone does not
// do the second, or a busy site's scrapers would hand one incident on for ever; the requests of a real flood do.
func (s *site) signs(a *Activity, at int64, direct bool) (opens, prolongs bool) {
	if a.Requests > 0 && s.Requests[at%usualMinutes] >= leastRequests {
		_, usual := s.usual()
		enough := min(max(surge*usual, leastRequests), surelyRequests)
		opens, prolongs = s.Window[at%windowMinutes].Direct >= enough, int64(s.Requests[at%usualMinutes]) >= enough
	}
	if !direct || a.Decisions <= 0 {
		return opens, prolongs
	}
	if a.Campaign == "" {
		return true, prolongs || a.Action == schemas.Ban
	}
	members := 0
	for i := range s.Window {
		members += s.Window[i].Members
	}
	// A slow campaign finds a member now and then for days, which is drizzle once it has been told of.
	_, known := s.Campaigns[a.Campaign]
	active := members >= leastMembers || !known && len(s.Campaigns) < maxNames
	note(&s.Campaigns, a.Campaign, int(at), larger)
	return opens || active, prolongs || active
}

// waveHeight counts the window's challenges and bans outside campaigns. It gives 0 unless they are a surge that reaches the given minute.
func (s *site) waveHeight(at int64) int {
	var stops int64
	for back := range int64(windowMinutes) {
		stops += int64(s.Stops[(s.Latest-back)%usualMinutes])
	}
	if stops < leastWave || s.Stops[at%usualMinutes] == 0 {
		return 0
	}
	if usual, _ := s.usual(); stops < surge*windowMinutes*usual {
		return 0
	}
	return int(stops)
}

func (s *site) absorb(at int64, prolongs bool, waveHeight int) {
	e := s.Open
	if e.WaveHeight = max(e.WaveHeight, waveHeight); prolongs {
		e.Last = max(e.Last, at)
	}
	for number := s.Latest - windowMinutes + 1; number <= s.Latest; number++ {
		m := &s.Window[number%windowMinutes]
		if m.Attack.First != 0 {
			e.Peak = max(e.Peak, int64(s.Requests[number%usualMinutes]))
			e.Tally.take(&m.Attack)
		}
		if waveHeight > 0 {
			e.Tally.take(&m.Lone)
		}
	}
}
