package main

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/config"
)

// kafkaPatience outlasts the election of a new leader. Only a tail waits longer.
const kafkaPatience = time.Minute

// kafkaFlags name a cluster and a topic, over those of the config.
type kafkaFlags struct {
	brokers, topic string

	cmd *cobra.Command
}

func (f *kafkaFlags) add(cmd *cobra.Command) {
	f.addBrokers(cmd)
	cmd.Flags().StringVar(&f.topic, "topic", "", "`NAME` of the topic (default: gateway-logs)")
}

func (f *kafkaFlags) addBrokers(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().StringVar(&f.brokers, "kafka", "", "the brokers as `HOST:PORT`, with commas between, or as a kafka:// or kafkas:// URL")
}

func (f *kafkaFlags) given() bool {
	return f.cmd.Flags().Changed("kafka") || f.cmd.Flags().Changed("topic")
}

func (f *kafkaFlags) options(settings config.Kafka) (kafka.Options, error) {
	if err := refuseEmpty(f.cmd, "kafka", "topic"); err != nil {
		return kafka.Options{}, err
	}
	options := kafka.Options{
		Brokers: settings.Brokers, Topic: cmp.Or(f.topic, settings.Topic), Compression: settings.Compression, Patience: kafkaPatience,
	}
	if tls := settings.TLS; tls != (config.KafkaTLS{}) {
		options.TLS = &kafka.TLS{CA: tls.CA, Cert: tls.Cert, Key: tls.Key, ServerName: tls.ServerName}
	}
	if sasl := settings.SASL; sasl.Mechanism != "" {
		options.SASL = &kafka.SASL{Mechanism: sasl.Mechanism, Username: sasl.Username, Password: sasl.Password.Reveal()}
	}
	if f.brokers != "" {
		if err := layBrokersOver(&options, f.brokers); err != nil {
			return kafka.Options{}, err
		}
	}
	if len(options.Brokers) == 0 {
		return kafka.Options{}, usageErrorf("name a broker with --kafka HOST:PORT, or under kafka.brokers in the config")
	}
	if err := options.Check(); err != nil {
		return kafka.Options{}, usageErrorf("%w", err)
	}
	return options, nil
}

// layBrokersOver reads [kafka[s]://][USER:PASSWORD@]HOST:PORT[,HOST:PORT...][?sasl=MECHANISM]. No error quotes it.
func layBrokersOver(options *kafka.Options, text string) error {
	malformed := usageErrorf("--kafka is neither HOST:PORT nor a URL such as kafkas://USER:PASSWORD@HOST:PORT?sasl=scram-sha-512")
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		if scheme != "kafka" && scheme != "kafkas" {
			return malformed
		}
		if text = rest; scheme == "kafkas" && options.TLS == nil {
			options.TLS = &kafka.TLS{}
		}
	}
	login := *cmp.Or(options.SASL, &kafka.SASL{})
	if at := strings.LastIndex(text, "@"); at >= 0 {
		user, password, _ := strings.Cut(text[:at], ":")
		var userErr, passwordErr error
		login.Username, userErr = url.PathUnescape(user)
		login.Password, passwordErr = url.PathUnescape(password)
		if text = text[at+1:]; userErr != nil || passwordErr != nil {
			return malformed
		}
	}
	text, query, _ := strings.Cut(text, "?")
	if mechanism, ok := strings.CutPrefix(query, "sasl="); ok {
		login.Mechanism = strings.ToLower(mechanism)
	} else if query != "" {
		return malformed
	}
	if login != (kafka.SASL{}) {
		if options.SASL = &login; login.Mechanism == "" {
			return usageErrorf("--kafka: a user needs ?sasl=plain, ?sasl=scram-sha-256 or ?sasl=scram-sha-512")
		}
	}
	options.Brokers = strings.Split(strings.ReplaceAll(strings.TrimSuffix(text, "/"), " ", ""), ",")
	return nil
}
