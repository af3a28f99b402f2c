// Package lastgood keeps the latest public answer for each URL, to stand in while the origin cannot be asked.
// It keeps less than RFC 9111 lets a shared cache keep, and never more.
package lastgood

import (
	"container/list"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// MaxBody bounds one answer.
	MaxBody     = 1 << 20
	maxVariants = 8
	// These are about what an answer and a line of its header cost beyond its text.
	answerOverhead, lineOverhead = 768, 96
)

// Terms can change while the store is in use. The zero value keeps nothing.
type Terms struct {
	MaxBytes int
	MaxAge   time.Duration
	// Ignored are canonical names of request headers that shape no answer.
	Ignored []string
}

// Answer never changes once it is stored.
type Answer struct {
	Header http.Header
	Body   []byte
	// Made is when the origin made it.
	Made time.Time

	vary    []string
	variant digest
	public  bool
	oldest  time.Duration
	size    int
}

type page struct {
	url digest
	// answers has the newest first.
	answers []*Answer
}

// shelf forgets the pages that were used longest ago.
type shelf struct {
	pages map[digest]*list.Element
	order list.List
	bytes int
}

// Store is safe for concurrent use.
type Store struct {
	mu    sync.Mutex
	terms Terms
	// URLs with a query have their own half, since anyone can make up any number of them.
	bare, queried shelf
	// recording is the bytes of the answers that are still on their way.
	recording int
}

// Configure keeps what still fits, but nothing once a header is no longer ignored, since that may have shaped any answer.
func (s *Store) Configure(terms Terms) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.terms.Ignored, func(name string) bool { return !slices.Contains(terms.Ignored, name) }) {
		s.bare, s.queried = shelf{}, shelf{}
	}
	s.terms = terms
	s.bare.trim(terms.MaxBytes / 2)
	s.queried.trim(terms.MaxBytes / 2)
}

// Size gives the URLs and the bytes that are held.
func (s *Store) Size() (urls, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.bare.pages) + len(s.queried.pages), s.bare.bytes + s.queried.bytes
}

// Find gives the newest answer that may serve a request, or nil.
func (s *Store) Find(now time.Time, r *Request) *Answer {
	answers, terms := s.answersFor(r)
	for _, a := range answers {
		if now.Sub(a.Made) < min(a.oldest, terms.MaxAge) && (a.public || !r.personal()) && r.plain(a.vary, terms.Ignored) && a.variant == r.variant(a.vary) {
			return a
		}
	}
	return nil
}

func (s *Store) answersFor(r *Request) ([]*Answer, Terms) {
	shelf, url := s.shelfOf(r), r.url()
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := shelf.pages[url]
	if entry == nil {
		return nil, s.terms
	}
	shelf.order.MoveToFront(entry)
	return entry.Value.(*page).answers, s.terms
}

// Forget drops all answers for a request's URL.
func (s *Store) Forget(r *Request) {
	url := r.url()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shelfOf(r).remove(url)
}

func (s *Store) shelfOf(r *Request) *shelf {
	if strings.Contains(r.Target, "?") {
		return &s.queried
	}
	return &s.bare
}

func (s *Store) put(r *Request, a *Answer) {
	a.size = answerOverhead + cap(a.Body)
	for name, values := range a.Header {
		for _, value := range values {
			a.size += lineOverhead + len(name) + len(value)
		}
	}
	shelf, p := s.shelfOf(r), &page{url: r.url(), answers: []*Answer{a}}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The terms may have changed while the answer was on its way.
	if !r.plain(a.vary, s.terms.Ignored) {
		return
	}
	for _, old := range shelf.remove(p.url) {
		if old.variant != a.variant && slices.Equal(old.vary, a.vary) && len(p.answers) < maxVariants {
			p.answers = append(p.answers, old)
		}
	}
	if p.size() <= s.terms.MaxBytes/2 {
		shelf.add(p)
		shelf.trim(s.terms.MaxBytes / 2)
	}
}

func (p *page) size() (bytes int) {
	for _, a := range p.answers {
		bytes += a.size
	}
	return bytes
}

func (s *shelf) add(p *page) {
	if s.pages == nil {
		s.pages = map[digest]*list.Element{}
	}
	s.pages[p.url] = s.order.PushFront(p)
	s.bytes += p.size()
}

func (s *shelf) remove(url digest) []*Answer {
	entry := s.pages[url]
	if entry == nil {
		return nil
	}
	p := s.order.Remove(entry).(*page)
	delete(s.pages, url)
	s.bytes -= p.size()
	return p.answers
}

func (s *shelf) trim(most int) {
	for s.bytes > most {
		s.remove(s.order.Back().Value.(*page).url)
	}
}
