package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/termtext"
)

const tokenVariable = "LEVEE_TOKEN"

// operatorFlags say how to reach a running levee, and in what form to answer.
type operatorFlags struct {
	config, dataDir, admin, tokenFile, caFile string
	output                                    string

	cmd *cobra.Command
	// folder is the data folder in which connect looked for levee.
	folder string
}

func (f *operatorFlags) add(cmd *cobra.Command) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.StringVar(&f.dataDir, "data", "", "the running levee's data `DIR` (default: data_dir, or "+config.Default().DataDir+")")
	flags.StringVar(&f.config, "config", "", "read data_dir from this YAML `FILE`")
	flags.StringVar(&f.admin, "admin", "", "reach levee at this `URL`, with the token in "+tokenVariable+" or --token-file")
	flags.StringVar(&f.tokenFile, "token-file", "", "read the API's token from this `FILE`")
	flags.StringVar(&f.caFile, "ca-file", "", "with --admin, trust the authorities in this PEM `FILE` in place of the system's")
	flags.StringVarP(&f.output, "output", "o", "text", "`FORM` of the answer: text, json or jsonl")
}

// ask calls a running levee, and writes its answer as JSON or has show write it as text.
func ask[T any](e env, f *operatorFlags, call func(context.Context, *admin.Client) (T, error), show func(*screen, T)) error {
	if err := f.checkOutput(); err != nil {
		return err
	}
	client, err := f.connect(f.cmd.Context())
	if err != nil {
		return withRemedy(err)
	}
	answer, err := call(f.cmd.Context(), client)
	if err != nil {
		return withRemedy(err)
	}
	return tell(e, f, answer, show)
}

func (f *operatorFlags) checkOutput() error {
	if f.output != "text" && f.output != "json" && f.output != "jsonl" {
		return usageErrorf("--output: %.40q is not text, json or jsonl", f.output)
	}
	return nil
}

func tell[T any](e env, f *operatorFlags, answer T, show func(*screen, T)) error {
	out := newScreen(e.stdout)
	if f.output == "text" {
		show(out, answer)
	} else if err := out.json(answer, f.output == "jsonl"); err != nil {
		return err
	}
	return out.Flush()
}

func withRemedy(err error) error {
	switch {
	case errors.Is(err, admin.ErrNotRunning):
		return fmt.Errorf("%w\nStart one with: levee run --tail FILE, or --listen or --kafka\nIf one runs elsewhere, name it with --data DIR or --admin URL.", err) //nolint:revive,staticcheck // It is shown as it is.
	case admin.StatusOf(err) == http.StatusUnauthorized:
		return fmt.Errorf("%w; put one from levee token add, admin.token from the config, or the data folder's %s in %s or --token-file", err, admin.TokenFile, tokenVariable)
	case admin.StatusOf(err) == http.StatusBadRequest:
		return usageErrorf("%w", err)
	}
	return err
}

func (f *operatorFlags) connect(ctx context.Context) (*admin.Client, error) {
	if err := refuseEmpty(f.cmd, "data", "config", "admin", "token-file", "ca-file"); err != nil {
		return nil, err
	}
	dataDir, configured := f.dataDir, ""
	if f.config != "" && dataDir == "" {
		needs := config.Needs{} // On levee's own host the folder's token serves.
		if f.admin != "" {
			needs = config.Needs{"admin"}
		}
		settings, err := needs.Load(f.config)
		if err != nil {
			return nil, fmt.Errorf("%w\nto reach levee without the config, name its data folder with --data DIR", err)
		}
		dataDir, configured = settings.DataDir, settings.Admin.Token.Reveal()
	}
	// A token goes only where it is meant for: the variable's to --admin, and a folder's to a levee that was named with it.
	address, token, tokenFile := f.admin, "", f.tokenFile
	var err error
	if address == "" {
		dataDir = cmp.Or(dataDir, config.Default().DataDir)
		f.folder = dataDir
		if address, err = admin.Locate(ctx, dataDir); err != nil {
			return nil, err
		}
	} else {
		token = cmp.Or(os.Getenv(tokenVariable), configured)
	}
	if token == "" && tokenFile == "" && dataDir != "" {
		tokenFile = filepath.Join(dataDir, admin.TokenFile)
	}
	if tokenFile != "" {
		if token, err = admin.ReadToken(tokenFile); err != nil {
			return nil, err
		}
	}
	client, err := admin.NewClient(address, token)
	switch {
	case err != nil && f.admin != "":
		return nil, usageErrorf("--admin: %w", err)
	case token == "":
		return nil, usageErrorf("--admin needs a token: set %s, or name a file such as the data folder's %s with --token-file", tokenVariable, admin.TokenFile)
	case err != nil:
		return nil, err
	case f.admin == "":
		err = client.TrustLocal(filepath.Join(dataDir, admin.CertificateFile))
	case f.caFile != "":
		err = client.Trust(f.caFile)
	}
	client.Author = systemUser()
	return client, err
}

// oneSubject is the check of a command's arguments.
func oneSubject(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usageErrorf("%s takes one subject, such as 203.0.113.7, 203.0.113.0/24, user:ID, a decision's id or a reference, but got %d", cmd.Name(), len(args))
	}
	_, err := admin.ParseTarget(args[0])
	return err
}

// json writes a value, or with lines one that may be a list, an element a line.
func (s *screen) json(value any, lines bool) error {
	if list := reflect.ValueOf(value); list.Kind() == reflect.Slice && lines {
		for i := range list.Len() {
			if err := s.json(list.Index(i).Addr().Interface(), true); err != nil {
				return err
			}
		}
		return nil
	}
	encoded, err := json.Marshal(value)
	if err == nil && !lines {
		encoded, err = json.MarshalIndent(value, "", "  ")
	}
	if err == nil {
		_, err = fmt.Fprintf(s, "%s\n", termtext.CleanJSON(encoded))
	}
	return err
}
