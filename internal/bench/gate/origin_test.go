package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/gateconfig"
)

// inMemory stands for the network, so that a surge can run on a bubble's clock.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	r.RemoteAddr = "127.0.0.1:1"
	m.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestAdmissionKeepsAnOverloadedOriginAlive(t *testing.T) {
	for _, places := range []int{0, 20} {
		synctest.Test(t, func(t *testing.T) {
			text := admissionSettings(places) + "enforce: ban\ntrusted_proxies: [127.0.0.1]\n"
			settings, err := config.Parse("levee.yaml", []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			gate, err := gateconfig.New(&settings, gateconfig.Host{}, enforcer.Options{Secret: []byte("a secret for the test")})
			if err != nil {
				t.Fatal(err)
			}
			defer gate.Close()
			s := surge{before: time.Second, during: 6 * time.Second, after: 12 * time.Second}
			v := s.score(s.play(t.Context(), "http://shop.example", inMemory{gate.Middleware(newFrailOrigin())}))
			t.Logf("%d places: %+v", places, v)
			switch err := v.judge(); {
			case v.offered < 0.95*overload || v.good > 1.02:
				t.Error("the surge or the origin is not as stated")
			case places > 0 && err != nil:
				t.Error(err)
			case places == 0 && (err == nil || strings.Count(err.Error(), "\n") != 2):
				t.Errorf("without a cap all three targets must be missed: %v", err)
			}
		})
	}
}
