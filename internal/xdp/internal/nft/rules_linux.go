package nft

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

const (
	baseChain = "ingress"
	// taggedChain is apart, because the nft command aborts on a rule that both finds a tag and reads past it.
	taggedChain = "tagged"
	// The sets of ports.
	sparedPorts, protectedPorts = "spared_ports", "protected_ports"
	// The counters besides those in excessNames.
	bannedCounter, synCounter = "banned", "syn_drops"
	// burstLife frees the record of a burst that nobody has collected.
	burstLife = time.Minute
)

// The jobs of each view's chains.
const (
	findBan   = "find_ban"
	findAllow = "find_allow"
	banned    = "banned"
	syn       = "syn"
)

// excessNames name both a counter and, in each view, a chain.
var excessNames = [filter.NumScopes]string{"over_address", "over_network", "over_all"}

func counterFields(c *filter.Counters) map[string]*uint64 {
	fields := map[string]*uint64{bannedCounter: &c.Banned, synCounter: &c.SYNDrops}
	for scope, name := range excessNames {
		fields[name] = &c.Excess[scope]
	}
	return fields
}

// declare queues all that is the same under any rules. What exists stays as it is.
func (f *Filter) declare() error {
	tables, err := f.tables()
	f.conn.AddTable(f.table)
	f.conn.AddChain(&nftables.Chain{
		Table: f.table, Name: baseChain, Type: nftables.ChainTypeFilter, Device: f.device,
		Hooknum: nftables.ChainHookIngress, Priority: nftables.ChainPriorityRef(-500),
	})
	f.conn.AddChain(&nftables.Chain{Table: f.table, Name: pauseChain})
	f.conn.AddChain(&nftables.Chain{Table: f.table, Name: taggedChain})
	if !slices.ContainsFunc(tables, func(table *nftables.Table) bool { return table.Name == f.table.Name }) {
		for _, earlier := range tables {
			paused, readErr := f.isPaused(earlier)
			f.paused, err = f.paused || paused, errors.Join(err, readErr)
		}
		if f.paused {
			f.rewrite(pauseChain)(accept())
		}
	}
	for _, v := range views {
		for _, job := range append([]string{findBan, findAllow, banned, syn}, excessNames[:]...) {
			f.conn.AddChain(&nftables.Chain{Table: f.table, Name: v.chain(job)})
		}
	}
	for name := range counterFields(new(filter.Counters)) {
		f.conn.AddObj(&nftables.CounterObj{Table: f.table, Name: name})
	}
	for _, key := range slices.Concat(synSets("syn"), synSets("burst")) {
		err = errors.Join(err, f.conn.AddSet(f.set(key), nil))
	}
	return errors.Join(err, f.conn.AddSet(f.portSet(sparedPorts), nil), f.conn.AddSet(f.portSet(protectedPorts), nil))
}

func (f *Filter) portSet(name string) *nftables.Set {
	return &nftables.Set{Table: f.table, ID: 1, Name: name, KeyType: nftables.TypeInetService}
}

// rewrite empties a chain, and gives a function that adds a rule to it.
func (f *Filter) rewrite(name string) func(...part) {
	chain := &nftables.Chain{Table: f.table, Name: name}
	f.conn.FlushChain(chain)
	return func(parts ...part) {
		f.conn.AddRule(&nftables.Rule{Table: f.table, Chain: chain, Exprs: slices.Concat(parts...)})
	}
}

// writeLookups queues the rules that depend on which sets there are.
func (f *Filter) writeLookups() {
	longestFirst := slices.SortedFunc(maps.Keys(f.sets), func(a, b setKey) int { return cmp.Compare(b.bits, a.bits) })
	for _, v := range views {
		bans, allows := f.rewrite(v.chain(findBan)), f.rewrite(v.chain(findAllow))
		allows(jump(pauseChain))
		for _, key := range longestFirst {
			switch {
			case key.version != v.version:
			case key.list() == filter.Allowed:
				allows(v.sender(key.bits), in(key.name()), accept())
			default:
				bans(v.sender(key.bits), in(key.name()), goTo(v.chain(banned)))
			}
		}
	}
}

