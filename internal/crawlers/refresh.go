package crawlers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	fetchTimeout    = 20 * time.Second
	parallelFetches = 8
	maxListBytes    = 2 << 20
	maxListRanges   = 10_000
	// maxListIPv4 is a /14 in all, many times what the largest search crawler uses.
	maxListIPv4 = 1 << 18
	// customerList names Google's list of addresses from which its cloud customers' code fetches.
	customerList = "/user-triggered-fetchers.json"
)

// ErrNothingRefreshed says that every list failed, so the file was left as it was.
var ErrNothingRefreshed = errors.New("no crawler list could be fetched")

// Source is one crawler's published list: {"prefixes":[{"ipv4Prefix":"…"},{"ipv6Prefix":"…"}]}.
type Source struct {
	Crawler string
	URL     string
}

// DefaultSources are the lists that search engines publish.
func DefaultSources() []Source {
	const google = "https://developers.google.com/static/crawling/ipranges/"
	return []Source{
		{"googlebot", google + "common-crawlers.json"},
		{"google-special", google + "special-crawlers.json"},
		{"google-fetcher", google + "user-triggered-fetchers-google.json"},
		{"bingbot", "https://www.bing.com/toolbox/bingbot.json"},
		{"applebot", "https://search.developer.apple.com/applebot.json"},
		{"duckduckbot", "https://duckduckgo.com/duckduckbot.json"},
		{"mojeekbot", "https://www.mojeek.com/mojeekbot.json"},
		{"qwantbot", "https://help.qwant.com/qwantbot.json"},
	}
}

// Result says what became of one source's crawler.
type Result struct {
	Source
	// Before and After count the crawler's ranges.
	Before, After int
	// Err says why this list was not used. The crawler then keeps the ranges it had.
	Err error
}

// Report has a Result for each source, in their order.
type Report []Result

// Refresh fetches the lists and rewrites the CSV file at path, starting from that file or else from the
// built-in ranges. Crawlers without a source keep their ranges, and so do those with a list that fails.
// The report is filled even when the error is ErrNothingRefreshed.
func Refresh(ctx context.Context, client *http.Client, sources []Source, path string) (Report, error) {
	current, err := LoadRanges(path)
	if errors.Is(err, fs.ErrNotExist) {
		current = Builtin()
	} else if err != nil {
		return nil, fmt.Errorf("%w; fix or delete the file, then refresh again", err)
	}
	report, fetched := fetchAll(ctx, client, sources)
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("refresh crawler ranges: %w", err)
	}
	entries := slices.DeleteFunc(slices.Clone(current.entries), func(e entry) bool { return fetched[e.crawler] != nil })
	for _, list := range fetched {
		entries = append(entries, list...)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if byName := strings.Compare(a.crawler, b.crawler); byName != 0 {
			return byName
		}
		return a.prefix.Compare(b.prefix)
	})
	entries = slices.Compact(entries)
	for i, result := range report {
		report[i].Before, report[i].After = count(current.entries, result.Crawler), count(entries, result.Crawler)
	}
	if len(fetched) == 0 {
		return report, ErrNothingRefreshed
	}
	data, err := formatCSV(entries)
	if err == nil {
		err = replaceFile(path, data)
	}
	if err != nil {
		return nil, fmt.Errorf("save crawler ranges: %w", err)
	}
	return report, nil
}

// fetchAll returns the ranges of the crawlers of which every list was good.
func fetchAll(ctx context.Context, client *http.Client, sources []Source) (Report, map[string][]entry) {
	report := make(Report, len(sources))
	lists := make([][]entry, len(sources))
	var group errgroup.Group
	group.SetLimit(parallelFetches)
	for i, source := range sources {
		group.Go(func() error {
			report[i].Source = source
			lists[i], report[i].Err = fetch(ctx, client, source)
			return nil
		})
	}
	_ = group.Wait() // Errors are in the report.
	fetched := map[string][]entry{}
	for i, source := range sources {
		fetched[source.Crawler] = append(fetched[source.Crawler], lists[i]...)
	}
	for _, result := range report {
		if result.Err != nil {
			delete(fetched, result.Crawler)
		}
	}
	return report, fetched
}

func fetch(ctx context.Context, client *http.Client, source Source) ([]entry, error) {
	if err := checkName(source.Crawler); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.URL, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "levee")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch final := response.Request.URL; {
	case strings.HasSuffix(final.Path, customerList):
		return nil, errors.New("this list holds addresses that any Google Cloud customer can send from")
	case request.URL.Scheme == "https" && final.Scheme != "https":
		return nil, errors.New("redirected from HTTPS to plain HTTP")
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the server answered %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxListBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the list: %w", err)
	}
	if len(body) > maxListBytes {
		return nil, fmt.Errorf("the list is larger than %d MiB", maxListBytes>>20)
	}
	return parseList(source.Crawler, body)
}

// parseList takes a list whole or not at all: one absurd range puts the rest in doubt.
func parseList(crawler string, body []byte) ([]entry, error) {
	var list struct {
		Prefixes []struct{ IPv4Prefix, IPv6Prefix string }
	}
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &list); err != nil {
		return nil, fmt.Errorf("not a JSON list of prefixes: %w", err)
	}
	var entries []entry
	ipv4Addresses := 0
	for _, item := range list.Prefixes {
		for text := range strings.FieldsSeq(item.IPv4Prefix + " " + item.IPv6Prefix) {
			prefix, err := parseRange(text)
			if err != nil {
				return nil, err
			}
			if addr := prefix.Addr(); !addr.IsGlobalUnicast() || addr.IsPrivate() {
				return nil, fmt.Errorf("%s is not a public range", prefix)
			}
			if prefix.Addr().Is4() {
				ipv4Addresses += 1 << (32 - prefix.Bits())
			}
			entries = append(entries, entry{crawler, prefix})
		}
	}
	switch {
	case len(entries) == 0:
		return nil, errors.New("the list is empty")
	case len(entries) > maxListRanges:
		return nil, fmt.Errorf("the list has more than %d ranges", maxListRanges)
	case ipv4Addresses > maxListIPv4:
		return nil, fmt.Errorf("the list covers more than %d IPv4 addresses", maxListIPv4)
	}
	return entries, nil
}

func count(entries []entry, crawler string) (n int) {
	for _, e := range entries {
		if e.crawler == crawler {
			n++
		}
	}
	return n
}

// replaceFile syncs and renames, so that a reader or a crash sees the old file or the new one.
func replaceFile(path string, data []byte) error {
	// Root follows no link, with which the folder's owner could have any file replaced.
	if target, err := filepath.EvalSymlinks(path); err == nil && os.Geteuid() != 0 {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	// The ranges are public, and the daemon may run as another user than the one who refreshes.
	if err := errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
