// Package doctor checks what levee run is given against the world that it would meet. It changes nothing there.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
)

const (
	// Limit is how long the checks may take in all.
	Limit = 10 * time.Second
	// grace lets a check that ran out of time say what it was waiting for.
	grace = 500 * time.Millisecond
)

// Options are those of levee run.
type Options struct {
	daemon.Options
	// ConfigFile is where the settings were read, or empty.
	ConfigFile string
	// Limit replaces [Limit].
	Limit time.Duration
}

// exam is one run of the checks.
type exam struct {
	Options
	settings *config.Config
	// Several checks need these answers, which are fetched once.
	running func() (*runningLevee, error)
	stored  func() (redisstore.Contents, error)
}

type check struct {
	name string
	run  func(context.Context, *report)
}

func newExam(ctx context.Context, options Options) *exam {
	e := &exam{Options: options, settings: &options.Settings}
	e.running = sync.OnceValues(func() (*runningLevee, error) { return findRunning(ctx, e.settings.DataDir) })
	e.stored = sync.OnceValues(func() (redisstore.Contents, error) {
		redis, err := e.redisOptions()
		if err != nil {
			return redisstore.Contents{}, err
		}
		return redisstore.Survey(ctx, redis)
	})
	return e
}

// Run makes all checks side by side, and gives their findings in a fixed order.
func Run(ctx context.Context, options Options) []Finding {
	limit := cmp.Or(options.Limit, Limit)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	e := newExam(ctx, options)
	checks := []check{
		{"config", e.checkConfig}, {"running", e.checkRunning}, {"data", e.checkData}, {"hash_key", e.checkHashKey},
		{"enforcement", e.checkEnforcement}, {"listen", e.checkListeners}, {"upstream", e.checkUpstream}, {"certificate", e.checkCertificateFiles},
		{"log", e.checkLogs}, {"kafka", e.checkKafka}, {"redis", e.checkRedis}, {"clickhouse", e.checkClickHouse}, {"kernel", e.checkKernel},
	}
	all := &report{secrets: e.secrets()}
	reports, done := make([]*report, len(checks)), make([]chan struct{}, len(checks))
	for i, c := range checks {
		reports[i], done[i] = all.part(), make(chan struct{})
		go func() {
			defer close(done[i])
			c.run(ctx, reports[i])
		}()
	}
	// A read from a dead mount heeds no context, so a check that is still not back is left behind.
	late := make(chan struct{})
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { close(late) }) })()
	for i, c := range checks {
		select {
		case <-done[i]:
		case <-late:
		}
		select {
		case <-done[i]:
		default:
			reports[i].on(c.name, "").fail("look for a hung server or file system, and run levee doctor again", "it did not finish within %s", admin.Roughly(limit))
		}
	}
	return all.findings()
}

// Unloadable gives the findings for a config that cannot be used, with which nothing else can be checked.
func Unloadable(file string, err error) []Finding {
	r := new(report)
	problems, ok := errors.AsType[config.Problems](err)
	if !ok {
		r.on("config", file).failWith(err, "correct it, and run levee doctor again")
	}
	for _, problem := range problems {
		r.on("config", file).fail("correct it, and run levee doctor again; levee config schema describes every key", "%s", config.Problems{problem}.Error())
	}
	return r.findings()
}
