//go:build linux && tools

package deployments

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// cluster is a real API server without nodes, in a network of the test.
type cluster struct {
	*container
	stack *stack
	flags []string
}

func startCluster(s *stack) *cluster {
	t, dir, token := s.t, s.t.TempDir(), rand.Text()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	check(t, err)
	write(t, dir+"/key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))
	write(t, dir+"/tokens", token+",admin,admin,system:masters\n")

	c := &cluster{container: standInContainer(t, s.join("api", "")), stack: s}
	c.mounts["/run/api"] = mount{source: dir}
	c.start(testenv.Need(t, "etcd"), "--data-dir=/run/api/etcd")
	// No controller makes the service accounts that this plugin would ask for.
	c.start(testenv.Need(t, "kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=/run/api", "--token-auth-file=/run/api/tokens",
		"--service-account-key-file=/run/api/key", "--service-account-signing-key-file=/run/api/key", "--service-account-issuer=https://api",
		"--service-cluster-ip-range=10.96.0.0/24", "--disable-admission-plugins=ServiceAccount")
	c.flags = []string{testenv.Need(t, "kubectl"), "--server=https://127.0.0.1:6443", "--certificate-authority=/run/api/apiserver.crt",
		"--tls-server-name=kubernetes", "--token=" + token, "--cache-dir=/run/cache", "--warnings-as-errors"}
	until(t, "the API server is ready", func() bool { _, err := c.try("get", "--raw", "/readyz"); return err == nil })
	return c
}

func (c *cluster) try(args ...string) (string, error) { return c.exec(slices.Concat(c.flags, args)...) }

func (c *cluster) kubectl(args ...string) string {
	c.t.Helper()
	text, err := c.try(args...)
	if err != nil {
		c.t.Fatalf("kubectl %q: %v: %s", args, err, text)
	}
	return text
}

// get decodes a part of an object as the server has stored it.
func (c *cluster) get(namespace, object, path string, into any) {
	c.t.Helper()
	check(c.t, json.Unmarshal([]byte(c.kubectl("get", "--namespace", namespace, object, "--output", "jsonpath={"+path+"}")), into))
}

// admit asks whether a namespace would take a workload's pod. Pod Security refuses only pods, and not their workloads.
func (c *cluster) admit(namespace string, w workload) (string, error) {
	var spec map[string]any
	c.get(w.namespace, w.object, ".spec.template.spec", &spec)
	if strings.HasPrefix(w.object, "statefulset") {
		spec["volumes"] = append(spec["volumes"].([]any), map[string]any{"name": "data", "persistentVolumeClaim": map[string]string{"claimName": "data"}})
	}
	pod, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": map[string]string{"name": "trial"}, "spec": spec})
	check(c.t, err)
	write(c.t, filepath.Join(c.mounts["/run/api"].source, "pod.json"), string(pod))
	return c.try("create", "--namespace", namespace, "--dry-run=server", "--filename", "/run/api/pod.json")
}

type workload struct{ namespace, object string }

var (
	workers = workload{"levee", "statefulset/levee-worker"}
	gates   = workload{"levee", "deployment/levee-gate"}
	agents  = workload{"levee-xdp", "daemonset/levee-xdp"}
)

func TestKubernetes(t *testing.T) {
	s := newStack(t)
	for _, server := range []string{"kafka", "redis", "clickhouse"} {
		s.hosts[server].alias(server + ".data")
		s.up(server)
	}
	c := startCluster(s)
	for _, folder := range []string{"base", "xdp"} {
		c.kubectl("apply", "--server-side", "--validate=strict", "--kustomize", s.path("kubernetes/"+folder))
	}
	redis := "--from-literal=redis-password=" + s.secret("redis")
	c.kubectl("create", "secret", "generic", "levee", "--namespace=levee", "--from-literal=hash-key="+s.secret("levee"), redis)
	c.kubectl("create", "secret", "generic", "levee", "--namespace=levee-xdp", redis)
	for _, w := range []workload{workers, gates, agents} {
		if answer, err := c.admit(w.namespace, w); err != nil {
			t.Errorf("the pods of %s are refused: %s", w.object, answer)
		}
	}
	if answer, _ := c.admit("levee", agents); !strings.Contains(answer, `violates PodSecurity "restricted`) {
		t.Errorf("the namespace levee is not restricted: %s", answer)
	}

	s.up("topic")
	<-s.processes["topic"].ended
	checkPods(c)
}

// Debian builds Prometheus without Kubernetes, and the other build has no promtool. It reads its config before it listens.
func TestScrapeConfigForKubernetes(t *testing.T) {
	prometheus := filepath.Join(filepath.Dir(testenv.Need(t, "kube-apiserver")), "prometheus")
	for config, want := range map[string]string{"kubernetes/monitoring/prometheus.yml": "Unable to start web listener", "kubernetes/monitoring/podmonitor.yaml": "Error loading config"} {
		said, _ := exec.Command(prometheus, "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", "127.0.0.1:99999").CombinedOutput()
		if !strings.Contains(string(said), want) {
			t.Errorf("%s: %s", config, said)
		}
	}
}

func TestComposeAcceptsTheFile(t *testing.T) {
	warnings, err := exec.Command(testenv.Need(t, "docker-compose"), "--file", "compose/compose.yaml", "config", "--quiet").CombinedOutput()
	if err != nil || len(warnings) > 0 {
		t.Fatalf("%v: %s", err, warnings)
	}
}
