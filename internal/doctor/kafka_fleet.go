package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/fleet"
)

// shares is what a worker would find, once it has created the topics that are missing.
func (c *cluster) shares() (int, error) {
	var partitions []int
	for _, plan := range fleet.Topics(&c.settings.Fleet) {
		partitions = append(partitions, cmp.Or(c.Topics[plan.Name].Partitions, plan.Partitions))
	}
	return fleet.Shares(&c.settings.Fleet, partitions)
}

func (c *cluster) checkOwnTopics(ctx context.Context, r *report) {
	each(r, fleet.Topics(&c.settings.Fleet), func(r *report, _ int, plan fleet.TopicPlan) {
		c.checkOwnTopic(ctx, r.on("kafka.fleet_topic", plan.Name), &plan)
	})
	if _, err := c.shares(); err != nil {
		r.on("kafka.fleet_topic", "").fail("stop all workers, and add partitions with kafka-topics.sh --alter; or start afresh with another fleet.topic_prefix", "%v", err)
	}
}

func (c *cluster) checkOwnTopic(ctx context.Context, s subject, plan *fleet.TopicPlan) {
	state := c.Topics[plan.Name]
	prefix := "--resource-pattern-type prefixed --topic " + cmp.Or(c.settings.Fleet.TopicPrefix, c.settings.Fleet.Group+"-")
	switch {
	case errors.Is(state.Err, broker.ErrRefused), !state.Rights.MayRead(), !state.Rights.MayWrite():
		s.fail(c.aclCommand(prefix, "Read", "Write"), "the ACLs do not allow both Read and Write")
	case errors.Is(state.Err, broker.ErrNoTopic):
		create := "levee kafka topics --group " + c.settings.Fleet.Group
		if c.ConfigFile != "" {
			create += " --config " + shellWord(c.ConfigFile)
		}
		remedy := fmt.Sprintf("have an administrator run %s | BROKER=%s sh; or %s", create, shellWord(c.entrance), c.aclCommand(prefix, "Create"))
		if plan.Replicas > len(c.Brokers) {
			remedy = fmt.Sprintf("set fleet.replicas to %d or less", len(c.Brokers))
		}
		if err := c.survey.MayCreate(ctx, cmp.Or(c.Brokers[c.Controller], c.entrance), plan.Name, plan.Layout); err != nil {
			s.fail(remedy, "%v", err)
		} else {
			s.ok("it does not exist yet, and levee may create it")
		}
	case checkHealth(s, &state):
		c.checkTopicSettings(ctx, s, plan, &state)
	}
}

func (c *cluster) checkTopicSettings(ctx context.Context, s subject, plan *fleet.TopicPlan, state *broker.TopicState) {
	fact := fmt.Sprintf("it has %s and %s", count(state.Partitions, "partition"), count(state.Replicas, "replica"))
	if wanted := cmp.Or(plan.Replicas, min(len(c.Brokers), 2)); state.Replicas < wanted {
		s.warn(fmt.Sprintf("give it %d or more with kafka-reassign-partitions.sh", wanted), "%s, so the fleet stops with one broker", fact)
	}
	have, err := c.survey.TopicSettings(ctx, c.entrance, plan.Name)
	if err != nil {
		s.ok("%s; its settings are unknown without the right DescribeConfigs", fact)
		return
	}
	sound := true
	differs := func(result Result, name, effect string) {
		sound = false
		wanted := plan.Settings[name]
		if strings.Contains(wanted, ",") {
			wanted = "[" + wanted + "]"
		}
		s.say(result, fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s", shellWord(c.entrance), plan.Name, shellWord(name+"="+cmp.Or(wanted, "1"))),
			"its %s is %.40s, %s", name, have[name], effect)
	}
	switch compacts, should := strings.Contains(have["cleanup.policy"], "compact"), strings.Contains(plan.Settings["cleanup.policy"], "compact"); {
	case compacts && !should:
		differs(Failure, "cleanup.policy", "and a compacted topic refuses records without a key")
	case should && !compacts:
		differs(Warning, "cleanup.policy", "so every checkpoint stays for the whole retention")
	case !strings.Contains(have["cleanup.policy"], "delete"):
		differs(Warning, "cleanup.policy", "so addresses stay in it for ever")
	}
	switch kept, planned := number(have["retention.ms"]), number(plan.Settings["retention.ms"]); {
	case kept < 0 || kept > planned:
		differs(Warning, "retention.ms", "so records stay longer than the "+admin.Roughly(time.Duration(planned)*time.Millisecond)+" that levee forget reports")
	case kept < planned:
		differs(Warning, "retention.ms", "so records may go before a new worker has read them")
	}
	if number(have["max.message.bytes"]) < number(plan.Settings["max.message.bytes"]) {
		differs(Warning, "max.message.bytes", "which may refuse a model or a checkpoint")
	}
	if number(have["min.insync.replicas"]) > int64(state.Replicas) {
		differs(Warning, "min.insync.replicas", "which is more than it has; before Kafka 4 that refuses every write")
	}
	if sound {
		s.ok("%s, and the settings that levee would give it", fact)
	}
}

