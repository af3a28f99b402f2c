package kafka

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"hash"
	"net"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/testenv"
)

const password = "correct-horse"

// broker also listens with TLS that needs a client's certificate, and with SASL over TLS. Those listeners' users
// can do only what an ACL allows. It would create any topic that a client asked it to.
type testBroker struct {
	*testenv.KafkaServer
	tlsAddr, saslAddr string
	// serverPEM and clientPEM hold a key and its self-signed certificate.
	serverPEM, clientPEM string
}

func startBroker(t *testing.T) *testBroker {
	ports := testenv.ReservePorts(t, 2)
	b := &testBroker{
		tlsAddr: "127.0.0.1:" + ports[0], saslAddr: "127.0.0.1:" + ports[1],
		serverPEM: selfSigned(t, "server"), clientPEM: selfSigned(t, "client"),
	}
	b.KafkaServer = testenv.PrivateKafka(t, func(port, controllerPort string) string {
		listeners := fmt.Sprintf("PLAINTEXT://127.0.0.1:%s,TLS://%s,SASL://%s", port, b.tlsAddr, b.saslAddr)
		const module = ".sasl.jaas.config=org.apache.kafka.common.security."
		return strings.Join([]string{
			"listeners=" + listeners + ",CONTROLLER://127.0.0.1:" + controllerPort,
			"advertised.listeners=" + listeners,
			"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,TLS:SSL,SASL:SASL_SSL",
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + b.serverPEM,
			"ssl.truststore.type=PEM", "ssl.truststore.location=" + b.clientPEM,
			"listener.name.tls.ssl.client.auth=required",
			"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.sasl.plain" + module + `plain.PlainLoginModule required user_writer="` + password + `" user_reader="` + password + `";`,
			"listener.name.sasl.scram-sha-256" + module + "scram.ScramLoginModule required;",
			"listener.name.sasl.scram-sha-512" + module + "scram.ScramLoginModule required;",
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users=User:ANONYMOUS",
			"auto.create.topics.enable=true",
			"log.retention.ms=-1", "log.retention.check.interval.ms=200", "log.initial.task.delay.ms=0",
		}, "\n")
	})
	return b
}

