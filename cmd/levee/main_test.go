package main

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	serviceConfig = ""
	testscript.Main(m, map[string]func(){"levee": main})
}

func TestFileCommands(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/files", RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(e *testscript.Env) error {
			e.Setenv("ROOT", root)
			e.Setenv("EXAMPLE", filepath.Join(root, "examples", "access.log.gz"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits, "inert": scriptInert, "repeat": scriptRepeat},
	})
}

// scriptExits is "exits STATUS PROGRAM ARG...". Unlike "! exec", it tells a failure from wrong usage.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	status := "exit status 0"
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		status = err.Error()
	}
	if status != "exit status "+args[0] {
		ts.Fatalf("%s, want %s", status, args[0])
	}
}

// scriptInert is "inert FILE...": the files hold nothing but visible text and line breaks.
func scriptInert(ts *testscript.TestScript, _ bool, names []string) {
	for _, name := range names {
		text := ts.ReadFile(name)
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			ts.Fatalf("%s could act on a terminal: %q", name, text)
		}
	}
}

// scriptRepeat is "repeat N FILE": it writes a file's text N times to stdout. In it, {n} counts from 0,
// {s} is a second that advances every tenth time, and {1b} is the byte of that value.
func scriptRepeat(ts *testscript.TestScript, _ bool, args []string) {
	times, err := strconv.Atoi(args[0])
	ts.Check(err)
	text := regexp.MustCompile(`\{[0-9a-f]{2}\}`).ReplaceAllStringFunc(ts.ReadFile(args[1]), func(code string) string {
		value, _ := strconv.ParseUint(code[1:3], 16, 8)
		return string([]byte{byte(value)})
	})
	for n := range times {
		_, err := strings.NewReplacer("{n}", strconv.Itoa(n), "{s}", strconv.Itoa(100 + n/10)[1:]).WriteString(ts.Stdout(), text)
		ts.Check(err)
	}
}
