// Package sqlite opens and migrates levee's database files.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/levee/levee/internal/compat"
)

// The reasons for which [Open] refuses a file, besides [compat.ErrNewer]. A refused file is left as it was.
var (
	ErrCorrupt = errors.New("the database is damaged; restore it, or move it away with its -wal file to start an empty one")
	ErrForeign = errors.New("the file is some other database")
)

const (
	privateFile = 0o600
	// smallestFile is one page of the smallest size. SQLite would take a one-byte file for an empty database.
	smallestFile = 512

	waitForLocks = "_pragma=busy_timeout(5000)"
	readOnly     = "mode=ro&" + waitForLocks
	readWrite    = "mode=rw&_txlock=immediate&" + waitForLocks +
		"&_pragma=secure_delete(ON)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=temp_store(MEMORY)"
)

// Schema describes one kind of database.
type Schema struct {
	// ApplicationID tells this kind from every other.
	ApplicationID int32
	Format        compat.Format
	// Migrations are run in order. Only ever append. A file's user_version is its format's, and the table
	// migrations lists those that it has had, which may be more than this release knows.
	Migrations []string
}

// Open creates or checks the file, makes it private and brings it to the schema's latest version.
func Open(path string, schema Schema) (*sql.DB, error) {
	db, err := open(context.Background(), path, schema)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, explain(err))
	}
	return db, nil
}

func open(ctx context.Context, path string, schema Schema) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := create(path); err != nil {
		return nil, err
	}
	if err := inspect(ctx, path, schema); err != nil {
		return nil, err
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Chmod(path+suffix, privateFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	db, err := connect(path, readWrite)
	if err != nil {
		return nil, err
	}
	if err := Transact(ctx, db, func(tx *sql.Tx) error { return migrate(ctx, tx, schema) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// create makes the file before SQLite can, so that it is private from the start.
// It never opens an existing file, because closing that would drop this process's locks on it.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func connect(path, options string) (*sql.DB, error) {
	address := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: options}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	// SQLite has one writer. With one connection, callers queue here instead of polling its lock.
	db.SetMaxOpenConns(1)
	return db, nil
}

// inspect decides, without writing to the file, whether it is sound and ours.
func inspect(ctx context.Context, path string, schema Schema) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("not a regular file")
	case info.Size() == 0:
		return nil
	case info.Size() < smallestFile:
		return fmt.Errorf("%w (it is only %d bytes long)", ErrCorrupt, info.Size())
	}
	db, err := connect(path, readOnly)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := migrated(ctx, db, schema); code(err) == codes.SQLITE_READONLY_ROLLBACK {
		return nil // A crash during creation left a journal, which only a writer can roll back.
	} else if err != nil {
		return err
	}
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return fmt.Errorf("%w (%q)", ErrCorrupt, verdict)
	}
	return nil
}

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Version gives that of a file's format, or 0 if it cannot be read. It changes nothing.
func Version(path string) (version int) {
	path, err := filepath.Abs(path)
	if err != nil {
		return 0
	}
	mode := readOnly
	// A reader would leave a log and its index behind, where there were none.
	if _, err := os.Stat(path + "-wal"); err != nil {
		mode += "&immutable=1"
	}
	db, err := connect(path, mode)
	if err != nil {
		return 0
	}
	defer db.Close()
	_ = db.QueryRowContext(context.Background(), "PRAGMA user_version").Scan(&version) // It stays 0.
	return version
}

// migrated counts the migrations that a file has had.
func migrated(ctx context.Context, db Querier, schema Schema) (count int, err error) {
	const query = `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`
	var application int32
	var version, objects int
	if err := db.QueryRowContext(ctx, query).Scan(&application, &version, &objects); err != nil {
		return 0, err
	}
	switch {
	case application == 0 && version == 0 && objects == 0:
		return 0, nil
	case application != schema.ApplicationID || version < 1:
		return 0, ErrForeign
	}
	if err = schema.Format.Check(version); err == nil {
		err = db.QueryRowContext(ctx, "SELECT count(*) FROM migrations").Scan(&count)
	}
	return count, err
}

func migrate(ctx context.Context, tx *sql.Tx, schema Schema) error {
	const stamp = `; PRAGMA application_id = %d; PRAGMA user_version = %d;
CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY); INSERT INTO migrations (number) VALUES (%d)`
	have, err := migrated(ctx, tx, schema)
	if err != nil {
		return err
	}
	for ; have < len(schema.Migrations); have++ {
		statements := schema.Migrations[have] + fmt.Sprintf(stamp, schema.ApplicationID, schema.Format.Version(), have+1)
		if _, err := tx.ExecContext(ctx, statements); err != nil {
			return fmt.Errorf("migration %d: %w", have+1, err)
		}
	}
	return nil
}

func code(err error) int {
	if failure, ok := errors.AsType[*driver.Error](err); ok {
		return failure.Code()
	}
	return codes.SQLITE_OK
}

func explain(err error) error {
	if primary := code(err) & 0xff; primary == codes.SQLITE_CORRUPT || primary == codes.SQLITE_NOTADB {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return err
}
