package pipeline

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/rollup"
)

const (
	// maxShareWait is how long a tick waits for a share that has not reached it. What that hands over later joins a later tick.
	maxShareWait = 2 * time.Second
	// briefEvery is the least time between two full briefings of one share.
	briefEvery = 5 * time.Second
	// quietAfter is how long the clock must stand still before the logs count as quiet.
	quietAfter = 5 * time.Second
	// habitSeconds is the least event time between two updates of a site's habits.
	habitSeconds = 5
	// maxSpare bounds the handovers whose memory is used again, at up to 300 KB each.
	maxSpare = 64
)

// FleetCourt is the court of a fleet, which hears its shares' reports and advises them. All that it does follows
// from the calls made to it, so another worker that repeats them on a saved copy makes the very same decisions.
type FleetCourt struct {
	*Court
	adviser adviser
	docket
	// spare and spareCells are the memory of earlier reports' lists, which would be most of a judge's garbage.
	spare      []Handover
	spareCells []rollup.Cell
}

// docket has its fields exported for gob.
type docket struct {
	Shares []shareRecord
	// Waiting holds the handovers whose tick is still open, the earliest first.
	Waiting []waitingHandover
	Closed  Moment
	// MovedAt is when any share last reached a further moment, by the wall clock.
	MovedAt time.Time
	Models  []sentModel
}

type shareRecord struct {
	Reached   Moment
	BriefedAt time.Time
}

type waitingHandover struct {
	Handover
	Share int
	Since time.Time
}

// sentModel says what the shares have of a site's model.
type sentModel struct {
	Habits   uint64
	HabitsAt Moment
	Forests  int
}

// NewFleetCourt makes a court that has learned nothing yet, for a number of shares.
func NewFleetCourt(settings *config.Config, options Options, shares int) *FleetCourt {
	f := &FleetCourt{Court: newCourt(settings, options), adviser: adviser{NewRouter(settings, options, shares), make([][]Advice, shares)}}
	f.shards, f.Shares, f.Models = &f.adviser, make([]shareRecord, shares), make([]sentModel, len(f.sites))
	f.Configure(settings, options.Own, options.Crawlers)
	return f
}

// Configure takes the settings that may change while running, the addresses of the host, and crawler ranges.
func (f *FleetCourt) Configure(settings *config.Config, own []netip.Addr, ranges *crawlers.Ranges) {
	f.configure(settings, func(of *config.Config) *match.Exemptions { return Exemptions(of, own, ranges, nil) })
}

// ObserveUntil keeps the decisions on findings up to a time from ever taking effect.
func (f *FleetCourt) ObserveUntil(until time.Time) { f.ladder.ObserveUntil(until) }

// Hear takes a share's report, and may keep its memory. Leads are answered at once, and handovers wait for their tick.
func (f *FleetCourt) Hear(share int, report *Report) error {
	if err := f.unpack(report); err != nil {
		return err
	}
	switch known := func(site int) bool { return uint(site) < uint(len(f.sites)) }; {
	case report.Census != nil && known(report.Census.Site):
		masks := &f.sites[report.Census.Site].masks
		// Shares' ticks interleave, and a step back would look like a log that starts anew.
		masks.count(report.Census.Events, max(f.clock.Latest.Unix(), 0))
		for _, seen := range report.Census.Sightings {
			if len(masks.Current.Senders) < maxWatched {
				masks.note(seen, f.loopbackClients)
			}
		}
	case report.Referral != nil && known(report.Referral.Site):
		r := report.Referral
		r.Lead.Request.User, r.Lead.Request.Device = r.User, r.Device
		f.review(r.Site, &r.Lead, r.Sender, r.Facts)
	case report.Handover != nil && known(report.Handover.Site):
		// The order is that of the shares, whichever was quicker.
		next := waitingHandover{*report.Handover, share, f.clock.wall}
		after, _ := slices.BinarySearchFunc(f.Waiting, &next, func(held waitingHandover, next *waitingHandover) int {
			return cmp.Or(cmp.Compare(held.Moment, next.Moment), cmp.Compare(held.Share, next.Share), -1)
		})
		f.Waiting = slices.Insert(f.Waiting, after, next)
	case report.Trial != nil && known(report.Trial.Site):
		f.try(report.Trial)
	case report.Notice != nil && known(report.Notice.Site):
		f.enter(report.Notice)
	case report.Erased != nil:
		f.hearErased(report.Erased)
	case report.Sheet != nil:
		f.tally(report.Sheet)
	case report.Census != nil || report.Referral != nil || report.Handover != nil || report.Trial != nil || report.Notice != nil:
		return errNoSuchSite
	}
	return nil
}

