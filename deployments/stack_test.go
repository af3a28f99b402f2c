//go:build linux

package deployments

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

type composeFile struct {
	Services map[string]service
	Networks struct {
		Default struct {
			IPAM struct {
				Config []struct {
					Subnet  netip.Prefix
					Gateway netip.Addr
					Range   netip.Prefix `yaml:"ip_range"`
				}
			}
		}
	}
}

type service struct {
	Image                               string
	Build                               *struct{ Target string }
	Entrypoint, Command, Volumes, Ports []string
	Environment                         map[string]string
	DependsOn                           map[string]struct{ Condition string } `yaml:"depends_on"`
	Healthcheck                         struct{ Test []string }
	Networks                            struct {
		Default struct {
			Address string `yaml:"ipv4_address"`
		}
	}
}

// stack runs the services of compose.yaml with their commands, mounts, addresses and health checks. The machine's programs stand in for the images.
type stack struct {
	composeFile
	*network
	// config is a copy of the folder levee, and tools comes first on a stand-in's PATH.
	config, tools string
	volumes       map[string]string
	containers    map[string]*container
	processes     map[string]*process
	clickHouse    *testenv.ClickHouseServer
}

func newStack(t *testing.T) *stack {
	s := &stack{volumes: map[string]string{}, containers: map[string]*container{}, processes: map[string]*process{}}
	readYAML(t, "compose/compose.yaml", &s.composeFile)
	addresses := s.Networks.Default.IPAM.Config[0]
	s.network = newNetwork(t, netip.PrefixFrom(addresses.Gateway, addresses.Subnet.Bits()), addresses.Range.Addr())
	for name, service := range s.Services {
		s.join(name, service.Networks.Default.Address)
	}
	for _, server := range []string{"local/kafka check", "local/redis fetch"} {
		if problem, err := standInContainer(t, s.hosts["secrets"]).exec(s.shell("cd \"$0\" && "+server, s.path("."))...); err != nil {
			testenv.Skip(t, problem)
		}
	}
	s.config, s.tools = newVolume(t, 0), newVolume(t, 0)
	// The local ClickHouse knows no user.
	login := regexp.MustCompile(`levee@(clickhouse:9000"), password: \{.*?\}`)
	write(t, s.config+"/levee.yaml", login.ReplaceAllString(read(t, "compose/levee/levee.yaml"), "$1"))
	return s
}

func (s *stack) path(name string) string {
	return filepath.Join(testenv.Checkout(), "deployments", name)
}

// shell gives a command that runs a script with the programs that the tests have.
func (s *stack) shell(script string, args ...string) []string {
	redis := s.path("../.cache/redis/root/usr")
	libraries, _ := filepath.Glob(redis + "/lib/*-linux-*") // The pattern is sound.
	path := fmt.Sprintf("PATH=/stand-ins:%s:/usr/sbin:%s/bin", os.Getenv("PATH"), redis)
	return append([]string{"/usr/bin/env", path, "LD_LIBRARY_PATH=" + strings.Join(libraries, ":"), "bash", "-c", script}, args...)
}

func (s *stack) container(name string) *container {
	if c := s.containers[name]; c != nil {
		return c
	}
	service, c := s.Services[name], standInContainer(s.t, s.hosts[name])
	if service.Build != nil {
		c = leveeContainer(s.t, c.host)
	} else {
		c.mounts["/stand-ins"] = mount{source: s.tools}
	}
	for key, value := range service.Environment {
		c.env = append(c.env, key+"="+value)
	}
	for _, volume := range service.Volumes {
		source, target, _ := strings.Cut(volume, ":")
		target, readOnly := strings.CutSuffix(target, ":ro")
		c.mounts[target] = mount{source: s.source(source, target), readOnly: readOnly}
	}
	s.containers[name] = c
	return c
}

// source gives a volume's folder. A new one has the owner that the image gives its target.
func (s *stack) source(name, target string) string {
	switch {
	case name == "./levee":
		return s.config
	case name[0] == '.':
		return s.path("compose/" + name)
	case s.volumes[name] != "":
	case target == leveeFolder:
		s.volumes[name] = newVolume(s.t, leveeUser)
	default:
		s.volumes[name] = newVolume(s.t, 0)
	}
	return s.volumes[name]
}

// up starts a service after those that it depends on.
func (s *stack) up(name string) {
	if _, started := s.processes[name]; started {
		return
	}
	service := s.Services[name]
	for other, dependency := range service.DependsOn {
		s.up(other)
		switch p := s.processes[other]; dependency.Condition {
		case "service_completed_successfully":
			<-p.ended
			check(s.t, p.err)
		case "service_healthy":
			s.awaitHealth(other)
		}
	}
	if name == "clickhouse" {
		s.clickHouse, s.processes[name] = testenv.PrivateClickHouse(s.t), nil
		s.hosts[name].forward("9000", s.clickHouse.URL)
		s.hosts[name].forward("8123", s.clickHouse.HTTPURL)
		return
	}
	s.processes[name] = s.container(name).start(s.command(name)...)
}

// command supplies what the service's image would.
func (s *stack) command(name string) []string {
	service, c := s.Services[name], s.container(name)
	command := append(append([]string{}, service.Entrypoint...), service.Command...)
	switch name {
	case "levee", "ship":
		return append([]string{leveePath}, command...)
	case "kafka":
		var properties strings.Builder
		for key, value := range service.Environment {
			fmt.Fprintf(&properties, "%s=%s\n", strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(key, "KAFKA_"), "_", ".")), value)
		}
		c.mounts["/run/kafka"] = mount{source: s.t.TempDir()}
		write(s.t, c.mounts["/run/kafka"].source+"/extra.properties", properties.String())
		command = []string{s.path("local/kafka"), "serve", "/run/kafka", "9092", "9093"}
	case "topic":
		const tool = `exec java -XX:TieredStopAtLevel=1 -cp "$0/../.cache/kafka-$(cksum <"$0/local/kafka.pom.xml" | cut -d' ' -f1)/*" org.apache.kafka.tools.TopicCommand "$@"`
		return s.shell(tool, append([]string{s.path(".")}, service.Command...)...)
	case "redis":
		command = append(command, "--dir", "/data")
	case "nginx":
		testenv.Need(s.t, "nginx")
		c.mounts["/etc/nginx"], c.mounts["/var/lib/nginx"] = mount{kind: "tmpfs"}, mount{kind: "tmpfs"}
	case "prometheus":
		command = append([]string{testenv.Need(s.t, "prometheus")}, command...)
	}
	return s.shell(`exec "$0" "$@"`, command...)
}

func (s *stack) healthy(name string) bool {
	command := []string{leveePath, "status"}
	if test := s.Services[name].Healthcheck.Test; name != "levee" {
		testenv.Need(s.t, test[1])
		command = s.shell(`exec "$0" "$@"`, test[1:]...)
		for i := range command {
			command[i] = strings.ReplaceAll(command[i], "$$", "$")
		}
	}
	_, err := s.container(name).exec(command...)
	return err == nil
}

func (s *stack) awaitHealth(name string) {
	until(s.t, name+" is healthy", func() bool {
		select {
		case <-cmp.Or(s.processes[name], &process{}).ended:
			s.t.Fatalf("%s has ended", name)
		default:
		}
		return s.healthy(name)
	})
}

func (s *stack) secret(service string) string {
	return read(s.t, s.volumes[service+"-secret"]+"/secret")
}
