package lastgood

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func FuzzHeaders(f *testing.F) {
	f.Add("Accept-Language: de|Connection: close", `Cache-Control: public, s-maxage="60", stale-if-error=5|Vary: accept-language|Age: 3`)
	f.Add("Cookie: a=b", "cache-control: max-age=9,must-revalidate|Connection: X-A|X-A: b|Content-Length: 4")
	f.Add("", "set-cookie: a=b|Surrogate-Control: no-store")
	f.Fuzz(func(t *testing.T, asked, answered string) {
		s, r := newStore(1<<20), ask("/", asked)
		recording := s.Record(start, r, http.StatusOK, headerOf(answered))
		_, _ = recording.Write([]byte("page"))
		recording.End(true)
		got := s.Find(start, r)
		if got == nil {
			return
		}
		control := "," + strings.ToLower(strings.ReplaceAll(strings.Join(got.Header["Cache-Control"], ","), ", ", ",")) + ","
		if strings.Contains(control, ",private,") || strings.Contains(control, ",no-store,") || r.personal() && !strings.Contains(control, "public") {
			t.Errorf("kept under %q", control)
		}
		if string(got.Body) != "page" || got.Made.After(start) || got.Header["Set-Cookie"] != nil || s.Find(start.Add(2*time.Hour), r) != nil || s.recording != 0 {
			t.Errorf("kept %+v", got)
		}
	})
}
