package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/termtext"
	"github.com/levee/levee/schemas"
)

func newPayloadCommand(e env) *cobra.Command {
	var path string
	var sender schemas.Event
	cmd := &cobra.Command{
		Use:   "check --config FILE [MESSAGE]...",
		Short: "Say what the gate would do with WebSocket messages",
		Long: `Say what the gate would do with WebSocket messages, under gate.websockets.checks.

Each file, or stdin, holds one message. The exit status is 1 unless all would reach the origin.
Nothing is sent anywhere, and no quota is counted.`,
		Example: "  levee payload check --config levee.yaml --user alice --tenant acme join.json offer.json",
		RunE: func(_ *cobra.Command, args []string) error {
			files, err := filesOrStdin(args, e.stdin)
			if path == "" || err != nil {
				return usageErrorf("name a config with --config, and a file with a message")
			}
			return checkPayloads(e, path, files, &sender)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&path, "config", "", "read settings from this YAML `FILE`")
	flags.StringVar(&sender.Site, "site", config.DefaultSite, "`NAME` of the site")
	flags.StringVar(&sender.User, "user", "", "the sender's user `ID`")
	flags.StringVar(&sender.Device, "device", "", "the sender's device `ID`")
	flags.StringVar(&sender.Tenant, "tenant", "", "the sender's tenant `ID`")
	flags.StringVar(&sender.Tier, "tier", "", "`NAME` of the sender's tier")
	return newGroup("payload", "Try the checks of WebSocket messages offline", cmd)
}

func checkPayloads(e env, path string, files []string, sender *schemas.Event) error {
	settings, err := config.Needs{config.PayloadKey}.Load(path, checkInput)
	if err != nil {
		return err
	}
	if !settings.Gate.WebSockets.Checks.Enabled {
		return fmt.Errorf("%s checks no messages; set %s.enabled", path, config.PayloadKey)
	}
	if err := gateconfig.CheckPayload(&settings, path); err != nil {
		return err
	}
	rehearse, err := gateconfig.MessageRehearsal(&settings)
	if err != nil {
		return err
	}
	stopped := 0
	for _, file := range files {
		text, err := readMessage(file, e.stdin, settings.Gate.WebSockets.MaxMessageBytes)
		if err != nil {
			return err
		}
		kind, err := rehearse(sender, text)
		fault, ok := errors.AsType[*enforcer.MessageError](err)
		if err != nil && !ok {
			return err
		}
		if fault != nil && fault.Instead == nil {
			stopped++
		}
		fmt.Fprintln(e.stdout, termtext.Clean(fmt.Sprintf("%s (%s): %s", file, kind, fateOf(fault, err))))
	}
	if stopped > 0 {
		return fmt.Errorf("%d of %d would not reach the origin", stopped, len(files))
	}
	return nil
}

func fateOf(fault *enforcer.MessageError, err error) string {
	switch {
	case fault == nil:
		return "passes"
	case fault.Instead != nil:
		return fmt.Sprintf("passes with parts cut out (%v)", err)
	case fault.Blameless:
		return fmt.Sprintf("is dropped (%v)", err)
	}
	return fmt.Sprintf("is refused (%v)", err)
}

// readMessage undoes what an editor adds to a file: a byte order mark, UTF-16 and a last line end.
func readMessage(file string, from io.Reader, most int) ([]byte, error) {
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		from = opened
	}
	// UTF-16 takes up to twice the room.
	data, err := io.ReadAll(io.LimitReader(from, 2*int64(most)+16))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	// Bytes that are not text must stay, to be refused as the gate would.
	if text := config.Decoded(data); !strings.ContainsRune(text, '\ufffd') {
		data = []byte(text)
	}
	if len(data) > most {
		return nil, fmt.Errorf("%s is larger than gate.websockets.max_message_bytes, so it would close its socket", file)
	}
	return bytes.TrimRight(data, "\r\n"), nil
}
