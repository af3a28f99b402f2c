package admin

import "runtime/debug"

// version is set by the linker in make build and make dist.
var version string

// Version is the build's, or else what the Go tool stamped from the module's tag or commit.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
