package collector

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/levee/levee/schemas"
)

// checkRefused wants no event from any line, and the cause from the last.
func checkRefused(t *testing.T, opts Options, cause string, lines ...string) {
	t.Helper()
	p := newParser(t, opts)
	var err error
	for _, line := range lines {
		var events []schemas.Event
		if events, err = p.Parse(line, nil); len(events) > 0 {
			t.Fatalf("%.200q gave %.300s", line, toJSON(events[0]))
		}
	}
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%.200q: got %v, want %q", lines[len(lines)-1], err, cause)
	}
}

func TestRefusals(t *testing.T) {
	with := func(old, replacement string) string { return strings.Replace(combinedLine, old, replacement, 1) }
	for line, cause := range map[string]string{
		"Access log of example.com, March 2026":                    "no known",
		"For example: " + combinedLine:                             "no known",
		`Note - see the line ` + stamp + ` "GET / HTTP/1.1" 200 1`: "no known",
		"203.0.113.9 - - [14/M\x00\x00\x00" + combinedLine:         "cut short",
		"[":                   "must be on one line",
		"time,ip,method,path": "no known",
		`2026/03/14 09:26:53 [error] 7#7: *1 open() failed, client: 192.0.2.10, request: ` + combinedLine: "error log",
		`[Sat Mar 14 09:26:53.1 2026] [core:error] [client 192.0.2.10:5] ` + combinedLine:                 "error log",
		"Mar 14 09:26:53 gw1 sshd[7]: Invalid user " + combinedLine:                                       "no known",
		with("14/Mar", "31/Feb"):                                             "time is",
		with("2026", "9999"):                                                 "time is",
		with("192.0.2.10", "192.0.2.256"):                                    "client is",
		with("192.0.2.10", "-"):                                              "client is",
		with(" 200 ", " 2000 "):                                              "status is",
		combinedLine[:60]:                                                    "cut short",
		combinedLine[:79]:                                                    "cut short",
		"203.0.113.9 " + combinedLine:                                        "more than one field",
		`{"level":"info","msg":"started"}`:                                   "no known time and client",
		`{"time":"2026-03-14T09:26:53Z","ip":"192.0.2.10"}`:                  "no request",
		`{"time":"2026-03-14T09:26:53Z","ip":"192.0.2.10","status":200`:      "malformed",
		`{"levee":2,"time":"2026-03-14T09:26:53Z","ip":"192.0.2.10"}`:        "newer levee",
		fixture(t, "iis-w3c.log")[4]:                                         "no #Fields",
		"#Fields: date time":                                                 "needs date, time and c-ip",
		`192.0.2.10:5 [14/Mar/2026:09:26:53.120] fe be/s 0/0/7 212 -- 0/0`:   "TCP connection",
		`[2026-03-14T09:26:53.120Z] "- - -" 0 - 0 0 1 - "-" "-" "-" "-" "-"`: "TCP connection",
		strings.Repeat("<1>", 9) + combinedLine:                              "8 envelopes",
	} {
		checkRefused(t, Options{}, cause, line)
	}
	checkRefused(t, Options{Format: "haproxy"}, "format that was asked for", combinedLine)
	checkRefused(t, Options{LogFormat: "$remote_addr $msec"}, "does not match", combinedLine)
	checkRefused(t, Options{JSONFields: map[string]string{"ip": "peer"}}, "json_fields gives for ip", fixture(t, "nginx-json.log")[0])
	checkRefused(t, Options{}, "number of fields", "#Fields: date time cs-username c-ip", "2026-03-14 09:26:53 x 203.0.113.9 192.0.2.10")
}

