package daemon

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/schemas"
)

func addAdaptiveStatus(status *admin.Gate, s *enforcer.Stats) {
	for _, q := range s.Adaptive {
		status.Adaptive = append(status.Adaptive, admin.AdaptiveQuota{
			Quota: q.Quota, Site: q.Site, Ratio: q.Ratio, BaselineSeconds: q.Baseline.Seconds(), P95Seconds: q.P95.Seconds(), ErrorRate: q.ErrorRate,
		})
	}
	for _, k := range s.HotKeys {
		status.HotKeys = append(status.HotKeys, admin.HotKey(k))
	}
	status.Devices = (*admin.Devices)(s.Devices)
}

// lowRatio is where the first cut for errors leaves a quota by default.
const lowRatio = 0.7

func addAdaptiveWarnings(l *warningList, g *admin.Gate) {
	for _, q := range g.Adaptive {
		if q.Ratio <= lowRatio {
			l.add("adaptive low "+q.Quota+" "+q.Site, "the adaptive quota %s on %s is down to %.0f%% of its limit, after the origin was slow or failed; if the origin is well, check the quota's baseline",
				q.Quota, q.Site, 100*q.Ratio)
		}
	}
	if g.Upstream == "" && len(g.Adaptive) > 0 {
		l.add("adaptive", "the auth hooks do not see the origin's answers, so the adaptive quota %s follows only proxies that share this Redis, and else keeps its written limit", g.Adaptive[0].Quota)
	}
}

func (d *Daemon) gateRedis(settings *config.Config) (enforcer.Redis, error) {
	if settings.Redis.URL == "" {
		return enforcer.Redis{}, nil
	}
	redis, err := d.redisOptions(settings)
	return enforcer.Redis{URL: redis.URL, Password: redis.Password, SentinelPassword: redis.SentinelPassword, TLS: redis.TLS, Prefix: redis.Prefix}, err
}

// noteScore adds a device's reputation at this levee's own gate.
func (d *Daemon) noteScore(x *admin.Explanation) {
	devices := &d.settings.Load().Gate.Devices
	if d.gate == nil || !devices.Reputation || x.Subject.Kind != schemas.KindDevice {
		return
	}
	note := "this levee's gate has no score for it in memory"
	if score, known := d.gate.DeviceScore(x.Subject.ID); known {
		note = fmt.Sprintf("its score at this levee's gate is %d of 100, and the threshold is %d", score, devices.Threshold)
	}
	x.Notes = append(x.Notes, note)
}

// forgetDevice erases a reputation, which edges may keep in Redis even if this levee has no gate.
func (d *Daemon) forgetDevice(ctx context.Context, id string) (err error) {
	if d.gate != nil {
		return d.gate.ForgetDevice(ctx, id)
	}
	settings, derived := d.settings.Load(), d.folder.derivedGateSecrets()
	options := enforcer.Options{MaxKeys: 1, MaxDecisions: 1, Logger: slog.New(slog.DiscardHandler)}
	if options.Redis, err = d.gateRedis(settings); err != nil || options.Redis.URL == "" {
		return err
	}
	options.Secret, options.RetiredSecrets = gateconfig.Secrets(settings, derived[0], derived[1:]...)
	gate, err := enforcer.New(options)
	if err != nil {
		return fmt.Errorf("gate: %w", err)
	}
	defer gate.Close()
	return gate.ForgetDevice(ctx, id)
}
