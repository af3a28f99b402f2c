package enforcer

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

func TestATrialGovernsItsClientsUntilAPause(t *testing.T) {
	const tried, other = "192.0.2.1", "192.0.2.2"
	g := newRig(t)
	err := backstage.Of(g.Gate).ReloadWithTrial(Policy{}, &backstage.Trial[Policy]{
		Covers:    func(client netip.Addr) bool { return client.String() == tried },
		Candidate: Policy{Enforce: schemas.Ban, Quotas: []Quota{{Name: "all", Limit: 1, Per: time.Hour}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	handler := g.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	want := func(client string, statuses ...int) {
		t.Helper()
		for _, status := range statuses {
			request, response := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
			request.RemoteAddr = client + ":4000"
			if handler.ServeHTTP(response, request); response.Code != status {
				t.Errorf("%s got %d, want %d", client, response.Code, status)
			}
		}
	}
	want(other, http.StatusOK, http.StatusOK)
	want(tried, http.StatusOK, http.StatusTooManyRequests)
	g.Pause(time.Time{})
	want(tried, http.StatusOK)
}
