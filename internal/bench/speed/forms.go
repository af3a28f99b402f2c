package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

// form is a way to log a request as JSON. Each has the keys that its writer logs by default, needed or not.
type form struct {
	name  string
	write func(io.Writer, *request)
}

var forms = []form{
	{"nginx JSON", writeNginx}, {"Caddy", writeCaddy}, {"Envoy", writeEnvoy},
	{"levee", writeOwn}, {"Docker", writeDocker}, {"Filebeat", writeFilebeat},
}

// request is one line of the text log.
type request struct {
	schemas.Event
	line   string
	offset int
}

// rewrite writes the requests of a text log to a file in this form.
func (f form) rewrite(text, to string) error {
	parser, err := collector.NewParser(collector.Options{})
	if err != nil {
		return err
	}
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	var r request
	var events []schemas.Event
	for line := range strings.Lines(text) {
		r.line = strings.TrimRight(line, "\r\n")
		events, _ = parser.Parse(r.line, events[:0]) // A bad line has no other form.
		for _, r.Event = range events {
			f.write(out, &r)
		}
		r.offset += len(line)
	}
	return errors.Join(out.Flush(), file.Close())
}

func writeNginx(w io.Writer, r *request) {
	fmt.Fprintf(w, `{"time_iso8601":"%s","remote_addr":"%s","remote_user":%s,"request_method":%s,"request_uri":%s,`+
		`"server_protocol":"HTTP/1.1","status":"%d","body_bytes_sent":"%d","request_time":"%.3f",`+
		`"http_referer":%s,"http_user_agent":%s,"http_x_forwarded_for":""}`+"\n",
		r.Time.Format("2006-01-02T15:04:05-07:00"), r.client(), quote(r.User), quote(r.Method), quote(r.target()),
		r.Status, r.ResponseBytes, r.took().Seconds(), quote(r.Referer), quote(r.Agent))
}

func writeCaddy(w io.Writer, r *request) {
	headers := []string{`"Accept":["*/*"]`, `"Accept-Encoding":["gzip, deflate"]`}
	if r.Agent != "" {
		headers = append(headers, `"User-Agent":[`+quote(r.Agent)+`]`)
	}
	if r.Referer != "" {
		headers = append(headers, `"Referer":[`+quote(r.Referer)+`]`)
	}
	fmt.Fprintf(w, `{"level":"info","ts":%d.%06d,"logger":"http.log.access.log0","msg":"handled request",`+
		`"request":{"remote_ip":"%[3]s","remote_port":"%[4]d","client_ip":"%[3]s","proto":"HTTP/1.1","method":%[5]s,`+
		`"host":"www.example.com","uri":%s,"headers":{`,
		r.Time.Unix(), r.Time.Nanosecond()/1000, r.client(), r.port(), quote(r.Method), quote(r.target()))
	// Caddy ranges over a map, so the headers begin anywhere.
	for i := range headers {
		if i > 0 {
			fmt.Fprint(w, ",")
		}
		fmt.Fprint(w, headers[(i+int(r.noise()>>8))%len(headers)])
	}
	fmt.Fprintf(w, `}},"bytes_read":0,"user_id":%s,"duration":%.6f,"size":%d,"status":%d,"resp_headers":{"Server":["Caddy"]}}`+"\n",
		quote(r.User), r.took().Seconds(), r.ResponseBytes, r.Status)
}

// writeEnvoy writes Istio's list of keys, and the referer.
func writeEnvoy(w io.Writer, r *request) {
	peer := r.ClientName
	if r.Client.IsValid() {
		peer = netip.AddrPortFrom(r.Client, r.port()).String()
	}
	fmt.Fprintf(w, `{"start_time":"%s","route_name":null,"method":%s,"path":%s,"protocol":"HTTP/1.1","response_code":%d,`+
		`"response_flags":"-","response_code_details":"via_upstream","connection_termination_details":null,`+
		`"bytes_received":0,"bytes_sent":%d,"duration":%[6]d,"upstream_service_time":"%[6]d","x_forwarded_for":"%s",`+
		`"user_agent":%s,"referer":%s,"request_id":"%08x-5a27-4d90-8e14-%012x","authority":"www.example.com",`+
		`"upstream_host":"198.51.100.20:8080","upstream_cluster":"outbound|8080||web.shop.svc.cluster.local",`+
		`"upstream_local_address":"198.51.100.2:40112","downstream_local_address":"198.51.100.2:8080",`+
		`"downstream_remote_address":"%s","requested_server_name":null,"upstream_transport_failure_reason":null}`+"\n",
		r.Time.Format("2006-01-02T15:04:05.000Z"), quote(r.Method), quote(r.target()), r.Status, r.ResponseBytes,
		r.took().Milliseconds(), r.client(), quote(r.Agent), quote(r.Referer), r.noise(), r.offset, peer)
}

func writeOwn(w io.Writer, r *request) { fmt.Fprintf(w, "%s\n", r.AppendJSON(nil)) }

func writeDocker(w io.Writer, r *request) {
	fmt.Fprintf(w, `{"log":%s,"stream":"stdout","time":"%s"}`+"\n", quote(r.line+"\n"), r.Time.Add(r.took()).Format(time.RFC3339Nano))
}

func writeFilebeat(w io.Writer, r *request) {
	fmt.Fprintf(w, `{"@timestamp":"%s","@metadata":{"beat":"filebeat","type":"_doc","version":"8.17.0"},`+
		`"log":{"offset":%d,"file":{"path":"/var/log/nginx/access.log"}},"message":%s,"input":{"type":"filestream"},`+
		`"host":{"name":"gw1"},"agent":{"type":"filebeat","name":"gw1","version":"8.17.0"},"ecs":{"version":"8.0.0"}}`+"\n",
		r.Time.Add(r.took()).Format("2006-01-02T15:04:05.000Z"), r.offset, quote(r.line))
}

func (r *request) client() string { return cmp.Or(r.ClientName, r.Client.String()) }

func (r *request) target() string {
	if r.Query == "" {
		return r.Path
	}
	return r.Path + "?" + r.Query
}

// noise varies what the text log does not tell, so that no parser gains from its being constant.
func (r *request) noise() uint32 { return uint32(uint64(r.offset) * 0x9e3779b97f4a7c15 >> 32) }

func (r *request) port() uint16 { return 32768 + uint16(r.noise()%28000) }

func (r *request) took() time.Duration {
	return cmp.Or(r.Duration, time.Duration(2000+r.noise()%40000)*time.Microsecond)
}

func quote(text string) string {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Every string can be encoded.
	return string(bytes.TrimSpace(b.Bytes()))
}
