package review

import (
	"cmp"
	"slices"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

// rank is what the queue is ordered by.
type rank struct {
	urgency  int
	requests int64
	members  int
	action   schemas.Action
	start    int64
	id       string
}

func urgencyOf(needs string) int {
	return slices.Index([]string{"", admin.NeedsGuard, admin.NeedsApproval}, needs)
}

func (a rank) compare(b rank) int {
	if order := cmp.Or(b.urgency-a.urgency, cmp.Compare(b.requests, a.requests), b.members-a.members, int(b.action)-int(a.action), cmp.Compare(b.start, a.start)); order != 0 {
		return order
	}
	return cmp.Compare(a.id, b.id)
}

func sortSuspects(rows []admin.Suspect) {
	rankOf := func(s *admin.Suspect) rank {
		return rank{urgencyOf(s.Needs), s.Requests, s.Members, s.Action, s.Start.UnixNano(), s.ID}
	}
	slices.SortFunc(rows, func(a, b admin.Suspect) int { return rankOf(&a).compare(rankOf(&b)) })
}

// preferring orders what is true first.
func preferring(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// least gives so many of the first items in order, and spoils the list. A page needs 50 of 200,000.
func least[T any](items []T, most int, compare func(a, b T) int) []T {
	kept, cut := items[:0], false
	for _, item := range items {
		if cut && compare(item, kept[most-1]) >= 0 {
			continue
		}
		if kept = append(kept, item); len(kept)/2 == most {
			slices.SortFunc(kept, compare)
			kept, cut = kept[:most], true
		}
	}
	slices.SortFunc(kept, compare)
	return kept[:min(len(kept), most)]
}
