package daemon

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/internal/wake"
)

// repostEvery is how soon a Redis that has lost the policy gets it again, and how soon what has failed is tried again.
const repostEvery = 2 * time.Second

// followPolicy keeps this process up with the court's policy, and Redis with this process's, until the context ends.
func (d *Daemon) followPolicy(ctx context.Context) {
	var posting sync.WaitGroup
	defer posting.Wait()
	if d.folder.redis != nil {
		posting.Go(func() { d.postPolicy(ctx) })
	}
	for retryAt := time.Now(); wake.After(ctx, tickEvery); {
		if d.options.Edge != nil {
			d.fetchPolicy(ctx)
		} else {
			d.askPolicy(ctx)
		}
		if v := &d.versions; time.Now().After(retryAt) && (problemOf(&v.unapplied) != nil || problemOf(&v.unsaved) != nil) {
			retryAt = time.Now().Add(repostEvery)
			d.reloading.Lock()
			d.applyVersions()
			d.saveVersions()
			d.reloading.Unlock()
		}
	}
}

// askPolicy takes what the court has changed by itself or for another worker, and brings it this worker's edits.
func (d *Daemon) askPolicy(ctx context.Context) {
	v, latest := &d.versions, d.snapshot.Load()
	if latest.fleet != nil && latest.fleet.Court.Worker == "" {
		return
	}
	if latest.rollout.Stamp > v.latest.Load().Stamp {
		if answer, _, err := d.askCourt(ctx, rollQuestion{}); err == nil { // The next turn asks again.
			d.reloading.Lock()
			d.adopt(answer.Bulletin, answer.Book)
			d.reloading.Unlock()
		}
	}
	if latest.fleet == nil {
		return
	}
	d.reloading.Lock()
	defer d.reloading.Unlock()
	file := v.file.Load()
	if file == v.settled && latest.rollout.Current.Number > 0 {
		return
	}
	own, isJudge := file.Policy(), latest.fleet.Court.Worker == latest.fleet.Worker
	switch known := v.kept.Known; {
	case latest.rollout.Current.Number == 0 && !isJudge:
	case known == nil && own.Equal(v.latest.Load().File):
		// Sent as a new file, it would undo any edits that reached the court a moment ago.
		v.kept.Known = own
		d.saveVersions()
	case latest.rollout.Current.Number > 0 && own.Equal(known) && !v.binding:
		v.settled = file
	case known != nil || isJudge:
		// A file that nobody has seen before counts only on the judge's worker, since another role's may be a bare one.
		_ = d.submitFile(ctx, v.occasion) // The next turn tries again.
	}
}

// submitFile brings the file's edits to the court. It needs the daemon's reloading.
func (d *Daemon) submitFile(ctx context.Context, occasion rollout.Verb) error {
	v, order := &d.versions, d.fileOrder(occasion)
	v.occasion = occasion
	answer, _, err := d.askCourt(ctx, rollQuestion{Order: order})
	if err != nil {
		return err
	}
	v.kept.Known, v.binding = order.File, false
	d.adopt(answer.Bulletin, answer.Book)
	return nil
}

// fetchPolicy is an edge's way to the policy.
func (d *Daemon) fetchPolicy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, rosterTimeout)
	defer cancel()
	v := &d.versions
	body, err := d.enforcers.follower.Policy(ctx, v.latest.Load().Stamp)
	if err != nil || body == nil {
		// A Redis that is away has a warning of its own.
		return
	}
	bulletin := new(rollout.Bulletin)
	if err = rollout.Decode(body, bulletin); err == nil {
		err = bulletin.Check()
	}
	if v.unshared.Store(&err); err == nil {
		d.reloading.Lock()
		defer d.reloading.Unlock()
		d.adopt(bulletin, nil)
	}
}

func (d *Daemon) postPolicy(ctx context.Context) {
	var posted *rollout.Bulletin
	var body []byte
	for dueAt := time.Now(); ctx.Err() == nil; wake.After(ctx, tickEvery/5) {
		latest := d.versions.latest.Load()
		if latest.Policy == nil || latest == posted && time.Now().Before(dueAt) || d.folder.redis.Health() != nil {
			continue
		}
		var err error
		if latest != posted {
			body, err = rollout.Encode(latest)
		}
		if posted, dueAt = latest, time.Now().Add(repostEvery); err == nil {
			err = d.folder.redis.PostPolicy(ctx, latest.Stamp, body)
		}
		if ctx.Err() == nil {
			d.versions.unshared.Store(&err)
		}
	}
}

func (d *Daemon) addPolicyWarnings(l *warningList) {
	v := &d.versions
	latest, settings := v.latest.Load(), d.settings.Load()
	version := latest.Version.Number
	if latest.Candidate != nil && modeOf(settings) == admin.Observing && modeOf(settings.With(latest.Candidate)) == admin.Enforcing {
		l.add("policy enforces", "the policy in force only observes, but the one on trial is enforced %s", (&rollout.Trial{Share: latest.Share}).Manner())
	}
	switch own, mode := modeOf(v.file.Load()), modeOf(settings); {
	case own == admin.Enforcing && mode == admin.Observing:
		l.add("policy observes", "policy %d only observes, which overrides this levee's --enforce or config, also after a restart; change enforce with levee policy apply", version)
	case own == admin.Observing && mode == admin.Enforcing && latest.Version.Time.Before(d.started) && d.now().Sub(d.started) < warnFor:
		l.add("policy outlives", "this levee was started without enforcement, but policy %d enforces; see levee policy diff, or stop that at once with levee pause", version)
	}
	if err := problemOf(&v.unapplied); err != nil {
		l.add("policy unapplied", "this levee's enforcers cannot take policy %d, and keep the one that they have: %s", version, oneLine(err))
	}
	if err := problemOf(&v.unsaved); err != nil {
		l.add("policy unsaved", "policy %d is not on disk, so a restart may undo it: %v", version, err)
	}
	if err := problemOf(&v.unshared); err != nil && d.options.Edge != nil {
		l.add("policy unshared", "the policy in Redis cannot be read, so this edge keeps the one that it has: %v", err)
	} else if err != nil && d.folder.redis.Health() == nil {
		l.add("policy unshared", "policy %d is not in Redis, so edge gates may lack it: %v", version, err)
	}
}

// addTrial points out a candidate that levee has lately rolled back.
func (l *warningList) addTrial(status *rollout.Status, now time.Time) {
	if t := status.Trial; t != nil && t.Outcome == rollout.RolledBack && !t.ByHand && now.Sub(t.Ends) < warnFor {
		l.add("", "%s", strings.TrimSuffix(t.Verdict, "."))
	}
}
