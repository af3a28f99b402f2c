package detector

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/levee/levee/internal/measure"
)

const (
	// maxForms bounds the routes whose journeys are followed, at about 1 kB each.
	maxForms = 512
	// formMinutes is the stretch that a form learns from at once. It waits out one more first, in case a campaign shows.
	formMinutes    = 5
	stretchSeconds = 60 * formMinutes
	// formMemory is about how many stretches a form remembers.
	formMemory = 36
	// minBlameless is how many senders in a minute must show that a form balks.
	minBlameless = 8
)

// moveCounts counts journeys by turn and approach, and by how many such turns in a row they have reached.
type moveCounts struct {
	Runs   [measure.WentOn][measure.NumApproaches][measure.MaxTries]float32
	WentOn float32
}

func (c *moveCounts) of(move *measure.Move) *float32 {
	if move.Turn == measure.WentOn {
		return &c.WentOn
	}
	return &c.Runs[move.Turn][move.Approach][move.Tries-1]
}

// combine changes each count, given its fellow in other.
func (c *moveCounts) combine(other *moveCounts, change func(own, fellow float32) float32) {
	c.WentOn = change(c.WentOn, other.WentOn)
	for turn := range c.Runs {
		for approach := range c.Runs[turn] {
			for try, own := range &c.Runs[turn][approach] {
				c.Runs[turn][approach][try] = change(own, other.Runs[turn][approach][try])
			}
		}
	}
}

// reached counts the journeys of any approach that got to a number of tries.
func (c *moveCounts) reached(turn measure.Turn, tries int) (count float32) {
	for approach := range c.Runs[turn] {
		count += c.Runs[turn][approach][tries-1]
	}
	return count
}

// fruits counts the journeys that ended as those stuck on a turn do not.
func (c *moveCounts) fruits(stuck measure.Turn) float32 {
	if stuck == measure.Refused {
		return c.reached(measure.Taken, 1)
	}
	return c.WentOn
}

// form knows what becomes of those who submit to one route. Fields are exported for gob.
type form struct {
	// Current counts the stretch numbered Stretch, and Waiting the one before. Usual is a usual minute before that.
	Stretch                 int64
	Current, Waiting, Usual moveCounts
	// Minutes is how much of the site's time Usual stands for.
	Minutes float32
	// Fruits holds the latest seconds in which a submission was taken, and in which a sender went on, by the turn that they end.
	Fruits [measure.WentOn][4]int64
	// Taken and Refused count the minute up to Second. Balked counts its first refusals, and Blameless the senders who showed theirs to be no guesses.
	Taken, Refused, Balked, Blameless float32
	Second                            int64
	// RushedAt is the latest second in which far more submissions than usual were taken, and AbusedAt that of a campaign.
	RushedAt, AbusedAt int64
}

func stretchOf(second int64) int64 { return second / stretchSeconds }

// noteMoves counts the turns of journeys.
func (j *Judge) noteMoves(moves []measure.Move) {
	for i := range moves {
		move := &moves[i]
		if move.Turn >= measure.NumTurns || move.Approach >= measure.NumApproaches || move.Tries-1 >= measure.MaxTries {
			continue
		}
		f := j.Forms[move.Route]
		if f == nil {
			// Most routes that refuse someone are a scanner's, and are never asked for again.
			if move.Turn == measure.Refused && move.Tries == 1 {
				continue
			}
			f = j.addForm(move.Route, move.Second)
		}
		f.advance(move.Second, &j.Routes)
		*f.Current.of(move)++
		if f.note(move, &j.Routes); move.Blameless && f.balks(j.Routes.quorum(minBlameless, move.Second)) {
			j.model.Habits.Balking, j.BalkedAt = move.Route, move.Second
		}
	}
}

// note keeps what shows that the form works, or is being bought out.
func (f *form) note(move *measure.Move, site *routeTable) {
	if move.Second > f.Second {
		_, fade := shortFades(move.Second - f.Second)
		for _, count := range [...]*float32{&f.Taken, &f.Refused, &f.Balked, &f.Blameless} {
			*count = *count*fade + countFloor
		}
	}
	if f.Second = move.Second; move.Blameless {
		f.Blameless++
	}
	switch {
	case move.Turn == measure.WentOn:
		f.bear(measure.Taken, move.Second)
	case move.Turn == measure.Refused:
		if f.Refused++; move.Tries == 1 {
			f.Balked++
		}
	case move.Tries == 1:
		f.bear(measure.Refused, move.Second)
		// A guesser's luck makes no rush.
		const leastRush = 8
		rush := site.quorum(leastRush+2*f.Usual.reached(measure.Taken, 1), move.Second)
		if f.Taken++; f.knowsRushes() && f.Taken >= rush && f.Taken >= f.Refused {
			f.RushedAt = move.Second
		}
	}
}

// knowsRushes reports whether the form has a usual minute to tell a rush from.
func (f *form) knowsRushes() bool { return f.Minutes >= formMinutes }

