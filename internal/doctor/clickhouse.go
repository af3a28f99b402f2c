package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/daemon"
)

const (
	testedClickHouse = 26
	// A server keeps room for merges, so it refuses rows well before its disk is full.
	leastClickHouseFree, ampleClickHouseFree = 256 << 20, 2 << 30
)

func (e *exam) checkClickHouse(ctx context.Context, r *report) {
	if e.settings.ClickHouse.URL == "" || e.Edge != nil {
		r.on("clickhouse", "").skip("levee does not use ClickHouse")
		return
	}
	var seen peerCertificate
	facts, err := clickhouseaudit.Survey(ctx, daemon.ClickHouseOptions(e.settings), e.Now, seen.note)
	name := strings.Join(facts.Addresses, ",")
	s := r.on("clickhouse.server", name)
	major, _, _ := strings.Cut(facts.Release, ".")
	switch release, _ := strconv.Atoi(major); {
	case err != nil:
		// The client's own words around it repeat the address.
		s.fail(clickHouseRemedy(ctx, &facts, err), "%v", cmp.Or(errors.Unwrap(err), err))
		return
	case release < testedClickHouse:
		s.warn("upgrade it if the schema cannot be applied", "it is ClickHouse %.40s, and levee is tested with %d", facts.Release, testedClickHouse)
	default:
		s.ok("ClickHouse %.40s answers the user %.80s in %s", facts.Release, facts.User, took(facts.Answered.Sub(facts.Asked)))
	}
	seen.check(r.on("certificate", name))
	e.checkClickHouseSchema(r.on("clickhouse.schema", facts.Database), &facts)
	e.checkClickHouseGrants(r.on("clickhouse.grants", facts.Database), &facts)
	checkClickHouseDisk(r.on("clickhouse.disk", name), &facts)
	checkServerClock(r.on("clickhouse.clock", name), facts.Clock, facts.Asked, facts.Answered)
}

func clickHouseRemedy(ctx context.Context, facts *clickhouseaudit.Facts, err error) string {
	const key = "--clickhouse (clickhouse.url)"
	switch text := err.Error(); {
	case len(facts.Addresses) == 0:
		return "correct " + key
	case strings.Contains(text, "Authentication failed"), strings.Contains(text, "AUTHENTICATION_FAILED"), strings.Contains(text, "REQUIRED_PASSWORD"):
		return "put the user into " + key + ", and its password into clickhouse.password or LEVEE_CLICKHOUSE_PASSWORD"
	case strings.Contains(text, "unexpected packet [72]"): // That is the H of HTTP.
		return "begin " + key + " with http:// for this port, or name the native one, usually 9000"
	case strings.Contains(text, "is for clickhouse-client"):
		return "begin " + key + " with clickhouse:// for this port, or name the HTTP one, usually 8123"
	}
	node := server{
		address: facts.Addresses[0], tls: facts.TLS, key: key, tlsOn: "add ?secure=true to " + key, tlsOff: "leave secure=true out of " + key,
		trust: "add its authority to the system's, or name that in SSL_CERT_FILE",
	}
	if facts.HTTP {
		node.tlsOn, node.tlsOff = "begin "+key+" with https://", "begin "+key+" with http://"
	}
	return cmp.Or(node.remedy(ctx, err), "check the port, the user and the parameters in "+key+": clickhouse:// usually goes with 9000, and http:// with 8123")
}

func (e *exam) checkClickHouseSchema(s subject, f *clickhouseaudit.Facts) {
	apply := "levee clickhouse schema"
	if e.ConfigFile != "" {
		apply += " --config " + shellWord(e.ConfigFile)
	}
	fact := fmt.Sprintf("the schema has %d of %d migrations", f.Applied, f.Known)
	if f.Applied == 0 {
		fact = "this user sees no schema yet"
	}
	switch cluster := e.settings.ClickHouse.Cluster; {
	case cluster != "" && f.Shards != 1:
		s.fail("give clickhouse.cluster a name from system.clusters that has one shard", "the cluster %s has %d shards", cluster, f.Shards)
	case errors.Is(f.SchemaErr, compat.ErrNewer):
		s.failWith(f.SchemaErr, "")
	case f.SchemaErr != nil:
		s.fail("grant this user SELECT on the database, or give levee one of its own with clickhouse.database", "%v", f.SchemaErr)
	case f.Applied > f.Known:
		s.warn("upgrade this levee", "a newer levee has added to the schema; this one writes to it, and leaves it and the retention alone")
	case f.Applied == f.Known:
		s.ok("the schema is up to date")
	case len(f.LacksToMigrate) > 0:
		s.fail("have a DBA run "+apply+" | clickhouse client; or "+grants(f.LacksToMigrate, f.User), "%s, and may not be changed by %.80s", fact, f.User)
	default:
		s.ok("%s, and levee will bring it up to date", fact)
	}
}

func grants(rights []string, user string) string {
	return fmt.Sprintf("GRANT %s TO %.80q", strings.Join(rights, ", "), user)
}

func (e *exam) checkClickHouseGrants(s subject, f *clickhouseaudit.Facts) {
	switch {
	case f.ReadOnly:
		s.fail("give levee a user and a URL without the setting readonly", "the user %.80s is read-only", f.User)
	case f.GrantsErr != nil:
		s.skip("the server does not answer CHECK GRANT: %v", f.GrantsErr)
	case len(f.LacksToWrite) > 0:
		s.fail(grants(f.LacksToWrite, f.User), "the user %.80s may not keep the audit", f.User)
	case len(f.LacksToErase) > 0 && e.settings.Archive.On():
		s.fail(grants(f.LacksToErase, f.User), "the user %.80s may not archive old rows", f.User)
	case len(f.LacksToErase) > 0:
		s.warn(grants(f.LacksToErase, f.User), "the user %.80s may keep the audit, but levee forget would fail", f.User)
	default:
		s.ok("the user %.80s may read, write and erase the audit", f.User)
	}
}

func checkClickHouseDisk(s subject, f *clickhouseaudit.Facts) {
	const remedy = "enlarge the disk, or shorten audit.retention and audit.traffic_retention"
	switch fact := fmt.Sprintf("%s of %s are free", humanize.IBytes(f.Free), humanize.IBytes(f.Total)); {
	case f.DiskErr != nil:
		s.skip("this user cannot read system.disks")
	case f.Free < leastClickHouseFree:
		s.fail(remedy, "only %s", fact)
	case f.Free < ampleClickHouseFree:
		s.warn(remedy, "only %s", fact)
	default:
		s.ok("%s", fact)
	}
}
