package access

import (
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

func TestRootCopiesNoFileIntoTheAccounts(t *testing.T) {
	link := testenv.LinkToRootsFile(t, AccountsFile, `{"version": 1, "password": "root's own"}`)
	if err := EditAccounts(t.Context(), link, func(*Accounts) error { return nil }); err == nil || !strings.Contains(err.Error(), "is a link") {
		t.Errorf("got %v", err)
	}
}
