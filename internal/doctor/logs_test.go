package doctor

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

func lines(n int, line func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

func visitor(i int) string { return fmt.Sprint("203.0.113.", 1+i%50) }

func combinedAt(at time.Time, client string, i int) string {
	return fmt.Sprintf(`%s - - [%s] "GET /page/%d HTTP/1.1" 200 512 "https://example.com/" "Mozilla/5.0 Firefox/%d.0"`, client, at.Format("02/Jan/2006:15:04:05 -0700"), i, 100+i%23)
}

func combined(client string, i int) string { return combinedAt(time.Now(), client, i) }

func healthy(i int) string { return combined(visitor(i), i) }

func healthCheck() string {
	return `10.0.0.9 - - [` + time.Now().Format("02/Jan/2006:15:04:05 -0700") + `] "GET /healthz HTTP/1.1" 200 2 "-" "kube-probe/1.33"`
}

func haproxy(at time.Time, i int) string {
	return fmt.Sprintf(`%s:40000 [%s] web app/a1 0/0/1/2/3 200 512 - - ---- 1/1/0/0/0 0/0 "GET /page/%d HTTP/1.1"`, visitor(i), at.Format("02/Jan/2006:15:04:05.000"), i)
}

func TestAHealthyLogGivesNoWarningAndNothingChanges(t *testing.T) {
	c := newClinic(t)
	options := c.options(tailed)
	before := c.contents()
	c.examine(options).troubles(0).
		has(OK, "log.parse", "100% of the newest 200 lines can be read, as combined", "").
		has(OK, "log.addresses", "200 requests come from 50 addresses", "").
		has(OK, "data.folder", "does not exist yet", "").has(NotApplicable, "kafka", "", "")
	if after := c.contents(); after != before {
		t.Errorf("the folder was\n%s\nand is\n%s", before, after)
	}
}

func TestMaskedAddresses(t *testing.T) {
	via := func(peer string) func(int) string {
		return func(i int) string { return combined(peer, i) + ` "` + visitor(i) + `"` }
	}
	from := func(format string, n int) func(int) string {
		return func(i int) string { return combined(fmt.Sprintf(format, 1+i%n), i) }
	}
	mostly := func(usual, rare func(int) string) func(int) string {
		return func(i int) string {
			if i%8 == 0 {
				return rare(i)
			}
			return usual(i)
		}
	}
	probes := func(int) string { return healthCheck() }
	for name, test := range map[string]struct {
		line         func(int) string
		trusted      string
		result       Result
		fact, remedy string
	}{
		"header not trusted":       {via("10.0.0.5"), "", Failure, "100% of 200 requests come from 10.0.0.5, whose forwarded header is logged but not trusted", "add --trusted-proxy 10.0.0.5"},
		"another proxy trusted":    {via("10.0.0.5"), "10.9.9.9", Failure, "not trusted", "add --trusted-proxy 10.0.0.5"},
		"many pods":                {func(i int) string { return via(fmt.Sprintf("10.244.%d.%d", i%2, 1+i%30))(i) }, "", Failure, "and 29 more", "--trusted-proxy 10.244.0.0/24,10.244.1.0/24"},
		"container's gateway":      {from("172.17.0.%d", 1), "", Failure, "the log has no forwarded address", `"$http_x_forwarded_for" in nginx`},
		"loopback":                 {from("127.0.0.%d", 1), "", Failure, "127.0.0.1", "then add --trusted-proxy 127.0.0.1"},
		"trusted without a header": {from("10.0.0.%d", 2), "10.0.0.0/24", Failure, "trusted as a proxy, but", "have the proxy send X-Forwarded-For"},
		"CDN":                      {from("162.158.7.%d", 60), "", Failure, "60 edges of Cloudflare", "162.158.0.0/15,172.64.0.0/13"},
		"CDN behind the balancer":  {func(i int) string { return combined("10.0.0.5", i) + ` "` + visitor(i) + `, 151.101.1.7"` }, "10.0.0.5", Failure, "1 edge of Fastly, whose", "151.101.0.0/16"},
		"public proxy":             {via("198.51.100.10"), "", Warning, "forward other clients", "only if they are your proxies, add --trusted-proxy 198.51.100.10"},
		"public proxy, no header":  {from("198.51.100.%d", 2), "", Warning, "many different browsers", "only if they are your proxies"},
		"only this network":        {probes, "", Warning, "none from the internet", "if that is a proxy"},
		"last octet zero":          {from("198.18.%d.0", 40), "", Failure, "40 of 40 addresses end in zeros", "addresses as they are"},
		"IPv6 cut":                 {from("2001:db8:%x::", 40), "", Failure, "anonymised", "addresses as they are"},
		"all zeros":                {func(i int) string { return combined("0.0.0.0", i) }, "", Failure, "anonymised", "addresses as they are"},
		"hashed":                   {from("d41d8cd98f00b204e9800998ecf8%04x", 40), "", Failure, "a hash", "addresses as they are"},
		"host names":               {from("host%d.example.net", 40), "", Warning, "a host name", "HostnameLookups Off"},
		"only the header":          {func(i int) string { return combined(visitor(i)+",192.0.2."+fmt.Sprint(1+i%40), i) }, "", Warning, "could have chosen", "its peer's address"},

		"trusted with a header":    {via("10.0.0.5"), "10.0.0.5", OK, "100% of them through trusted proxies", ""},
		"mostly health checks":     {mostly(probes, healthy), "", OK, "", ""},
		"a trusted proxy's checks": {mostly(probes, via("10.0.0.9")), "10.0.0.9", OK, "", ""},
		"an intranet":              {from("10.1.0.%d", 46), "", OK, "", ""},
		"a client forges a header": {func(i int) string { return []string{healthy(i), via("198.51.100.66")(i)}[min(i%3, 1)] }, "", OK, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClinic(t)
			c.write("access.log", lines(200, test.line))
			options := c.options(tailed+"trusted_proxies: [%s]", test.trusted)
			found := c.examine(options).has(test.result, "log.addresses", test.fact, test.remedy)
			for _, f := range found.findings {
				// Where the flag is the whole remedy, it must be enough.
				if flag, ok := strings.CutPrefix(f.Remedy, "add --trusted-proxy "); ok {
					c.examine(c.options(tailed+"trusted_proxies: ['%s']", strings.ReplaceAll(strings.Trim(test.trusted+","+flag, ","), ",", "','"))).troubles(0)
				}
			}
		})
	}
}

