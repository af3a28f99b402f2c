package lastgood

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Recording is the answer to a GET on its way to the client. A nil one records nothing.
type Recording struct {
	store   *Store
	request *Request
	answer  Answer
	// held is what it has taken of the store's room for recordings.
	held   int
	spoilt bool
}

// withdrawn are the statuses that say that a page is no longer there for everyone.
var withdrawn = []int{
	http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
	http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusGone, http.StatusUnavailableForLegalReasons,
}

// Record takes an answer's status line and header, and gives nil if the answer cannot be kept.
func (s *Store) Record(now time.Time, r *Request, status int, header http.Header) *Recording {
	s.mu.Lock()
	ignored := s.terms.Ignored
	s.mu.Unlock()
	header = canonical(header)
	vary, control := varyOf(header), directivesOf(header, "Cache-Control")
	if !r.plain(vary, ignored) || r.personal() && !control.has("public") {
		return nil
	}
	forbidden := forbidsKeeping(header)
	if !r.personal() && (slices.Contains(withdrawn, status) || status == http.StatusOK && forbidden) {
		s.Forget(r)
	}
	if status != http.StatusOK || forbidden || len(header["Set-Cookie"])+len(header["Trailer"]) > 0 || variesUnseen(vary) ||
		strings.HasPrefix(header.Get("Content-Type"), "text/event-stream") || directivesOf(r.Header, "Cache-Control").has("no-store") {
		return nil
	}
	a := Answer{Made: now.Add(-seconds(header.Get("Age"))), vary: vary, public: control.has("public"), oldest: control.oldestAllowed()}
	if length, _ := strconv.Atoi(header.Get("Content-Length")); length > MaxBody || now.Sub(a.Made) >= a.oldest {
		return nil
	}
	a.Header, a.variant = lasting(header), r.variant(vary)
	return &Recording{store: s, request: r, answer: a}
}

// Write never fails. An answer that is too large is not kept.
func (c *Recording) Write(p []byte) (int, error) {
	if c == nil || c.spoilt {
		return len(p), nil
	}
	if c.spoilt = c.held+len(p) > MaxBody || !c.store.reserve(len(p)); c.spoilt {
		c.End(false)
		return len(p), nil
	}
	c.answer.Body, c.held = append(c.answer.Body, p...), c.held+len(p)
	return len(p), nil
}

// End keeps the answer if it is whole. It must be called, and does nothing a second time.
func (c *Recording) End(whole bool) {
	if c == nil {
		return
	}
	a := c.answer
	if length := a.Header.Get("Content-Length"); whole && !c.spoilt && (length == "" || length == strconv.Itoa(len(a.Body))) {
		a.Body = bytes.Clone(a.Body)
		c.store.put(c.request, &a)
	}
	c.store.reserve(-c.held)
	c.answer.Body, c.held, c.spoilt = nil, 0, true
}

// reserve bounds what slow readers can make the store hold.
func (s *Store) reserve(bytes int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes > 0 && s.recording+bytes > s.terms.MaxBytes/2 {
		return false
	}
	s.recording += bytes
	return true
}
