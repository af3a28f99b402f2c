package daemon

import (
	"path/filepath"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/actions/audit/sqliteaudit"
	"github.com/levee/levee/internal/config"
)

// ReadAudit opens the configured audit for reading, without taking the data folder or changing a schema.
func ReadAudit(settings *config.Config) (audit.Log, error) {
	if settings.ClickHouse.URL == "" {
		return sqliteaudit.OpenReadOnly(filepath.Join(settings.DataDir, auditFile))
	}
	options := ClickHouseOptions(settings)
	options.KeepSchema = true
	return clickhouseaudit.Open(options)
}

// ReadKeys gives the audit's keys and the core's secret, without taking the data folder. It creates none.
func ReadKeys(settings *config.Config) (keys *audit.Keys, secret []byte, err error) {
	f := &folder{path: settings.DataDir}
	err = f.loadKeys(settings.Audit, audit.LoadKey)
	return f.keys, f.secret, err
}
