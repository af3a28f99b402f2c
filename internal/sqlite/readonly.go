package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// OpenReadOnly gives a file that another process may be writing. It creates and migrates nothing, and keeps no writer waiting.
func OpenReadOnly(path string, schema Schema) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	db, err := connect(path, readOnly)
	if err != nil {
		return nil, err
	}
	have, err := migrated(context.Background(), db, schema)
	if err == nil && have < len(schema.Migrations) {
		err = errors.New("the database is from an older levee; levee run brings it up to date")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, explain(err)), db.Close())
	}
	return db, nil
}