func TestTrustFlagCoversEveryProxy(t *testing.T) {
	var addresses []netip.Addr
	for i := range 20 {
		addresses = append(addresses, netip.AddrFrom4([4]byte{10, 244, byte(i), 7}))
	}
	if got := trustFlag(append(addresses, netip.MustParseAddr("fd00::7"))); got != "--trusted-proxy 10.244.0.0/16,fd00::/64" {
		t.Error(got)
	}
}

func TestParseRateAndFields(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(lines(50, healthy))) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	stamp := time.Now().UTC()
	errorLine := stamp.Format("2006/01/02 15:04:05") + " [error] 7#7: *1 open() failed\n"
	w3c := "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent)\n" +
		lines(30_000, func(i int) string { return stamp.Format(time.DateTime) + " " + visitor(i) + " GET /a 200 Firefox" })
	for name, test := range map[string]struct {
		log, config         string
		result              Result
		check, fact, remedy string
	}{
		"no known format":  {strings.Repeat("secret-token|\x1b[2J|42\n", 30), "", Failure, "log.parse", "0% of the newest 30 lines can be read; 30 skipped: line is in no known access log format; a line's shape: x-x|?[x|9", "--log-format"},
		"another format":   {lines(30, healthy), "input: {format: caddy}", Failure, "log.parse", "not in the format that was asked for", "leave out --format caddy"},
		"stale log_format": {lines(30, healthy), "input: {log_format: '$remote_addr|$time_iso8601|$request'}", Failure, "log.parse", "does not match", "the very log_format"},
		"unknown JSON":     {strings.Repeat(`{"a":1}`+"\n", 30), "", Failure, "log.parse", "JSON", "--json-field ip=PATH"},
		"error log":        {strings.Repeat(errorLine, 20) + lines(80, healthy), "", Warning, "log.parse", "80% of the newest 100 lines can be read, as combined; 20 skipped", "the access log alone"},
		"a few bad lines":  {"junk\n" + lines(99, healthy), "", OK, "log.parse", "99%", ""},
		"UTF-16":           {string(wide), "", Failure, "log.parse", "0%", "UTF-8"},
		"no line feed":     {healthy(1), "", Warning, "log.parse", "no whole line", "line feed"},
		"empty":            {"", "", NotApplicable, "log.parse", "no line yet", ""},
		"far #Fields":      {w3c, "", OK, "log.parse", "100% of the newest", ""},
		"only the newest":  {strings.Repeat("junk\n", 1000) + lines(12_000, healthy), "", OK, "log.parse", "100%", ""},
		"no agent":         {lines(30, func(i int) string { return strings.Split(healthy(i), ` "https`)[0] }), "", Warning, "log.fields", "user_agent", "the format combined"},
		"no host":          {lines(30, healthy), "sites: [{name: shop, hosts: [shop.example]}]", Warning, "log.fields", "site default", "set input.site"},
		"no status": {lines(30, func(i int) string {
			return fmt.Sprintf(`{"time":%q,"ip":%q,"path":"/","user_agent":"x","code_of_answer":200}`, stamp.Format(time.RFC3339), visitor(i))
		}), "", Warning, "log.fields", "status", "--json-field status=PATH"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClinic(t)
			c.write("access.log", test.log)
			if found := c.examine(c.options(tailed+"%s", test.config)).has(test.result, test.check, test.fact, test.remedy); strings.Contains(found.String(), "secret-token") {
				t.Errorf("the log's text shows:%s", found)
			}
		})
	}
}

