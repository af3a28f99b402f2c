package config

import (
	"time"

	"github.com/levee/levee/internal/redisurl"
)

// Redis takes the place of decisions.db if it has a URL.
type Redis struct {
	URL              string        `yaml:"url" doc:"Such as redis://HOST:6379, or rediss:// for TLS. Add ?master_name=NAME for Sentinel or ?cluster=true for Cluster, and &addr=HOST:PORT for each further server."`
	Password         Secret        `yaml:"password" doc:"Password of the URL's user. By default LEVEE_REDIS_PASSWORD."`
	SentinelPassword Secret        `yaml:"sentinel_password" doc:"Password of the sentinels themselves."`
	Prefix           string        `yaml:"prefix" doc:"Goes before every key, the suspect keys too."`
	Timeout          time.Duration `yaml:"timeout" min:"1s" doc:"Redis counts as away once an answer takes this long."`
	TLS              RedisTLS      `yaml:"tls" doc:"Certificates for a rediss URL."`
}

// RedisTLS is what a rediss URL may need beyond the system's authorities.
type RedisTLS struct {
	CA         string `yaml:"ca" format:"path" doc:"PEM file of the authorities to trust. By default the system's."`
	Cert       string `yaml:"cert" format:"path" doc:"PEM file of the client's certificate."`
	Key        string `yaml:"key" format:"path" doc:"PEM file of its private key."`
	ServerName string `yaml:"server_name" doc:"Name that the servers' certificates must hold. By default each server's own."`
}

func (d *decoder) checkRedis(r Redis) {
	if r.URL != "" {
		switch target, err := redisurl.Parse(r.URL); {
		case err != nil:
			d.report("redis.url", "%v", err)
		case target.Password != "":
			d.report("redis.url", "a password cannot be written here; use redis.password with {env: NAME} or {file: PATH}")
		case !target.TLS && r.TLS != RedisTLS{}:
			d.report("redis.url", "must begin with rediss://, because redis.tls is set")
		}
	}
	if err := redisurl.CheckPrefix(r.Prefix); err != nil {
		d.report("redis.prefix", "%v", err)
	}
	d.requireBoth("redis.tls", "cert", r.TLS.Cert, "key", r.TLS.Key)
}