func TestLimits(t *testing.T) {
	longest := strings.TrimSuffix(combinedLine, `"`) + strings.Repeat("a", MaxLineBytes-len(combinedLine)) + `"`
	nested := func(depth int) string {
		return `{"time":1773480413,"ip":"192.0.2.10","status":200,"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	parseOne(t, Options{}, longest+"\r")
	parseOne(t, Options{}, nested(32))
	for line, want := range map[string]error{
		longest + "x": ErrTooLong, nested(33): ErrTooDeep, strings.Repeat("[", 200000): ErrTooDeep,
		"hello": ErrUnknownFormat, `{"a":1}`: ErrUnknownFormat,
	} {
		if _, err := newParser(t, Options{}).Parse(line, nil); !errors.Is(err, want) {
			t.Errorf("%.40q: got %v, want %v", line, err, want)
		}
	}
	// The end of an overlong line is the client's text, and must not be read as a line.
	piece := "2026-03-14T09:26:56Z stdout P " + strings.Repeat("a", 200000)
	checkRefused(t, Options{}, "longer than", piece, piece, "2026-03-14T09:26:56Z stdout F "+combinedLine)

	var open []string
	for i := range 65 {
		open = append(open, fmt.Sprintf(`{"_p":"P","log":"x","container_id":"%d"}`, i))
	}
	checkRefused(t, Options{}, "more than 64", open...)
}

func TestBadOptions(t *testing.T) {
	for _, c := range []struct {
		opts Options
		want []string
	}{
		{Options{Format: "ngnix", W3CFields: []string{"date"}}, []string{`format: unknown format "ngnix"`, "haproxy", "w3c_fields: "}},
		{Options{JSONFields: map[string]string{"addr": "a", "duration": "d", "time": "t:h", "user": "a..b"}},
			[]string{`unknown field "addr"`, "message_type", "duration needs a unit", `unknown unit "h"`, "dotted path"}},
		{Options{JSONFields: map[string]string{"ip": "a", "client": "b"}}, []string{"ip is mapped twice"}},
		{Options{LogFormat: "$msec"}, []string{"log_format: ", "$remote_addr"}},
		{Options{LogFormat: "$remote_addr"}, []string{"$time_local"}},
		{Options{LogFormat: "log_format x '$remote_addr $msec;"}, []string{"quote is not closed"}},
		{Options{LogFormat: "log_format x escape=xml '$remote_addr $msec';"}, []string{"escape=xml"}},
		{Options{LogFormat: "$remote_addr ${msec"}, []string{"variable's name"}},
		{Options{LogFormat: combinedFormat, W3CFields: []string{"date"}}, []string{"cannot be combined"}},
	} {
		_, err := NewParser(c.opts)
		for _, want := range c.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got %v, want %q", c.opts, err, want)
			}
		}
	}
	for _, name := range Formats() {
		newParser(t, Options{Format: name})
	}
}

func TestClientTextFramesNobody(t *testing.T) {
	const request = ` "GET / HTTP/1.1" 401 1 "-" "-"`
	for _, user := range []string{
		"203.0.113.9 - -", "- 203.0.113.9 - - [01/Jan/2020:00:00:00 +0000] ", `x [01/Jan/2020:00:00:00 +0000] \"GET / HTTP/1.1\" 200 1`,
		"nginx: 203.0.113.9 - -", "stdout P", "| 203.0.113.9 - -", ", 203.0.113.9 - -",
	} {
		for _, client := range []string{"192.0.2.10", "2001:db8::", "fd00::7", "localhost", "a.example.com"} {
			line := client + " - " + user + " " + stamp + request
			lines := []string{line, "example.com:80 " + line, "2026-03-14T09:26:56Z " + line, "<13>Mar 14 09:26:53 " + line, "<13>" + line}
			for _, wrap := range envelopes {
				lines = append(lines, wrap(line))
			}
			for _, line := range lines {
				checkKeys(t, parseOne(t, Options{}, line), `{"ip":"`+client+`","time":"2026-03-14T09:26:53Z","status":401}`)
			}
		}
	}

	fake := strings.Replace(combinedLine, "192.0.2.10", "203.0.113.9", 1)
	record := `{"time":1773480413,"remote_addr":"192.0.2.10","status":200,"message":` + quote(fake) + `,"remote_addr":"203.0.113.9"}`
	checkKeys(t, parseOne(t, Options{}, record), `{"ip":"192.0.2.10"}`)

	// A Host header that is an address, on either side of the client.
	hostFirst := parseAll(t, Options{}, "example.com "+combinedLine, "203.0.113.9 "+combinedLine)
	hostSecond := parseAll(t, Options{}, "192.0.2.10 example.com - "+stamp+request, "192.0.2.10 203.0.113.9 - - "+stamp+request)
	checkKeys(t, hostFirst[1], `{"ip":"192.0.2.10"}`)
	checkKeys(t, hostSecond[1], `{"ip":"192.0.2.10"}`)

	checkRefused(t, Options{}, "more than one field",
		`[2026-03-14T09:26:53.120Z] "GET / HTTP/1.1" 200 - 0 1 2 3 "203.0.113.9" "x,192.0.2.10" "curl" "id" "host" "up"`)

	loose := Options{LogFormat: `$msec $remote_user $remote_addr $http_user_agent`}
	checkKeys(t, parseOne(t, loose, "1773480413 jo b 192.0.2.10 a b"), `{"ip":"192.0.2.10"}`)
	checkRefused(t, loose, "more than one field", "1773480413 x 203.0.113.9 192.0.2.10 curl")

	unquoted := trusting("198.51.100.10/32")
	unquoted.LogFormat = `$msec $remote_addr $http_x_forwarded_for $http_user_agent`
	checkKeys(t, parseOne(t, unquoted, "1773480413 198.51.100.10 x, 192.0.2.10 a b"), `{"ip":"192.0.2.10"}`)
	checkKeys(t, parseOne(t, unquoted, "1773480413 198.51.100.10 203.0.113.9 x, 192.0.2.10 a"), `{"ip":"198.51.100.10"}`)
}

