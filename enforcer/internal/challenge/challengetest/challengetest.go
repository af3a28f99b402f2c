// Package challengetest answers a puzzle page as a browser would, for tests that need no real one.
package challengetest

import (
	"net/url"
	"strings"
	"testing"

	"github.com/levee/levee/internal/puzzle"
)

// VerifyPath takes the form that [Solve] gives, by POST.
const VerifyPath = puzzle.VerifyPath

// Terms is [puzzle.Terms] for a page that must be a puzzle.
func Terms(tb testing.TB, page string) map[string]string {
	if tb.Helper(); !puzzle.Is(page) {
		tb.Fatalf("not a puzzle page: %.200q", page[strings.Index(page, "<title>")+1:])
	}
	return puzzle.Terms(page)
}

// WaitURL gives the path and query that a browser without JavaScript goes to.
func WaitURL(tb testing.TB, page string) string {
	tb.Helper()
	return "/.levee/challenge/wait?ticket=" + Terms(tb, page)["ticket"]
}

// Solve does the work that a page asks for, and gives the form as a client without the script posts it.
func Solve(tb testing.TB, page string) url.Values {
	form, hashes := puzzle.Solve(page)
	if tb.Helper(); hashes == 0 {
		tb.Fatalf("the page asks for no work: %v", Terms(tb, page))
	}
	form.Del("script")
	return form
}
