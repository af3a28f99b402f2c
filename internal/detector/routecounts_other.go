//go:build !amd64 || purego

package detector

func (c *routeCounts) fade(by float32) { c.fadePortably(by) }

func (c *routeCounts) add(counts *[routeLanes]uint32, weight float32) { c.addPortably(counts, weight) }

func (c *routeCounts) learn(minute *routeCounts, l *lesson) { c.learnPortably(minute, l) }
