package crawlers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const goodList = `{"creationTime":"2026-01-01T00:00:00","prefixes":[{"ipv4Prefix":"192.0.2.0/27"},{"ipv6Prefix":"2001:db8::/64"}]}`

func listOf(ranges ...string) string {
	return `{"prefixes":[{"ipv4Prefix":"` + strings.Join(ranges, `"},{"ipv4Prefix":"`) + `"}]}`
}

func serveLists(t *testing.T, lists map[string]string) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch list, ok := lists[r.URL.Path]; {
		case r.URL.Path == "/hang":
			<-r.Context().Done()
		case r.URL.Path == "/moved":
			http.Redirect(w, r, customerList, http.StatusFound)
		case ok:
			fmt.Fprint(w, list)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func TestRefreshReplacesOnlyGoodLists(t *testing.T) {
	server := serveLists(t, map[string]string{
		"/good": goodList, customerList: goodList, "/empty": `{"prefixes":[]}`, "/html": "<html>",
		"/wide": listOf("192.0.2.0/24", "0.0.0.0/0"), "/private": listOf("10.0.0.0/24"),
		"/huge": strings.Repeat(" ", maxListBytes) + goodList,
		"/vast": listOf("11.0.0.0/16", "11.1.0.0/16", "11.2.0.0/16", "11.3.0.0/16", "11.4.0.0/16"),
	})
	for bad, want := range map[string]string{
		"/empty": "is empty", "/html": "not a JSON list", "/wide": "too wide", "/private": "not a public range",
		"/huge": "larger than 2 MiB", "/vast": "covers more than", "/absent": "answered 404", "/moved": "Google Cloud",
	} {
		path := filepath.Join(t.TempDir(), "crawlers.csv")
		sources := []Source{{"googlebot", server.URL + "/good"}, {"bingbot", server.URL + bad}}
		report, err := Refresh(t.Context(), server.Client(), sources, path)
		if err != nil {
			t.Fatal(err)
		}
		if google := report[0]; google.Err != nil || google.Before < 100 || google.After != 2 {
			t.Errorf("%s: %+v", bad, google)
		}
		if bing := report[1]; bing.Err == nil || !strings.Contains(bing.Err.Error(), want) || bing.After != bing.Before {
			t.Errorf("%s: %+v, want %q", bad, bing, want)
		}
		ranges, err := LoadRanges(path)
		if err != nil {
			t.Fatal(err)
		}
		for addr, want := range map[string]string{"192.0.2.1": "googlebot", "66.249.66.1": "", "157.55.39.7": "bingbot"} {
			if got, _ := ranges.Lookup(netip.MustParseAddr(addr)); got != want {
				t.Errorf("%s: %s belongs to %q, want %q", bad, addr, got, want)
			}
		}
	}
}

func TestRefreshLosesNothingOfAnExistingFile(t *testing.T) {
	server := serveLists(t, map[string]string{"/good": goodList})
	const own = "crawler,range\nmonitor,10.1.0.0/24\n"
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx                          context.Context
		before, list, wantErr, after string
	}{
		{t.Context(), own, "/good", "", "crawler,range\nbot,192.0.2.0/27\nbot,2001:db8::/64\nmonitor,10.1.0.0/24\n"},
		{t.Context(), own, "/absent", ErrNothingRefreshed.Error(), own},
		{cancelled, own, "/good", "context canceled", own},
		{t.Context(), own + "typo\n", "/good", "line 3", own + "typo\n"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "crawlers.csv")
		if err := os.WriteFile(path, []byte(c.before), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Refresh(c.ctx, server.Client(), []Source{{"bot", server.URL + c.list}}, path)
		if (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("got %v, want %q", err, c.wantErr)
		}
		after, _ := os.ReadFile(path)
		if files, _ := os.ReadDir(dir); string(after) != c.after || len(files) != 1 {
			t.Errorf("left %v with %q, want %q", files, after, c.after)
		}
	}
}

func TestRefreshReportsAServerThatHangs(t *testing.T) {
	server := serveLists(t, nil)
	client := server.Client()
	client.Timeout = 50 * time.Millisecond
	report, err := Refresh(t.Context(), client, []Source{{"bot", server.URL + "/hang"}}, filepath.Join(t.TempDir(), "c.csv"))
	if !errors.Is(err, ErrNothingRefreshed) || !errors.Is(report[0].Err, context.DeadlineExceeded) {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestDefaultSourcesAreSafe(t *testing.T) {
	for _, source := range DefaultSources() {
		if !strings.HasPrefix(source.URL, "https://") || strings.HasSuffix(source.URL, customerList) {
			t.Errorf("unsafe source %v", source)
		}
	}
}

func TestRootWritesThroughNoLink(t *testing.T) {
	dir := t.TempDir()
	link, target := filepath.Join(dir, "crawlers.csv"), filepath.Join(dir, "other")
	if err := errors.Join(os.WriteFile(target, []byte("old"), 0o600), os.Symlink(target, link), replaceFile(link, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	ranges, _ := os.ReadFile(link)
	other, _ := os.ReadFile(target)
	if string(ranges) != "new" || (string(other) == "old") != (os.Geteuid() == 0) {
		t.Errorf("the ranges are %q, and the link's target %q", ranges, other)
	}
}
