//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/testenv/netns"
)

const (
	// secret is the hash key and the API's token. It protects only invented traffic.
	secret, secretVariable = "levee-drill-levee-drill-levee-drill", "DRILL_SECRET"
	credentials            = "audit: {hash_key: {env: " + secretVariable + "}}\nadmin: {token: {env: " + secretVariable + "}}\n"

	gatePort = "80"
	// maxBehind is how far the fleet's event time may trail the wall clock, for it to have caught up.
	maxBehind = 5 * time.Second
)

// levee is a "levee run".
type levee struct {
	*process
	adminURL string
	api      *admin.Client
}

func (s *stage) newLevee(name, disk string, adminPort int, flags ...string) (l *levee, err error) {
	address := fmt.Sprint("127.0.0.1:", adminPort)
	command := append([]string{s.binary, "run", "--config", s.configPath(), "--data", filepath.Join(disk, name), "--admin", address}, flags...)
	l = &levee{process: s.process(name, command...), adminURL: "http://" + address}
	if l.api, err = admin.NewClient(address, secret); err != nil {
		return nil, err
	}
	l.api.Author = "drill"
	return l, l.start()
}

func (s *stage) configPath() string { return filepath.Join(s.logs, "levee.yaml") }

// configure writes the file that all levees share. Their parts are in their flags.
func (s *stage) configure(settings string) error {
	return os.WriteFile(s.configPath(), []byte(credentials+settings), 0o600)
}

func (s *stage) startFleet(ctx context.Context, workers int, settings string) (err error) {
	if err := errors.Join(s.configure(settings), s.startServers(ctx)); err != nil {
		return err
	}
	s.say("Starting %d workers and the edge gate.", workers)
	servers := []string{"--kafka", kafkaAddress, "--topic", logTopic, "--redis", redisURL}
	for i := 1; i <= workers; i++ {
		worker, err := s.newLevee(fmt.Sprint("worker-", i), s.smallDisk, 9750+i, append(servers, "--clickhouse", clickHouseURL)...)
		if err != nil {
			return err
		}
		s.workers = append(s.workers, worker)
	}
	s.gate, err = s.newLevee("gate", s.data, 9750, append(servers,
		"--role", "gate", "--listen", ":"+gatePort, "--upstream", "http://"+originAddress, "--xdp", netns.ServerDevice)...)
	if err != nil {
		return err
	}
	return await(ctx, patience, s.isWhole)
}

func (s *stage) fleet() []*levee { return append(slices.Clone(s.workers), s.gate) }

func (s *stage) runningWorkers() []*levee {
	return slices.DeleteFunc(slices.Clone(s.workers), func(w *levee) bool { return !w.running.Load() })
}

// test says what is not yet so of a levee, or nothing.
type test func(*admin.Status) (complaint string)

func unless(holds bool, complaint string) string {
	if holds {
		return ""
	}
	return complaint
}

func (l *levee) passes(ctx context.Context, t test) error {
	status, err := l.api.Status(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", l.name, err)
	}
	if slices.Contains(status.NotReady, "starting") || !status.Edge && status.Fleet == nil && l.name != singleName {
		return fmt.Errorf("%s is starting", l.name)
	}
	if complaint := t(&status); complaint != "" {
		return fmt.Errorf("%s %s", l.name, complaint)
	}
	return nil
}

func allPass(ctx context.Context, levees []*levee, t test) error {
	for _, l := range levees {
		if err := l.passes(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func firstToPass(ctx context.Context, levees []*levee, t test) (_ *levee, err error) {
	for _, l := range levees {
		if err = l.passes(ctx, t); err == nil {
			return l, nil
		}
	}
	return nil, err
}

func (s *stage) judge(ctx context.Context) (*levee, error) {
	return firstToPass(ctx, s.runningWorkers(), func(status *admin.Status) string { return unless(status.Fleet.Workers[0].Judge, "is not the judge") })
}

// isWhole checks that every worker is ready and has work, and that the gate filters and reports.
func (s *stage) isWhole(ctx context.Context) error {
	return allPass(ctx, s.fleet(), func(status *admin.Status) string {
		switch {
		case !status.Ready:
			return fmt.Sprint("is not ready: ", status.NotReady)
		case !status.Edge:
			return s.sharesTheWork(status)
		case status.Kernel.Unattached != "" || status.Kernel.Mode == "nftables":
			return "has no XDP: " + status.Kernel.Unattached + status.Kernel.Why
		}
		return unless(status.Follower.InSync && status.Gate.EventsFailure == "", "lacks Redis or Kafka")
	})
}

func (s *stage) sharesTheWork(status *admin.Status) string {
	peers := status.Fleet.Workers
	hasJudge := slices.ContainsFunc(peers, func(w admin.Worker) bool { return w.Judge })
	return unless(status.Fleet.KafkaUp && len(peers) == len(s.workers) && hasJudge && peers[0].Shares > 0, "does not share the work with the others")
}

// hasCaughtUp needs traffic, which moves the fleet's clock.
func (s *stage) hasCaughtUp(ctx context.Context) error {
	return allPass(ctx, s.workers, func(status *admin.Status) string {
		if complaint := s.sharesTheWork(status); complaint != "" {
			return complaint
		}
		return unless(time.Since(status.Fleet.Clock) < maxBehind && status.LagSeconds < maxBehind.Seconds(), "is behind")
	})
}
