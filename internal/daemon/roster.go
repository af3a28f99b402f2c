package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
)

const (
	// An order waits up to orderPatience for the enforcers, and a status as long as one needs that keeps up.
	orderPatience, statusPatience = 2 * time.Second, 100 * time.Millisecond
	rosterTimeout                 = time.Second
)

// self describes this process's enforcers.
func (d *Daemon) self() admin.Enforcer {
	return admin.Enforcer{Name: d.folder.origin(), About: about(d.enforcers.describe(), d.settings.Load()), State: admin.Current, Policy: d.policyVersion()}
}

func about(layers []string, settings *config.Config) string {
	if modeOf(settings) == admin.Observing {
		return strings.Join(layers, " and ") + ", only observing"
	}
	return strings.Join(layers, " and ") + ", enforcing up to " + hardestCeiling(settings).String()
}

// layersOnly cuts from an enforcer's description how far it is set to enforce.
func layersOnly(about string) string {
	if end := strings.LastIndex(about, ", "); end >= 0 {
		return about[:end]
	}
	return about
}

// enrol has a process that follows Redis say there what it enforces.
func (d *Daemon) enrol() {
	if follower := d.enforcers.follower; follower != nil {
		self := d.self()
		follower.AnnouncePolicy(self.Policy)
		follower.Announce(self.Name, self.About)
	}
}

// roster lists the enforcers that the core feeds directly, and then those that report to Redis.
func (d *Daemon) roster(ctx context.Context, patience time.Duration) (list []admin.Enforcer, err error) {
	list = []admin.Enforcer{}
	follower := d.enforcers.follower
	paused := d.pauser.inForce()
	if follower == nil && len(d.enforcers.layers) > 0 {
		if list = append(list, d.self()); paused != nil {
			list[0].About = layersOnly(list[0].About) + ", paused"
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience+rosterTimeout)
	defer cancel()
	var reported []redisstore.Enforcer
	// A Redis that is known to be away is not waited for.
	switch store := d.folder.redis; {
	case store != nil:
		if err = store.Health(); err == nil {
			reported, err = store.Enforcers(ctx, patience)
		}
	case follower == nil:
	case follower.Status().Stale >= admin.StaleSeconds*time.Second:
		err = errors.New("Redis is not answering") //nolint:staticcheck // It is a name.
	default:
		reported, err = follower.Enforcers(ctx, patience)
	}
	for _, e := range reported {
		if paused != nil && !e.PauseAt.Before(paused.At) {
			e.About = layersOnly(e.About) + ", paused"
		}
		state := admin.Behind
		if e.Silent {
			state = admin.Silent
		} else if e.Current {
			state = admin.Current
		}
		list = append(list, admin.Enforcer{Name: e.Name, About: e.About, State: state, Policy: e.Policy})
	}
	return list, err
}

// describeEnforcers adds the gate and the list of enforcers to a status.
func (d *Daemon) describeEnforcers(ctx context.Context, status *admin.Status) {
	status.Gate, status.Kernel, status.Follower = d.gateStatus(), d.kernelStatus(), d.followerStatus()
	status.Breakers = d.breakerStatus()
	var err error
	status.Enforcers, err = d.roster(context.WithoutCancel(ctx), statusPatience)
	status.EnforcersUnknown = err != nil
}

// confirm says in a receipt which enforcers have applied the order.
func (d *Daemon) confirm(ctx context.Context, receipt *admin.Receipt) {
	var err error
	if receipt.Enforcers, err = d.roster(ctx, orderPatience); err != nil {
		receipt.EnforcersUnknown = true
		receipt.Notes = append(receipt.Notes, fmt.Sprintf("Which gates have applied it through Redis is not known: %v.", err))
	}
}
