package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/levee/levee/internal/admin"
)

func TestStatusDoesNotVouchForAFileThatFailedToLoad(t *testing.T) {
	var status admin.Status
	status.Rollout.Current.Number, status.Rollout.Running, status.Reload.Problems = 1, 1, []string{"levee.yaml:3: alow"}
	var text string
	showRollout(func(_, format string, args ...any) { text += fmt.Sprintf(format, args...) }, &status)
	if strings.Contains(text, "the same as") || !strings.Contains(text, "failed to reload") {
		t.Errorf("got %q", text)
	}
}
