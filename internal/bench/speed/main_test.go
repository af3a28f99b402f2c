package main

import (
	"errors"
	"io"
	"testing"
	"time"
)

func TestJudgeAsksForFourTimesTheSpeed(t *testing.T) {
	levee := timing{wall: time.Second, cpu: time.Second}
	for peer, want := range map[time.Duration]error{3990 * time.Millisecond: errTooSlow, 4 * time.Second: nil} {
		if err := judge(io.Discard, "log", minLines, levee, timing{wall: peer, cpu: peer}); !errors.Is(err, want) {
			t.Errorf("against %s: got %v, want %v", peer, err, want)
		}
	}
}
