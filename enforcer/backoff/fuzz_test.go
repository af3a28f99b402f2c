package backoff

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func FuzzRefusal(f *testing.F) {
	f.Add("120", "")
	f.Add("Wed, 21 Oct 2099 07:28:00 GMT", "{")
	f.Add("", `{"error_code":"circuit_open","circuit_scope":"site","backoff_strategy":"x","retry_after_ms":1e300,"backoff_base_ms":-1,"backoff_cap_ms":0.5}`)
	f.Fuzz(func(t *testing.T, after, body string) {
		response := &http.Response{
			StatusCode: http.StatusTooManyRequests, Body: io.NopCloser(strings.NewReader(body)),
			Header: http.Header{"Retry-After": {after}, "Content-Type": {"application/json"}},
		}
		r, _ := readRefusal(response)
		if left, err := io.ReadAll(response.Body); err != nil || string(left) != body {
			t.Errorf("the caller reads %q, %v", left, err)
		}
		if sleep := r.nextSleep(r.nextSleep(r.after)); r.after < 0 || r.after > longestWait || sleep < shortestBase || sleep > longestWait {
			t.Errorf("%+v sleeps for %v", r, sleep)
		}
	})
}
