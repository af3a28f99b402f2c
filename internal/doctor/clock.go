package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/admin"
)

const (
	// Hosts' clocks should agree within maxSkew. From grossSkew on, a fleet leaves out lines as being from the future.
	maxSkew, grossSkew = time.Second, time.Minute
	// A line may be logged lateStamps after its stamp. From futureStamps on, it counts for nothing anywhere.
	lateStamps, futureStamps = 5 * time.Minute, 15 * time.Minute
	// Zones differ by multiples of zoneStep. A line may be zoneSlack off that, being stamped before it is written.
	zoneStep, zoneSlack, widestZones = 15 * time.Minute, 90 * time.Second, 26 * time.Hour

	useNTP = "keep the clocks of both hosts by NTP; timedatectl status shows whether they are"
)

func aheadOrBehind(ahead time.Duration) string {
	if ahead > 0 {
		return admin.Roughly(ahead) + " ahead of"
	}
	return admin.Roughly(ahead) + " behind"
}

// checkServerClock takes a time that a server read between two of this host's.
func checkServerClock(s subject, clock, asked, answered time.Time) {
	ahead := max(clock.Sub(answered), 0) + min(clock.Sub(asked), 0)
	switch fact := fmt.Sprintf("its clock is %s this host's", aheadOrBehind(ahead)); {
	case ahead.Abs() >= grossSkew:
		s.fail(useNTP, "%s, so expiries do not hold as given", fact)
	case ahead.Abs() > maxSkew:
		s.warn(useNTP, "%s", fact)
	default:
		s.ok("its clock is within %s of this host's", (ahead.Abs() + answered.Sub(asked) + time.Millisecond).Truncate(time.Millisecond))
	}
}

// stamps are how far lines are stamped ahead of when they were written.
type stamps struct {
	ahead []time.Duration
	// zoneless says that they carry no zone, and so were read in this one.
	zoneless bool
	zone     *time.Location
}

// check goes by the tenth that is furthest off, so that one gateway among several shows, and one odd line does not.
func (c *stamps) check(s subject, written string) {
	if len(c.ahead) == 0 {
		s.skip("no stamp can be compared with when it was written")
		return
	}
	slices.Sort(c.ahead)
	tenth := len(c.ahead) / 10
	ahead := c.ahead[len(c.ahead)-1-tenth]
	if low := c.ahead[tenth]; ahead < grossSkew && low.Abs() > ahead.Abs() {
		ahead = low
	}
	fact, shift := fmt.Sprintf("lines are stamped %s %s", aheadOrBehind(ahead), written), ahead.Round(zoneStep)
	if (c.ahead[len(c.ahead)/2] - ahead).Abs() > grossSkew {
		fact = "some " + fact
	}
	const correct = "correct the clock of the gateway's host by NTP"
	zonal := shift.Abs() >= time.Hour && shift.Abs() <= widestZones && (ahead-shift).Abs() <= zoneSlack
	switch {
	case zonal && c.zoneless:
		s.fail(zoneRemedy(c.zone, shift), "%s, and their stamps, which carry no zone, are read as %s", fact, c.zone)
	case zonal && shift%time.Hour == 0:
		s.fail("correct the time zone of the gateway's host, whose clock shows one zone's time under another's name",
			"%s, which is whole hours; --time-zone does not apply to these stamps", fact)
	case ahead >= futureStamps:
		s.fail(correct, "%s, so they do not count and lead to no decision", fact)
	case ahead >= grossSkew:
		s.warn(correct, "%s, so decisions start that late", fact)
	case ahead <= -lateStamps:
		s.warn("if these are new lines and no shipper or buffer holds them back, "+correct, "%s, so shorter decisions are over before they are made", fact)
	default:
		s.ok("lines are stamped within %s of %s", admin.Roughly(ahead.Abs().Truncate(time.Second)+time.Second), written)
	}
}

// zoneRemedy names the zone in which stamps that seem shifted would be right.
func zoneRemedy(readIn *time.Location, shift time.Duration) string {
	now := time.Now()
	_, offset := now.In(readIn).Zone()
	offset += int(shift.Seconds())
	remedy := "give --time-zone (input.time_zone) the gateway's IANA zone, which is at UTC" + now.In(time.FixedZone("", offset)).Format("-07:00") + " now"
	switch hours := offset / 3600; {
	case offset == 0:
		return remedy + ": --time-zone UTC"
	case offset%3600 == 0 && hours >= -12 && hours <= 14:
		// These zones' signs are reversed.
		return fmt.Sprintf("%s; without summer time that is --time-zone Etc/GMT%+d", remedy, -hours)
	}
	return remedy
}