// writeRules queues the rest.
func (f *Filter) writeRules(rules filter.Rules) error {
	base, tagged := f.rewrite(baseChain), f.rewrite(taggedChain)
	for _, v := range views {
		add := base
		if v.tagBytes > 0 {
			add = tagged
		}
		if rules.DropBans {
			add(v.frame(), jump(v.chain(findBan)))
		}
		if rules.CountSYNs {
			add(v.frame(), v.opensConnection(), goTo(v.chain(syn)))
		}
		if f.writeBanned(v, rules); rules.CountSYNs {
			f.writeLimits(v, rules)
		}
	}
	base(etherType(unix.ETH_P_8021Q), goTo(taggedChain))
	base(etherType(unix.ETH_P_8021AD), goTo(taggedChain))
	return errors.Join(f.writePorts(sparedPorts, rules.Spared), f.writePorts(protectedPorts, rules.Ports))
}

func (f *Filter) writePorts(name string, ports []uint16) error {
	if f.conn.FlushSet(f.portSet(name)); len(ports) == 0 {
		return nil
	}
	var elements []nftables.SetElement
	for _, port := range ports {
		elements = append(elements, nftables.SetElement{Key: be16(port)})
	}
	return f.conn.SetAddElements(f.portSet(name), elements)
}

func (f *Filter) writeBanned(v view, rules filter.Rules) {
	add, refuse := f.rewrite(v.chain(banned)), slices.Concat(count(bannedCounter), drop())
	add(jump(v.chain(findAllow)))
	for _, protocol := range []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP} {
		port := slices.Concat(v.carries(protocol), v.port(), notIn(sparedPorts))
		if len(rules.Ports) > 0 {
			add(port, in(protectedPorts), refuse)
		} else {
			add(port, outside(rules.Local), refuse)
		}
	}
	if len(rules.Ports) == 0 {
		add(v.opensConnection(), v.port(), notIn(sparedPorts), refuse)
		add(v.asksForEcho(), refuse)
	}
}

// writeLimits checks the narrowest limit first, so that a flooder cannot use up its neighbours' share.
func (f *Filter) writeLimits(v view, rules filter.Rules) {
	add := f.rewrite(v.chain(syn))
	if add(v.port(), in(sparedPorts), accept()); len(rules.Ports) > 0 {
		add(v.port(), notIn(protectedPorts), accept())
	}
	lengths := pick(v, []int{32, 24}, []int{64, 48})
	for scope, limit := range rules.Limits {
		over := &expr.Limit{
			Type: expr.LimitTypePkts, Over: true, Burst: uint32(limit.Burst),
			Rate: uint64(math.Ceil(limit.PerSecond * time.Hour.Seconds())), Unit: expr.LimitTimeHour,
		}
		name := excessNames[scope]
		excess := f.rewrite(v.chain(name))
		excess(jump(v.chain(findAllow)))
		excess(count(name))
		if filter.Scope(scope) == filter.Overall {
			add(part{&expr.Objref{Type: unix.NFT_OBJECT_LIMIT, Name: f.overallLimit(over)}}, goTo(v.chain(name)))
		} else {
			bits, refilled := lengths[scope], time.Duration((float64(limit.Burst)/limit.PerSecond+1)*float64(time.Second))
			add(v.sender(bits), update(setKey{"syn", v.version, bits}, refilled, over), goTo(v.chain(name)))
			excess(v.sender(bits), update(setKey{"burst", v.version, bits}, burstLife, &expr.Counter{}))
		}
		if rules.DropSYNs {
			excess(count(synCounter), drop())
		}
	}
}

// overallLimit queues the limit that all views share. Its name holds its figures, since a limit cannot be changed.
func (f *Filter) overallLimit(limit *expr.Limit) string {
	name := fmt.Sprintf("overall_%d_%d", limit.Rate, limit.Burst)
	f.conn.AddObj(&nftables.NamedObj{Table: f.table, Name: name, Type: nftables.ObjTypeLimit, Obj: limit})
	return name
}

// update keeps an expression's state for each value of the register.
func update(key setKey, life time.Duration, state expr.Any) part {
	return part{&expr.Dynset{SrcRegKey: 1, SetName: key.name(), Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: life, Exprs: []expr.Any{state}}}
}
