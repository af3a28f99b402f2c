package lastgood

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

var start = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)

// headerOf takes lines that end in "|".
func headerOf(text string) http.Header {
	header := http.Header{}
	for line := range strings.SplitSeq(text, "|") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			header[name] = append(header[name], value)
		}
	}
	return header
}

func ask(target, header string) *Request {
	return &Request{Host: "shop.example", Target: target, Header: headerOf(header)}
}

func newStore(bytes int) *Store {
	s := new(Store)
	s.Configure(Terms{MaxBytes: bytes, MaxAge: time.Hour, Ignored: []string{"X-Edge"}})
	return s
}

func (s *Store) answer(r *Request, status int, header, body string) {
	c := s.Record(start, r, status, headerOf(header))
	fmt.Fprint(c, body)
	c.End(true)
}

func TestOnlyPublicAnswersStandIn(t *testing.T) {
	const public = "Cache-Control: public"
	for _, c := range []struct {
		first, answer, second string
		after                 time.Duration
		served                bool
	}{
		{first: "User-Agent: a|Sec-Fetch-Mode: navigate|X-Edge: 1", second: "User-Agent: b", after: 59 * time.Minute, served: true},
		{after: time.Hour},
		{answer: "Age: 3000", after: 10 * time.Minute},
		{first: "Cookie: a=1"}, {first: "Authorization: a"}, {second: "Cookie: a=1"},
		{first: "Cookie: a=1", answer: "Cache-Control: max-age=60"},
		{first: "Cookie: a=1", answer: public, second: "Authorization: b", served: true},
		{first: "Cookie: a=1", answer: public + "|Vary: cookie", second: "Cookie: a=2"},
		{first: "X-Api-Key: a"}, {first: "X-Original-Url: /other", answer: public}, {second: "Hx-Request: true"},
		{first: "X-Forwarded-Host: other.example"}, {first: "Origin: https://other.example"},
		{first: "Accept: application/json", second: "Accept: text/html"},
		{first: "Cache-Control: no-store"},
		{answer: public + "|Set-Cookie: a=1"}, {answer: "set-cookie: a=1"},
		{answer: public + "|Cache-Control: max-age=5, PRIVATE"}, {answer: `Cache-Control: private="a, b"`}, {answer: "Cache-Control: no-store"},
		{answer: "Cache-Control: no-cache"}, {answer: "Pragma: no-cache"}, {answer: public + "|CDN-Cache-Control: no-store"},
		{answer: "Cache-Control: max-age=60", after: 30 * time.Minute, served: true},
		{answer: "Cache-Control: max-age=60, must-revalidate", after: 59 * time.Second, served: true},
		{answer: "Cache-Control: max-age=60, must-revalidate", after: time.Minute},
		{answer: "Cache-Control: s-maxage=60", after: time.Minute},
		{answer: "Cache-Control: s-maxage=60, stale-if-error=60", after: 119 * time.Second, served: true},
		{answer: "Cache-Control: max-age=60, stale-if-error=60", after: 2 * time.Minute},
		{answer: "Vary: Accept, *"}, {answer: public + "|Vary: X-Real-IP"}, {answer: "Vary: x-forwarded-for"},
		{first: "Connection: Keep-Alive", served: true}, {first: "X-Lang: de|Connection: close, x-lang", answer: "Vary: X-Lang", second: "X-Lang: de"},
		{first: "X-Lang: de", answer: "Vary: Accept, x-lang", second: "X-Lang: de", served: true},
		{first: "X-Lang: de", answer: "Vary: Accept|Vary: x-lang"},
		{first: "Accept-Encoding: br", answer: "Content-Encoding: br"},
		{answer: "Content-Length: 4", served: true}, {answer: "Content-Length: 5"},
		{answer: "Trailer: Digest"}, {answer: "Content-Type: text/event-stream"},
	} {
		s := newStore(1 << 20)
		s.answer(ask("/", c.first), http.StatusOK, c.answer, "page")
		if a := s.Find(start.Add(c.after), ask("/", c.second)); (a != nil) != c.served || a != nil && string(a.Body) != "page" {
			t.Errorf("%+v: got %v", c, a)
		}
	}
}

