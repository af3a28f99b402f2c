package filter

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckPrivilege names the capabilities that a mode needs and the calling thread lacks. Its error wraps [os.ErrPermission].
func CheckPrivilege(mode Mode) error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read the capabilities: %w", err)
	}
	has := func(capability int) bool { return sets[capability/32].Effective>>(capability%32)&1 == 1 }
	var missing []string
	if !has(unix.CAP_NET_ADMIN) {
		missing = append(missing, "CAP_NET_ADMIN")
	}
	if mode != NFTables && !has(unix.CAP_SYS_ADMIN) {
		if !has(unix.CAP_BPF) {
			missing = append(missing, "CAP_BPF")
		}
		// Without it the verifier refuses to read a packet at an offset that the packet itself gives.
		if !has(unix.CAP_PERFMON) {
			missing = append(missing, "CAP_PERFMON")
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%w: the process lacks %s", os.ErrPermission, strings.Join(missing, ", "))
	}
	return nil
}

// MayAdminister reports whether another process has CAP_NET_ADMIN.
func MayAdminister(pid int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(pid)}, &sets[0])
	return pid > 0 && err == nil && sets[0].Effective>>unix.CAP_NET_ADMIN&1 == 1
}
