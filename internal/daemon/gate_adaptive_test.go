package daemon

import (
	"net/http"
	"strings"
	"testing"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
)

func TestALeveeWithoutAGateForgetsADevicesReputationAtAnEdge(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	addUsers(t, server)
	as := func(user string) string { return "redis://" + user + ":PASSWORD@" + server.Addr }
	const settings = `gate:
  identity: {headers: {device: User-Agent}}
  devices: {reputation: true}
  quotas: [{name: all, limit: 100, per: 1s, adaptive: true}]
`
	r := newRig(t, behindLoopback+settings).adjust(func(c *config.Config) { c.Redis.URL = as("levee") }).start()
	edge := r.startEdge(as("gate"), settings)
	edge.wantVisit(visit{from: "192.0.2.10", path: "/", agent: "phone"}, http.StatusOK)
	scores := func() (all string) {
		for _, key := range server.Client.Keys(t.Context(), "{levee}:device:*").Val() {
			if server.Client.TTL(t.Context(), key).Val() <= 0 {
				t.Errorf("%s does not expire", key)
			}
			all += "\n" + server.Client.Get(t.Context(), key).Val()
		}
		return all
	}
	r.until("the score is in Redis", func() bool { return strings.Contains(scores(), "\n1 12") })
	if g := edge.daemon.gateStatus(); len(g.Adaptive) != 1 || g.Adaptive[0].Ratio != 1 || g.Devices.Scored != 1 {
		t.Errorf("the quotas are %+v, and the devices %+v", g.Adaptive, g.Devices)
	}
	r.forget("device:phone", false)
	if left := scores(); strings.Contains(left, "\n1 12") {
		t.Errorf("Redis has %q", left)
	}
	if denied := server.Client.ACLLog(t.Context(), 10).Val(); len(denied) > 0 {
		t.Errorf("the manual's users lack a right: %+v", denied[0])
	}
}

func TestALowRatioIsAWarning(t *testing.T) {
	var list warningList
	addAdaptiveWarnings(&list, &admin.Gate{Upstream: "http://127.0.0.1:3000", Adaptive: []admin.AdaptiveQuota{
		{Quota: "pages", Site: "shop", Ratio: 0.9}, {Quota: "api", Site: "shop", Ratio: 0.3},
	}})
	if len(list) != 1 || !strings.Contains(list[0].text, "api on shop is down to 30%") {
		t.Errorf("got %+v", list)
	}
}

func TestExplainShowsADevicesScore(t *testing.T) {
	t.Parallel()
	r := newRig(t, behindLoopback+"gate: {identity: {headers: {device: User-Agent}}, devices: {reputation: true}}").asProxy().start()
	r.wantVisit(visit{from: "192.0.2.10", path: "/", agent: "phone"}, http.StatusOK)
	wantText(t, strings.Join(r.explain("device:phone").Notes, "\n"), "is 12 of 100, and the threshold is 60")
	wantText(t, strings.Join(r.explain("device:tablet").Notes, "\n"), "no score")
}
