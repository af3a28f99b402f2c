//go:build linux && tools

package deployments

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// builder is Buildah in a container without a way out. The machine's Go stands in for the image golang.
type builder struct {
	*container
	command []string
	// goFolders are GOROOT, GOCACHE and GOMODCACHE.
	goFolders []string
}

func newBuilder(t *testing.T) *builder {
	gateway := netip.MustParsePrefix("192.0.2.1/24")
	b := &builder{container: standInContainer(t, newNetwork(t, gateway, gateway.Addr()).join("builder", ""))}
	b.command = []string{testenv.Need(t, "buildah"), "--storage-driver=vfs", "--root=/run/images/root", "--runroot=/run/images/run"}
	b.goFolders = strings.Split(strings.TrimSpace(output(t, exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE"))), "\n")
	settings := t.TempDir()
	write(t, settings+"/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	// Buildah looks for netavark even where it makes no network, and its own limits may be beyond the machine's.
	write(t, settings+"/containers.conf", `engine.helper_binaries_dir = ["/etc/containers"]
containers.default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]`)
	check(t, os.Symlink("/bin/false", settings+"/netavark"))
	b.mounts = map[string]mount{
		"/run/images": {source: t.TempDir()}, "/var/tmp": {source: t.TempDir()}, "/etc/containers": {source: settings},
		b.goFolders[1]: {source: b.goFolders[1]},
	}
	b.env = []string{"PATH=/usr/bin:/bin", "BUILDAH_ISOLATION=chroot"}

	skeleton := t.TempDir()
	output(t, exec.Command("sh", "-c", `cd "$0" && mkdir -p tmp etc/ssl/certs && cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs && ln -s usr/bin usr/lib usr/lib64 .`, skeleton))
	b.buildah("from", "--name=go", "scratch")
	b.buildah("copy", "go", skeleton, "/")
	b.buildah("config", "--env=PATH="+b.goFolders[0]+"/bin:/usr/bin", "--env=GOCACHE="+b.goFolders[1], "--env=GOMODCACHE="+b.goFolders[2], "--env=GOPROXY=off", "go")
	b.buildah("commit", "go", regexp.MustCompile(`golang:\S+`).FindString(read(t, "docker/Dockerfile")))
	return b
}

func (b *builder) buildah(args ...string) string {
	b.t.Helper()
	text, err := b.exec(slices.Concat(b.command, args)...)
	if err != nil {
		b.t.Fatalf("buildah %q: %v: %s", args, err, text)
	}
	return text
}

func (b *builder) build(flags ...string) {
	args := []string{"build", "--pull=never", "--format=docker", "--file", testenv.Checkout() + "/deployments/docker/Dockerfile", "--volume=/usr:/usr:ro"}
	for _, folder := range b.goFolders {
		args = append(args, "--volume="+folder+":"+folder)
	}
	b.buildah(slices.Concat(args, flags, []string{testenv.Checkout()})...)
}

func TestImage(t *testing.T) {
	b := newBuilder(t)
	b.build("--tag=levee", "--build-arg=VERSION=v9.8.7")
	var image struct {
		Docker struct {
			Config struct {
				User, WorkingDir string
				Entrypoint       []string
				Healthcheck      struct{ Test []string }
			}
		}
	}
	check(t, json.Unmarshal([]byte(b.buildah("inspect", "--type=image", "levee")), &image))
	config := image.Docker.Config
	if config.User != "65532:65532" || config.WorkingDir != leveeFolder {
		t.Errorf("the other tests take the image to be otherwise: %+v", config)
	}

	b.buildah("from", "--pull=never", "--name=running", "levee")
	root := b.mounts["/run/images"].source + strings.TrimPrefix(strings.TrimSpace(b.buildah("mount", "running")), "/run/images")
	t.Log(output(t, exec.Command("find", root, "-type", "f", "-printf", "%s /%P\n")))
	if !strings.Contains(read(t, root+"/etc/ssl/certs/ca-certificates.crt"), "BEGIN CERTIFICATE") {
		t.Error("the image has no authorities")
	}
	run := slices.Concat(b.command, []string{"run", "running", "--"})
	if version, err := b.exec(slices.Concat(run, config.Entrypoint, []string{"version"})...); err != nil || !strings.Contains(version, "v9.8.7") {
		t.Errorf("the version is %q: %v", version, err)
	}
	healthy := func() bool {
		_, err := b.exec(slices.Concat(run, config.Healthcheck.Test[1:])...)
		return err == nil
	}
	if healthy() {
		t.Error("the image is healthy before levee runs")
	}
	b.start(slices.Concat(run, config.Entrypoint, []string{"run", "--listen=:9752", "--admin=:9750", "--time-zone=Europe/Paris"})...)
	until(t, "levee is ready", func() bool { status, _ := b.host.get(9750, "/readyz"); return status == http.StatusOK })
	if !healthy() {
		t.Error("the image is not healthy while levee runs")
	}
}
