package enforcer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/redisvalues"
	"github.com/levee/levee/enforcer/internal/reputation"
	"github.com/levee/levee/schemas"
)

// Devices gives each device that [Identity] vouches for a score from 0 to 100. It grows with passed challenges and good
// requests, and falls with decisions and refusals. Each zero value means the default.
type Devices struct {
	// Under Threshold, 60, a device has Share, 0.2, of each quota that counts by address, user or device.
	Threshold int
	Share     float64
	// A new device has 0, and reaches Threshold with a challenge, or with good requests in as many minutes as Probation, 5.
	Probation time.Duration
	// NewPerAddress is how many devices at one address may begin their probation in an hour, 60.
	NewPerAddress int
	// For Grace after scoring began, 24 hours, only devices that have offended are held to Share. A negative one is none.
	Grace time.Duration
	// Required holds requests without a device to Share too.
	Required bool
}

// DeviceStats describes the devices' reputation at one gate.
type DeviceStats struct {
	// Scored devices have more than 0, and Established ones the threshold or more.
	Scored, Established int
	// Reduced counts the requests that had a share of their quotas, and Passes the challenges that raised a score.
	Reduced, Passes uint64
	// GraceUntil is zero once it is over.
	GraceUntil time.Time
}

// devices is [Devices] made ready for requests.
type devices struct {
	Devices
	settings reputation.Settings
	*deviceState
}

// deviceState outlives a reload.
type deviceState struct {
	book            *reputation.Book
	reduced, passes atomic.Uint64
}

func (g *Gate) useDevices(p *policy, from *Policy, old *policy) error {
	if from.Devices == nil {
		return nil
	}
	d := &devices{Devices: *from.Devices}
	d.Share, d.NewPerAddress, d.Grace = cmp.Or(d.Share, 0.2), cmp.Or(d.NewPerAddress, 60), cmp.Or(d.Grace, 24*time.Hour)
	d.Threshold, d.Probation = cmp.Or(d.Threshold, 60), cmp.Or(d.Probation, 5*time.Minute)
	d.settings = reputation.Settings{Threshold: d.Threshold, Probation: d.Probation}
	switch {
	case from.Identity.Headers.Device == "" && from.Identity.JWT.Claims.Device == "":
		return errors.New("devices: the identity names no header or claim for the device")
	case d.Threshold < 0 || d.Threshold > reputation.MaxScore || !isShare(d.Share):
		return errors.New("devices: the threshold must be from 1 to 100, and the share from 0 to 1")
	case d.Probation < time.Minute || d.Probation > 24*time.Hour || d.NewPerAddress < 0:
		return errors.New("devices: the probation must be from a minute to a day, and the number for an address positive")
	case old != nil && old.devices != nil:
		d.deviceState = old.devices.deviceState
	default:
		d.deviceState = &deviceState{book: reputation.New(g.options.Now(), g.values != nil)}
	}
	p.devices = d
	return nil
}

func (d *devices) graceUntil() time.Time { return d.book.Since().Add(d.Grace) }

// deviceVisit is a request's device. The zero value is none, with the whole of each quota.
type deviceVisit struct {
	reputation.Visit
	reputation.Standing
	// cut says that personal quotas have a second count, with this share and the address in place of the device.
	cut   bool
	share float64
}

func deviceID(keys *keyspaces, device string) uint64 {
	return max(uint64(keys.device.Text(device).Key()), 1)
}

// meetDevice looks the request's device up. The pass may be empty.
func (g *Gate) meetDevice(q *request, pass string) (v deviceVisit) {
	d, e := q.policy.devices, &q.event
	switch {
	case d == nil:
		return v
	case e.Device == "":
		return deviceVisit{cut: d.Required, share: d.Share}
	}
	v.Visit = reputation.Visit{Device: deviceID(&g.keys, e.Device), Address: g.voice(e.Client), At: q.now}
	v.Standing = d.book.Look(v.Visit)
	// A pass counts for one device, whether that sent the answer or only shows the cookie.
	if pass != "" && !v.Rewarded && g.limiter.Spend(q.now, g.keys.devicePass.Text(pass).Key(), 1, 1, cmp.Or(q.policy.challenge.PassLifetime, challenge.DefaultPassLifetime)) {
		d.passes.Add(1)
		_, v.Score = d.book.Note(&d.settings, v.Visit, reputation.Passed)
	}
	if v.cut = v.Score < d.Threshold && (v.Offended || d.Grace < 0 || !q.now.Before(d.graceUntil())); v.Pending && !v.Offended {
		v.share = 1
	} else {
		v.share = d.Share
	}
	return v
}

