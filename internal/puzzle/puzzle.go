// Package puzzle does the work of the gate's puzzle page, for the invented browsers of the demo, the drill and the tests.
package puzzle

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// VerifyPath takes the form that [Solve] gives, by POST.
const VerifyPath = "/.levee/challenge/verify"

var termPattern = regexp.MustCompile(`data-([a-z]+)="([^"]*)"`)

// Terms gives the data attributes of a page: ticket, seed, wait, threshold and proofs.
func Terms(page string) map[string]string {
	terms := map[string]string{}
	for _, match := range termPattern.FindAllStringSubmatch(page, -1) {
		terms[match[1]] = match[2]
	}
	return terms
}

// Is reports whether a page is a puzzle.
func Is(page string) bool { return Terms(page)["ticket"] != "" }

// Solve does what the page's script does. It gives the form to post, and the number of hashes that this took.
func Solve(page string) (form url.Values, hashes int) {
	terms := Terms(page)
	seed, _ := hex.DecodeString(terms["seed"])
	threshold, _ := strconv.ParseUint(terms["threshold"], 10, 32)
	proofs, _ := strconv.Atoi(terms["proofs"])
	var lucky []string
	var nonce uint32
	for ; len(lucky) < proofs && threshold > 0; nonce++ {
		var message [32]byte
		if sum := sha256.Sum256(binary.BigEndian.AppendUint32(append(message[:0], seed...), nonce)); uint64(binary.BigEndian.Uint32(sum[:])) < threshold {
			lucky = append(lucky, strconv.FormatUint(uint64(nonce), 10))
		}
	}
	return url.Values{"script": {"1"}, "ticket": {terms["ticket"]}, "answer": {strings.Join(lucky, ".")}}, int(nonce)
}
