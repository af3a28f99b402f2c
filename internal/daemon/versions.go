package daemon

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

const versionsFile = "versions.json"

// versions is this process's share of the policy. The daemon's settings are its file's, under the policy in force.
type versions struct {
	// file is the config file's settings, with the flags laid over them.
	file atomic.Pointer[config.Config]
	// latest is never nil. running is the version that the enforcers have taken.
	latest  atomic.Pointer[rollout.Bulletin]
	running atomic.Pointer[runningPolicy]
	// Each of these is why something is not up to date, and is tried again.
	unapplied, unsaved, unshared atomic.Pointer[error]

	ranges atomic.Pointer[crawlers.Ranges]
	// kept belongs to the start, and then to whoever holds the daemon's reloading.
	kept keptVersions
	// So do settled, a file of which the court needs nothing, and occasion, which says how the file came to be read.
	settled  *config.Config
	occasion rollout.Verb
	// binding is set until the court has heard of an --enforce that stops short of bans.
	binding bool
}

type runningPolicy struct {
	version    int
	unlikeFile []string
}

// keptVersions is what the data folder holds.
type keptVersions struct {
	// Book is kept where the court is this process's alone, and Bulletin elsewhere.
	Book     *rollout.Book     `json:",omitempty"`
	Bulletin *rollout.Bulletin `json:",omitempty"`
	// Known is this process's file as the court last had it. Where the file is otherwise now, it has been edited.
	Known *config.Policy `json:",omitempty"`
}

func (v *versions) init(file *config.Config, enforceIsFlag bool) {
	v.occasion, v.binding = rollout.Start, enforceIsFlag && file.Enforce.Action() < schemas.Ban
	v.file.Store(file)
	v.latest.Store(&rollout.Bulletin{})
	v.running.Store(&runningPolicy{})
}

// isAlone reports whether the court is this process's own.
func (d *Daemon) isAlone() bool { return d.options.Fleet == nil && d.options.Edge == nil }

// recallVersions lets the enforcers begin with the policy that this process last had.
func (d *Daemon) recallVersions(ranges *crawlers.Ranges) error {
	v, path := &d.versions, d.folder.file(versionsFile)
	v.ranges.Store(ranges)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err = rollout.Decode(data, &v.kept); err == nil {
		err = errors.Join(v.kept.Book.Check(), v.kept.Bulletin.Check())
	}
	switch {
	case err != nil:
		v.kept = keptVersions{}
		d.log.Warn("the policy's versions cannot be read and are set aside; those of the checkpoint or the fleet serve",
			"file", path, "cause", errors.Join(err, os.Rename(path, path+".damaged")))
	case d.isAlone():
		v.kept.Bulletin = nil
	default:
		if v.kept.Book = nil; v.kept.Bulletin != nil {
			v.latest.Store(v.kept.Bulletin)
			return d.runPolicy()
		}
	}
	return nil
}

// resumePolicy restores the store's state under the policy that was in force, and then enters the file's edits since.
func (d *Daemon) resumePolicy(core *pipeline.Core, state store.State) {
	v := &d.versions
	if v.kept.Book != nil {
		core.RestorePolicies(v.kept.Book)
	}
	core.Restore(state)
	order := d.fileOrder(rollout.Start)
	_, _ = core.Roll(order, d.now()) // A file is never refused.
	v.kept.Known, v.binding = order.File, false
	d.keepBook(core)
}

// keepBook is for a core that nothing else is using.
func (d *Daemon) keepBook(core *pipeline.Core) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if book := core.PolicyBook(); book.Stamp != d.versions.latest.Load().Stamp {
		d.adopt(book.Bulletin(), book)
	}
}

func (d *Daemon) fileOrder(occasion rollout.Verb) *rollout.Order {
	host, _ := os.Hostname() // It only tells workers apart.
	v := &d.versions
	order := &rollout.Order{Verb: occasion, Author: host, File: v.file.Load().Policy(), Binding: v.binding, Recorded: d.options.Fleet == nil}
	if d.options.Fleet == nil {
		return order
	}
	if order.Before = v.kept.Known; d.snapshot.Load().rollout.Current.Number == 0 {
		// Kafka drops the judge's checkpoint once a fleet has been stopped for a day.
		order.Kept = v.kept.Bulletin
	}
	return order
}

// adopt takes the court's word, unless it has had a later one. It needs the daemon's reloading.
func (d *Daemon) adopt(bulletin *rollout.Bulletin, book *rollout.Book) {
	v := &d.versions
	if bulletin.Policy == nil || bulletin.Stamp < v.latest.Load().Stamp && d.options.Edge == nil {
		return
	}
	if v.latest.Store(bulletin); d.isAlone() {
		v.kept.Book = book
	} else {
		v.kept.Bulletin = bulletin
	}
	d.applyVersions()
	d.saveVersions()
}

