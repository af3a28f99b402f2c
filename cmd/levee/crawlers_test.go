package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/crawlers"
)

func TestCrawlersRefresh(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/good" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"prefixes":[{"ipv4Prefix":"203.0.113.0/27"}]}`)
	}))
	defer server.Close()
	good, gone := crawlers.Source{Crawler: "goodbot", URL: server.URL + "/good"}, crawlers.Source{Crawler: "gonebot", URL: server.URL + "/gone"}

	refresh := func(sources ...crawlers.Source) (path, stdout, stderr string, err error) {
		var out, log bytes.Buffer
		dir := filepath.Join(t.TempDir(), "new")
		cmd := newRefreshCommand(env{stdout: &out, stderr: &log}, sources)
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		cmd.SetArgs([]string{"--data", dir})
		err = cmd.ExecuteContext(t.Context())
		return filepath.Join(dir, "crawlers.csv"), out.String(), log.String(), err
	}
	wantGoodbot := func(path string) {
		t.Helper()
		ranges, err := crawlers.LoadRanges(path)
		if name, _ := ranges.Lookup(netip.MustParseAddr("203.0.113.7")); name != "goodbot" {
			t.Errorf("the file names %q, %v", name, err)
		}
	}

	path, stdout, stderr, err := refresh(good)
	if err != nil || stderr != "" || !strings.Contains(stdout, "goodbot: 1 ranges, 0 before") {
		t.Errorf("all lists: %v, %q, %q", err, stdout, stderr)
	}
	wantGoodbot(path)

	path, stdout, stderr, err = refresh(good, gone)
	if !strings.Contains(fmt.Sprint(err), "1 of 2 lists") || !strings.Contains(stderr, "gonebot: ") || strings.Contains(stdout, "gonebot") {
		t.Errorf("some lists: %v, %q, %q", err, stdout, stderr)
	}
	wantGoodbot(path)

	path, _, _, err = refresh(gone)
	if _, loadErr := crawlers.LoadRanges(path); !errors.Is(err, crawlers.ErrNothingRefreshed) || !errors.Is(loadErr, fs.ErrNotExist) {
		t.Errorf("no list: %v, and the file gives %v", err, loadErr)
	}
}
