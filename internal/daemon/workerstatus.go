package daemon

import (
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/schemas"
)

// publishWorker makes a new snapshot in a fleet. Any goroutine may call it.
func (d *Daemon) publishWorker() *snapshot {
	status, l := d.worker.Status(), &d.loop.ledger
	stats := status.Stats
	stats.Sites, stats.Refusals, stats.Warnings = status.Court.Sites, status.Court.Refusals, slices.Concat(stats.Warnings, status.Court.Warnings)
	for _, topic := range status.Topics {
		stats.Skewed += uint64(topic.Skewed)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	next := &snapshot{
		stats: stats, made: listCounts(l.made), history: l.history, fleet: &status, rollout: status.Court.Rollout,
		checkpoint: checkpointResult{at: status.CheckpointAt, bytes: status.CheckpointBytes},
	}
	next.countInForce(status.Court.InForce)
	d.snapshot.Store(next)
	return next
}

func describeTopics(status *fleet.Status) (reports []sourceReport) {
	for _, topic := range status.Topics {
		state := "reading"
		if status.LogPartitions == 0 {
			state = "standing by"
		}
		reports = append(reports, sourceReport{
			admin.Source{
				Name: "kafka " + topic.Name, State: state, LastProblem: topic.LastProblem,
				Status:     live.Status{Lines: topic.Lines, Events: topic.Events, Skipped: topic.Skipped, LastLine: topic.LastLine},
				LagSeconds: seconds(topic.Lag), DelaySeconds: seconds(topic.Delay),
			},
			intakeHealth{delay: topic.Delay, live: topic.Live, lines: topic.RecentLines, skipped: topic.RecentSkipped},
		})
	}
	return reports
}

// fleetNotReady names no host, since /readyz asks for no token.
func fleetNotReady(status *fleet.Status) (reasons []string) {
	switch {
	case status == nil:
	case status.Trouble != nil:
		reasons = append(reasons, "a request to Kafka keeps failing")
	case status.Starting:
		reasons = append(reasons, "joining the fleet")
	case status.Lag >= maxLag:
		reasons = append(reasons, fmt.Sprintf("the fleet has a lag of %.0f seconds", status.Lag.Seconds()))
	}
	return reasons
}

// describeFleet adds the fleet to a status. What is enforced is the judge's to say, whatever this worker's settings are.
func describeFleet(status *admin.Status, of *fleet.Status) {
	f := &admin.Fleet{
		Group: of.Group, Worker: of.Worker, KafkaUp: of.Trouble == nil, Shares: of.AllShares, Clock: of.Clock, LagSeconds: seconds(of.Lag),
		Repeated: of.Repeats, Expired: of.Expired, Rejected: of.Rejected,
	}
	for _, topic := range of.Topics {
		f.Thinned, f.Expired = f.Thinned+topic.Thinned, f.Expired+topic.Expired
	}
	for _, peer := range of.Peers {
		f.Workers = append(f.Workers, admin.Worker{Name: peer.Name, Roles: peer.Roles, LogPartitions: peer.LogPartitions, Shares: peer.Shares, Judge: peer.Judge, Policy: peer.Version})
	}
	status.Fleet, status.LagSeconds = f, seconds(time.Duration(status.LagSeconds*float64(time.Second))+of.Lag)
	if len(of.Court.Ceilings) != len(status.Sites) || len(status.Sites) == 0 {
		return
	}
	mode := admin.Observing
	for i, ceiling := range of.Court.Ceilings {
		status.Sites[i].Enforce = enforceLabel(ceiling)
		if ceiling > schemas.Allow {
			mode = admin.Enforcing
		}
	}
	if status.Pause == nil {
		status.Mode = mode
	}
}

func (d *Daemon) addFleetWarnings(l *warningList, status *fleet.Status, now time.Time) {
	if status == nil {
		return
	}
	if status.Trouble != nil {
		l.add("", "a request to Kafka keeps failing: %v", status.Trouble)
	}
	if status.CheckpointError != nil {
		l.add("checkpoint", "a checkpoint is put off, so a failover would have more to read again: %v", status.CheckpointError)
	}
	expired := status.Expired
	for _, topic := range status.Topics {
		expired += topic.Expired
		if now.Sub(topic.LateAt) < quietAfter {
			l.add("late "+topic.Name, "kafka %s: some lines come over 2 minutes behind the fleet's others, so they are screened "+
				"sender by sender and take no part in campaigns; to judge an old log, use levee replay", topic.Name)
		}
	}
	if expired > 0 {
		l.add("retention", "records (%d) were deleted by Kafka's retention before levee could read them", expired)
	}
	if status.Unreadable > 0 {
		l.add("unreadable", "records (%d) were skipped because their batch is damaged or expands to over 64 MiB; levee's log says where", status.Unreadable)
	}
	settings := d.settings.Load()
	if status.Trouble != nil || now.Sub(d.started) < 2*settings.Fleet.Failover {
		return
	}
	for _, role := range [...]string{config.RoleCollector, config.RoleShard, config.RoleJudge} {
		if !slices.ContainsFunc(status.Peers, func(peer fleet.Peer) bool { return slices.Contains(peer.Roles, role) }) {
			l.add("role "+role, "no worker has the %s role, so the fleet decides nothing; see fleet.roles", role)
		}
	}
	if other := slices.IndexFunc(status.Peers, func(peer fleet.Peer) bool { return peer.Policy != status.Peers[0].Policy }); other > 0 {
		l.add("policy", "worker %s has other settings in its config file or flags for enforcement, allowing, detectors, the ladder or trials. "+
			"One policy holds on all, and takes a file's edits when that is reloaded; give every worker the same file", status.Peers[other].Name)
	}
	judges := len(slices.DeleteFunc(slices.Clone(status.Peers), func(peer fleet.Peer) bool { return !slices.Contains(peer.Roles, config.RoleJudge) }))
	if judges > 1 && slices.Contains(status.Peers[0].Roles, config.RoleJudge) && (settings.Redis.URL == "" || settings.ClickHouse.URL == "") {
		l.add("stores", "without Redis and ClickHouse, decisions and the audit go to the data folder of whichever worker is the judge")
	}
}
