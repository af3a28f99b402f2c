package config

// Kafka is the cluster and the topic that hold the gateways' logs.
type Kafka struct {
	Brokers     []string  `yaml:"brokers" format:"hostport" doc:"Brokers to ask for the cluster's layout."`
	Topic       string    `yaml:"topic" doc:"Topic of the log lines. levee never creates it."`
	Compression string    `yaml:"compression" enum:"none,gzip,snappy,lz4,zstd" doc:"What levee ship writes. All of them are read."`
	TLS         KafkaTLS  `yaml:"tls" doc:"Encryption, and the client's certificate."`
	SASL        KafkaSASL `yaml:"sasl" doc:"Authentication by password."`
}

// KafkaTLS is on if any of its keys is set.
type KafkaTLS struct {
	Enabled    bool   `yaml:"enabled" doc:"Use TLS. Any other key of this section turns it on too."`
	CA         string `yaml:"ca" format:"path" doc:"PEM file of the authorities to trust. By default the system's."`
	Cert       string `yaml:"cert" format:"path" doc:"PEM file of the client's certificate."`
	Key        string `yaml:"key" format:"path" doc:"PEM file of its private key."`
	ServerName string `yaml:"server_name" doc:"Name that the brokers' certificates must hold. By default each broker's own."`
}

// KafkaSASL is on if it names a mechanism.
type KafkaSASL struct {
	Mechanism string `yaml:"mechanism" enum:"plain,scram-sha-256,scram-sha-512" doc:"With plain and no TLS, the password crosses the network as it is."`
	Username  string `yaml:"username" doc:"User to log in as."`
	Password  Secret `yaml:"password" doc:"That user's password."`
}

func (d *decoder) checkKafka(k Kafka) {
	type key struct {
		name string
		set  bool
	}
	together := func(section string, keys ...key) {
		var given string
		for _, key := range keys {
			if key.set {
				given = key.name
			}
		}
		for _, key := range keys {
			if given != "" && !key.set && !d.failed[section+key.name] {
				d.report(section+key.name, "is required with %s", given)
			}
		}
	}
	together("kafka.tls.", key{"cert", k.TLS.Cert != ""}, key{"key", k.TLS.Key != ""})
	together("kafka.sasl.", key{"mechanism", k.SASL.Mechanism != ""}, key{"username", k.SASL.Username != ""},
		key{"password", k.SASL.Password.Reveal() != ""})
}
