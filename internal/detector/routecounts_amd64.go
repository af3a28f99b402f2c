//go:build !purego

package detector

func (c *routeCounts) fade(by float32) { fadeCounts(c, by) }

func (c *routeCounts) add(counts *[routeLanes]uint32, weight float32) { addCounts(c, counts, weight) }

func (c *routeCounts) learn(minute *routeCounts, l *lesson) { learnCounts(c, minute, l) }

//go:noescape
func fadeCounts(c *routeCounts, by float32)

//go:noescape
func addCounts(c *routeCounts, counts *[routeLanes]uint32, weight float32)

//go:noescape
func learnCounts(c, minute *routeCounts, l *lesson)
