package daemon

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"

	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/actions/audit/spool"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
)

const (
	spoolFolder                = "spool"
	clickHousePasswordVariable = "LEVEE_CLICKHOUSE_PASSWORD"
)

// ClickHouseOptions are the back end's options under the given settings.
func ClickHouseOptions(settings *config.Config) clickhouseaudit.Options {
	section := &settings.ClickHouse
	return clickhouseaudit.Options{
		URL: section.URL, Password: cmp.Or(section.Password.Reveal(), os.Getenv(clickHousePasswordVariable)),
		Database: section.Database, Cluster: section.Cluster, Retention: settings.Audit.Retention, TrafficRetention: settings.Audit.TrafficRetention,
		Archived: settings.Archive.On(),
	}
}

// openClickHouse makes ClickHouse the audit, if it is configured. It does not wait for the server.
func (f *folder) openClickHouse(settings *config.Config, log *slog.Logger) error {
	if settings.ClickHouse.URL == "" {
		if left, _ := os.ReadDir(f.file(spoolFolder)); len(left) > 0 {
			log.Warn("audit records wait in the spool until levee runs with ClickHouse again", "spool", f.file(spoolFolder))
		}
		return nil
	}
	options := ClickHouseOptions(settings)
	options.Log = log
	remote, err := clickhouseaudit.Open(options)
	if err != nil {
		return err
	}
	if f.spool, err = spool.Open(f.file(spoolFolder), int64(settings.ClickHouse.SpoolMiB)<<20, remote); err != nil {
		return err
	}
	f.audit = f.spool
	return nil
}

// clickHouseStatus is nil without ClickHouse. Call it only once there is a snapshot.
func (d *Daemon) clickHouseStatus() *admin.ClickHouse {
	if d.folder.spool == nil {
		return nil
	}
	state, rollups := d.folder.spool.State(), d.folder.spool.RollupState()
	status := &admin.ClickHouse{
		SpoolRows: state.Rows, SpoolBytes: state.Bytes, SpoolLimitBytes: int64(d.settings.Load().ClickHouse.SpoolMiB) << 20, SpoolFull: state.Full,
		Delivered: state.Delivered, Errors: state.Errors + rollups.Errors, Overflowed: state.Overflowed, Damaged: state.Damaged + rollups.Damaged,
		RollupRows: rollups.Rows, RollupsOverflowed: rollups.Overflowed,
	}
	if rollups.Failure != nil {
		status.RollupFailure = rollups.Failure.Error()
	}
	if state.Failure != nil {
		status.Failure = state.Failure.Error()
	}
	return status
}

func clickHouseOutage(status *admin.ClickHouse) string {
	return fmt.Sprintf("ClickHouse is unavailable, so audit records (%d) wait in the spool while decisions go on: %s", status.SpoolRows, status.Failure)
}

func (l *warningList) addClickHouse(status *admin.ClickHouse) {
	if status == nil {
		return
	}
	if status.Failure != "" {
		l.add("clickhouse", "%s", clickHouseOutage(status))
	} else if status.RollupFailure != "" {
		l.add("clickhouse roll-ups", "rows of roll-ups (%d) wait in the spool: %s", status.RollupRows, status.RollupFailure)
	}
	if status.RollupsOverflowed > 0 {
		l.add("roll-up overflow", "rows of roll-ups (%d) were lost because their part of the spool was full; see clickhouse.spool_mib", status.RollupsOverflowed)
	}
	if status.Overflowed > 0 {
		l.add("spool overflow", "audit records (%d) were lost because the spool was full; see clickhouse.spool_mib", status.Overflowed)
	}
	if status.Damaged > 0 {
		l.add("spool damage", "lines of the spool (%d) were torn or damaged, and are skipped", status.Damaged)
	}
}