func (f *FleetCourt) unpack(report *Report) error {
	if last := len(f.spare) - 1; report.Handover != nil && len(report.Lists) > 0 && last >= 0 {
		report.Handover.Summary, report.Handover.Examples, f.spare = f.spare[last].Summary, f.spare[last].Examples, f.spare[:last]
	}
	if sheet := report.Sheet; sheet != nil && len(report.Lists) > 0 {
		sheet.Cells = f.spareCells
		defer func() { f.spareCells = sheet.Cells[:0] }()
	}
	return report.unpack()
}

// Reach notes that a share has reported all before a moment. One that is not advised is sent all that it needs.
func (f *FleetCourt) Reach(share int, moment Moment, advised bool) {
	record := &f.Shares[share]
	if moment > record.Reached {
		record.Reached, f.MovedAt = moment, f.clock.wall
	}
	if furthest := f.Furthest(); furthest != 0 {
		f.clock.Latest, f.clock.Started = furthest.Time(), true
	}
	if record.BriefedAt.IsZero() || !advised && f.clock.wall.Sub(record.BriefedAt) >= briefEvery {
		record.BriefedAt = f.clock.wall
		f.brief(share)
	}
}

func byReached(a, b shareRecord) int { return cmp.Compare(a.Reached, b.Reached) }

// Slowest is the moment that every share has reached.
func (f *FleetCourt) Slowest() Moment { return slices.MinFunc(f.Shares, byReached).Reached }

// Furthest is the latest moment that any share has reached.
func (f *FleetCourt) Furthest() Moment { return slices.MaxFunc(f.Shares, byReached).Reached }

// BriefAll has each share sent all decisions and models when it next reports.
func (f *FleetCourt) BriefAll() {
	for i := range f.Shares {
		f.Shares[i].BriefedAt = time.Time{}
	}
}

// CloseTicks has the judges decide on each tick that all shares have reached, or that has waited long enough.
func (f *FleetCourt) CloseTicks() {
	slowest, wall := f.Slowest(), f.clock.wall
	for len(f.Waiting) > 0 {
		first := &f.Waiting[0]
		if first.Moment > max(slowest, f.Closed) && wall.Sub(first.Since).Abs() < maxShareWait {
			break
		}
		late := first.Moment <= f.Closed
		f.Closed = max(f.Closed, first.Moment)
		tick, due := f.Closed.Second(), 0
		for ; due < len(f.Waiting) && f.Waiting[due].Moment <= f.Closed; due++ {
			f.receive(&f.Waiting[due].Handover, tick)
		}
		f.Waiting = slices.Delete(f.Waiting, 0, due)
		if !late {
			f.hear(tick)
			f.shareModels()
		}
	}
	// A trial ends, and a person changes a model, without any traffic too.
	f.tend()
	f.shareModels()
	second := max(slowest, f.Closed).Second()
	if quiet := wall.Sub(f.MovedAt); quiet > quietAfter && slowest == f.Furthest() && slowest != 0 {
		// The fleet's clock stands still without events, and the last minute would stay open.
		second += int64(quiet / time.Second)
	}
	f.closeMinutes(second)
	f.expire(wall.Sub(f.MovedAt))
}

