package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
)

const (
	leastRows, chunkRows = 100_000, 500_000
	fortnightSeconds     = 14 * 24 * 3600
	// In each minute there are so many rows of traffic and of vectors.
	trafficPerMinute, vectorsPerMinute = 50, 50
)

var (
	//go:embed audit.sql
	auditRows string
	//go:embed traffic.sql
	trafficRows string
	//go:embed vectors.sql
	vectorRows string
)

// fill adds the rows that the tables lack, and waits for the server's merges.
func (b *bench) fill(ctx context.Context) error {
	log, err := clickhouseaudit.Open(clickhouseaudit.Options{URL: b.native, Retention: retention})
	if err != nil {
		return err
	}
	end, err := b.endOfRows()
	if err = errors.Join(err, log.Append(ctx, nil)); err != nil {
		return err
	}
	// A smaller trial has fewer minutes of roll-ups.
	minutes := min(fortnightSeconds/60, b.rows/100)
	for _, table := range []struct {
		name, statement string
		rows            int
	}{{"audit", auditRows, b.rows}, {"traffic", trafficRows, minutes * trafficPerMinute}, {"vectors", vectorRows, minutes * vectorsPerMinute}} {
		text, err := b.sql(ctx, "SELECT countIf(key_id = 'invented') FROM levee."+table.name)
		from, _ := strconv.Atoi(text) // A failure is the query's.
		for ; err == nil && from < table.rows; from += chunkRows {
			fmt.Fprintf(os.Stderr, "filling %s: %d of %d rows\n", table.name, from, table.rows)
			_, err = b.sql(ctx, strings.NewReplacer(
				"$from", fmt.Sprint(from), "$count", fmt.Sprint(min(chunkRows, table.rows-from)), "$rows", fmt.Sprint(table.rows),
				"$end", fmt.Sprint(end.Unix()), "$episodes", fmt.Sprint(b.rows/10),
			).Replace(table.statement))
		}
		if err != nil {
			return fmt.Errorf("fill %s: %w", table.name, err)
		}
	}
	return await(ctx, func() error {
		merges, err := b.sql(ctx, "SELECT count() FROM system.merges")
		if err == nil && merges != "0" {
			err = errors.New("ClickHouse is still merging")
		}
		return err
	})
}

// endOfRows is when the data folder was first filled.
func (b *bench) endOfRows() (time.Time, error) {
	mark := filepath.Join(b.data, fmt.Sprint("filled-with-", b.rows))
	if _, err := os.Stat(mark); err != nil {
		if others, _ := filepath.Glob(filepath.Join(b.data, "filled-with-*")); others != nil {
			return time.Time{}, fmt.Errorf("%s was filled for another -rows", b.data)
		}
		if err := os.WriteFile(mark, nil, 0o600); err != nil {
			return time.Time{}, err
		}
	}
	info, err := os.Stat(mark)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime().Truncate(time.Minute).Add(-20 * time.Minute), nil
}
