//go:build linux

package deployments

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/admin"
)

const (
	abuser  = "203.0.113.7"
	visitor = "198.51.100.9"
)

// requestsOf gives how many of a client's requests levee has counted.
func requestsOf(c *container, client string) int {
	var explanation admin.Explanation
	text, err := c.exec(leveePath, "explain", client, "--output", "json")
	if err != nil || json.Unmarshal([]byte(text), &explanation) != nil || len(explanation.Activity) == 0 {
		return 0
	}
	return int(explanation.Activity[0].Requests)
}

func (s *stack) visit(client string) int {
	status, _ := s.hosts["nginx"].get(80, "/", "X-Forwarded-For", client)
	return status
}

func (s *stack) wantServed(client, when string) {
	s.t.Helper()
	if status := s.visit(client); status != http.StatusOK {
		s.t.Fatalf("%s, %s got %d", when, client, status)
	}
}

func TestComposeStack(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	// nginx's script looks at the log's size once a minute.
	check(t, os.WriteFile(s.tools+"/sleep", []byte("#!/bin/sh\nexec /bin/sleep 0.5\n"), 0o755))
	s.up("kafka")
	s.up("nginx")
	s.awaitHealth("nginx")
	s.wantServed(abuser, "before levee runs")
	if s.healthy("levee") {
		t.Error("levee is healthy before it runs")
	}
	for _, name := range []string{"ship", "levee", "prometheus"} {
		s.up(name)
	}
	s.awaitHealth("levee")
	levee := s.container("levee")
	until(t, "levee has counted the request", func() bool { return requestsOf(levee, abuser) == 1 })

	levee.levee("ban", abuser, "--for", "10m")
	s.wantServed(abuser, "while levee observes")
	file := s.config + "/levee.yaml"
	write(t, file, replace(t, read(t, file), "\nenforce: off\n", "\nenforce: ban\n"))
	levee.levee("reload")
	until(t, "levee enforces", func() bool { return strings.Contains(levee.levee("status", "--output", "jsonl"), `"mode":"enforcing"`) })
	levee.levee("ban", abuser, "--for", "10m")
	until(t, "the ban holds", func() bool { return s.visit(abuser) == http.StatusForbidden })
	s.wantServed(visitor, "beside a ban")
	until(t, "the audit has the ban", func() bool {
		return strings.TrimSpace(s.clickHouse.Query("SELECT count() FROM system.tables WHERE name = 'suspects_now'")) == "1" &&
			strings.TrimSpace(s.clickHouse.Query("SELECT count() FROM levee.suspects_now WHERE NOT observed")) == "1"
	})

	s.checkRotation()
	s.checkSecrets()
	s.checkPrometheus()
	s.processes["levee"].stop(t)
	s.wantServed(abuser, "after levee has stopped")
}

func (s *stack) checkRotation() {
	log := s.volumes["logs"] + "/levee.log"
	check(s.t, os.Truncate(log, 101<<20))
	until(s.t, "nginx has a new log", func() bool {
		info, err := os.Stat(log)
		return err == nil && info.Size() == 0
	})
	const newcomer = "198.51.100.10"
	until(s.t, "a line of the new log has arrived", func() bool {
		if read(s.t, log) == "" {
			s.wantServed(newcomer, "after a rotation")
		}
		return requestsOf(s.container("levee"), newcomer) > 0
	})
}

func (s *stack) checkSecrets() {
	t, made := s.t, map[string]string{}
	for _, service := range []string{"levee", "redis", "clickhouse", "grafana"} {
		made[s.secret(service)] = service
	}
	_, err := s.container("secrets").exec(s.command("secrets")...)
	check(t, err)
	for secret, service := range made {
		if len(made) != 4 || len(secret) != 64 || s.secret(service) != secret {
			t.Errorf("the secret of %s is short, shared, or new at the next start", service)
		}
	}
	if answer, _ := s.container("redis").exec(s.shell("redis-cli ping")...); !strings.Contains(answer, "NOAUTH") {
		t.Errorf("without a password, Redis answers %q", answer)
	}
	// This one has ClickHouse's password too.
	levee := s.container("levee")
	levee.mounts["/shipped"] = mount{source: s.path("compose/levee"), readOnly: true}
	levee.levee("config", "check", "/shipped/levee.yaml")
}

func (s *stack) checkPrometheus() {
	s.awaitHealth("prometheus")
	ask := func(path string) string {
		_, body := s.hosts["prometheus"].get(9090, path)
		return body
	}
	until(s.t, "Prometheus has scraped levee", func() bool { return strings.Contains(ask("/api/v1/query?query=levee_ready"), `"job":"levee"`) })
	if got, want := strings.Count(ask("/api/v1/rules"), `"type":"alerting"`), strings.Count(read(s.t, "monitoring/alerts.yml"), "- alert:"); got != want {
		s.t.Errorf("Prometheus has %d of the %d alerts", got, want)
	}
}

// Grafana and ClickHouse are never run from this file, so at least the paths that they are given must lead somewhere.
func TestComposePortsAndPaths(t *testing.T) {
	var file composeFile
	readYAML(t, "compose/compose.yaml", &file)
	for name, service := range file.Services {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
		targets := map[string]bool{}
		for _, volume := range service.Volumes {
			parts := strings.Split(volume, ":")
			targets[parts[1]] = true
			if _, err := os.Stat("compose/" + parts[0]); volume[0] == '.' && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for key, path := range service.Environment {
			if strings.HasPrefix(path, "/") && !targets[path] && !targets[filepath.Dir(path)] {
				t.Errorf("%s: %s names %s, which is not mounted", name, key, path)
			}
		}
	}
}
