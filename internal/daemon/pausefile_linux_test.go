package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

func TestRootCopiesNoFileIntoThePause(t *testing.T) {
	link := testenv.LinkToRootsFile(t, pauseFile, `{"password": "root's own"}`)
	check(t, (&folder{path: filepath.Dir(link)}).writePause(&pauseRecord{Version: 1}))
	if written, err := os.ReadFile(link); err != nil || strings.Contains(string(written), "password") {
		t.Errorf("got %s, %v", written, err)
	}
}
