package collector

import (
	"strings"
	"testing"
)

const combinedFormat = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`

func TestLogFormatAgreesWithDetection(t *testing.T) {
	for name, format := range map[string]string{
		"nginx-combined": combinedFormat, "cri": combinedFormat, "cri-partial": combinedFormat, "rsyslog": combinedFormat,
		"docker-json-file": combinedFormat, "logstash-plain": combinedFormat, "filebeat": combinedFormat,
		"nginx-main": `log_format  main  '$remote_addr - $remote_user [$time_local] "$request" ' # who
                      '$status $body_bytes_sent "$http_referer" '
                      "\"$http_user_agent\" \"$http_x_forwarded_for\"";`,
		"ingress-nginx": combinedFormat + ` $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name] ` +
			`$upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id`,
	} {
		t.Run(name, func(t *testing.T) {
			lines := fixture(t, name+".log")
			got, want := parseAll(t, Options{LogFormat: format}, lines...), parseAll(t, Options{}, lines...)
			if len(got) != len(want) {
				t.Fatalf("%d events, want %d", len(got), len(want))
			}
			for i := range got {
				if got[i] != want[i] {
					t.Errorf("got %s\nwant %s", toJSON(got[i]), toJSON(want[i]))
				}
			}
		})
	}
}

func TestLogFormat(t *testing.T) {
	for name, c := range map[string]struct{ format, line, want string }{
		"levee's variables": {
			`$msec $remote_addr "$levee_refused" "$levee_device" "$levee_tenant" "$levee_tier" "$levee_message_type" "$levee_user" "$remote_user"`,
			`1773480413.120 192.0.2.10 "ban" "d" "t" "gold" "join" "u" "claimed"`,
			`{"time":"2026-03-14T09:26:53.12Z","refused":true,"device":"d","tenant":"t","tier":"gold","message_type":"join","user":"u"}`,
		},
		"allowed": {`$msec $remote_addr $levee_refused`, `1773480413 192.0.2.10 allow`, `{"refused":null}`},
		"tabs": {
			`$time_iso8601\t$http_user_agent\t$remote_addr\t${status}s`,
			"2026-03-14T09:26:53+00:00\ta b 203.0.113.9\t192.0.2.10\t200s",
			`{"ip":"192.0.2.10","user_agent":"a b 203.0.113.9","status":200}`,
		},
		"adjacent": {
			`$remote_addr:$remote_port $time_local $scheme://$host$uri$is_args$args $request_time$pipe $a$b`,
			`2001:db8::1:2:4002 14/Mar/2026:09:26:53 +0000 https://example.com/a?b=1 0.023p xy`,
			`{"ip":"2001:db8::1:2","site":"example.com","path":"/a","query":"b=1","duration_ms":23}`,
		},
		"unquoted request": {
			`$remote_addr|$time_local|$request|$status|$http_user_agent`,
			`192.0.2.10|14/Mar/2026:09:26:53 +0000|GET /a|b HTTP/1.1|404|x|y`,
			`{"path":"/a|b","status":404,"user_agent":"x|y"}`,
		},
		"JSON": {
			`log_format j escape=json '{"t":"$time_iso8601","c":"$remote_addr",' '"u":$upstream_status,"a":"$http_user_agent"}';`,
			`{"t":"2026-03-14T09:26:53+00:00","c":"192.0.2.10","u":,"a":"\",\"c\":\"203.0.113.9\u001b\\"}`,
			`{"ip":"192.0.2.10","upstream_status":null,"user_agent":"\",\"c\":\"203.0.113.9\u001b\\"}`,
		},
		"empty last value": {`escape=json '$remote_addr $msec $http_referer'`, "192.0.2.10 1773480413 \r", `{"referer":null}`},
		"escape=none": {
			`log_format n escape=none '$remote_addr $msec "$http_user_agent" $status';`,
			`192.0.2.10 1773480413 "a\x22" 1 "b" 200`, `{"user_agent":"a\\x22\" 1 \"b","status":200}`,
		},
		"only a header": {`"$http_x_forwarded_for" $msec`, `"x, 192.0.2.10" 1773480413`, `{"ip":"192.0.2.10","ip_unverified":true}`},
		"real IP":       {`$remote_addr $realip_remote_addr $msec`, `192.0.2.10 198.51.100.10 1773480413`, `{"proxy":"198.51.100.10"}`},
	} {
		t.Run(name, func(t *testing.T) { checkKeys(t, parseOne(t, Options{LogFormat: c.format}, c.line), c.want) })
	}
}

func TestLogFormatBoundsBacktracking(t *testing.T) {
	// Without a bound this line has more fits than could ever be tried.
	opts := Options{LogFormat: `$remote_addr $msec ` + strings.Repeat("$a ", 20) + `$status!`}
	checkRefused(t, opts, "does not match log_format", "192.0.2.10 1773480413 "+strings.Repeat("x ", 50000))
}