func TestReport1ForwardedOnlyFromTrustedPeers(t *testing.T) {
	opts := trusting("198.51.100.0/28", "::ffff:10.0.0.0/104")
	formats := []func(peer, list string) string{
		func(peer, list string) string { return peer + combinedLine[10:] + ` "` + list + `"` },
		func(peer, list string) string {
			return `{"msec":1773480413,"remote_addr":"` + peer + `","status":200,"http_x_forwarded_for":"` + list + `"}`
		},
		func(peer, list string) string {
			return `{"ts":1773480413,"status":200,"request":{"remote_ip":"` + peer + `","headers":{"X-Forwarded-For":["` +
				strings.ReplaceAll(list, ", ", `","`) + `"]}}}`
		},
	}
	for _, c := range []struct{ peer, list, want string }{
		{"198.51.100.10", "203.0.113.7", `{"ip":"203.0.113.7","proxy":"198.51.100.10","ip_unverified":null}`},
		{"::ffff:198.51.100.10", "192.0.2.1, 203.0.113.7:99, 10.1.1.1", `{"ip":"203.0.113.7","proxy":"198.51.100.10"}`},
		{"198.51.100.10", "192.0.2.1, [2001:db8::7]:99", `{"ip":"2001:db8::7"}`},
		{"198.51.100.10", "192.0.2.1, unknown", `{"ip":"198.51.100.10","proxy":null}`},
		{"198.51.100.10", "-", `{"ip":"198.51.100.10","proxy":null}`},
		{"198.51.100.99", "203.0.113.7", `{"ip":"198.51.100.99","proxy":null}`},
	} {
		for _, format := range formats {
			checkKeys(t, parseOne(t, opts, format(c.peer, c.list)), c.want)
			if e := parseOne(t, Options{}, format(c.peer, c.list)); e.Proxy.IsValid() || !strings.HasSuffix(c.peer, e.Client.String()) {
				t.Errorf("a header counted with no trusted proxy: %s", toJSON(e))
			}
		}
	}
	traefik := fixture(t, "traefik-json.log")[2]
	checkKeys(t, parseOne(t, Options{}, traefik), `{"ip":"203.0.113.99","ip_unverified":true}`)
	checkKeys(t, parseOne(t, opts, traefik), `{"ip":"203.0.113.99","ip_unverified":null,"proxy":"198.51.100.2"}`)
}

