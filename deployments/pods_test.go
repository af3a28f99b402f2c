//go:build linux && tools

package deployments

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

type probe struct{ HTTPGet struct{ Path, Port string } }

type podSpec struct {
	SecurityContext struct{ RunAsUser uint32 }
	Volumes         []struct {
		Name      string
		ConfigMap *struct{ Name string }
		Secret    *struct{ SecretName string }
		HostPath  *struct{ Path string }
	}
	Containers [1]struct {
		Args []string
		Env  []struct {
			Name      string
			ValueFrom struct{ SecretKeyRef *struct{ Name, Key string } }
		}
		Ports []struct {
			Name          string
			ContainerPort int
		}
		StartupProbe, LivenessProbe, ReadinessProbe *probe
		SecurityContext                             struct{ Capabilities struct{ Add []string } }
		VolumeMounts                                []struct {
			Name, MountPath string
			ReadOnly        bool
		}
	}
}

// pod is run from a workload's template, as a kubelet would.
type pod struct {
	*container
	*process
	spec podSpec
}

func (c *cluster) run(w workload, name string) *pod {
	p := &pod{container: leveeContainer(c.t, c.stack.join(name, ""))}
	c.get(w.namespace, w.object, ".spec.template.spec", &p.spec)
	spec := p.spec.Containers[0]
	p.user = p.spec.SecurityContext.RunAsUser
	for _, name := range spec.SecurityContext.Capabilities.Add {
		p.capabilities = append(p.capabilities, map[string]uintptr{"NET_ADMIN": unix.CAP_NET_ADMIN, "BPF": unix.CAP_BPF, "PERFMON": unix.CAP_PERFMON}[name])
	}
	for _, m := range spec.VolumeMounts {
		volume := c.volume(w.namespace, p, m.Name)
		volume.readOnly = m.ReadOnly
		p.mounts[m.MountPath] = volume
	}
	var references []string
	for _, variable := range spec.Env {
		value := p.host.address
		if from := variable.ValueFrom.SecretKeyRef; from != nil {
			var secret map[string][]byte
			c.get(w.namespace, "secret/"+from.Name, ".data", &secret)
			value = string(secret[from.Key])
		}
		p.env, references = append(p.env, variable.Name+"="+value), append(references, "$("+variable.Name+")", value)
	}
	command := []string{leveePath}
	for _, arg := range spec.Args {
		command = append(command, strings.NewReplacer(references...).Replace(arg))
	}
	p.process = p.start(command...)
	return p
}

func (c *cluster) volume(namespace string, p *pod, name string) mount {
	files := map[string]string{}
	for _, volume := range p.spec.Volumes {
		switch {
		case volume.Name != name:
		case volume.HostPath != nil:
			return mount{kind: "bpf"}
		case volume.ConfigMap != nil:
			c.get(namespace, "configmap/"+volume.ConfigMap.Name, ".data", &files)
		case volume.Secret != nil:
			var secret map[string][]byte
			c.get(namespace, "secret/"+volume.Secret.SecretName, ".data", &secret)
			for key, value := range secret {
				files[key] = string(value)
			}
		}
	}
	dir := newVolume(c.t, int(p.user))
	if len(files) > 0 {
		project(c.t, dir, "..first", files)
	}
	return mount{source: dir}
}

// project writes files as a kubelet does: each is a link into ..data, which is a link that one rename swaps.
func project(t *testing.T, dir, version string, files map[string]string) {
	for name, text := range files {
		write(t, dir+"/"+version+"/"+name, text)
		if err := os.Symlink("..data/"+name, dir+"/"+name); !errors.Is(err, os.ErrExist) {
			check(t, err)
		}
	}
	check(t, errors.Join(os.Symlink(version, dir+"/..next"), os.Rename(dir+"/..next", dir+"/..data")))
}

