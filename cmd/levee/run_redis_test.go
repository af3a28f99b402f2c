//go:build unix

package main

import (
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
)

func TestRunOnRedisThroughAKill(t *testing.T) {
	const scanner, pardoned, password = "203.0.113.7", "198.51.100.23", "an-invented-password"
	h, redis := newHost(t), testenv.StartRedis(t)
	redis.Do("acl", "setuser", "levee", "on", ">"+password, "allkeys", "allcommands")
	flags := []string{"--tail", h.path("access.log"), "--enforce", "--redis", "redis://levee:" + password + "@" + redis.Addr}
	// A folder in the place of the draft keeps checkpoints from being written, so the lines are sure to be read again.
	h.check(os.MkdirAll(h.path("levee-data/checkpoint.tmp/taken"), 0o700))
	h.start(flags...)
	h.feed(probing(scanner, time.Now()) + probing(pardoned, time.Now()))
	h.levee("unban", pardoned)
	decisions := h.decisions()
	h.end(syscall.SIGKILL)

	h.start(flags...)
	h.until("the attack is read again", func() bool { return h.status().Events >= 300 })
	if got := h.decisions(); len(got) != 1 || !reflect.DeepEqual(got, decisions) {
		t.Errorf("before the kill: %+v\nafter it: %+v", decisions, got)
	}
	redis.Do("flushall")
	h.until("the ban is restored", func() bool { return redis.Client.Get(h.Context(), "suspect:"+scanner).Val() == "ban" })
	if redis.Holds("suspect:" + pardoned) {
		t.Error("the pardon was undone")
	}

	redis.Stop()
	h.until("the outage shows", func() bool { return h.status().Redis.Failure != "" })
	status := h.levee("status", "--output", "json")
	h.end(syscall.SIGKILL)
	refusal := h.exits(exitFailed, append([]string{"run", "--admin", "127.0.0.1:0"}, flags...)...)
	h.says(refusal, "redis at "+redis.Addr)
	misuse := h.exits(exitUsage, "run", "--redis", "redis://levee:"+password+"@"+redis.Addr+"/x")
	h.says(misuse, "--redis has a path")
	if said := status + refusal + misuse; strings.Contains(said, password) {
		t.Errorf("the password shows in:\n%s", said)
	}
}
