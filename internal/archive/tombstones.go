package archive

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

// A tombstone is all in its file's name, so that one listing gives them all: the prefix, the hash, its two times, and the MAC of those.
const (
	stonePrefix = "forgotten1_"
	stoneLayout = "20060102T150405.000000000Z"
)

// grave is a tombstone's file.
type grave struct {
	tombstone.Stone
	file      string
	hash      schemas.Digest
	authentic bool
}

func (a *Archive) graves(sizes map[string]int64) (graves []grave, problems []Problem) {
	for _, file := range slices.Sorted(maps.Keys(sizes)) {
		if !strings.HasPrefix(file, "forgotten") || strings.Contains(file, ".draft") {
			continue
		}
		g, readable := a.parseGrave(file)
		if readable {
			graves = append(graves, g)
		}
		if !g.authentic {
			problems = append(problems, Problem{file, "this tombstone was changed, or is from another hash key"})
		}
	}
	return graves, problems
}

// checkGraves refuses a tombstone that is too new, since a restore would bring its rows back.
func checkGraves(sizes map[string]int64) error {
	for file := range sizes {
		var version int
		if _, err := fmt.Sscanf(file, "forgotten%d_", &version); err == nil && compat.Archive.Check(version) != nil {
			return fmt.Errorf("%.100q: %w", file, compat.Archive.Check(version))
		}
	}
	return nil
}

func (a *Archive) parseGrave(file string) (g grave, readable bool) {
	parts := strings.Split(file, "_")
	if len(parts) != 5 || !strings.HasPrefix(file, stonePrefix) || g.hash.UnmarshalText([]byte(parts[1])) != nil {
		return g, false
	}
	at, atErr := time.Parse(stoneLayout, parts[2])
	until, untilErr := time.Parse(stampLayout, parts[3])
	g.Stone, g.file = tombstone.Stone{At: at, Until: until}, file
	g.authentic = a.authentic([]byte(strings.Join(parts[:4], "_")), parts[4])
	return g, atErr == nil && untilErr == nil
}

// stonesOf gives the authentic ones, or for a restore all: leaving a row out is reported, and bringing one back would not be.
func stonesOf(graves []grave, all bool) tombstone.Stones {
	stones := tombstone.Stones{}
	for _, g := range graves {
		if g.authentic || all {
			stones.Add(g.hash, g.Stone)
		}
	}
	return stones
}

// Burial says what an archive holds once it has some tombstones.
type Burial struct {
	// Stones are all that it has.
	Stones tombstone.Stones
	// Objects counts those that may hold forgotten rows, and Until is when the last of them is deleted.
	Objects int
	Until   time.Time
}

// Bury stores the tombstones that the archive lacks.
func (a *Archive) Bury(ctx context.Context, stones tombstone.Stones) (Burial, error) {
	sizes, err := a.bucket.list(ctx)
	if err != nil {
		return Burial{}, a.describe(err)
	}
	graves, _ := a.graves(sizes)
	burial := Burial{Stones: stonesOf(graves, false)}
	for hash, stone := range stones.Beyond(burial.Stones) {
		name := fmt.Sprintf("%s%s_%s_%s", stonePrefix, hash, stone.At.UTC().Format(stoneLayout), stone.Until.UTC().Format(stampLayout))
		if err := a.bucket.put(ctx, name+"_"+mac(a.hashKeys[0], []byte(name)), bytes.NewReader([]byte("\n"))); err != nil {
			return Burial{}, a.describe(err)
		}
		burial.Stones.Add(hash, stone)
	}
	for file := range sizes {
		if written, _, ours := parseName(strings.TrimSuffix(file, objectSuffix)); ours {
			if burial.Objects++; written.Add(a.retention).After(burial.Until) {
				burial.Until = written.Add(a.retention)
			}
		}
	}
	return burial, nil
}
