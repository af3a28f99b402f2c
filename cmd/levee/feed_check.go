package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/feeds"
	"github.com/levee/levee/internal/termtext"
)

func newFeedCheckCommand(e env) *cobra.Command {
	var configPath string
	var listAll bool
	cmd := &cobra.Command{
		Use:   "check [NAME|FILE|URL]...",
		Short: "Read feeds as a gate would, and say what they would block",
		Long: `Read feeds as a gate would, and say what they would block. Nothing is changed.

Give a feed's name in the config, a file or a URL. Without any, all feeds in the config are read.
The exit status is 1 if a gate would refuse one of them whole.`,
		Example: "  levee feed check drop.txt\n  levee feed check --config levee.yaml abuseipdb --list",
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := config.Needs{"gate"}.Load(configPath)
			if err != nil {
				return err
			}
			chosen, err := chooseFeeds(settings.Gate.Feeds, args)
			if err != nil {
				return err
			}
			if len(chosen) == 0 {
				return usageErrorf("name a file or a URL, or with --config a file that has gate.feeds")
			}
			s := newScreen(e.stdout)
			var refused []string
			for i := range chosen {
				f, source := &chosen[i], chosen[i].Source()
				switch list, err := source.Read(cmd.Context(), time.Now()); {
				case err != nil:
					refused = append(refused, fmt.Sprintf("%s cannot be used: %v", f.Name, err))
				case listAll:
					printEntries(e, s, f, list)
				default:
					showList(s, &settings, f, list)
				}
			}
			if err := s.Flush(); err != nil || len(refused) == 0 {
				return err
			}
			return errors.New(strings.Join(refused, "\n"))
		},
	}
	cmd.Flags().StringVar(&configPath, "config", "", "read gate.feeds from this YAML `FILE`")
	cmd.Flags().BoolVar(&listAll, "list", false, "print each entry with its score, effect and expiry, in place of the summary")
	return cmd
}

func chooseFeeds(configured []config.Feed, names []string) (chosen []config.Feed, err error) {
	if len(names) == 0 {
		return configured, nil
	}
	for _, name := range names {
		if i := slices.IndexFunc(configured, func(f config.Feed) bool { return f.Name == name }); i >= 0 {
			chosen = append(chosen, configured[i])
		} else if strings.Contains(name, "://") {
			chosen = append(chosen, config.Feed{Name: (&feeds.Source{URL: name}).Shown(), URL: name})
		} else if _, err := os.Stat(name); errors.Is(err, os.ErrNotExist) && len(configured) > 0 {
			var known []string
			for i := range configured {
				known = append(known, configured[i].Name)
			}
			return nil, fmt.Errorf("no feed is named %.200q, and no file; the config has %s", name, strings.Join(known, ", "))
		} else {
			chosen = append(chosen, config.Feed{Name: name, File: name})
		}
	}
	return chosen, nil
}

func effectOf(f *config.Feed, score int) string {
	switch {
	case score >= f.Blocks():
		return "block"
	case f.SuspectScore == 0 || score < f.SuspectScore:
		return "ignore"
	case f.SuspectStep == "":
		return "mark"
	}
	return f.SuspectStep
}

func printEntries(to env, s *screen, f *config.Feed, list *feeds.List) {
	if list.Bad > 0 {
		printNotes(to.stderr, "warning: ", []string{termtext.Clean(fmt.Sprintf("%s: not read: %d, of which %s", f.Name, list.Bad, list.FirstBad))})
	}
	for e := range list.Entries() {
		expires := "never"
		if !e.Expires.IsZero() {
			expires = e.Expires.Format(time.RFC3339)
		}
		fmt.Fprintf(s, "%s\t%d\t%s\t%s\n", e.Prefix, e.Score, effectOf(f, e.Score), expires)
	}
}

func showList(s *screen, settings *config.Config, f *config.Feed, list *feeds.List) {
	scores := "without scores"
	if list.Scored {
		scores = "with scores"
	}
	s.line("", "%s: %s entries in %s form, %s.", f.Name, comma(uint64(list.Size.Entries)), list.Form, scores)
	sizes := map[string]feeds.Size{}
	for e := range list.Entries() {
		effect := effectOf(f, e.Score)
		size := sizes[effect]
		size.Add(e.Prefix)
		sizes[effect] = size
	}
	for _, effect := range [...]string{"block", "challenge", "limit", "mark", "ignore"} {
		if size := sizes[effect]; size.Entries > 0 || effect == "block" {
			s.line("  ", "It would %s %s of them: %s IPv4 addresses and %s IPv6 /64s.", effect, comma(uint64(size.Entries)), comma(size.IPv4), comma(size.IPv6))
		}
	}
	if list.Reserved+list.Expired > 0 {
		s.line("  ", "Left out: %d private, reserved or a CDN's, and %d expired.", list.Reserved, list.Expired)
	}
	if list.Bad > 0 {
		s.line("  ", "Not read: %d, of which %s.", list.Bad, list.FirstBad)
	}
	exempt := slices.Clone(settings.TrustedProxies)
	for _, subject := range settings.Allow {
		exempt = append(exempt, subject.Prefix)
	}
	for _, prefix := range slices.DeleteFunc(exempt, func(p netip.Prefix) bool { return !list.Overlaps(p) }) {
		s.line("  ", "It overlaps %s, which stays exempt by allow or trusted_proxies.", prefix)
	}
}
