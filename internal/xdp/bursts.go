package xdp

import (
	"cmp"
	"slices"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// maxBursts bounds the senders reported in a tick, since whoever spoofs them chooses their number.
const maxBursts = 64

func (e *Enforcer) reportBursts() error {
	p := e.policy.Load()
	if p.settings.XDP.SYN.Mode == config.Off || e.options.OnBursts == nil || e.applied == nil {
		return nil
	}
	bursts, err := e.kernel.TakeBursts()
	slices.SortFunc(bursts, func(a, b filter.Burst) int {
		return cmp.Or(cmp.Compare(b.Excess, a.Excess), a.Prefix.Compare(b.Prefix))
	})
	var reports []schemas.Event
	for _, burst := range bursts[:min(len(bursts), maxBursts)] {
		addr := burst.Prefix.Addr()
		report := schemas.Event{
			Time: e.options.Now().UTC(), Client: addr, Note: true, Refused: e.applied.DropSYNs,
			ExcessSYNs: int64(burst.Excess), WholeNetwork: burst.Prefix.Bits() < filter.ClientBits(addr),
		}
		for _, report.Site = range p.sites {
			reports = append(reports, report)
		}
	}
	if len(reports) > 0 {
		e.options.OnBursts(reports)
	}
	return err
}
