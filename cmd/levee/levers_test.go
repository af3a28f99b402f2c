//go:build unix

package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestTheLeversFromTheCommandLine(t *testing.T) {
	const scanner = "203.0.113.7"
	h := newHost(t)
	h.says(h.exits(exitFailed, "pause"), "none ever has, so nothing was changed")
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(site.Close)
	h.appendTo("levee.yaml", "enforce: ban\ntrusted_proxies: [127.0.0.1/32]\nladder: {confirm_bans: true}\ngate: {breakers: [{name: checkout, routes: [/pay]}]}")
	start := func() string {
		h.start("--config", "levee.yaml", "--tail", "access.log", "--listen", "127.0.0.1:0", "--upstream", site.URL)
		return h.status().Gate.Listen
	}
	gate := start()
	h.feed(probing(scanner, time.Now()))
	h.says(h.levee("confirm"), "challenge (ban waits)", scanner)
	h.says(h.levee("confirm", scanner), "ban of "+scanner, "Labels kept for tuning: 1", "Applied by")
	h.says(h.levee("labels"), "abusive", "203.0.0.0/16")
	h.says(h.levee("labels", "-o", "jsonl"), `{"id":`)
	h.says(h.levee("challenge", "/**", "--preview"), "150 of 150 requests", "from apps and scripts")
	h.says(h.levee("challenge", "/login", "--method", "post"), "challenge of POST /login (strangers)", "levee unban")
	h.says(h.levee("budget", "900"), "900 of 900 bans left this hour, raised until")
	h.says(h.levee("budget"), "900 of 900")

	h.wantAnswer(gate, scanner, "/", http.StatusForbidden)
	h.says(h.levee("breaker", "open", "checkout", "--for", "1h", "--reason", "migration"), "Forced the breaker checkout open until", "gate obeys it")
	h.end(syscall.SIGKILL)
	h.says(h.levee("pause", "--reason", "locked out"), "PAUSED", "No levee answered")
	gate = start()
	h.says(h.read("levee-data/operations.log"), "Paused all enforcement")
	h.wantAnswer(gate, scanner, "/", http.StatusOK)
	h.says(h.levee("status"), "PAUSED: nothing is enforced", "locked out")
	h.says(h.levee("resume"), "Enforcement is resumed")
	h.until("the ban holds again", func() bool { status, _ := h.ask(gate, scanner, "/"); return status == http.StatusForbidden })

	h.wantAnswer(gate, "203.0.114.9", "/pay", http.StatusServiceUnavailable)
	h.says(h.levee("breakers"), "checkout: forced open since", "requests refused: 1", "migration")
	h.says(h.levee("breaker", "reset", "checkout"), "Reset the breaker checkout.")
	h.says(h.levee("status"), "checkout: closed")
	h.says(h.exits(exitFailed, "breaker", "close", "cart"), `no breaker is named "cart"; there are checkout`)

	h.says(h.levee("undo", "--since", "1h", "--rule", "manual", "--dry-run"), "It would lift 2 decisions")
	h.says(h.levee("undo", "--since", time.Now().Add(-time.Hour).Format("15:04")), "Lifted 3 decisions and took back 1 strike,")
	h.wantAnswer(gate, scanner, "/", http.StatusOK)
	for said, args := range map[string]string{
		"needs a time": "undo", "not a time": "undo --since yesterday", "takes one route": "challenge /a /b",
		"begin with /": "challenge login", "not a number": "budget many", "1s and 7d": "pause --for 30d",
		"open, close or reset, and not": "breaker checkout open", "has no length": "breaker reset checkout --for 1h",
	} {
		h.says(h.exits(exitUsage, strings.Fields(args)...), said)
	}
}

// pullLevers gives a fleet's worker each order. The scanner is banned before and after.
func (h *host) pullLevers(edge *host, gate, scanner string) {
	answers := func(want int) {
		h.Helper()
		h.until("the edge answers "+http.StatusText(want), func() bool { status, _ := h.ask(gate, scanner, "/"); return status == want })
	}
	h.says(h.levee("challenge", "/*", "--preview"), "from apps and scripts", "at least 1 addresses")
	h.says(h.levee("budget", "900"), "of 900 bans")
	h.says(edge.exits(exitFailed, "undo", "--since", "1h"), "only enforces")
	h.says(edge.levee("pause"), "PAUSED")
	answers(http.StatusOK)
	h.until("the judge knows of the pause", func() bool { return strings.Contains(h.levee("status"), "are only observed") })
	h.levee("resume")
	answers(http.StatusForbidden)
	h.until("the judge knows of its end", func() bool { return !strings.Contains(h.levee("status"), "are only observed") })
	h.says(h.levee("confirm", scanner), "Labels kept for tuning: 1")
	h.says(h.levee("challenge", "/login"), "Applied by")
	h.says(h.levee("undo", "--since", "1h"), "manual.ban 1", "manual.challenge 1")
	answers(http.StatusOK)
	h.levee("ban", scanner, "--for", "1h")
	answers(http.StatusForbidden)
}
