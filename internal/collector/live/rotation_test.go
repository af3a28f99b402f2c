package live

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

// eachPattern runs a test with the log named exactly, and with a glob that matches its rotations too.
func eachPattern(t *testing.T, test func(*testing.T, *stepper)) {
	for _, pattern := range []string{"access.log", "access.log*"} {
		t.Run(pattern, func(t *testing.T) {
			s := newStepper(t, pattern)
			s.write("")
			test(t, s.start())
		})
	}
}

// shift makes room for access.log.1, as logrotate does.
func (s *stepper) shift() {
	last := 1
	for exists(fmt.Sprint(s.log, ".", last)) {
		last++
	}
	for n := last; n > 1; n-- {
		must(s.t, os.Rename(fmt.Sprint(s.log, ".", n-1), fmt.Sprint(s.log, ".", n)))
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (s *stepper) rename() {
	s.shift()
	must(s.t, os.Rename(s.log, s.log+".1"))
	s.write("")
}

func (s *stepper) copy() {
	data, err := os.ReadFile(s.log)
	must(s.t, err)
	must(s.t, os.WriteFile(s.log+".1", data, 0o600))
}

func (s *stepper) truncate() { must(s.t, os.Truncate(s.log, 0)) }

func (s *stepper) copyTruncate() {
	s.shift()
	s.copy()
	s.truncate()
}

func TestReport14RenameAndCreate(t *testing.T) {
	eachPattern(t, func(t *testing.T, s *stepper) {
		s.write(span(1, 20))
		s.want(1, 20)
		s.write(line(21) + line(22)[:40])
		s.rename()
		s.want(1, 21)
		// However long the writer takes to reopen, the old file is followed.
		s.clock = s.clock.Add(time.Hour)
		s.poll()
		appendTo(t, s.log+".1", line(22)[40:]+line(23))
		s.write(span(24, 30))
		s.want(1, 30)
		s.start().want(1, 30)
	})
}

func TestRotatedFileIsClosedWithItsLastLine(t *testing.T) {
	s := newStepper(t, "access.log").start()
	s.write(line(1) + strings.TrimSpace(line(3)))
	s.want(1, 1)
	s.rename()
	s.write(line(2))
	s.want(1, 2)
	s.clock = s.clock.Add(drainTime)
	s.want(1, 3)
	if files := s.tail.Status().Files; len(files) != 1 || len(s.saved.Files) != 1 {
		t.Errorf("still following %v", files)
	}
	s.start().want(1, 3)
}

func TestReport14CopyTruncate(t *testing.T) {
	// The line is split within its address, where the second half alone would blame another client.
	for name, last := range map[string]int{"shorter": 26, "regrown past the offset": 90} {
		t.Run(name, func(t *testing.T) {
			eachPattern(t, func(t *testing.T, s *stepper) {
				s.write(span(1, 20))
				s.want(1, 20)
				s.write(span(21, 24) + line(25)[:1])
				s.copyTruncate()
				s.write(line(25)[1:] + span(26, last))
				s.want(1, last)
				if client := s.all.Events[24].Client.String(); client != "203.0.113.7" {
					t.Errorf("the split line is from %s", client)
				}
			})
		})
	}
}

func TestReport14LinesBetweenCopyAndTruncate(t *testing.T) {
	for _, before := range []int{2, 40} {
		for _, restart := range []bool{false, true} {
			eachPattern(t, func(_ *testing.T, s *stepper) {
				s.write(span(1, before))
				s.want(1, before)
				s.copy()
				s.write(line(before + 1))
				s.want(1, before+1)
				s.truncate()
				s.write(line(before + 2))
				if restart {
					s.start()
				}
				s.want(1, before+2)
			})
		}
	}
}

func TestReport14CopyOverwritesTheLastCopy(t *testing.T) {
	eachPattern(t, func(_ *testing.T, s *stepper) {
		for n := 0; n < 80; n += 20 {
			s.write(span(n+1, n+15))
			s.want(1, n+15)
			s.write(span(n+16, n+20))
			s.copy()
			s.truncate()
			s.want(1, n+20)
		}
	})
}

func TestReport14TruncateWithoutCopy(t *testing.T) {
	s := newStepper(t, "access.log").start()
	s.write(span(1, 20) + line(0)[:30])
	s.want(1, 20)
	s.truncate()
	// A writer that does not append goes on at its old offset, behind a hole.
	s.write(strings.Repeat("\x00", 600_000) + line(21))
	s.want(1, 21)
	if got := s.tail.Status().LastError; !strings.Contains(got, "truncated with 30 bytes unread") {
		t.Errorf("last error %q", got)
	}
}

func TestReport14HalfLineThatNeverEnds(t *testing.T) {
	s := newStepper(t, "access.log").start()
	s.write(line(1) + line(0)[:30])
	s.poll()
	s.copyTruncate()
	s.write(line(2))
	s.poll()
	wantSpan(t, numbers(s.all.Events), 1, 2)
	if s.all.Skipped != 1 || s.all.Problems[0].Cause != errCutShort.Error() {
		t.Errorf("skipped %d: %+v", s.all.Skipped, s.all.Problems)
	}
}

func TestReport14RotatedWhileDown(t *testing.T) {
	for name, rotate := range map[string]func(*stepper){"rename": (*stepper).rename, "copy": (*stepper).copyTruncate} {
		t.Run(name, func(t *testing.T) {
			eachPattern(t, func(t *testing.T, s *stepper) {
				s.write(span(1, 20))
				s.want(1, 20)
				s.write(span(21, 25))
				rotate(s)
				s.write(span(26, 30))
				rotate(s)
				tomorrow := time.Now().Add(24 * time.Hour)
				must(t, os.Chtimes(s.log+".1", tomorrow, tomorrow))
				s.write(span(31, 99))
				s.start().want(1, 99)
			})
		})
	}
}

func TestResumeAfterTheOldFileWasCompressed(t *testing.T) {
	s := newStepper(t, "access.log").start()
	s.write(span(1, 20))
	s.want(1, 20)
	must(t, os.Rename(s.log, s.log+".1.gz"))
	s.write(span(21, 60))
	s.start().want(1, 60)
	if got := s.tail.Status().LastError; !strings.Contains(got, "rotated while levee was down") {
		t.Errorf("last error %q", got)
	}
}

func TestFileReplacedByALongerCopy(t *testing.T) {
	s := newStepper(t, "access.log").start()
	for last := 10; last <= 40; last += 10 {
		appendTo(t, s.log+"~", span(1, last))
		must(t, os.Rename(s.log+"~", s.log))
		if last == 30 {
			s.start()
		}
		s.want(1, last)
	}
}

// TestReport14AnyOrder mixes writes that end anywhere, both rotations, polls and restarts.
func TestReport14AnyOrder(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			eachPattern(t, func(_ *testing.T, s *stepper) { shuffleRotations(s, rand.New(rand.NewPCG(seed, 14))) })
		})
	}
}

func shuffleRotations(s *stepper, random *rand.Rand) {
	const lines = 400
	text, stamp := span(1, lines), time.Now()
	// Real rotations are further apart than the file system's clock is coarse.
	touch := func(path string) {
		stamp = stamp.Add(time.Minute)
		must(s.t, os.Chtimes(path, stamp, stamp))
	}
	write := func(n int) {
		s.write(text[:n])
		touch(s.log)
		text = text[n:]
	}
	s.poll()
	for text != "" {
		// A line may be split by one truncation. A renamed file keeps its writer until the line ends.
		write(min(len(text), len(line(lines))+random.IntN(1500)))
		switch random.IntN(6) {
		case 0:
			write(strings.Index(text, "\n") + 1)
			s.rename()
			touch(s.log)
		case 1:
			s.shift()
			s.copy()
			touch(s.log + ".1")
			if random.IntN(2) == 0 {
				s.poll()
			}
			s.truncate()
			touch(s.log)
		}
		switch random.IntN(5) {
		case 0:
			s.start()
		case 1, 2:
			s.poll()
		}
	}
	s.want(1, lines)
}
