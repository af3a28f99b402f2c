package daemon

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

// oldParts is ClickHouse's default for old_parts_lifetime, and the rounds in which it cleans up.
const oldParts = 15 * time.Minute

// blankDevice is how long Redis keeps what replaces a forgotten device's reputation.
const blankDevice = 24 * time.Hour

type remnants []admin.Remnant

func (r *remnants) add(until time.Time, format string, args ...any) {
	*r = append(*r, admin.Remnant{What: fmt.Sprintf(format, args...), Until: until.UTC().Truncate(time.Second)})
}

// remains lists what an erasure cannot reach: first what goes by itself, and then what is not up to levee.
func (d *Daemon) remains(subject schemas.Subject, upTo time.Time, burial archive.Burial, book *rollout.Book) []admin.Remnant {
	var list remnants
	f, settings, now := d.folder, d.settings.Load(), d.now()
	if f.spool != nil {
		list.add(now.Add(oldParts), "The files that ClickHouse has replaced, by its default old_parts_lifetime.")
	}
	if f.redis != nil {
		list.add(now.Add(2*pruneEvery+firstPrune), "The Redis stream of changes, with its decisions and strikes.")
	}
	if f.redis != nil && subject.Kind == schemas.KindDevice {
		list.add(now.Add(blankDevice), "A blank reputation under its keyed hash in Redis, by which other gates drop theirs when they next meet it.")
	}
	if d.options.Fleet != nil {
		for _, topic := range fleet.Topics(&settings.Fleet) {
			list.add(now.Add(topic.Lingers), "The Kafka topic %s, if its retention is as levee creates it.", topic.Name)
		}
	}
	if burial.Objects > 0 {
		list.add(burial.Until, "Any rows in the archive's encrypted objects (%d). levee archive restore leaves them out.", burial.Objects)
	}
	for _, stone := range f.forgotten.Cut(subject, upTo) {
		list.add(stone.Until, "The tombstone: its keyed hash and this time, which keep old rows and log lines from coming back.")
		break
	}
	add := func(applies bool, format string, args ...any) {
		if applies {
			list.add(time.Time{}, format, args...)
		}
	}
	for _, left := range []struct {
		name   string
		unused bool
	}{{decisionsFile, f.redis != nil}, {auditFile, f.spool != nil}, {spoolFolder, f.spool == nil}} {
		_, err := os.Stat(f.file(left.name))
		add(left.unused && err == nil, "%s, which levee no longer uses. Delete it.", f.file(left.name))
	}
	allowed, inReason := book.Names(subject)
	const copies = "which " + versionsFile + ", the checkpoints and any Redis hold"
	add(allowed || slices.Contains(d.versions.file.Load().Allow, subject), "Its entry under allow, in the config or in the policy, %s. Remove it, and forget it again.", copies)
	add(inReason, "Its name in the reason for a version of the policy, %s until %d later versions have been made.", copies, rollout.MaxVersions)
	add(subject.Kind == schemas.KindUser || subject.Kind == schemas.KindDevice, "What is on record of the addresses that it used, without its id. Forget those one by one.")
	add(subject.Prefix.IsValid(), "What is on record of users and devices at this address, without the address. Forget those one by one.")
	add(f.spool != nil, "Its hash in ClickHouse's own logs of queries and mutations, and its rows in the spool of any levee that is stopped or cut off, until that is back.")
	add(f.redis != nil, "Redis's append-only file and snapshots, until Redis rewrites them.")
	add(f.redis != nil && d.options.Fleet == nil, "The windows and checkpoints of any other levee that shares this Redis. Give the order to each.")
	add(settings.Gate.Listen != "" || f.redis != nil, "Counts of quotas in the gates' memory, by keyed hash, until they are displaced or the gate restarts.")
	add(true, "levee's own log, which names the addresses that it acted on, and what was exported from it.")
	add(d.options.Fleet != nil, "The Kafka topics of the gateway's logs, by their own retention.")
	add(true, "The gateway's logs, and backups of any of these.")
	return list
}
