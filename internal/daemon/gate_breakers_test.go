package daemon

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const withABreaker = "gate: {breakers: [{name: upstream}]}"

func (r *rig) orderBreaker(verb admin.BreakerVerb, length string) admin.BreakerReceipt {
	r.t.Helper()
	receipt, err := r.client.OrderBreaker(r.t.Context(), verb, admin.BreakerOrder{Name: "upstream", For: length, Author: "on-call", Reason: "migration"})
	check(r.t, err)
	return receipt
}

func TestAForcedBreakerOutlivesARestartAndIsOnRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, behindLoopback+withABreaker).asProxy().start()
	if receipt := r.orderBreaker(admin.OpenBreaker, "1h"); !receipt.Here || receipt.Shared || len(receipt.Problems) > 0 {
		t.Fatalf("got %+v", receipt)
	}
	r.wantVisit(page(bystander), http.StatusServiceUnavailable)
	r.until("the audit has the order", func() bool {
		r.tick()
		return slices.ContainsFunc(r.auditRows(), func(row schemas.AuditRecord) bool { return row.Rule == "breaker.ordered" })
	})
	check(t, r.stop())
	r.start().wantVisit(page(bystander), http.StatusServiceUnavailable)
	wantText(t, r.warnings(), "the breaker upstream is forced open")
	wantEqual(t, "its state", r.metric(`levee_gate_breaker_state{breaker="upstream",state="open"}`), 1)
	wantEqual(t, "its refusals", r.metric(`levee_gate_breaker_refused_total{breaker="upstream"}`), 1)
	log, err := os.ReadFile(r.daemon.folder.file("operations.log"))
	check(t, err)
	wantText(t, string(log), "Forced the breaker upstream open until")
	r.advance(time.Hour)
	r.wantVisit(page(bystander), http.StatusOK)

	r.orderBreaker(admin.OpenBreaker, "")
	check(t, r.stop())
	check(t, os.WriteFile(r.daemon.folder.file(breakersFile), []byte("{"), 0o600))
	r.start().wantVisit(page(bystander), http.StatusOK)
	_, err = r.client.OrderBreaker(t.Context(), admin.ResetBreaker, admin.BreakerOrder{Name: "other", Author: "on-call"})
	wantStatus(t, err, http.StatusNotFound, "there are upstream")
}

func TestALeveeWithoutAGateOrdersTheEdgesBreakers(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	addUsers(t, server)
	as := func(user string) string { return "redis://" + user + ":PASSWORD@" + server.Addr }
	r := newRig(t, behindLoopback).adjust(func(c *config.Config) { c.Redis.URL = as("levee") }).start()
	edge := r.startEdge(as("gate"), withABreaker)
	r.until("the edge's breaker is listed", func() bool {
		list, err := r.client.Breakers(t.Context())
		return err == nil && len(list) == 1 && list[0].State == control.BreakerClosed && list[0].Here == nil
	})
	if receipt := r.orderBreaker(admin.OpenBreaker, ""); receipt.Here || !receipt.Shared || len(receipt.Problems) > 0 {
		t.Fatalf("got %+v", receipt)
	}
	edge.untilVisit(page(bystander), http.StatusServiceUnavailable)
	r.startEdge(as("gate"), withABreaker).untilVisit(page(bystander), http.StatusServiceUnavailable)

	server.Stop()
	if receipt := r.orderBreaker(admin.ResetBreaker, ""); receipt.Shared || len(receipt.Problems) != 1 {
		t.Fatalf("without Redis: %+v", receipt)
	}
	edge.wantVisit(page(bystander), http.StatusServiceUnavailable)
	server.Start()
	addUsers(t, server)
	edge.untilVisit(page(bystander), http.StatusOK)
}

func TestAnOrderOnARenamedBreakerIsShownAsLeftOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, behindLoopback+withABreaker).asProxy().start()
	r.orderBreaker(admin.OpenBreaker, "")
	r.configure(behindLoopback + "gate: {breakers: [{name: origin}]}")
	_, err := r.daemon.Reload(t.Context())
	check(t, err)
	r.wantVisit(page(bystander), http.StatusOK)
	wantText(t, r.warnings(), "no gate has the breaker upstream any more")
	wantText(t, r.status().Breakers[1].Standing(), "at no gate")
	_, err = r.client.OrderBreaker(t.Context(), admin.OpenBreaker, admin.BreakerOrder{Name: "upstream", Author: "on-call"})
	wantStatus(t, err, http.StatusNotFound, "a reset ends the order")
	if receipt := r.orderBreaker(admin.ResetBreaker, ""); !receipt.Unused || len(receipt.Problems) > 0 || len(r.status().Breakers) != 1 {
		t.Errorf("got %+v, and %+v are left", receipt, r.status().Breakers)
	}
}

func TestAFollowerLogsWhyABreakerOpenedAndThatItClosed(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	r := newRig(t, behindLoopback+withABreaker).asProxy().adjust(func(c *config.Config) { c.Redis.URL = server.URL() }).start()
	conn, err := redisconn.Open(redisconn.Options{URL: server.URL()})
	check(t, err)
	defer conn.Close()
	other := breakerstore.New(conn)
	for i, step := range []struct {
		state control.BreakerState
		want  string
	}{{control.BreakerOpen, "after the origin was slow"}, {control.BreakerClosed, "the breaker upstream is closed again"}} {
		state := breakerstore.State{Stamp: int64(i + 1), State: step.state, Until: r.now().Add(time.Minute), OpenedFor: "latency"}
		r.until("the log says "+step.want, func() bool {
			check(t, other.Put(t.Context(), "upstream", breakerstore.Circuit{State: state, Seen: r.now()}))
			r.tick()
			return strings.Contains(r.logs.String(), step.want)
		})
	}
}