func TestAnAnswerIsForItsOwnURL(t *testing.T) {
	s := newStore(1 << 20)
	s.answer(ask("/a", ""), http.StatusOK, "Connection: X-Hop|X-Hop: 1|X-Ratelimit-Limit: 5|Etag: 7", "page")
	for _, r := range []*Request{ask("/a?b", ""), ask("/A", ""), {Host: "other.example", Target: "/a"}, {Host: "shop.example", Target: "/a", Secure: true}} {
		if s.Find(start, r) != nil {
			t.Errorf("%+v was served", r)
		}
	}
	if header := s.Find(start, ask("/a", "")).Header; len(header) != 1 || header.Get("Etag") != "7" {
		t.Errorf("kept the header %v", header)
	}
}

func TestAWithdrawnPageIsForgottenAndAFailingOneIsNot(t *testing.T) {
	for status, kept := range map[int]bool{404: false, 403: false, 302: false, 500: true, 304: true, 206: true, 429: true} {
		s := newStore(1 << 20)
		s.answer(ask("/", ""), http.StatusOK, "", "page")
		s.answer(ask("/", "Cookie: a=1"), http.StatusForbidden, "", "no")
		s.answer(ask("/", ""), status, "", "other")
		if a := s.Find(start, ask("/", "")); (a != nil) != kept || kept && string(a.Body) != "page" {
			t.Errorf("after %d: %v", status, a)
		}
	}
}

func TestAnswersGoWhenAHeaderIsNoLongerIgnored(t *testing.T) {
	s := newStore(1 << 20)
	s.answer(ask("/", "X-Edge: ann"), http.StatusOK, "", "Ann's page")
	late := s.Record(start, ask("/late", "X-Edge: ann"), http.StatusOK, nil)
	if s.Configure(Terms{MaxBytes: 1 << 20, MaxAge: time.Hour, Ignored: []string{"X-Other", "X-Edge"}}); s.Find(start, ask("/", "")) == nil {
		t.Error("a further header made it forget")
	}
	s.Configure(Terms{MaxBytes: 1 << 20, MaxAge: time.Hour, Ignored: []string{"X-Other"}})
	late.End(true)
	if urls, _ := s.Size(); urls != 0 {
		t.Errorf("%d URLs are still kept", urls)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	s := newStore(4 << 20)
	s.answer(ask("/", ""), http.StatusOK, "", "home")
	s.answer(ask("/large", ""), http.StatusOK, "", strings.Repeat("x", MaxBody+1))
	for i := range 3000 {
		s.answer(ask(fmt.Sprint("/?", i), ""), http.StatusOK, "", strings.Repeat("x", 2000))
		s.answer(ask("/varied", fmt.Sprint("User-Agent: ", i)), http.StatusOK, "Vary: User-Agent", "page")
	}
	if _, bytes := s.Size(); bytes > 2<<20+20_000 || s.Find(start, ask("/", "")) == nil || s.Find(start, ask("/large", "")) != nil {
		t.Errorf("holds %d bytes, or the wrong pages", bytes)
	}
	var slow []*Recording
	for range 10 {
		slow = append(slow, s.Record(start, ask("/slow", ""), http.StatusOK, nil))
		fmt.Fprint(slow[len(slow)-1], strings.Repeat("x", MaxBody))
	}
	if s.recording != 2<<20 {
		t.Errorf("slow readers hold %d bytes", s.recording)
	}
	for _, c := range slow {
		c.End(false)
	}
	if s.Find(start, ask("/slow", "")) != nil {
		t.Error("an answer that was broken off is kept")
	}
	s.Configure(Terms{})
	if urls, bytes := s.Size(); urls+bytes+s.recording != 0 {
		t.Errorf("%d URLs and %d bytes are left, and %d for recordings", urls, bytes, s.recording)
	}
}
