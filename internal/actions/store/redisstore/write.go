package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// batchBytes ends a batch of unusually large entries early.
	batchBytes = 256 << 10
	// draftLife is how long Redis keeps the parts of a large change whose writer has gone before committing it.
	draftLife = 10 * time.Minute
	// otherFormat begins a script's error for data of the version that follows.
	otherFormat = "LEVEEFORMAT "
)

//go:embed scripts/*.lua
var scriptFiles embed.FS

// scripts change nothing when they run a second time, which a cluster's client may bring about.
type scripts struct{ write, commit, beat, prune, settle, erase *redis.Script }

func loadScripts() (s scripts, err error) {
	read := func(name string) string {
		text, readErr := scriptFiles.ReadFile("scripts/" + name + ".lua")
		err = errors.Join(err, readErr)
		return string(text)
	}
	load := func(name string) *redis.Script {
		return redis.NewScript("local FORMAT = '" + format + "'\n" + read("common") + read(name))
	}
	s = scripts{write: load("write"), commit: load("commit"), beat: load("beat"), prune: load("prune"), settle: load("settle"), erase: load("erase")}
	return s, err
}

// run calls a script with the four keys that all have, and then any others. It is never
// part of a pipeline, where it could not send its source to a server that has forgotten it.
func (c *client) run(ctx context.Context, script *redis.Script, others []string, args ...any) *redis.Cmd {
	keys := append([]string{c.key("entries"), c.key("changes"), c.key("addresses"), c.key("due")}, others...)
	cmd := script.Run(ctx, c.redis, keys, args...)
	if redis.HasErrorPrefix(cmd.Err(), otherFormat) {
		_, digits, _ := strings.Cut(cmd.Err().Error(), otherFormat)
		cmd.SetErr(cmp.Or(checkFormat(digits), errDamaged))
	}
	return cmd
}

// batches packs entries into parts for one script each. Lifts come first, so that nobody waits for a pardon,
// and then visitors, so that no decision on strangers takes them for some.
func (e entries) batches() (packed [][]byte) {
	count := 0
	for _, kinds := range [...]string{kindLift, kindVisitors, kindDecision + kindStanding} {
		for key, v := range e {
			if !strings.Contains(kinds, v.kind()) {
				continue
			}
			if len(packed) == 0 || count == pageSize || len(packed[len(packed)-1]) >= batchBytes {
				packed, count = append(packed, nil), 0
			}
			packed[len(packed)-1] = appendSized(appendSized(packed[len(packed)-1], key), string(v))
			count++
		}
	}
	return packed
}

// receipt is the answer to a write.
type receipt struct {
	markBefore string
	after      position
	// part is the number of the draft's part that was applied, or 0.
	part int
}

func (s *Store) write(ctx context.Context, draft []string, batch any) (receipt, error) {
	reply, err := s.client.run(ctx, s.scripts.write, draft, rand.Text(), s.client.options.StreamBytes, batch).StringSlice()
	if err != nil {
		return receipt{}, err
	}
	offset, err := strconv.ParseUint(reply[1], 10, 64)
	part, partErr := strconv.Atoi(reply[3])
	return receipt{reply[0], position{offset, reply[2]}, part}, errors.Join(err, partErr)
}

// send applies batches whole or not at all. Several are first stored as a draft, which one step commits.
// From then on any writer can finish it, a part at a time.
func (s *Store) send(ctx context.Context, batches [][]byte) error {
	if len(batches) <= 1 {
		return s.sendEach(ctx, batches)
	}
	name := rand.Text()
	key := s.draftKey(name)
	for i, batch := range batches {
		tx := s.client.redis.TxPipeline()
		// Parts are taken from the highest number down.
		tx.HSet(ctx, key[0], len(batches)-i, batch)
		tx.Expire(ctx, key[0], draftLife)
		if _, err := tx.Exec(ctx); err != nil {
			return err
		}
	}
	for {
		open, err := s.client.run(ctx, s.scripts.commit, key, name, len(batches)).Text()
		if err != nil {
			return err
		}
		if open == name {
			return s.finishOwn(ctx, name, batches)
		}
		if err := s.finish(ctx, open); err != nil {
			return err
		}
	}
}

// finishOwn applies this writer's draft. If the draft ends early, another writer has helped
// or Redis has lost it. Sending the batches again is right in both cases.
func (s *Store) finishOwn(ctx context.Context, name string, batches [][]byte) error {
	for part := len(batches); part > 0; part-- {
		written, err := s.write(ctx, s.draftKey(name), name)
		if err != nil {
			return err
		}
		if s.note(written); written.part != part {
			if err := s.finish(ctx, name); err != nil {
				return err
			}
			return s.sendEach(ctx, batches)
		}
	}
	return nil
}

func (s *Store) sendEach(ctx context.Context, batches [][]byte) error {
	for _, batch := range batches {
		written, err := s.write(ctx, nil, batch)
		if err != nil {
			return err
		}
		s.note(written)
	}
	return nil
}

func (s *Store) draftKey(name string) []string { return []string{s.client.key("draft:" + name)} }

// finish applies what remains of a committed draft.
func (s *Store) finish(ctx context.Context, name string) error {
	for {
		if written, err := s.write(ctx, s.draftKey(name), name); err != nil || written.part <= 1 {
			return err
		}
	}
}