func TestReport12TimeZones(t *testing.T) {
	for _, written := range []string{"14/Mar/2026:14:56:53 +0530", "13/Mar/2026:23:26:53 -1000", "2026-03-14T09:26:53Z"} {
		if e := parseOne(t, Options{}, strings.Replace(combinedLine, stamp, "["+written+"]", 1)); e.Time != stampTime {
			t.Errorf("%s read as %v", written, e.Time)
		}
	}

	// HAProxy writes no zone. A line every ten minutes must stay that, through both changes of the clock.
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, start := range []time.Time{time.Date(2026, 3, 28, 23, 0, 0, 0, time.UTC), time.Date(2026, 10, 24, 23, 0, 0, 0, time.UTC)} {
		p := newParser(t, Options{Zone: berlin})
		for at := start; at.Before(start.Add(4 * time.Hour)); at = at.Add(10 * time.Minute) {
			events, err := p.Parse("192.0.2.10:5 ["+at.In(berlin).Format("02/Jan/2006:15:04:05.000")+
				`] fe be/s 0/0/1/2/3 200 5 - - ---- 4/4/1/1/0 0/0 "GET / HTTP/1.1"`, nil)
			if err != nil || !events[0].Time.Equal(at) {
				t.Fatalf("%v read as %v, %v", at, events, err)
			}
		}
	}
}

func TestReport15ParserGaps(t *testing.T) {
	agent := strings.Repeat("a", 64<<10)
	for line, want := range map[string]string{
		`192.0.2.1 - - ` + stamp + ` "POST https://example.com/login HTTP/1.1" 401 1 "-" "-"`: `{"ip":"192.0.2.1","method":"POST","path":"/login"}`,
		`192.0.2.2 - "" ` + stamp + ` "GET / HTTP/1.1" 401 1 "-" "-"`:                         `{"ip":"192.0.2.2","user":null}`,
		`192.0.2.2 -  ` + stamp + ` "GET / HTTP/1.1" 401 1 "-" "-"`:                           `{"ip":"192.0.2.2","user":null}`,
		`192.0.2.2 - ` + stamp + ` "GET / HTTP/1.1" 401 1 "-" "-"`:                            `{"ip":"192.0.2.2","user":null}`,
		`192.0.2.3 - - ` + stamp + ` "GET /\" 200 1 HTTP/1.1" 404 1 "\\" "\" \""`:             `{"ip":"192.0.2.3","status":404,"user_agent":"\" \""}`,
		`192.0.2.4 - - ` + stamp + ` "GET / HTTP/1.1" 200 1 "-" "` + agent + `"`:              `{"ip":"192.0.2.4","user_agent":"` + agent + `"}`,
	} {
		checkKeys(t, parseOne(t, Options{}, line), want)
	}

	wrong := writeFile(t, "wrong.log", []byte(strings.Repeat("203.0.113.7;/a?token=hunter2;\x1b]0;x\a\n", 574)))
	_, _, err := readAll(t, Options{}, wrong)
	if !errors.Is(err, ErrNothingParsed) {
		t.Fatalf("got %v", err)
	}
	for _, want := range []string{"wrong.log", "574 read", "tried common, combined", "9.9.9.9;/x?x=x;?]9;x?"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q lacks %q", err, want)
		}
	}
}

func TestReport16AddressForms(t *testing.T) {
	sender := func(client string) schemas.Subject {
		e := parseOne(t, Options{}, client+combinedLine[10:])
		return e.Sender()
	}
	for _, same := range [][2]string{
		{"203.0.113.9", "::ffff:203.0.113.9"}, {"203.0.113.9", "::FFFF:cb00:7109"},
		{"2001:db8:1:2::1", "2001:0DB8:0001:0002:ffff:0:0:7"}, {"2001:db8:1:2::1", "[2001:db8:1:2::2%eth0]:443"},
	} {
		if sender(same[0]) != sender(same[1]) {
			t.Errorf("%s and %s differ", same[0], same[1])
		}
	}
	if sender("2001:db8:1:2::1") == sender("2001:db8:1:3::1") {
		t.Error("neighbouring networks are one sender")
	}
}

func TestSample(t *testing.T) {
	for line, want := range map[string]string{
		combinedLine:                      `9.9.9.9 - - [9/x/9:9:9:9 +9] "x /x/x?x=9 x/9.9" 9 9 "x://x.x.x/" "x/9.9.9"`,
		"2001:db8::7 пароль \xff\u202e\r": "9:x::9 x ??",
		strings.Repeat("a ", 1000):        strings.Repeat("x ", 50) + "...",
	} {
		if got := Sample(line); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
