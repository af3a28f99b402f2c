package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/hostaddr"
	"github.com/levee/levee/internal/redisurl"
)

type runFlags struct {
	input      inputFlags
	fleet      fleetFlags
	gate       gateFlags
	kernel     kernelFlags
	dataDir    string
	admin      string
	enforce    string
	redis      string
	clickHouse string
	tails      []string
}

func newRunCommand(e env) *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Watch live traffic, decide on abuse as it happens, and stop it",
		Long: `Watch live traffic, decide on abuse as it happens, and stop it.

With --listen and --upstream levee is a reverse proxy, and needs no log. With --listen alone it
answers a gateway's auth hook. Without --listen it only decides, for the gates that follow --redis.
With --xdp bans also enter the kernel. With --xdp and --redis and no source, levee only does that.

levee only observes until --enforce. SIGHUP reloads the config. The commands status, decisions,
explain, ban, allow and unban talk to a running levee.`,
		Example: `  levee run --listen :8080 --upstream http://127.0.0.1:3000 --enforce
  levee run --tail /var/log/nginx/access.log --listen 127.0.0.1:9000
  levee run --config /etc/levee/levee.yaml --enforce
  levee run --kafka 127.0.0.1:9092 --redis redis://127.0.0.1:6379 --clickhouse clickhouse://127.0.0.1:9000
  levee run --role gate --config gate.yaml --listen :8080 --upstream http://127.0.0.1:3000 --enforce
  levee run --xdp eth0 --redis redis://redis.internal:6379 --enforce
  kubectl logs -f deploy/gateway | levee run --tail -`,
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd.Context(), e) },
	}
	flags.add(cmd)
	return cmd
}

// add gives a command the command line of levee run.
func (f *runFlags) add(cmd *cobra.Command) {
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 && slices.Contains([]string{"off", "limit", "challenge", "ban"}, args[0]) {
			return usageErrorf("write the step with an equals sign: --enforce=%s", args[0])
		}
		if len(args) > 0 {
			return usageErrorf("%s takes no arguments, but got %.80q; name each log with --tail, and put a glob in quotes", cmd.Name(), args[0])
		}
		return nil
	}
	f.input.add(cmd)
	f.fleet.add(cmd)
	f.gate.add(cmd)
	f.kernel.add(cmd)
	defaults := config.Default()
	cmd.Flags().StringVar(&f.dataDir, "data", "", "keep decisions, audit, models and keys in this `DIR` (default: data_dir, or "+defaults.DataDir+")")
	cmd.Flags().StringVar(&f.admin, "admin", "", "serve health, metrics and the API on this `ADDR` (default: admin.listen, or "+defaults.Admin.Listen+")")
	cmd.Flags().StringVar(&f.redis, "redis", "", "keep decisions and strikes in the Redis at this `URL`, such as redis://HOST:6379 (default: redis.url)")
	cmd.Flags().StringVar(&f.clickHouse, "clickhouse", "", "keep the audit in the ClickHouse at this `DSN`, such as clickhouse://HOST:9000 (default: clickhouse.url)")
	cmd.Flags().StringVar(&f.enforce, "enforce", "", "put decisions in force up to this `STEP`, whatever the config's enforce says: off, limit, challenge or ban")
	cmd.Flags().Lookup("enforce").NoOptDefVal = "ban"
	cmd.Flags().StringArrayVar(&f.tails, "tail", nil, "follow this `FILE` or quoted glob; - is standard input (repeatable)")
}

