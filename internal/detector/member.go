package detector

import (
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

// member is a sender in a pool. Fields are exported for gob.
type member struct {
	measure.Profile
	// Campaign is the id of the campaign that it has been counted in.
	Campaign string
	// Reported says that its latest profile has led to a finding.
	Reported bool
	// Cleared says that it has since gone on as honest clients do, which counts against a charge on its group.
	Cleared bool
	Removed bool
}

// These are what a charge counts, compares and takes the median of.

func acts(m *member) float32        { return m.Acts }
func beats(m *member) float32       { return m.Run.Beats() }
func reloads(m *member) float32     { return m.Reloads }
func answerBytes(m *member) float32 { return float32(m.Act.Bytes) }
func agentOf(m *member) string      { return m.Act.Agent }
func statusOf(m *member) int        { return m.Act.Status }
func routeOf(m *member) uint64      { return m.Act.Routes[measure.OneRoute] }
func networkOf(m *member) uint64    { return m.Network }

func isAccused(m *member) bool      { return m.Campaign != "" }
func isBare(m *member) bool         { return m.Bare }
func isChurning(m *member) bool     { return m.Churns }
func isCleared(m *member) bool      { return m.Cleared }
func isIntroduced(m *member) bool   { return m.Introduced }
func isLedIn(m *member) bool        { return m.LedIn }
func isRepeating(m *member) bool    { return m.Repeats }
func isWriter(m *member) bool       { return m.Writes }
func hasVariedSizes(m *member) bool { return m.SizesVary }
func posesAsBrowser(m *member) bool { return m.Act.Cell&measure.AsBrowser != 0 && !m.Browsed }

// isWatched reports whether it is a supposed browser in a sweep, which gets time to show that it reads.
func (m *member) isWatched() bool { return m.Harm == measure.Sweeping && m.Claim == classify.Browser }

// pace is a member's requests a minute, in which a burst counts little.
func pace(m *member) float32 {
	steady := m.Run.PerMinute()
	if steady < machinePerMinute {
		return steady
	}
	// The minute's window is still filling.
	return max(steady, m.Rate/(1-measure.Minute.Fade(int64(m.Run.Seconds)+1)))
}

// keepsTime reports whether a member asks as a poller does.
func keepsTime(m *member) bool {
	speed := pace(m)
	if m.Act.Cell&(measure.AsBrowser|measure.WithReferer) == measure.AsBrowser && speed >= handPerMinute && !m.LedIn {
		// A page's script would send a referer.
		return false
	}
	return m.Run.IsTimed() && (speed <= briskPoll || speed <= fastestPoll && m.Act.Bytes < smallBytes && (m.LedIn || m.Repeats))
}
