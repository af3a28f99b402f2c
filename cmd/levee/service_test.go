package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/levee/levee/internal/admin"
)

func TestCommandsFindTheService(t *testing.T) {
	const valid = "data_dir: state\n"
	for name, test := range map[string]struct {
		line, config string
		// folders are made, and a levee seems to run on those that end in "!".
		folders string
		// wantData is "-" where the service must be left alone.
		wantData string
	}{
		"an order":                    {"ban 203.0.113.7", valid, "", "etc/state"},
		"accounts":                    {"user list", valid, "", "etc/state"},
		"a command without --data":    {"config check", valid, "", ""},
		"a mistake in the config":     {"pause", valid + "alow: 7\n", "", "etc/state"},
		"a config that is no YAML":    {"pause", "{", "", serviceDataDir},
		"no service":                  {"status", "", "", "-"},
		"another folder":              {"status --data elsewhere", valid, "", "-"},
		"another host":                {"status --admin http://127.0.0.1:1", valid, "", "-"},
		"a second levee":              {"run", valid, "", "-"},
		"a doctor":                    {"doctor --output json", valid, "", "etc/state"},
		"a doctor for a second levee": {"doctor --tail access.log", valid, "", "-"},
		"a replay":                    {"replay", valid, "", "-"},
		"tuning on the audit":         {"tune", valid, "", "etc/state"},
		"tuning on a log":             {"tune access.log", valid, "", "-"},
		"a levee running here":        {"status", valid, "levee-data! etc/state!", "-"},
		"a leftover here":             {"pause", valid, "levee-data etc/state!", "etc/state"},
		"a leftover, and nobody runs": {"pause", valid, "levee-data etc/state", "-"},
	} {
		t.Run(name, func(t *testing.T) {
			must := func(err error) {
				if t.Helper(); err != nil {
					t.Fatal(err)
				}
			}
			t.Chdir(t.TempDir())
			serviceConfig = "etc/levee.yaml"
			defer func() { serviceConfig = "" }()
			if must(os.Mkdir("etc", 0o700)); test.config != "" {
				must(os.WriteFile(serviceConfig, []byte(test.config), 0o600))
			}
			for word := range strings.FieldsSeq(test.folders) {
				folder, running := strings.CutSuffix(word, "!")
				if must(os.Mkdir(folder, 0o700)); running {
					lock := flock.New(filepath.Join(folder, admin.LockFile))
					must(lock.Lock())
					t.Cleanup(func() { lock.Close() })
					must(os.WriteFile(filepath.Join(folder, admin.AddressFile), nil, 0o600))
				}
			}

			cmd, rest, err := newRootCommand(env{}).Find(strings.Fields(test.line))
			must(err)
			cmd.SetContext(t.Context())
			must(cmd.ParseFlags(rest))
			must(aimAtService(cmd, cmd.Flags().Args()))
			config, _ := cmd.Flags().GetString("config")
			data, _ := cmd.Flags().GetString("data")
			if test.wantData == "-" && config != "" || test.wantData != "-" && (config != serviceConfig || data != test.wantData) {
				t.Errorf("got --config %q and --data %q, want the folder %q", config, data, test.wantData)
			}
		})
	}
}