// number gives 0 for a setting that is missing.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

type groupState struct {
	broker.GroupState
	// coordinator is empty in a cluster that no group has used yet.
	coordinator string
	err         error
}

func (c *cluster) findGroup(ctx context.Context) *groupState {
	var mu sync.Mutex
	var asking sync.WaitGroup
	found := new(groupState)
	for _, address := range c.Brokers {
		asking.Go(func() {
			state, err := c.survey.Group(ctx, address, c.settings.Fleet.Group)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				*found = groupState{state, address, nil}
			} else if found.coordinator == "" && !errors.Is(err, broker.ErrElsewhere) {
				found.err = err
			}
		})
	}
	asking.Wait()
	return found
}

func (c *cluster) checkGroup(ctx context.Context, r *report, group *groupState) {
	name := c.settings.Fleet.Group
	s := r.on("kafka.group", name)
	_, secret, keyErr := daemon.ReadKeys(c.settings)
	shares, sharesErr := c.shares()
	compares := sharesErr == nil && (keyErr == nil || errors.Is(keyErr, fs.ErrNotExist))
	switch {
	case errors.Is(group.err, broker.ErrRefused), group.err == nil && !group.Rights.MayRead():
		s.fail(c.aclCommand("--group "+name, "Read"), "the ACLs do not allow Read")
	case group.err != nil:
		s.fail("check the brokers' logs, and run levee doctor again", "%v", group.err)
	case c.checkGroupSettings(ctx, s, group):
	case group.Members == 0:
		s.ok("it has no member now")
	case group.Protocol == "" || !compares:
		s.ok("it has %s, whose hash key cannot be compared just now", count(group.Members, "member"))
	case !strings.HasPrefix(group.Protocol, "levee-"):
		s.fail("choose another with --group", "its members (%d) are some other program's", group.Members)
	case group.Protocol != fleet.Protocol(c.settings, secret, shares):
		s.failWith(fleet.ErrMismatch, "")
	default:
		s.ok("it has %s, with the same hash key and sites", count(group.Members, "worker"))
	}
}

// checkGroupSettings reports whether it found that the brokers would let no worker join. Few users may ask that.
func (c *cluster) checkGroupSettings(ctx context.Context, s subject, group *groupState) bool {
	have, err := c.survey.BrokerSettings(ctx, c.Brokers[c.Controller], c.Controller)
	millis := func(name string) time.Duration { return time.Duration(number(have[name])) * time.Millisecond }
	least, most, failover := millis("group.min.session.timeout.ms"), millis("group.max.session.timeout.ms"), c.settings.Fleet.Failover
	switch replicas := number(have["offsets.topic.replication.factor"]); {
	case err != nil:
		return false
	case group.coordinator == "" && replicas > int64(len(c.Brokers)):
		s.fail(fmt.Sprintf("set offsets.topic.replication.factor=%d on the brokers", len(c.Brokers)),
			"no group can form, since the topic of offsets needs %d brokers, and there are %d", replicas, len(c.Brokers))
	case failover < least || most > 0 && failover > most:
		s.fail(fmt.Sprintf("set fleet.failover between %s and %s", least, most), "the brokers do not allow a session timeout of %s", failover)
	default:
		return false
	}
	return true
}