func TestReport12StampsInAnotherZoneOrTime(t *testing.T) {
	now := time.Now().UTC()
	zoned := func(by time.Duration) func(int) string {
		return func(i int) string { return combinedAt(now.Add(by), visitor(i), i) }
	}
	bare := func(by time.Duration) func(int) string {
		return func(i int) string { return haproxy(now.Add(by), i) }
	}
	for name, test := range map[string]struct {
		log, zone    string
		result       Result
		fact, remedy string
	}{
		"east":           {lines(30, bare(2*time.Hour)), "UTC", Failure, "2h ahead", "--time-zone Etc/GMT-2"},
		"east, as told":  {lines(30, bare(2*time.Hour)), "Etc/GMT-2", OK, "", ""},
		"west":           {lines(30, bare(-5*time.Hour)), "UTC", Failure, "5h behind", "--time-zone Etc/GMT+5"},
		"India":          {lines(30, bare(330*time.Minute)), "UTC", Failure, "carry no zone", "UTC+05:30"},
		"UTC after all":  {lines(30, bare(0)), "Asia/Tokyo", Failure, "read as Asia/Tokyo", "--time-zone UTC"},
		"mislabelled":    {lines(30, zoned(-time.Hour)), "UTC", Failure, "--time-zone does not apply", "time zone of the gateway's host"},
		"a fast clock":   {lines(30, zoned(4*time.Minute)), "UTC", Warning, "start that late", "NTP"},
		"far ahead":      {lines(30, zoned(22*time.Minute)), "UTC", Failure, "do not count", "NTP"},
		"a slow clock":   {lines(30, zoned(-22*time.Minute)), "UTC", Warning, "22m behind", "NTP"},
		"one next year":  {lines(30, zoned(0)) + lines(1, zoned(365*day)), "UTC", OK, "", ""},
		"a long request": {lines(30, zoned(0)) + lines(1, zoned(-time.Hour)), "UTC", OK, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClinic(t)
			c.must(os.Chtimes(c.write("access.log", test.log), now, now.Truncate(time.Second)))
			c.examine(c.options(tailed+"input: {time_zone: %s}", test.zone)).has(test.result, "log.clock", test.fact, test.remedy)
		})
	}
}

func TestAQuietLogIsNoWrongZone(t *testing.T) {
	c, then := newClinic(t), time.Now().Add(-3*time.Hour)
	c.must(os.Chtimes(c.write("access.log", lines(30, func(i int) string { return combinedAt(then, visitor(i), i) })), then, then))
	c.examine(c.options(tailed)).troubles(1).has(Warning, "log.source", "nothing has been written for 3h", "after a rotation").has(OK, "log.clock", "", "")
}

func TestSources(t *testing.T) {
	c := newClinic(t)
	c.write("logs/shop.log", lines(30, healthy))
	c.write("logs/shop.log.1", "junk\n")
	c.write("logs/api.log", "junk\n")
	tail := func(paths string) outcome { return c.examine(c.options("sources: {tail: [%s]}", paths)) }
	tail("{path: 'logs/*'}").troubles(1).has(OK, "log.parse", "shop.log: 100%", "").has(Failure, "log.parse", "api.log: 0%", "")
	tail("{path: acess.log}").troubles(1).has(Failure, "log.source", "no file", "correct the path")
	tail("{path: logs}").troubles(1).has(Failure, "log.source", "is a folder", "*.log")
	tail("{path: old.log.gz}").troubles(1).has(Failure, "log.source", "compressed", "levee replay")
	tail("{path: access.log}, {path: '*.log'}").troubles(1).has(Failure, "log.source", "count twice", "only once")
	tail("").troubles(1).has(Warning, "log.source", "no source", "--tail FILE")
}