func (f *FleetCourt) receive(h *Handover, tick int64) {
	for _, campaign := range slices.Sorted(maps.Keys(h.Hits)) {
		f.hit(h.Site, campaign, h.Hits[campaign])
	}
	for i := range h.Examples {
		if h.Examples[i].Key.Site() == h.Site {
			f.learn(&h.Examples[i])
		}
	}
	if f.absorb(h.Site, &h.Summary, tick); len(f.spare) < maxSpare {
		h.Summary.Reset()
		f.spare = append(f.spare, Handover{Summary: h.Summary, Examples: h.Examples[:0]})
	}
}

func (f *FleetCourt) shareModels() {
	for index, site := range f.sites {
		sent, model, update := &f.Models[index], site.judge.Model(), ModelUpdate{Site: index}
		if f.Closed-sent.HabitsAt >= habitSeconds {
			sent.HabitsAt = f.Closed
			if digest := model.Habits.Digest(); digest != sent.Habits {
				sent.Habits, update.Habits = digest, model.Habits.Clone()
			}
		}
		if forests := site.judge.Forests(); forests != sent.Forests {
			sent.Forests, update.Forest = forests, f.forestOf(site)
		}
		if update.Habits != nil || update.Forest != nil {
			f.adviser.tellAll(Advice{Model: &update})
		}
	}
}

func (f *FleetCourt) forestOf(site *site) []byte {
	forest, err := site.judge.Model().Forest()
	if err != nil {
		f.trainingFailures++
	}
	return forest
}

func (f *FleetCourt) brief(share int) {
	f.adviser.tell(share, Advice{Reset: true})
	f.adviser.tell(share, Advice{Direct: f.adviser.forShares(f.directive())})
	for index, site := range f.sites {
		f.adviser.tell(share, Advice{Model: &ModelUpdate{index, site.judge.Model().Habits.Clone(), f.forestOf(site)}})
	}
	for _, d := range slices.SortedFunc(f.set.All(), match.ByStart) {
		if !isSender(d.Subject) || f.adviser.router.ShareOf(d.Subject) == share {
			f.adviser.tell(share, putAdvice(*d))
		}
	}
}

// Take gives the decisions and other events since the last call, and advises the shares of them.
func (f *FleetCourt) Take() actions.Outcome {
	outcome := f.Court.Take()
	f.adviser.change(&outcome.Change)
	return outcome
}

// TakeAdvice gives what a share has been advised since the last call.
func (f *FleetCourt) TakeAdvice(share int) []Advice {
	advice := f.adviser.advice[share]
	f.adviser.advice[share] = nil
	return advice
}

type savedDocket struct {
	Docket       docket
	Latest, Wall time.Time
	Straggler    straggler
}

// Save writes all that the court holds. Its outcome and its advice must have been taken.
func (f *FleetCourt) Save(to io.Writer) error {
	encoder := loosegob.NewEncoder(to)
	if err := f.ladder.Save(encoder); err != nil {
		return err
	}
	if err := f.saveJudges(encoder); err != nil {
		return err
	}
	return encoder.Encode(savedDocket{f.docket, f.clock.Latest, f.clock.wall, f.clock.Straggler})
}

// Load reads what Save wrote into a new court. Decisions and strikes always carry over, and the rest as for a [Core].
// After an error, discard the court.
func (f *FleetCourt) Load(from io.Reader) (note string, err error) {
	decoder := loosegob.NewDecoder(from)
	if err := f.ladder.Load(decoder); err != nil {
		return "", fmt.Errorf("checkpoint: %w", err)
	}
	if note, err = f.loadJudges(decoder); note != "" || err != nil {
		return note, err
	}
	var saved savedDocket
	if err := decoder.Decode(&saved); err != nil {
		return "", fmt.Errorf("checkpoint: %w", err)
	}
	if len(saved.Docket.Shares) != len(f.Shares) {
		return "the number of partitions has changed, so subjects' windows start afresh", nil
	}
	f.docket, f.clock = saved.Docket, clock{Latest: saved.Latest, Started: !saved.Latest.IsZero(), Straggler: saved.Straggler, wall: saved.Wall}
	return "", nil
}
