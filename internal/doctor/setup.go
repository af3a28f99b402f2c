package doctor

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/redisurl"
	"github.com/levee/levee/schemas"
)

// secrets are those that are sent to a server, which may repeat them in an error.
func (e *exam) secrets() []string {
	redis, _ := daemon.RedisOptions(e.settings) // Its error is about certificates.
	target, _ := redisurl.Parse(redis.URL)
	secrets := []string{redis.Password, redis.SentinelPassword, target.Password, daemon.ClickHouseOptions(e.settings).Secret()}
	if kafka := e.kafkaOptions(); kafka != nil && kafka.SASL != nil {
		secrets = append(secrets, kafka.SASL.Password)
	}
	return slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
}

func (e *exam) checkConfig(_ context.Context, r *report) {
	_, ranges := pipeline.CrawlerRanges(e.settings)
	problems := slices.DeleteFunc([]error{
		gateconfig.CheckFallbacks(e.settings, e.ConfigFile), gateconfig.CheckFeeds(e.settings, e.ConfigFile), archive.CheckHolders(&e.settings.Archive), ranges,
	}, func(err error) bool { return err == nil })
	for _, err := range problems {
		r.on("config", e.ConfigFile).failWith(err, "put a sound file there that this user can read, or remove the key that names it")
	}
	if len(problems) == 0 {
		r.on("config", e.ConfigFile).ok("the settings are valid, and make %s", e.kind())
	}
	if e.Fleet != nil && (e.settings.Redis.URL == "" || e.settings.ClickHouse.URL == "") && slices.Contains(e.settings.Fleet.Roles, config.RoleJudge) {
		r.on("config", e.ConfigFile).warn("give every worker --redis URL and --clickhouse DSN",
			"without both Redis and ClickHouse, decisions or the audit stay in the data folder of whichever worker is the judge")
	}
}

func (e *exam) kind() string {
	switch {
	case e.Fleet != nil:
		return "a worker of the group " + e.settings.Fleet.Group
	case e.Edge != nil && e.settings.Gate.Listen == "":
		return "an edge agent"
	case e.Edge != nil:
		return "an edge gate"
	}
	return "a single levee"
}

// runningLevee is the one that holds the data folder.
type runningLevee struct {
	url    string
	status admin.Status
}

// findRunning gives nil and no error if there is none.
func findRunning(ctx context.Context, dataDir string) (*runningLevee, error) {
	url, err := admin.Locate(ctx, dataDir)
	if errors.Is(err, admin.ErrNotRunning) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	levee := &runningLevee{url: url}
	token, err := admin.ReadToken(filepath.Join(dataDir, admin.TokenFile))
	if err != nil {
		return levee, err
	}
	client, err := admin.NewClient(url, token)
	if err == nil {
		err = client.TrustLocal(filepath.Join(dataDir, admin.CertificateFile))
	}
	if err == nil {
		levee.status, err = client.Status(ctx)
	}
	return levee, err
}

func (e *exam) checkRunning(_ context.Context, r *report) {
	levee, err := e.running()
	s, status := r.on("running", e.settings.DataDir), "levee status --data "+shellWord(e.settings.DataDir)
	switch {
	case levee == nil && err != nil:
		s.skip("the data folder does not say whether a levee runs on it: %v", err)
		return
	case levee == nil:
		s.skip("no levee runs on this data folder")
		return
	case err != nil:
		s.fail("read its log, and restart it if it hangs", "a levee holds this data folder, and does not answer at %s: %v", levee.url, err)
		return
	case !levee.status.Ready:
		s.fail("mend the other failures here, and see "+status, "the levee at %s is not ready: %s", levee.url, strings.Join(levee.status.NotReady, "; "))
	default:
		s.ok("the levee at %s has run for %s, and is ready and %s", levee.url, admin.Roughly(levee.status.Time.Sub(levee.status.Started)), levee.status.Mode)
	}
	for _, warning := range levee.status.Warnings {
		s.warn(status+" has the figures behind this", "it says: %s", warning)
	}
}

func (e *exam) checkHashKey(_ context.Context, r *report) {
	s, configured := r.on("hash_key", ""), e.settings.Audit.HashKey.Reveal() != ""
	const share = "set audit.hash_key: {file: PATH} on every levee, to a copy of one data folder's hash.key or to the output of openssl rand -hex 32"
	keys, _, err := daemon.ReadKeys(e.settings)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && e.Edge != nil && e.settings.Gate.Listen == "":
		s.skip("a packet filter needs none")
	case missing && e.Edge != nil:
		s.fail(share, "an edge gate needs the deployment's hash key, and there is none in the config or the data folder")
	case err != nil && !missing:
		s.failWith(err, "let this user read a key of at least 16 bytes there")
	case e.Fleet != nil && !configured:
		s.warn(share, "this worker's key is its data folder's own, so the group will refuse any worker that lacks a copy")
	case missing:
		s.ok("levee will make one in the data folder")
	case configured:
		s.ok("the key with id %s is from the config", keys.ID())
	default:
		s.ok("the key with id %s is from the data folder", keys.ID())
	}
}

func (e *exam) checkEnforcement(_ context.Context, r *report) {
	s, settings := r.on("enforcement", ""), e.settings
	hardest := settings.Ceiling(config.DefaultSite)
	for _, site := range settings.Sites {
		hardest = max(hardest, settings.Ceiling(site.Name))
	}
	fact, remedy, _ := strings.Cut(admin.NoEnforcer, "; ")
	switch kernel := settings.XDP.Interface != ""; {
	case hardest == schemas.Allow:
		s.ok("levee only observes, until --enforce")
	case settings.Gate.Listen != "":
		s.ok("steps up to %s take effect at the gate on %s", hardest, settings.Gate.Listen)
	case kernel && hardest == schemas.Ban:
		s.ok("bans take effect in the kernel, on %s; milder steps need a gate", settings.XDP.Interface)
	case kernel && (settings.Redis.URL == "" || e.Edge != nil):
		s.fail("use --enforce=ban, or "+remedy, "enforcement stops at %s, and the kernel carries out only bans", hardest)
	case settings.Redis.URL == "":
		s.fail(remedy, "enforcement is on, but %s", fact)
	default:
		if contents, err := e.stored(); err != nil {
			s.skip("Redis does not say which enforcers follow it")
		} else if contents.Enforcers == 0 {
			s.warn("start an edge with levee run --role gate --redis URL --listen ADDR, unless your own tools read the suspect keys",
				"enforcement is on, but this levee has no gate, and no enforcer reports to Redis")
		} else {
			s.ok("steps up to %s take effect through Redis, at %s", hardest, count(contents.Enforcers, "enforcer"))
		}
	}
}

// shellWord quotes a word of a command that is meant to be pasted.
func shellWord(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@=+,"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
