package format

import (
	"strings"
	"unicode/utf8"
)

// maxErrorBytes is the longest message in an error log: 2,048 bytes in nginx, and twice that in OpenResty.
const maxErrorBytes = 4096

// spill tracks the text that may be the rest of an nginx error message. nginx quotes a client's path or user name
// there with its line feeds, so the client can write whole lines, and a likely end for the message too.
// Only the message's greatest length shows where it must be over.
type spill struct {
	// left is how much more of each stream may be the client's.
	left map[streamKey]int
	// The line being read: its stream, whether a syslog frame holds all of it, and whether a client may have written it.
	stream            streamKey
	framed, forgeable bool
}

func (s *spill) beginLine() { s.stream, s.framed, s.forgeable = streamKey{}, false, false }

// pass notes text that was found inside so many envelopes.
func (s *spill) pass(text string, depth int) {
	s.stream.depth = depth
	if s.left[s.stream] == 0 {
		return
	}
	s.forgeable = true
	// A shipper may have widened invalid bytes, so characters are counted.
	if s.left[s.stream.clone()] -= utf8.RuneCountInString(text) + 1; s.left[s.stream] <= 0 {
		delete(s.left, s.stream)
	}
}

// begin notes an error log's line.
func (s *spill) begin(line string, depth int) {
	left := maxErrorBytes - utf8.RuneCountInString(line)
	if s.framed || left <= 0 || !quotesClient(line) {
		return
	}
	if s.stream.depth = depth; s.left[s.stream] == 0 && len(s.left) == maxUnfinished {
		if s.forgeable {
			return
		}
		clear(s.left)
	}
	s.left[s.stream.clone()] = left
}

// quotesClient reports whether a line is nginx's about a request, and quotes something other than a limit's zone.
// What follows "client:" is as it came over the wire, so it holds no line feed.
func quotesClient(line string) bool {
	before, _, quoted := strings.Cut(line, `"`)
	return quoted && strings.Contains(before, ": *") && !strings.Contains(before, ", client: ") && !strings.HasSuffix(before, " zone ")
}
