package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

const (
	install     = "dpkg --install /mnt/*.deb"
	asNobody    = "setpriv --reuid nobody --regid nogroup --clear-groups "
	mainProcess = "systemctl show --property MainPID --value levee"
	addDropIn   = "install -D -m 644 -t /etc/systemd/system/levee.service.d /usr/share/levee/deployments/systemd/"
	// scan is hard evidence, in a log with the owner and mode that Debian's nginx gives it.
	scan = `install -d -m 750 -g adm /var/log/nginx; install -m 640 -g adm /dev/null /var/log/nginx/access.log
for n in $(seq 40); do for path in .env .git/config wp-login.php phpmyadmin/; do
  echo "198.51.100.9 - - [$(date '+%d/%b/%Y:%T %z')] \"GET /$n/$path HTTP/1.1\" 404 0 \"-\" \"curl/8\""
done; done >>/var/log/nginx/access.log`
)

func TestMakeDist(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "dpkg-deb")
	dist := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dist, "levee_0.9.0_amd64.deb"), nil, plain))
	command(t, testenv.Checkout(), nil, testenv.Need(t, "make"), "dist", "PROFILE=", "VERSION=v1.2.0-rc.1", "DIST="+dist, "PLATFORMS=linux/"+runtime.GOARCH)
	archive, deb := "levee_1.2.0-rc.1_linux_"+runtime.GOARCH, "levee_1.2.0~rc.1_"+runtime.GOARCH+".deb"
	expect(t, "the folder", command(t, dist, []string{"LC_ALL=C"}, "ls"), `\ASHA256SUMS\n`+archive+`.tar.gz\n`+deb+`\n\z`)
	expect(t, "sha256sum", command(t, dist, []string{"LC_ALL=C"}, "sha256sum", "--check", sumsFile), `\.tar\.gz: OK`, `\.deb: OK`)

	t.Run("the archive", func(t *testing.T) {
		dir := t.TempDir()
		command(t, dir, nil, "tar", "-xzf", filepath.Join(dist, archive+".tar.gz"), "--strip-components=1")
		expect(t, "the version", command(t, dir, nil, "./levee", "version"), `^levee v1\.2\.0-rc\.1 `)
		expect(t, "the replay", command(t, dir, nil, "./levee", "replay", "examples/access.log.gz"), replayed...)
		expect(t, "the licences", command(t, dir, nil, "cat", "LICENSE", "THIRD_PARTY_LICENSES"), "Apache License", "==== modernc.org/sqlite v", "==== Go's runtime")
		for _, shell := range []string{"bash", "zsh", "fish"} {
			if command(t, dir, nil, "cat", "completions/levee."+shell) != command(t, dir, nil, "./levee", "completion", shell) {
				t.Errorf("the completions for %s are not levee's own", shell)
			}
		}
	})

	t.Run("the package", func(t *testing.T) {
		m := boot(t, dist)
		m.run(install)
		m.run(asNobody+"levee replay /usr/share/levee/examples/access.log.gz", replayed...)
		m.run(asNobody+"levee demo --fast", demonstrated...)
		observes(m)
		takesOrdersFromRoot(m)
		upgrades(m)
		takesDropIns(m)
		uninstalls(m)
	})
}

func observes(m *machine) {
	m.run("systemctl is-enabled levee; systemctl is-active levee; levee status", "(?i)observing", "no such file can be read yet")
	m.run("cat /proc/$("+mainProcess+")/status", `Uid:\s+[1-9]`, `CapBnd:\s+0+\n`, `NoNewPrivs:\s+1`, `Seccomp:\s+2`)
	m.run("systemd-analyze verify --man=no levee.service; systemd-analyze security --threshold=15 levee.service")
	m.run(scan)
	m.eventually("levee decisions", `observed.*198\.51\.100\.9`)
	m.fails("journalctl --unit levee | grep -iE 'not permitted|permission denied|not supported|read-only|addresses are unknown'")
}

func takesOrdersFromRoot(m *machine) {
	m.fails(asNobody+"levee status", "/var/lib/levee", "sudo")
	m.run("levee console", `http://127\.0\.0\.1:9750/`)
	m.run("SUDO_USER=ada levee ban 203.0.113.7 --for 1h; levee token add robot --role viewer; levee audit log", "ada", "robot")

	m.run("cp /etc/levee/levee.yaml good.yaml; echo 'alow: []' >>/etc/levee/levee.yaml")
	m.fails("levee config check", "did you mean allow")
	m.fails("systemctl reload levee")
	m.run("levee status", "the latest reload failed")
	m.run(`sed 's/^enforce: .*/enforce: ban/' good.yaml >/etc/levee/levee.yaml; systemctl reload levee; levee status`, "(?i)enforcing")

	m.run("systemctl stop levee; levee pause; levee token add other --role viewer; levee subject 203.0.113.7; levee tune || true")
	m.run("find /var/lib/levee ! -user levee", `\A\z`)
	m.run("chown root /var/lib/levee/decisions.db; systemctl start levee; levee status; levee resume", "PAUSED")
}

func upgrades(m *machine) {
	before := m.run(mainProcess)
	m.run("levee ban 203.0.113.8 --for 1h; " + install)
	if m.run(mainProcess) == before {
		m.t.Error("the upgrade has not restarted levee")
	}
	m.run("levee decisions; levee status", `203\.0\.113\.8`, "(?i)enforcing")
	m.run("systemctl disable --now levee; " + install)
	m.fails("systemctl is-active levee || systemctl is-enabled levee", "inactive\ndisabled")
	m.run("systemctl enable --now levee; kill -9 $(" + mainProcess + ")")
	m.eventually("levee decisions", `203\.0\.113\.8`)
}

func takesDropIns(m *machine) {
	link := exec.Command("nsenter", "--target", m.pid, "--net", testenv.Need(m.t, "ip"), "link", "add", "eth0", "up", "type", "veth", "peer", "name", "peer0")
	if output, err := link.CombinedOutput(); err != nil {
		m.t.Fatalf("%v: %s", err, output)
	}
	m.run("echo 'gate: {listen: \"127.0.0.1:80\"}\nxdp: {interface: eth0}' >>/etc/levee/levee.yaml")
	m.fails("systemctl restart levee")
	m.run(addDropIn+"low-ports.conf; systemctl daemon-reload; systemctl restart levee; levee status", "lacks CAP_NET_ADMIN")
	m.run(addDropIn + "xdp.conf; systemctl daemon-reload")
	// The second start takes over what the first has pinned.
	for n := range 2 {
		m.run("systemctl restart levee; levee ban 203.0.113."+strconv.Itoa(10+n)+" --for 1h", "in the kernel, by native XDP on eth0")
	}
	m.run("levee xdp pause; levee xdp resume; levee xdp status", `Bans: +3\n`)
}

func uninstalls(m *machine) {
	m.run("dpkg --remove levee; ls -A /sys/fs/bpf/levee | wc -l; ls /var/lib/levee /etc/levee", `(?m)^0$`, `decisions\.db`, `levee\.yaml`)
	m.fails("systemctl is-active levee")
	m.run(install+"; levee decisions", `203\.0\.113\.8`)
	m.run("dpkg --purge levee")
	m.run("find /etc /var/lib /usr/bin /usr/share/doc -maxdepth 5 -name 'levee*' ! -name levee.service.d", `\A\z`)
}
