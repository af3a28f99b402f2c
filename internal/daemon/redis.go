package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/redisconn"
)

const redisPasswordVariable = "LEVEE_REDIS_PASSWORD"

// ownRedis is the daemon's share of Redis. Its Load answers from memory, so the core starts with just what would
// be restored, look-ups work during an outage, and mending the store lifts no decision of another writer.
type ownRedis struct{ *redisstore.Store }

func (r ownRedis) Load(_ context.Context, now time.Time) (store.State, error) {
	return r.Remembered(now)
}

// RedisOptions are the back end's options under the given settings.
func RedisOptions(settings *config.Config) (options redisstore.Options, err error) {
	section := &settings.Redis
	options = redisstore.Options{
		URL: section.URL, Prefix: section.Prefix, Timeout: section.Timeout,
		Password: cmp.Or(section.Password.Reveal(), os.Getenv(redisPasswordVariable)), SentinelPassword: section.SentinelPassword.Reveal(),
	}
	if section.TLS != (config.RedisTLS{}) {
		options.TLS, err = redisTLS(section.TLS)
	}
	return options, err
}

// redisOptions serve every connection to Redis that the daemon makes.
func (d *Daemon) redisOptions(settings *config.Config) (redisstore.Options, error) {
	return quietRedisOptions(settings, d.now)
}

func quietRedisOptions(settings *config.Config, now func() time.Time) (redisstore.Options, error) {
	redisconn.Silence()
	options, err := RedisOptions(settings)
	options.Now = now
	return options, err
}

func redisTLS(files config.RedisTLS) (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: files.ServerName}
	if files.CA != "" {
		text, err := os.ReadFile(files.CA)
		if err != nil {
			return nil, fmt.Errorf("redis.tls.ca: %w", err)
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("redis.tls.ca: %s holds no certificate in PEM", files.CA)
		}
	}
	if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("redis.tls.cert and key: %w", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}

// openRedis makes Redis the store, if it is configured. Without its pardons and
// strikes levee would judge the lines that it reads again wrongly, so Redis has to answer.
func (d *Daemon) openRedis(ctx context.Context, settings *config.Config) error {
	if settings.Redis.URL == "" {
		return nil
	}
	options, err := d.redisOptions(settings)
	if err != nil {
		return err
	}
	if d.folder.redis, err = redisstore.Open(ctx, options); err != nil {
		return fmt.Errorf("decision store: %w", err)
	}
	d.folder.store = ownRedis{d.folder.redis}
	if _, err := os.Stat(d.folder.file(decisionsFile)); err == nil {
		d.log.Warn("decisions are in Redis now, so those in this file do not count and are not erased", "file", d.folder.file(decisionsFile))
	}
	return nil
}

// deferred reports whether the store has taken over the retries of a write. The journal then goes on, so that the
// audit does not wait for Redis, but counts as failing: no order is confirmed, and no checkpoint passes the write.
func deferred(err error) bool { return errors.Is(err, redisstore.ErrDeferred) }

// watchRedis logs when Redis goes and comes, and ends the journal's failure once the deferred writes have arrived.
func (d *Daemon) watchRedis() {
	if d.folder.redis == nil {
		return
	}
	var trouble error
	d.journal.update(func(s *journalState) {
		if trouble = d.folder.redis.Health(); trouble == nil && deferred(s.failure) {
			s.failure = nil
		}
	})
	if away := trouble != nil; away && !d.loop.redisAway {
		d.log.Error("Redis is not up to date; detection goes on, and decisions wait in memory", "error", trouble)
	} else if !away && d.loop.redisAway {
		d.log.Info("Redis is up to date again")
	}
	d.loop.redisAway = trouble != nil
}

// redisStatus is nil without Redis. Call it only once there is a snapshot.
func (d *Daemon) redisStatus() *admin.Redis {
	if d.folder.redis == nil {
		return nil
	}
	if err := d.folder.redis.Health(); err != nil {
		return &admin.Redis{Failure: err.Error()}
	}
	return &admin.Redis{}
}

func (l *warningList) addRedis(status *admin.Redis) {
	if status != nil && status.Failure != "" {
		l.add("", "Redis is not up to date, so enforcers may lack the latest decisions; detection goes on: %s", status.Failure)
	}
}

// everything gives all that the store holds, ended decisions too. In a fleet, other workers may have written it.
func (f *folder) everything(ctx context.Context) (store.State, error) {
	if f.shared && f.redis != nil {
		return f.redis.Load(ctx, time.Time{})
	}
	return f.store.Load(ctx, time.Time{})
}