func selfSigned(t *testing.T, name string) (path string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"kafka.test"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return tempFile(t, name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
}

func (b *testBroker) addScramUser(t *testing.T, name string, mechanism kafkago.ScramMechanism, digest func() hash.Hash) {
	const salt, iterations = "salt of the test", 4096
	salted, err := pbkdf2.Key(digest, password, []byte(salt), iterations, digest().Size())
	must(t, err)
	b.Await(t, func(ctx context.Context, client *kafkago.Client) error {
		answer, err := client.AlterUserScramCredentials(ctx, &kafkago.AlterUserScramCredentialsRequest{
			Upsertions: []kafkago.UserScramCredentialsUpsertion{
				{Name: name, Mechanism: mechanism, Iterations: iterations, Salt: []byte(salt), SaltedPassword: salted},
			},
		})
		if err != nil {
			return err
		}
		return answer.Results[0].Error
	})
}

func (b *testBroker) allow(t *testing.T, user, topic string, operation kafkago.ACLOperationType) {
	b.Await(t, func(ctx context.Context, client *kafkago.Client) error {
		answer, err := client.CreateACLs(ctx, &kafkago.CreateACLsRequest{ACLs: []kafkago.ACLEntry{{
			ResourceType: kafkago.ResourceTypeTopic, ResourceName: topic, ResourcePatternType: kafkago.PatternTypeLiteral,
			Principal: "User:" + user, Host: "*", Operation: operation, PermissionType: kafkago.ACLPermissionTypeAllow,
		}}})
		if err != nil {
			return err
		}
		return errors.Join(answer.Errors...)
	})
}

func (b *testBroker) testSecurity(t *testing.T) {
	name := b.Topic(t, 2)
	b.addScramUser(t, "writer", kafkago.ScramMechanismSha256, sha256.New)
	b.addScramUser(t, "writer", kafkago.ScramMechanismSha512, sha512.New)
	// These are all the ACLs that the manual asks for.
	b.allow(t, "writer", name, kafkago.ACLOperationTypeWrite)
	b.allow(t, "CN=client", name, kafkago.ACLOperationTypeWrite)
	b.allow(t, "reader", name, kafkago.ACLOperationTypeRead)
	// The broker learns of changes in order, so once it has a later topic, it has all of these.
	forbidden := b.Topic(t, 1)

	trust := &TLS{CA: b.serverPEM}
	at := func(addr string, tls *TLS, sasl *SASL) *Topic {
		return open(t, Options{Brokers: []string{addr}, Topic: name, TLS: tls, SASL: sasl, Patience: patience})
	}
	reader := at(b.saslAddr, trust, &SASL{Mechanism: "plain", Username: "reader", Password: password})
	writers := []*Topic{
		at(b.tlsAddr, &TLS{CA: b.serverPEM, Cert: b.clientPEM, Key: b.clientPEM, ServerName: "kafka.test"}, nil),
		at(b.saslAddr, trust, &SASL{Mechanism: "plain", Username: "writer", Password: password}),
		at(b.saslAddr, trust, &SASL{Mechanism: "scram-sha-256", Username: "writer", Password: password}),
		at(b.saslAddr, trust, &SASL{Mechanism: "scram-sha-512", Username: "writer", Password: password}),
	}
	for i, writer := range writers {
		_, err := ship(t, writer, logLines(i, i+1))
		must(t, err)
	}
	wantPaths(t, readClean(t, reader), 0, len(writers))

	_, mayNotWrite := ship(t, reader, logLines(0, 1))
	_, _, mayNotRead := read(t, writers[1], Range{})
	elsewhere := Options{Brokers: []string{b.saslAddr}, Topic: forbidden, TLS: trust, SASL: &SASL{Mechanism: "plain", Username: "reader", Password: password}, Patience: patience}
	for cause, errs := range map[string][]error{
		"ACLs": {mayNotWrite, mayNotRead, open(t, elsewhere).Ping(t.Context())},
		"user and password": {
			at(b.saslAddr, trust, &SASL{Mechanism: "plain", Username: "writer", Password: "wrong-horse"}).Ping(t.Context()),
			at(b.saslAddr, trust, &SASL{Mechanism: "scram-sha-512", Username: "writer", Password: "wrong-horse"}).Ping(t.Context()),
		},
		"unknown authority": {at(b.saslAddr, &TLS{CA: b.clientPEM}, nil).Ping(t.Context())},
		"not other.test":    {at(b.saslAddr, &TLS{CA: b.serverPEM, ServerName: "other.test"}, nil).Ping(t.Context())},
		"does not use SASL": {at(b.Addr, nil, &SASL{Mechanism: "plain", Username: "writer", Password: password}).Ping(t.Context())},
	} {
		for _, err := range errs {
			if !errors.Is(err, broker.ErrRefused) || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "horse") {
				t.Errorf("got %v, want a refusal about %q without the password", err, cause)
			}
		}
	}
	// Here the broker just hangs up, sometimes after a TLS alert.
	for _, topic := range []*Topic{at(b.tlsAddr, trust, nil), at(b.tlsAddr, nil, nil), at(b.saslAddr, trust, nil), at(b.Addr, trust, nil)} {
		if err := topic.Ping(t.Context()); err == nil || !strings.Contains(strings.ToUpper(err.Error()), "TLS") {
			t.Errorf("got %v, want a hint at TLS", err)
		}
	}
}

func TestBadOptions(t *testing.T) {
	notPEM := tempFile(t, "ca.pem", "text")
	for want, change := range map[string]func(*Options){
		"no Kafka broker":          func(o *Options) { o.Brokers = nil },
		"not HOST:PORT":            func(o *Options) { o.Brokers = []string{"user:horse"} },
		"not a topic's name":       func(o *Options) { o.Topic = "a b" },
		`compression "brotli"`:     func(o *Options) { o.Compression = "brotli" },
		"mechanism must be":        func(o *Options) { o.SASL = &SASL{Mechanism: "gssapi", Username: "user", Password: password} },
		"a user and a password":    func(o *Options) { o.SASL = &SASL{Mechanism: "plain", Username: "user", Password: ""} },
		"that SCRAM forbids":       func(o *Options) { o.SASL = &SASL{Mechanism: "scram-sha-256", Username: "user", Password: "horse\x07"} },
		"holds no PEM certificate": func(o *Options) { o.TLS = &TLS{CA: notPEM} },
		"client certificate":       func(o *Options) { o.TLS = &TLS{Cert: notPEM, Key: notPEM} },
	} {
		options := Options{Brokers: []string{"127.0.0.1:9092"}, Topic: "logs"}
		change(&options)
		if _, err := NewTopic(options); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "horse") {
			t.Errorf("got %v, want %q without the password", err, want)
		}
	}
}
