// Package redisurl reads the URL of a Redis deployment. Its errors quote nothing, because any part may be a mistyped password.
package redisurl

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/levee/levee/internal/lazyregexp"
)

var prefixPattern = lazyregexp.New(`^[A-Za-z0-9_.:/-]{0,64}$`)

// Target is what a URL names.
type Target struct {
	// Addrs are the one server, the sentinels, or some nodes of a cluster.
	Addrs              []string
	Username, Password string
	DB                 int
	TLS, Cluster       bool
	// Master is the name that the sentinels know the server by.
	Master string
}

// String names the servers, and no credentials.
func (t Target) String() string { return strings.Join(t.Addrs, ",") }

// Parse reads redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB] with the options master_name, cluster and addr.
func Parse(text string) (Target, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || !hasHost(u) || u.Fragment != "" {
		return Target{}, errors.New("is not a URL such as redis://127.0.0.1:6379 or rediss://HOST; percent-encode any of /?#% in a password")
	}
	t := Target{TLS: u.Scheme == "rediss", Username: u.User.Username()}
	t.Password, _ = u.User.Password()
	if db := strings.Trim(u.Path, "/"); db != "" {
		if t.DB, err = strconv.Atoi(db); err != nil || t.DB < 0 {
			return Target{}, errors.New("has a path that is not a database's number")
		}
	}
	if err := t.readOptions(u.RawQuery); err != nil {
		return Target{}, err
	}
	port := "6379"
	if t.Master != "" {
		port = "26379"
	}
	t.Addrs = append([]string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}, t.Addrs...)
	return t, t.check()
}

// hasHost takes a colon only in brackets. Elsewhere it may stand before a misplaced password, which errors would then show.
func hasHost(u *url.URL) bool {
	return u.Hostname() != "" && (u.Host[0] == '[' || !strings.Contains(u.Hostname(), ":"))
}

func (t *Target) readOptions(query string) error {
	options, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("has options that cannot be read")
	}
	for name, values := range options {
		switch name {
		case "addr":
			t.Addrs = values
		case "master_name":
			if t.Master = values[0]; t.Master == "" {
				return errors.New("has an empty master_name")
			}
		case "cluster":
			if t.Cluster, err = strconv.ParseBool(values[0]); err != nil {
				return errors.New("needs cluster=true or cluster=false")
			}
		default:
			return errors.New("has an option other than master_name, cluster and addr")
		}
	}
	return nil
}

func (t *Target) check() error {
	for _, addr := range t.Addrs {
		host, port, _ := net.SplitHostPort(addr)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" || strings.ContainsAny(host, ",@") {
			return errors.New("has an address that is not HOST:PORT; name each further server with addr=HOST:PORT")
		}
	}
	switch {
	case t.Cluster && t.Master != "":
		return errors.New("has both master_name and cluster; keep only one")
	case t.Cluster && t.DB != 0:
		return errors.New("names a database, but a cluster has only database 0")
	case len(t.Addrs) > 1 && !t.Cluster && t.Master == "":
		return errors.New("names several servers, so it needs master_name=NAME for Sentinel or cluster=true")
	}
	return nil
}

// CheckPrefix refuses a key prefix that could act as a hash tag or a pattern.
func CheckPrefix(prefix string) error {
	if !prefixPattern.MatchString(prefix) {
		return errors.New("may have up to 64 letters, digits and any of _.:/-")
	}
	return nil
}
