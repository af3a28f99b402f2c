package main

import (
	"bufio"
	"strings"
	"testing"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

func TestAFeedIsNotSaidToBlockAnAddressThatIsLetIn(t *testing.T) {
	for action, blocks := range map[schemas.Action]bool{schemas.Limit: true, schemas.Allow: false} {
		var out strings.Builder
		s := &screen{Writer: bufio.NewWriter(&out)}
		x := admin.Explanation{Feeds: []admin.FeedEntry{{Feed: "drop", Score: 100, Step: schemas.Ban, Suspect: true}}}
		x.Decisions = []schemas.Decision{{Action: action}}
		s.listings(&x)
		if err := s.Flush(); err != nil || strings.Contains(out.String(), "blocks") != blocks || strings.Contains(out.String(), "unban") != blocks {
			t.Errorf("beside a decision to %s: %s", action, out.String())
		}
	}
}
