package detector

import (
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/measure"
)

// maxTextBytes bounds each text of a member.
const maxTextBytes = 1024

// textCache holds copies of the methods, paths and agents that came lately. A member's text must not pin the block
// of log that it came from, and most members have the text of some other.
type textCache [512]string

func (c *textCache) detach(text string) string {
	if text == "" {
		return ""
	}
	text = text[:min(len(text), maxTextBytes)]
	held := &c[xxh3.HashString(text)%uint64(len(c))]
	if *held != text {
		*held = strings.Clone(text)
	}
	return *held
}

// detachSample replaces a sample's texts with copies.
func (c *textCache) detachSample(s *measure.Sample) {
	s.Method, s.Path, s.MessageType = c.detach(s.Method), c.detach(s.Path), c.detach(s.MessageType)
	s.Agent, s.TLSFingerprint = c.detach(s.Agent), c.detach(s.TLSFingerprint)
}