func (d *Daemon) applyVersions() {
	v, before := &d.versions, d.settings.Load()
	err := d.runPolicy()
	if v.unapplied.Store(&err); d.snapshot.Load() != nil && modeOf(d.settings.Load()) != modeOf(before) {
		d.announceMode()
	}
}

func (d *Daemon) saveVersions() {
	err := saveJSON(d.folder, versionsFile, rollout.Frame(d.versions.kept))
	d.versions.unsaved.Store(&err)
}

// armEnforcers gives them a file's settings under the latest policy, or changes nothing.
func (d *Daemon) armEnforcers(file *config.Config, ranges *crawlers.Ranges) (*config.Config, error) {
	bulletin := d.versions.latest.Load()
	settings := d.under(bulletin, bulletin.Policy, file)
	if d.gate != nil {
		d.gate.trial = nil
		if share, lottery := bulletin.Share, rollout.NewLottery(d.folder.secret); bulletin.Candidate != nil {
			d.gate.trial = gateconfig.Trial(d.under(bulletin, bulletin.Candidate, file), func(client netip.Addr) bool {
				return lottery.Draws(schemas.AddressSubject(client), share)
			})
		}
	}
	return settings, d.enforcers.configure(settings, ranges)
}

// runPolicy has this process go by its file under the latest policy, or changes nothing.
func (d *Daemon) runPolicy() error {
	v := &d.versions
	file, bulletin := v.file.Load(), v.latest.Load()
	settings, err := d.armEnforcers(file, v.ranges.Load())
	if err != nil {
		return err
	}
	d.settings.Store(settings)
	now := &runningPolicy{bulletin.Version.Number, rollout.Keys(file.Policy().Changes(settings.Policy()))}
	before := v.running.Swap(now)
	if d.snapshot.Load() != nil {
		d.enrol()
	}
	if d.worker != nil {
		d.worker.SetVersion(now.version)
	}
	if now.version != before.version {
		d.log.Info("a policy is in force", "version", now.version, "cause", bulletin.Version.Cause, "author", bulletin.Version.Author)
	}
	if !slices.Equal(now.unlikeFile, before.unlikeFile) {
		d.logOverrides()
	}
	return nil
}

func (d *Daemon) logOverrides() {
	if running := d.versions.running.Load(); len(running.unlikeFile) > 0 {
		d.log.Warn("the policy in force overrides the config file and flags in some keys; see levee policy diff",
			"version", running.version, "keys", strings.Join(running.unlikeFile, ", "))
	}
}

// under gives a file's settings under one of the bulletin's policies.
func (d *Daemon) under(bulletin *rollout.Bulletin, policy *config.Policy, file *config.Config) *config.Config {
	if policy == nil {
		return file
	}
	if known, own := d.versions.kept.Known, file.Policy(); known != nil && d.options.Edge == nil && !own.Equal(bulletin.File) {
		// Edits hold here at once, even while the court cannot be reached.
		policy = policy.Edited(known, own)
	}
	if d.options.Edge != nil && d.options.EnforceIsFlag {
		// An edge cannot tell the court of its flag.
		policy = rollout.Capped(policy, file.Enforce)
	}
	if !d.isAlone() {
		policy = bulletin.Fit(policy, file)
	}
	return file.With(policy)
}

// rehearse implements [pipeline.Options.Rehearse].
func (d *Daemon) rehearse(settings *config.Config, shares int) pipeline.Quotas {
	host := gateconfig.Host{Own: d.own(), IsCrawler: func(addr netip.Addr) bool {
		_, listed := d.versions.ranges.Load().Lookup(addr)
		return listed
	}}
	quotas, err := gateconfig.Rehearsal(settings, host, shares)
	if err != nil {
		d.log.Error("a trial cannot compare the quotas", "error", err)
	}
	return quotas
}

// policyVersion is the one that the enforcers have.
func (d *Daemon) policyVersion() int { return d.versions.running.Load().version }

func (d *Daemon) describePolicy() admin.Rollout {
	var status rollout.Status
	if latest := d.snapshot.Load(); latest != nil {
		status = latest.rollout
	}
	running := d.versions.running.Load()
	if bulletin := d.versions.latest.Load(); bulletin.Stamp > status.Stamp {
		status.Current = bulletin.Version
	}
	if status.Models == nil {
		status.Models = []rollout.Models{}
	}
	return admin.Rollout{Running: running.version, UnlikeFile: running.unlikeFile, Status: status}
}
