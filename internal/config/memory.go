package config

import "fmt"

// What each part may take at its fullest, with room for the garbage collector. make bench-scale fills them and checks.
const (
	mebibyte = 1 << 20
	// programBytes are outside Go's heap: the binary's pages, and SQLite's.
	programBytes = 64 * mebibyte
	// sharedBytes hold established visitors, waiting profiles, what explanations draw on, and lines being read.
	sharedBytes = 160 * mebibyte
	// siteBytes hold routes, pools, training set, models, samples and open roll-ups.
	siteBytes = 12 * mebibyte
	// subjectBytes include an address's part of the networks and identities, and of a checkpoint being written.
	// A test in features holds them, and usualSubjectBytes, to the size of a subject.
	subjectBytes, decisionBytes = 3072, 1280
	gateBytes, gateKeyBytes     = 96 * mebibyte, 232
	syslogBytes, httpBytes      = 96 * mebibyte, 512 * mebibyte

	minSubjects = 4096
)

func (c *Config) siteCount() int64 { return int64(len(c.SiteNames())) }

func (c *Config) listenerBytes() int64 {
	bytes := int64(len(c.Sources.Syslog))*syslogBytes + int64(len(c.Sources.HTTP))*httpBytes
	if c.Gate.Listen != "" {
		bytes += gateBytes + int64(c.Gate.MaxKeys)*gateKeyBytes
	}
	return bytes
}

// bytesFor is what the process needs with room for so many addresses.
func (c *Config) bytesFor(subjects int) int64 {
	return programBytes + sharedBytes + c.listenerBytes() + c.siteCount()*siteBytes + int64(c.Limits.MaxDecisions)*decisionBytes + int64(subjects)*subjectBytes
}

// Subjects is how many addresses get windows: limits.max_subjects, or as many as limits.memory_mib has room for.
func (c *Config) Subjects() int {
	if c.Limits.MemoryMiB == 0 {
		return c.Limits.MaxSubjects
	}
	room := (int64(c.Limits.MemoryMiB)*mebibyte - c.bytesFor(0)) / subjectBytes
	return int(min(max(room, minSubjects), int64(c.Limits.MaxSubjects)))
}

// HeapBytes is the limit for Go's garbage collector.
func (c *Config) HeapBytes() int64 {
	if c.Limits.MemoryMiB > 0 {
		return int64(c.Limits.MemoryMiB)*mebibyte - programBytes
	}
	// With no cap to keep, it is enough to allow for what is usually full at once.
	const usualBytes, usualSubjectBytes, usualDecisionBytes = 20 * mebibyte, 2432, 1024
	return usualBytes + c.listenerBytes() + c.siteCount()*siteBytes +
		int64(c.Limits.MaxSubjects)*usualSubjectBytes + int64(c.Limits.MaxDecisions)*usualDecisionBytes
}

// CheckMemory refuses a cap that the other settings leave no room under. [Load] has done so, but flags can add a gate.
func (c *Config) CheckMemory() error {
	needed := c.bytesFor(minSubjects)
	if c.Limits.MemoryMiB == 0 || int64(c.Limits.MemoryMiB)*mebibyte >= needed {
		return nil
	}
	mib := func(bytes int64) int64 { return (bytes + mebibyte - 1) / mebibyte }
	return fmt.Errorf("%d MiB is too little, and it takes at least %d: %d for levee itself, %d for sites (%d, with the default one), "+
		"%d for limits.max_decisions (%d), %d for the gate and other listeners, and %d for %d addresses; raise it, or lower one of those",
		c.Limits.MemoryMiB, mib(needed), mib(programBytes+sharedBytes), mib(c.siteCount()*siteBytes), c.siteCount(),
		mib(int64(c.Limits.MaxDecisions)*decisionBytes), c.Limits.MaxDecisions, mib(c.listenerBytes()), mib(minSubjects*subjectBytes), minSubjects)
}
