package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/xdp"
	"github.com/levee/levee/schemas"
)

// kernelWait is how long an operator waits for the kernel to be written.
const kernelWait = 2 * time.Second

// layersOf says where each decision is carried out. It says nothing where no kernel is involved, since a gate then does it all.
func (d *Daemon) layersOf(ctx context.Context, decisions ...schemas.Decision) (layers []admin.Enforcement) {
	if len(decisions) == 0 && d.kernel == nil {
		return nil
	}
	var status admin.Status
	d.describeEnforcers(ctx, &status)
	kernels := 0
	for _, enforcer := range status.Enforcers {
		if strings.Contains(enforcer.About, kernelMark) && strings.HasSuffix(enforcer.About, schemas.Ban.String()) && enforcer.State != admin.Silent {
			kernels++
		}
	}
	if kernels == 0 && d.kernel == nil && d.unattached == nil {
		return nil
	}
	d.syncKernel(ctx)
	for i := range decisions {
		if decision := &decisions[i]; decision.Action != schemas.Allow && !decision.Observed {
			layer, text := d.layerOf(decision, kernels)
			layers = append(layers, admin.Enforcement{ID: decision.ID, Layer: layer, Text: text})
		}
	}
	return layers
}

// layerOf goes by this host's kernel, or else by what the settings say of those that follow Redis.
func (d *Daemon) layerOf(decision *schemas.Decision, kernels int) (layer xdp.Layer, text string) {
	var why string
	switch {
	case d.kernel != nil:
		if layer, why = d.kernel.Layer(decision); why == "" {
			return layer, fmt.Sprintf("It is enforced in the kernel, by %s.", d.kernel.place())
		}
	case kernels > 0:
		if layer, why = xdp.LayerGate, xdp.Unfit(decision, d.settings.Load()); why == "" {
			return xdp.LayerKernel, fmt.Sprintf("It goes into the kernel of %d of the enforcers, where levee status shows any ban without room.", kernels)
		}
	default:
		layer, why = xdp.LayerGate, "the packet filter is not attached"
	}
	switch {
	case layer == xdp.LayerNone:
		return layer, fmt.Sprintf("Nothing enforces it here: %s.", why)
	case d.gate != nil:
		return layer, fmt.Sprintf("It is enforced at the gate, and not in the kernel: %s.", why)
	case d.settings.Load().Redis.URL != "":
		return layer, fmt.Sprintf("It is left to the gates that follow Redis, and is not in the kernel: %s.", why)
	}
	return xdp.LayerNone, fmt.Sprintf("Nothing enforces it, since there is no gate (--listen) and it is not in the kernel: %s.", why)
}

func (d *Daemon) syncKernel(ctx context.Context) {
	if d.kernel != nil {
		ctx, cancel := context.WithTimeout(ctx, kernelWait)
		defer cancel()
		_ = d.kernel.Sync(ctx) // Layer then says that a ban has not yet arrived.
	}
}

// addLayers says where an order's ban and the remaining decisions are enforced, and what the kernel makes of an unban.
func (d *Daemon) addLayers(ctx context.Context, verb admin.Verb, receipt *admin.Receipt) {
	decisions := slices.Clone(receipt.Remaining)
	if receipt.Decision != nil {
		decisions = append(decisions, *receipt.Decision)
	}
	receipt.Layers = d.layersOf(ctx, decisions...)
	if d.kernel == nil || verdictOf(verb) == schemas.Ban || !receipt.Subject.Prefix.IsValid() ||
		!slices.ContainsFunc(receipt.Lifted.First, func(lifted schemas.Decision) bool { return lifted.Action == schemas.Ban }) {
		return
	}
	if d.kernel.Drops(receipt.Subject.Prefix) {
		receipt.Notes = append(receipt.Notes, fmt.Sprintf("The kernel still drops its packets, by %s.", d.kernel.place()))
	} else {
		receipt.Notes = append(receipt.Notes, fmt.Sprintf("The kernel lets its packets through (%s).", d.kernel.place()))
	}
}
