package redisurl

import (
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("redis://ann:hunter2%2F@example.com:6380/2")
	f.Add("rediss://[::1]?master_name=m&addr=b:26379&addr=[::2]:1")
	f.Add(" redis://a/?cluster=1")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Parse(text)
		if err != nil {
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error quotes the URL: %v", err)
			}
			return
		}
		written := url.URL{Scheme: "redis", User: url.UserPassword(got.Username, got.Password), Host: got.Addrs[0], Path: "/" + strconv.Itoa(got.DB)}
		options := url.Values{"addr": got.Addrs[1:], "cluster": {strconv.FormatBool(got.Cluster)}}
		if got.Master != "" {
			options.Set("master_name", got.Master)
		}
		if written.RawQuery = options.Encode(); got.TLS {
			written.Scheme = "rediss"
		}
		if again, err := Parse(written.String()); err != nil || !reflect.DeepEqual(again, got) || strings.Contains(got.String(), "@") {
			t.Errorf("%#v comes back as %#v, %v", got, again, err)
		}
	})
}
