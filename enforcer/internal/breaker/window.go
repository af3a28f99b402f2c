package breaker

import (
	"cmp"
	"slices"
	"time"
)

const (
	bucketsPerWindow = 10
	// quietWindows is how far a quiet circuit looks back to find its least number of requests.
	quietWindows = 6
	// sampled is how many clients a bucket tells apart.
	sampled = 32
	// few clients cannot open a circuit for the others.
	few = 3
	// agreement is the part of a threshold that the other clients must reach. It is under 1, since leaving out the worst flatters the rest.
	agreement = 0.75
)

// Client is a keyed hash of whoever sent a request.
type Client = uint64

// tally counts answers. One can be both failed and slow.
type tally struct{ all, failed, slow int }

func (t *tally) add(other tally) {
	t.all, t.failed, t.slow = t.all+other.all, t.failed+other.failed, t.slow+other.slow
}

// The ways to count a tally's bad answers.
func failures(t tally) int { return t.failed }
func delays(t tally) int   { return t.slow }
func troubles(t tally) int { return max(t.failed, t.slow) }

type witness struct {
	client Client
	tally
}

type bucket struct {
	began time.Time
	tally
	// witnesses are the clients with the lowest hashes, in order. No client gets into that sample by sending more.
	witnesses []witness
}

// window holds the latest answers, oldest first.
type window struct{ buckets []bucket }

func (w *window) clear() { w.buckets = w.buckets[:0] }

func (w *window) add(now time.Time, span time.Duration, client Client, answer tally) {
	if n := len(w.buckets); n == 0 || now.Sub(w.buckets[n-1].began) >= span/bucketsPerWindow {
		if n == bucketsPerWindow*quietWindows {
			w.buckets = slices.Delete(w.buckets, 0, 1)
		}
		w.buckets = append(w.buckets, bucket{began: now})
	}
	b := &w.buckets[len(w.buckets)-1]
	b.add(answer)
	i, found := slices.BinarySearchFunc(b.witnesses, client, func(w witness, c Client) int { return cmp.Compare(w.client, c) })
	switch {
	case found:
		b.witnesses[i].add(answer)
	case i < sampled:
		b.witnesses = slices.Insert(b.witnesses[:min(len(b.witnesses), sampled-1)], i, witness{client, answer})
	}
}

// recent gives the buckets of the latest span, and as many earlier ones as it takes to have the least number of answers.
func (w *window) recent(now time.Time, span time.Duration, least int) (buckets []bucket, sum tally) {
	i := len(w.buckets)
	for ; i > 0; i-- {
		age := now.Sub(w.buckets[i-1].began)
		if age > quietWindows*span || age > span && sum.all >= least {
			break
		}
		sum.add(w.buckets[i-1].tally)
	}
	return w.buckets[i:], sum
}

// blame tells whose trouble it is, with one vote for each client. If the origin is at fault for all to see, it names nobody.
// If it has heard only from a few, who all fare badly, it names them. Otherwise the others are being served, and confirmed is false.
func blame(buckets []bucket, bad func(tally) int, threshold float64) (only []Client, confirmed bool) {
	tallies := map[Client]tally{}
	for i := range buckets {
		for _, w := range buckets[i].witnesses {
			w.add(tallies[w.client])
			tallies[w.client] = w.tally
		}
	}
	shares := make([]float64, 0, len(tallies))
	for client, t := range tallies {
		shares, only = append(shares, float64(bad(t))/float64(t.all)), append(only, client)
	}
	slices.Sort(shares)
	if len(shares) <= few {
		slices.Sort(only)
		return only, len(shares) > 0 && shares[0] >= agreement*threshold
	}
	others, sum := shares[:len(shares)-few], 0.0
	for _, share := range others {
		sum += share
	}
	return nil, sum >= agreement*threshold*float64(len(others))
}
