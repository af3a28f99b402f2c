package main

import (
	"os"
	"runtime/debug"

	"github.com/levee/levee/internal/config"
)

// limitMemory makes the garbage collector work harder once the core's tables are full, where it would otherwise let
// the heap grow to twice their size. The limit is soft, and GOMEMLIMIT replaces it.
func limitMemory(limits config.Limits) {
	// Each is somewhat more than is live, so that there is always room to collect.
	const baseBytes, subjectBytes, decisionBytes = 32 << 20, 2048, 1024
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(baseBytes + int64(limits.MaxSubjects)*subjectBytes + int64(limits.MaxDecisions)*decisionBytes)
	}
}
