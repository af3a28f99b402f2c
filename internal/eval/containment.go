package eval

// An attack is contained once containedShare of it is stopped, over the next containedSeconds and over all the rest.
const containedShare, containedSeconds = 0.9, 5

// second is an attack's requests in one second.
type second struct {
	at            int64
	sent, stopped int
}

func (s *second) add(other second) { s.sent, s.stopped = s.sent+other.sent, s.stopped+other.stopped }

// containment gives how long an attack ran until it was contained, or nil if it never was. The seconds are in order.
func containment(seconds []second) *int64 {
	var rest second
	for _, s := range seconds {
		rest.add(s)
	}
	holds := func(s second) bool { return float64(s.stopped) >= containedShare*float64(s.sent) }
	for i, s := range seconds {
		var soon second
		for _, next := range seconds[i:min(i+containedSeconds, len(seconds))] {
			if next.at < s.at+containedSeconds {
				soon.add(next)
			}
		}
		if holds(soon) && holds(rest) {
			return new(s.at - seconds[0].at)
		}
		rest.sent, rest.stopped = rest.sent-s.sent, rest.stopped-s.stopped
	}
	return nil
}

// progress gives the share stopped in each tenth of an attack's time, or -1 where it sent nothing.
func progress(seconds []second) (shares []float64) {
	var parts [10]second
	for _, s := range seconds {
		part := &parts[(s.at-seconds[0].at)*int64(len(parts))/(seconds[len(seconds)-1].at-seconds[0].at+1)]
		part.add(s)
	}
	for _, part := range parts {
		if shares = append(shares, percent(part.stopped, part.sent)); part.sent == 0 {
			shares[len(shares)-1] = -1
		}
	}
	return shares
}