func (f *runFlags) run(ctx context.Context, e env) error {
	// Unless it is caught from the start, SIGHUP ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	options, err := f.options(e)
	if err != nil {
		return err
	}
	limitMemory(&options.Settings)
	// The text handler quotes whatever is not printable, so no text can act on a terminal or begin a line.
	log := slog.New(slog.NewTextHandler(e.stderr, nil))
	options.Hangups, options.Log, options.Started = hangups, log, func() { tellSystemd(log) }
	options.Reload = func() (config.Config, error) {
		if f.enforce != "" {
			log.Warn("--enforce overrides the config's enforce until levee is restarted without it", "enforce", f.enforce)
		}
		return f.load()
	}
	if options.Fleet != nil {
		tuneHeapForReading()
	}
	if options.Own, err = hostaddr.Read(); err != nil {
		log.Warn("some of this host's addresses are unknown; list it and its gateway under allow", "error", err)
	}
	d, err := daemon.Open(options)
	if misuse, ok := errors.AsType[*daemon.UsageError](err); ok {
		return usageErrorf("%w", misuse)
	}
	if err != nil {
		return err
	}
	return d.Run(ctx)
}

// options say what kind of levee the config and the flags make.
func (f *runFlags) options(e env) (daemon.Options, error) {
	settings, err := f.load()
	if err != nil {
		return daemon.Options{}, err
	}
	options := daemon.Options{
		Settings: settings, Now: time.Now, AdminMayMove: f.admin == "" && !namesAdminAddress(f.input.config), EnforceIsFlag: f.enforce != "",
	}
	if slices.Contains(f.tails, "-") {
		options.Stdin = e.stdin
	}
	if slices.Contains(settings.Fleet.Roles, config.RoleGate) {
		options.Edge, err = f.fleet.edgeOptions(&settings)
	} else {
		options.Fleet, err = f.fleet.options(&settings, options.Stdin != nil)
	}
	if err == nil && isEdgeAgent(&options) {
		options.Edge, err = f.fleet.edgeOptions(&settings)
	}
	return options, err
}

// load reads the config and lays the flags over it, at the start and at each reload.
func (f *runFlags) load() (config.Config, error) {
	settings, err := f.input.load()
	if err != nil {
		return config.Config{}, err
	}
	if err := refuseEmpty(f.input.cmd, "config", "data", "admin", "redis", "clickhouse", "listen", "upstream", "xdp"); err != nil {
		return config.Config{}, err
	}
	if err := gateconfig.CheckPayload(&settings, f.input.config); err != nil {
		return config.Config{}, err
	}
	if err := useClickHouse(&settings, f.clickHouse); err != nil {
		return config.Config{}, err
	}
	if err := f.fleet.layOver(&settings); err != nil {
		return config.Config{}, err
	}
	if f.redis != "" {
		if _, err := redisurl.Parse(f.redis); err != nil {
			return config.Config{}, usageErrorf("--redis %v", err)
		}
		settings.Redis.URL = f.redis
	}
	if f.dataDir != "" {
		settings.DataDir = f.dataDir
	}
	if f.admin != "" {
		if settings.Admin.Listen, err = listenAddress("admin", f.admin, "127.0.0.1:9750"); err != nil {
			return config.Config{}, err
		}
	}
	if err := f.gate.layOver(&settings); err != nil {
		return config.Config{}, err
	}
	if err := f.kernel.layOver(&settings); err != nil {
		return config.Config{}, err
	}
	switch f.enforce {
	case "":
	case "true":
		settings.Enforce = "ban"
	case "false":
		settings.Enforce = "off"
	case "off", "limit", "challenge", "ban":
		settings.Enforce = config.Enforcement(f.enforce)
	default:
		return config.Config{}, usageErrorf("--enforce: %.40q is not off, limit, challenge or ban", f.enforce)
	}
	for _, path := range f.tails {
		if path == "" {
			return config.Config{}, usageErrorf("--tail is empty")
		}
		if path != "-" {
			settings.Sources.Tail = append(settings.Sources.Tail, config.TailSource{Path: path})
		}
	}
	return settings, nil
}

// namesAdminAddress reports whether a config that has passed its checks sets admin.listen, even to the default.
func namesAdminAddress(path string) bool {
	if path == "" {
		return false
	}
	var file struct{ Admin struct{ Listen string } }
	data, err := os.ReadFile(path)
	return err != nil || len(data) == 0 || yaml.Unmarshal(data, &file) != nil || file.Admin.Listen != ""
}
