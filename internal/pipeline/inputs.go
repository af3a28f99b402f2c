package pipeline

import (
	"errors"
	"io/fs"
	"net/netip"
	"path/filepath"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
)

// CrawlersFile is the file in the data folder that replaces the built-in crawler ranges.
const CrawlersFile = "crawlers.csv"

// CollectorOptions turns one input's settings into the collector's options.
func CollectorOptions(input config.Input, proxies []netip.Prefix) collector.Options {
	return collector.Options{
		Format:         input.Format,
		LogFormat:      input.LogFormat,
		JSONFields:     input.JSONFields,
		W3CFields:      input.W3CFields,
		Zone:           input.Zone(),
		TrustedProxies: proxies,
		TrustIdentity:  input.TrustIdentity,
		Site:           input.Site,
	}
}

// CrawlerRanges reads crawlers.ranges_file, or else the data folder's file if there is one, or else the built-in ranges.
func CrawlerRanges(settings *config.Config) (*crawlers.Ranges, error) {
	if path := settings.Crawlers.RangesFile; path != "" {
		return crawlers.LoadRanges(path)
	}
	ranges, err := crawlers.LoadRanges(filepath.Join(settings.DataDir, CrawlersFile))
	if errors.Is(err, fs.ErrNotExist) {
		return crawlers.Builtin(), nil
	}
	return ranges, err
}