// rateDevice counts what became of a request for or against its device. With ownCount, the count that refused it was not its address's.
func (g *Gate) rateDevice(q *request, v *verdict, device *deviceVisit, action schemas.Action, ownCount bool) {
	d := q.policy.devices
	if device.cut && device.share < 1 {
		d.reduced.Add(1)
	}
	if device.Device == 0 {
		return
	}
	deed, own := reputation.Behaved, ownCount
	switch {
	case action > schemas.Allow && v.outcome != schemas.GatePassed:
		kind := q.met.Kind()
		if own = kind == schemas.KindDevice || kind == schemas.KindUser; !own && kind != schemas.KindAddress {
			return
		}
		deed = [...]reputation.Deed{schemas.Limit: reputation.Limited, schemas.Challenge: reputation.Challenged, schemas.Ban: reputation.Banned}[action]
	case v.outcome == schemas.GateOverQuota:
		deed = reputation.Refused
	case v.refuses():
		return
	case device.Score == 0 && !g.admitsNewDevice(q, device):
		return
	}
	// A neighbour at the same address cannot cost an established device its standing.
	if deed != reputation.Behaved && !own && (device.Score >= d.Threshold || !device.cut || device.share == 1) {
		return
	}
	if before, after := d.book.Note(&d.settings, device.Visit, deed); before >= d.Threshold && after < d.Threshold {
		g.notice("device.demoted", about{site: q.site.name, device: q.event.Device},
			"The device's score fell from %d to %d, so it has %.0f%% of its quotas until it is back at %d.", before, after, 100*d.Share, d.Threshold)
	}
}

// admitsNewDevice keeps one address from raising ids in bulk.
func (g *Gate) admitsNewDevice(q *request, device *deviceVisit) bool {
	perHour := limit.Quota{Limit: float64(q.policy.devices.NewPerAddress), Period: time.Hour}
	return device.CanGain && g.limiter.Allow(q.now, limit.Check{Key: g.keys.newDevices.Number(device.Address).Key(), Quota: perHour}).Allowed
}

// offersPuzzle reports whether a refusal links to one: under a challenge, or if it would give the device its whole quotas.
func (g *Gate) offersPuzzle(q *request, v *verdict) bool {
	if v.outcome != schemas.GateCrowded {
		return v.outcome == schemas.GateThrottled
	}
	device := g.meetDevice(q, "")
	return device.cut && device.Device != 0 && !device.Rewarded
}

func (g *Gate) shareDevices(ctx context.Context, d *devices) error {
	if d == nil {
		return nil
	}
	// No device has the empty id. Under a new secret all devices are new, and so is this key, which renews the grace.
	return d.book.Sync(ctx, &d.settings, g.values, deviceID(&g.keys, ""), g.options.Now())
}

// DeviceScore gives a device's score if this gate has it in memory. It does not ask Redis.
func (g *Gate) DeviceScore(device string) (score int, known bool) {
	if d := g.policy.Load().devices; d != nil {
		return d.book.Score(deviceID(&g.keys, device), g.options.Now())
	}
	return 0, false
}

// ForgetDevice erases a device's reputation here and in Redis, for which it waits. Other gates follow when they next meet the device.
func (g *Gate) ForgetDevice(ctx context.Context, device string) error {
	if d := g.policy.Load().devices; d != nil {
		defer d.book.Forget(deviceID(&g.keys, device))
	}
	if g.values == nil || device == "" {
		return nil
	}
	var blanks []redisvalues.Write
	for _, secret := range slices.Concat([][]byte{g.options.Secret}, g.options.RetiredSecrets) {
		blanks = append(blanks, reputation.Blank(deviceID(new(newKeyspaces(secret)), device)))
	}
	return g.values.Put(ctx, blanks)
}

func (g *Gate) deviceStats() *DeviceStats {
	d, now := g.policy.Load().devices, g.options.Now()
	if d == nil {
		return nil
	}
	s := &DeviceStats{Reduced: d.reduced.Load(), Passes: d.passes.Load()}
	if s.Scored, s.Established = d.book.Count(&d.settings, now); d.Grace > 0 && now.Before(d.graceUntil()) {
		s.GraceUntil = d.graceUntil()
	}
	return s
}
