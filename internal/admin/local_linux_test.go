package admin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// The folder's owner also chooses the address that the token goes to.
func TestRootTakesNoTokenThroughAnothersLink(t *testing.T) {
	link := testenv.LinkToRootsFile(t, TokenFile, "root's own\n")
	if token, err := ReadToken(link); err == nil || !strings.Contains(err.Error(), "is a link") {
		t.Errorf("got %q, %v", token, err)
	}
	if err := os.Chown(filepath.Dir(link), 0, 0); err != nil {
		t.Fatal(err)
	}
	if token, err := ReadToken(link); token != "root's own" {
		t.Errorf("in root's folder, as for a mounted secret: got %q, %v", token, err)
	}
}
