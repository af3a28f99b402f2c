package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/broker"
)

// cluster is the Kafka that one of the bootstrap brokers describes.
type cluster struct {
	*exam
	broker.Cluster
	options *broker.Options
	survey  *broker.Survey
	// entrance is that broker.
	entrance string
}

// kafkaOptions is nil if levee would not use Kafka.
func (e *exam) kafkaOptions() *broker.Options {
	switch {
	case e.Fleet != nil:
		return &e.Fleet.Kafka
	case e.Edge != nil:
		return e.Edge.Kafka
	}
	return nil
}

func (e *exam) checkKafka(ctx context.Context, r *report) {
	c := &cluster{exam: e, options: e.kafkaOptions()}
	if c.options == nil {
		r.on("kafka", "").skip("levee does not use Kafka")
		return
	}
	var seen peerCertificate
	var err error
	if c.survey, err = broker.NewSurvey(*c.options, seen.note); err != nil {
		r.on("kafka.broker", "").fail("correct the files under kafka.tls", "%v", err)
		return
	}
	defer c.survey.Close()
	// The first broker to answer serves for the rest, so that one that hangs holds up nothing else.
	bootstrap, rest := r.part(), r.part()
	type answer struct {
		view   broker.Cluster
		took   time.Duration
		err    error
		remedy string
	}
	answers := make([]answer, len(c.options.Brokers))
	var first sync.Once
	var asking sync.WaitGroup
	for i, address := range c.options.Brokers {
		asking.Go(func() {
			a, began := &answers[i], time.Now()
			if a.view, a.err = c.survey.Cluster(ctx, address, c.topicNames()); a.err != nil {
				a.remedy = c.remedy(ctx, address, a.err)
				return
			}
			a.took = time.Since(began)
			first.Do(func() {
				c.Cluster, c.entrance = a.view, address
				asking.Go(func() { c.checkInside(ctx, rest) })
			})
		})
	}
	asking.Wait()
	for i, a := range answers {
		switch s := bootstrap.on("kafka.broker", c.options.Brokers[i]); {
		case a.err != nil && c.entrance != "":
			s.warn(a.remedy, "%v; levee can start from %s", a.err, c.entrance)
		case a.err != nil:
			s.fail(a.remedy, "%v", a.err)
		case a.view.ID != c.ID:
			s.fail("name the brokers of one cluster only", "it belongs to the cluster %.40s, and %s to %.40s", a.view.ID, c.entrance, c.ID)
		default:
			s.ok("it answers in %s, for a cluster of %s", took(a.took), count(len(a.view.Brokers), "broker"))
		}
	}
	seen.check(bootstrap.on("certificate", strings.Join(c.options.Brokers, ",")))
}

func (c *cluster) remedy(ctx context.Context, address string, err error) string {
	const key = "--kafka (kafka.brokers)"
	switch text := err.Error(); {
	case strings.Contains(text, "SASL user and password"):
		return "correct kafka.sasl.username and kafka.sasl.password"
	case strings.Contains(text, "does not use SASL"):
		return "leave out kafka.sasl, or name the port of a SASL listener"
	case strings.Contains(text, "a controller's port"):
		return "name a broker's listener for clients in " + key
	case strings.Contains(text, "Unsupported SASL Mechanism"):
		return "set kafka.sasl.mechanism to one of the broker's sasl.enabled.mechanisms"
	}
	node := server{
		address: address, tls: c.options.TLS != nil, key: key, tlsOn: "this port speaks TLS, so set kafka.tls.ca or kafka.tls.enabled",
		tlsOff: "leave out kafka.tls and the s of kafkas://, or name the port of a TLS listener", trust: "name its authority's PEM file in kafka.tls.ca",
		rename: ", or in kafka.tls.server_name", identify: "set kafka.tls.cert and kafka.tls.key to a pair that it trusts",
	}
	otherwise := "check that " + key + " names a broker's listener for clients, and not a controller's or another program's port"
	if c.options.SASL == nil {
		otherwise = "set kafka.sasl if this listener asks for a login; otherwise " + otherwise
	}
	return cmp.Or(node.remedy(ctx, err), otherwise)
}

func (c *cluster) checkInside(ctx context.Context, r *report) {
	// Records and groups are at the advertised addresses, so with one of those wrong they could only fail again, and slowly.
	ids := slices.Sorted(maps.Keys(c.Brokers))
	reached := make([]bool, len(ids))
	each(r, ids, func(r *report, i, id int) { reached[i] = c.checkAdvertised(ctx, r, id) })
	if slices.Contains(reached, false) {
		r.on("kafka.topic", "").skip("topics and the group are checked once every broker can be reached")
		return
	}
	if c.Fleet == nil {
		c.checkLogTopic(r.on("kafka.topic", c.options.Topic), c.options.Topic, false, true)
		return
	}
	group := sync.OnceValue(func() *groupState { return c.findGroup(ctx) })
	each(r, []func(*report){
		func(r *report) { c.checkLogTopics(ctx, r, group) },
		func(r *report) { c.checkOwnTopics(ctx, r) },
		func(r *report) { c.checkGroup(ctx, r, group()) },
	}, func(r *report, _ int, check func(*report)) { check(r) })
}

func (c *cluster) checkAdvertised(ctx context.Context, r *report, id int) bool {
	address := c.Brokers[id]
	s := r.on("kafka.advertised", address)
	view, err := c.survey.Cluster(ctx, address, nil)
	if err == nil && view.ID != c.ID {
		err = errors.New("another cluster answers there")
	}
	if err == nil {
		s.ok("broker %d can be reached at the address that it advertises", id)
		return true
	}
	remedy := "set advertised.listeners on that broker to an address that this host reaches"
	if len(c.Brokers) == 1 && c.entrance != address {
		remedy += ", such as " + c.entrance
	}
	if _, unknown := errors.AsType[*net.DNSError](err); unknown {
		remedy += "; or make that name resolve here"
	} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		remedy = "give that broker a certificate for the name that it advertises, from the authority in kafka.tls.ca; or set kafka.tls.server_name"
	}
	s.fail(remedy, "%s sends clients on to broker %d at this address, which fails: %v", c.entrance, id, err)
	return false
}
