package format

import "slices"

// kind is a line format or an envelope.
type kind uint8

const (
	none kind = iota

	common
	combined
	vhostCombined
	nginxMain
	ingressNginx
	traefikCLF

	envoy
	istioText
	haproxy
	awsALB
	cloudFront
	w3c
	nginxJSON
	caddy
	traefikJSON
	istioJSON
	kong
	apisix
	cloudflare
	otlp
	leveeEvent

	syslog
	cri
	docker
	compose
	shipper

	logFormat
	jsonFields
	kinds
)

// kindNames come in the order of the constants. The first name is reported, and all are accepted.
var kindNames = [kinds][]string{
	none:          {"auto"},
	common:        {"common", "apache-common", "clf"},
	combined:      {"combined", "nginx-combined", "apache-combined", "nginx", "apache"},
	vhostCombined: {"vhost-combined", "apache-vhost-combined"},
	nginxMain:     {"nginx-main"},
	ingressNginx:  {"ingress-nginx"},
	traefikCLF:    {"traefik-clf"},
	envoy:         {"envoy"},
	istioText:     {"istio-text"},
	haproxy:       {"haproxy"},
	awsALB:        {"aws-alb"},
	cloudFront:    {"cloudfront"},
	w3c:           {"w3c", "iis-w3c", "iis"},
	nginxJSON:     {"json", "nginx-json"},
	caddy:         {"caddy"},
	traefikJSON:   {"traefik-json"},
	istioJSON:     {"istio-json", "envoy-json"},
	kong:          {"kong"},
	apisix:        {"apisix"},
	cloudflare:    {"cloudflare"},
	otlp:          {"otlp-json"},
	leveeEvent:    {"levee"},
	syslog:        {"syslog", "rsyslog", "logstash-plain"},
	cri:           {"cri", "cri-partial"},
	docker:        {"docker-json-file"},
	compose:       {"docker-compose"},
	shipper:       {"shipper-json", "filebeat", "fluent-bit", "logstash-json", "vector"},
	logFormat:     {"log_format"},
	jsonFields:    {"json_fields"},
}

func (k kind) String() string { return kindNames[k][0] }

// Names lists the values that Options.Format takes, sorted.
func Names() []string {
	names := slices.Concat(kindNames[:logFormat]...)
	slices.Sort(names)
	return names
}

// kindSet has a bit for each kind.
type kindSet uint32

func setOf(members ...kind) (set kindSet) {
	for _, k := range members {
		set |= 1 << k
	}
	return set
}

func (s kindSet) has(k kind) bool { return s&(1<<k) != 0 }

// accepted returns the formats that a name lets through. Close relatives go together, because one
// gateway writes several of them. An envelope can hold anything.
func accepted(name string) (kindSet, bool) {
	for k := range logFormat {
		switch {
		case !slices.Contains(kindNames[k], name):
		case k == none || k == otlp || k >= syslog:
			return ^kindSet(0), true
		case k <= traefikCLF:
			return setOf(common, combined, vhostCombined, nginxMain, ingressNginx, traefikCLF), true
		case k == cloudFront || k == w3c:
			return setOf(cloudFront, w3c), true
		case k == nginxJSON:
			return setOf(nginxJSON, caddy, traefikJSON, istioJSON, kong, apisix, cloudflare, otlp, leveeEvent), true
		default:
			return setOf(k), true
		}
	}
	return 0, false
}
