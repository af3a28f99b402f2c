package main

import (
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
)

// inputFlags name the config, and say how to read log lines.
type inputFlags struct {
	config         string
	format         string
	logFormat      string
	jsonFields     []string
	timeZone       string
	trustedProxies []string
	trustIdentity  bool

	cmd   *cobra.Command
	needs config.Needs
}

func (f *inputFlags) add(cmd *cobra.Command) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "read settings from this YAML `FILE`")
	flags.StringVar(&f.format, "format", "", "`NAME` of the log format, such as combined (default: detect it)")
	flags.StringVar(&f.logFormat, "log-format", "", "the nginx log_format `STRING` that wrote the lines")
	flags.StringArrayVar(&f.jsonFields, "json-field", nil, "find an event field in JSON lines, as `NAME=PATH` (repeatable)")
	flags.StringVar(&f.timeZone, "time-zone", "", "IANA `ZONE` of stamps that carry none (default: UTC)")
	flags.StringSliceVar(&f.trustedProxies, "trusted-proxy", nil, "believe the X-Forwarded-For of this `CIDR` or address (repeatable)")
	flags.BoolVar(&f.trustIdentity, "trust-identity", false, "the gateway authenticates the users and devices that it logs")
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(collector.Formats(), cobra.ShellCompDirectiveNoFileComp))
}

// given reports whether any of the flags is set.
func (f *inputFlags) given() bool {
	return f.config+f.format+f.logFormat+f.timeZone != "" || len(f.jsonFields)+len(f.trustedProxies) > 0 || f.trustIdentity
}

// load reads the config and lays the flags over it. Proxies and JSON fields add to the file's.
func (f *inputFlags) load() (config.Config, error) {
	settings, err := f.needs.Load(f.config, checkInput)
	if err != nil {
		return config.Config{}, err
	}
	for _, text := range f.trustedProxies {
		prefix, err := config.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return config.Config{}, usageErrorf("--trusted-proxy: %w", err)
		}
		settings.TrustedProxies = append(settings.TrustedProxies, prefix)
	}
	if err := f.layOver(&settings.Input); err != nil {
		return config.Config{}, err
	}
	return settings, nil
}

func (f *inputFlags) layOver(input *config.Input) error {
	if f.format != "" {
		input.Format = f.format
	}
	if f.logFormat != "" {
		input.LogFormat = f.logFormat
	}
	if f.timeZone != "" {
		if _, err := time.LoadLocation(f.timeZone); err != nil {
			return usageErrorf("--time-zone: %.60q is not an IANA time zone such as Europe/Berlin or UTC", f.timeZone)
		}
		input.TimeZone = f.timeZone
	}
	if f.trustIdentity || f.cmd != nil && f.cmd.Flags().Changed("trust-identity") {
		input.TrustIdentity = f.trustIdentity
	}
	if len(f.jsonFields) > 0 {
		fields := map[string]string{}
		maps.Copy(fields, input.JSONFields)
		for _, pair := range f.jsonFields {
			name, path, _ := strings.Cut(pair, "=")
			if name == "" || path == "" {
				return usageErrorf("--json-field: %.60q is not NAME=PATH, such as ip=request.remote", pair)
			}
			fields[name] = path
		}
		input.JSONFields = fields
	}
	// The file's own input has passed this check, so a mistake here is a flag's.
	if err := checkInput(*input); err != nil {
		return usageErrorf("%w", err)
	}
	return nil
}

func checkInput(input config.Input) error {
	_, err := collector.NewParser(pipeline.CollectorOptions(input, nil))
	return err
}

// refuseEmpty keeps a script's unset variable from standing for a flag's default.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return usageErrorf("--%s is empty", name)
		}
	}
	return nil
}
