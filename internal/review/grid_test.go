package review

import (
	"testing"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

func TestAnUndoIsNoPardon(t *testing.T) {
	var bucket admin.Bucket
	for rule, records := range map[string]int64{"manual.pardon": 2, actions.RuleUndo: 900, actions.RuleWithdraw: 30} {
		countStep(&bucket, &audit.Total{Kind: schemas.AuditPardon, Rule: rule, Records: records})
	}
	if bucket.Pardons != 2 {
		t.Errorf("got %d pardons", bucket.Pardons)
	}
}
