package sqliteaudit

import (
	"context"
	"fmt"

	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/internal/tombstone"
)

const (
	coveredRecords = "audit WHERE (subject_hash = ?1 OR user_hash = ?1 OR device_hash = ?1) AND +time <= ?2"
	coveredVectors = "vectors WHERE subject_hash = ?1 AND +time <= ?2"
)

func (d *database) CountCovered(ctx context.Context, stones tombstone.Stones) (total tombstone.Rows, err error) {
	const count = "SELECT count(*) FILTER (WHERE kind != 'label'), count(*) FILTER (WHERE kind = 'label'), (SELECT count(*) FROM " + coveredVectors + ") FROM " + coveredRecords
	for hash, stone := range stones {
		var rows tombstone.Rows
		if err := d.db.QueryRowContext(ctx, count, hash.String(), sqlite.Time(stone.At)).Scan(&rows.Records, &rows.Labels, &rows.Vectors); err != nil {
			return total, fmt.Errorf("query the audit: %w", err)
		}
		total = tombstone.Rows{Records: total.Records + rows.Records, Labels: total.Labels + rows.Labels, Vectors: total.Vectors + rows.Vectors}
	}
	return total, nil
}

// Erase rewrites the file even if no row is left to delete, since rows that were pruned may have left copies.
func (d *database) Erase(ctx context.Context, stones tombstone.Stones) error {
	for hash, stone := range stones {
		for _, covered := range [...]string{coveredRecords, coveredVectors} {
			if _, err := d.db.ExecContext(ctx, "DELETE FROM "+covered, hash.String(), sqlite.Time(stone.At)); err != nil {
				return fmt.Errorf("erase from the audit: %w", err)
			}
		}
	}
	if err := sqlite.Rewrite(ctx, d.db); err != nil {
		return fmt.Errorf("erase from the audit: %w", err)
	}
	return nil
}