// balks reports whether being refused first is how the form is used just now, as when devices wait to be paired or have wrong clocks.
// Typing errors are few beside those who get in at once, and a guesser's luck is rare beside those who never do.
func (f *form) balks(least float32) bool {
	const ofTaken, ofRefused = 0.5, 0.125
	return f.Blameless >= max(least, ofTaken*f.Taken, ofRefused*f.Balked)
}

func (f *form) bear(ends measure.Turn, second int64) {
	seconds := f.Fruits[ends][:]
	copy(seconds[1:], seconds)
	seconds[0] = second
}

// addForm starts a form that has had no use since the site was first watched. A full table loses its less used half.
func (j *Judge) addForm(route uint64, second int64) *form {
	if len(j.Forms) >= maxForms {
		use := map[uint64]float32{}
		for key, f := range j.Forms {
			f.advance(second, &j.Routes)
			use[key] = f.Usual.reached(measure.Taken, 1)*f.Minutes + f.Current.reached(measure.Taken, 1) + f.Current.reached(measure.Refused, 2)
		}
		ranking := slices.SortedFunc(maps.Keys(use), func(a, b uint64) int { return cmp.Or(cmp.Compare(use[a], use[b]), cmp.Compare(a, b)) })
		for _, key := range ranking[:maxForms/2] {
			delete(j.Forms, key)
		}
	}
	f := &form{Stretch: stretchOf(second)}
	f.Minutes = min(max(float32((f.Stretch-1)*stretchSeconds-j.Routes.Born)/60, 0), formMemory*formMinutes)
	j.Forms[route] = f
	return f
}

// advance learns from the stretches that have waited their turn.
func (f *form) advance(second int64, site *routeTable) {
	stretch := stretchOf(second)
	if stretch < f.Stretch-3 {
		// The clock went back.
		f.Stretch = stretch
	}
	for ended := 0; f.Stretch < stretch; ended++ {
		held := site.held((f.Stretch - 1) * stretchSeconds)
		if ended == 2 && held {
			f.Stretch = stretch
			return
		}
		if ended == 2 {
			idle := float32(stretch-f.Stretch) * formMinutes
			kept := float32(math.Pow(float64(f.Minutes/(f.Minutes+formMinutes)), float64(stretch-f.Stretch)))
			f.Usual.combine(&f.Usual, func(usual, _ float32) float32 { return usual*kept + countFloor })
			f.Stretch, f.Minutes = stretch, min(f.Minutes+idle, formMemory*formMinutes)
			return
		}
		// The waiting stretch ended when the current one began.
		watched := min(float32(f.Stretch*stretchSeconds-site.Born)/60, formMinutes)
		if watched > 0 && stretchOf(f.AbusedAt) < f.Stretch-1 {
			f.learn(watched, held)
		}
		f.Stretch, f.Waiting, f.Current = f.Stretch+1, f.Current, moveCounts{}
	}
}

// learn folds in the waiting stretch. It counts for at most a few usual ones, so an attack that creeps up teaches only slowly.
// One that was held may have been heard only in part, and lowers nothing.
func (f *form) learn(minutes float32, held bool) {
	const timesUsual, leeway = 3, 5
	settled := f.Minutes >= 2*formMinutes
	f.Minutes = min(f.Minutes+minutes, formMemory*formMinutes)
	f.Usual.combine(&f.Waiting, func(usual, count float32) float32 {
		if settled {
			count = min(count, timesUsual*usual*minutes+leeway)
		}
		if held {
			count = max(count, usual*minutes)
		}
		return usual + (count-usual*minutes)/f.Minutes + countFloor
	})
}

// pace gives the moves a minute beyond the usual, over the last five to ten minutes or since something began.
func (f *form) pace(began, tick int64) (pace moveCounts) {
	minutes := float32(max(tick-max(began, (f.Stretch-1)*stretchSeconds), 60)) / 60
	all := float32(max(tick-(f.Stretch-1)*stretchSeconds, 60)) / 60
	pace = f.Current
	pace.combine(&f.Waiting, func(current, waiting float32) float32 { return current + waiting })
	pace.combine(&f.Usual, func(count, usual float32) float32 { return max(count-usual*all, 0) / minutes })
	return pace
}

// isPressed reports whether so many journeys of a kind have lately reached a length that they could be a campaign.
func (f *form) isPressed(journey *measure.Journey) bool {
	turn, tries := journey.Run()
	move := measure.Move{Turn: turn, Approach: journey.Approach, Tries: min(tries, measure.MaxTries)}
	const timesUsual, minutes = 2, 2 * formMinutes
	lately, usual := *f.Current.of(&move)+*f.Waiting.of(&move), *f.Usual.of(&move)
	return lately > timesUsual*minutes*usual
}

// honestPerMinute estimates how many ordinary journeys of a kind reach each length. Where it has seen few, it
// takes a quarter of those who have tried in vain to try again.
func (f *form) honestPerMinute(turn measure.Turn, approach measure.Approach) (rates [measure.MaxTries]float32) {
	expected := 1 / max(f.Minutes, 1)
	for try, usual := range &f.Usual.Runs[turn][approach] {
		rates[try] = max(usual, (usual+expected)/2)
		expected = rates[try] / 4
	}
	return rates
}