func (p *pod) port(name string) int {
	for _, port := range p.spec.Containers[0].Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	p.t.Fatalf("%s has no port %q", p.host.name, name)
	return 0
}

func (p *pod) awaitProbes() {
	spec := p.spec.Containers[0]
	for _, probe := range []*probe{spec.StartupProbe, spec.LivenessProbe, spec.ReadinessProbe} {
		until(p.t, p.host.name+" passes its probes", func() bool {
			if probe == nil {
				return true
			}
			status, _ := p.host.get(p.port(probe.HTTPGet.Port), probe.HTTPGet.Path)
			return status == http.StatusOK
		})
	}
}

func (p *pod) enforce() {
	dir := p.mounts["/etc/levee"].source
	project(p.t, dir, "..second", map[string]string{"levee.yaml": replace(p.t, read(p.t, dir+"/levee.yaml"), "\nenforce: off\n", "\nenforce: ban\n")})
	p.levee("reload")
}

// metric gives the first series whose name and labels begin so.
func (p *pod) metric(pattern string) float64 {
	_, text := p.host.get(p.port("admin"), "/metrics")
	match := regexp.MustCompile(`(?m)^` + pattern + `.* (\S+)$`).FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	value, err := strconv.ParseFloat(match[1], 64)
	check(p.t, err)
	return value
}

func (p *pod) verdict(client string) int {
	status, _ := p.host.get(p.port("hooks"), "/nginx", "X-Real-IP", client, "X-Original-Method", "GET", "X-Original-URI", "/", "X-Original-Host", "example.com")
	return status
}

func checkPods(c *cluster) {
	t := c.t
	worker, other, gate, agent := c.run(workers, "levee-worker-0"), c.run(workers, "levee-worker-1"), c.run(gates, "levee-gate"), c.run(agents, "node")
	pods := []*pod{worker, other, gate, agent}
	for _, p := range pods {
		p.awaitProbes()
		if status := p.levee("status", "--output", "jsonl"); !strings.Contains(status, `"mode":"observing"`) {
			t.Errorf("%s does more than observe: %s", p.host.name, status)
		}
	}
	until(t, "the workers are one fleet", func() bool { return worker.metric("levee_fleet_workers") == 2 })
	for _, p := range pods {
		p.enforce()
	}
	until(t, "the fleet enforces", func() bool { return strings.Contains(other.levee("status", "--output", "jsonl"), `"mode":"enforcing"`) })
	other.levee("ban", abuser, "--for", "10m")
	until(t, "the gate refuses", func() bool { return gate.verdict(abuser) == http.StatusForbidden })
	if status := gate.verdict(visitor); status != http.StatusOK {
		t.Errorf("beside a ban, a visitor got %d", status)
	}
	checkKernel(agent)
	for _, p := range pods {
		p.stop(t)
	}
}

func checkKernel(agent *pod) {
	t, hub := agent.t, agent.host.network.hub
	until(t, "the kernel has the ban", func() bool { return agent.metric("levee_kernel_bans_in_force") == 1 })
	if agent.metric(`levee_kernel_mode\{.*mode="native"`) != 1 {
		t.Errorf("the agent lacks something for native XDP:\n%s", agent.levee("status"))
	}
	check(t, hub.IP("address add "+abuser+" dev hub"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// Nothing listens there, so a packet that passes is answered with a reset.
	dropped := make(chan error, 1)
	go func() {
		_, err := hub.Dial(ctx, abuser, agent.host.address+":443")
		dropped <- err
	}()
	until(t, "a packet is dropped", func() bool { return agent.metric(`levee_kernel_drops_total\{cause="ban"`) > 0 })
	if cancel(); errors.Is(<-dropped, unix.ECONNREFUSED) {
		t.Error("the banned client reached port 443")
	}
	if _, err := hub.Dial(t.Context(), abuser, fmt.Sprint(agent.host.address, ":", 10250)); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("the kubelet's port is filtered too: %v", err)
	}
}
