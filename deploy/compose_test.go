package deploy_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

type composeService struct {
	Image       string
	Command     []string
	Environment map[string]string
	Ports       []struct {
		HostIP string `json:"host_ip"`
		Target int
	}
	Volumes []struct {
		Type, Source, Target string
		ReadOnly             bool `json:"read_only"`
	}
}

func TestCompose(t *testing.T) { inPrivateNetwork(t, testCompose, "docker-compose") }

func testCompose(t *testing.T) {
	// NATS would read the password as a number.
	const token, password = "0123456789abcdef", "12e4567890123456"
	config := exec.Command("docker-compose", "--file=compose.yaml", "config", "--format=json")
	config.Env = []string{"LONGPOLE_TOKEN=" + token, "NATS_PASSWORD=" + password, "TRACES=" + examples(t), "HOME=" + t.TempDir()}
	var project struct{ Services map[string]composeService }
	check(t, json.Unmarshal([]byte(output(t, config)), &project))
	hosts := "127.0.0.1"
	for name := range project.Services {
		hosts += " " + name
	}
	for name, service := range project.Services {
		c := container{image: service.Image, hostname: name, args: service.Command, hosts: hosts}
		for key, value := range service.Environment {
			c.env = append(c.env, key+"="+value)
		}
		for _, v := range service.Volumes {
			if v.Type != "bind" {
				v.Source = t.TempDir()
			}
			c.mounts = append(c.mounts, mount{v.Source, v.Target, v.ReadOnly})
		}
		c.start(t)
	}
	port := project.Services["coordinator"].Ports[0]
	user := client{fmt.Sprintf("LONGPOLE_SERVER=http://%s:%d", port.HostIP, port.Target), "LONGPOLE_TOKEN=" + token}
	eventually(t, func() error { return user.command(t, "jobs").Run() })
	trace := filepath.Join(examples(t), "hidden-cause-8")
	user.analyse(t, trace, "--upload")
	// A what-if shows that the trace was read in place.
	if said := output(t, user.command(t, "whatif", user.analyse(t, trace), "--speedup=refine_mesh=2")); !strings.Contains(said, "Predicted run time") {
		t.Errorf("whatif said %s", said)
	}
}
