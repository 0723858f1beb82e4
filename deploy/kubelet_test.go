package deploy_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
)

type labels map[string]string

func (selector labels) matches(pod labels) bool {
	for key, value := range selector {
		if pod[key] != value {
			return false
		}
	}
	return true
}

type metadata struct {
	Name   string
	Labels labels
}

type probe struct {
	HTTPGet struct{ Path, Port, Scheme string }
}

type podContainer struct {
	Name, Image   string
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef     *struct{ FieldPath string }
			SecretKeyRef *struct {
				Name, Key string
				Optional  bool
			}
		}
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	StartupProbe, LivenessProbe, ReadinessProbe *probe
}

func (c podContainer) port(name string) int {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

type podVolume struct {
	Name                  string
	ConfigMap             *struct{ Name string }
	Secret                *struct{ SecretName string }
	PersistentVolumeClaim *struct{ ClaimName string }
}

type pod struct {
	Metadata metadata
	Spec     struct {
		Subdomain                  string
		InitContainers, Containers []podContainer
		Volumes                    []podVolume
	}
	ip string
	// main is its first container, once that runs.
	main container
}

type service struct {
	Metadata metadata
	Spec     struct {
		Selector labels
		Ports    []struct{ TargetPort any }
	}
}

type workload struct {
	Metadata metadata
	Spec     struct {
		Replicas             int
		ServiceName          string
		VolumeClaimTemplates []struct{ Metadata metadata }
		Template             json.RawMessage
	}
}

// createPods does the work of the controllers. The server admits only pods that keep to the restricted profile.
func (n *namespace) createPods() {
	for _, w := range append(list[workload](n, "apis/apps/v1", "statefulsets"), list[workload](n, "apis/apps/v1", "deployments")...) {
		for i := range w.Spec.Replicas {
			var template struct{ Metadata, Spec object }
			check(n.t, json.Unmarshal(w.Spec.Template, &template))
			name := fmt.Sprint(w.Metadata.Name, "-", i)
			volumes, _ := template.Spec["volumes"].([]any)
			for _, claim := range w.Spec.VolumeClaimTemplates {
				volumes = append(volumes, object{"name": claim.Metadata.Name, "persistentVolumeClaim": object{"claimName": claim.Metadata.Name + "-" + name}})
			}
			template.Metadata["name"], template.Spec["volumes"], template.Spec["subdomain"] = name, volumes, w.Spec.ServiceName
			check(n.t, n.create("pods", object{"metadata": template.Metadata, "spec": template.Spec}))
		}
	}
}

// runPods does the work of a kubelet and of the cluster's DNS, and returns once every probe succeeds.
func (n *namespace) runPods() map[string]*pod {
	n.createPods()
	pods, hosts := map[string]*pod{}, ""
	services := list[service](n, "api/v1", "services")
	for i, p := range list[*pod](n, "api/v1", "pods") {
		pods[p.Metadata.Name], p.ip = p, fmt.Sprint("127.0.0.", i+1)
		hosts += fmt.Sprintf("%s %s %[2]s.%s.%s.svc\n", p.ip, p.Metadata.Name, p.Spec.Subdomain, n.name)
		for _, s := range services {
			if s.Spec.Selector.matches(p.Metadata.Labels) {
				hosts += fmt.Sprintf("%s %s.%s.svc\n", p.ip, s.Metadata.Name, n.name)
			}
		}
	}
	for _, p := range pods {
		volumes := map[string]string{}
		for _, v := range p.Spec.Volumes {
			volumes[v.Name] = n.directoryOf(v)
		}
		for _, c := range p.Spec.InitContainers {
			output(n.t, n.container(p, c, volumes, hosts).command(n.t.Context(), n.t))
		}
		p.main = n.container(p, p.Spec.Containers[0], volumes, hosts)
		p.main.start(n.t)
	}
	for _, p := range pods {
		c := p.Spec.Containers[0]
		for _, probe := range []*probe{cmp.Or(c.StartupProbe, c.LivenessProbe), c.LivenessProbe, c.ReadinessProbe} {
			at := probe.HTTPGet
			eventually(n.t, func() error {
				return n.fetch(fmt.Sprintf("%s://%s:%d%s", strings.ToLower(at.Scheme), p.ip, c.port(at.Port), at.Path), nil)
			})
		}
	}
	return pods
}

func (n *namespace) directoryOf(v podVolume) string {
	dir := n.t.TempDir()
	switch {
	case v.PersistentVolumeClaim != nil:
		name := v.PersistentVolumeClaim.ClaimName
		n.claims[name] = cmp.Or(n.claims[name], dir)
		return n.claims[name]
	case v.ConfigMap != nil:
		for name, content := range get[struct{ Data map[string]string }](n, "api/v1", "configmaps/"+v.ConfigMap.Name).Data {
			writeFile(n.t, dir, name, content)
		}
	case v.Secret != nil:
		for name, content := range n.secret(v.Secret.SecretName) {
			check(n.t, os.WriteFile(dir+"/"+name, content, 0o600))
		}
	}
	return dir
}

var reference = regexp.MustCompile(`\$\(\w+\)`)

func (n *namespace) container(p *pod, spec podContainer, volumes map[string]string, hosts string) container {
	c := container{image: spec.Image, hostname: p.Metadata.Name, entrypoint: spec.Command, args: spec.Args, hosts: hosts}
	earlier := map[string]string{}
	for _, v := range spec.Env {
		value := reference.ReplaceAllStringFunc(v.Value, func(name string) string { return cmp.Or(earlier[name], name) })
		if field := v.ValueFrom.FieldRef; field != nil && field.FieldPath == "metadata.name" {
			value = p.Metadata.Name
		} else if ref := v.ValueFrom.SecretKeyRef; ref != nil {
			if value = string(n.secret(ref.Name)[ref.Key]); value == "" && ref.Optional {
				continue
			}
		}
		if value == "" {
			n.t.Fatalf("in %s, %s has no value", p.Metadata.Name, v.Name)
		}
		earlier["$("+v.Name+")"], c.env = value, append(c.env, v.Name+"="+value)
	}
	for _, m := range spec.VolumeMounts {
		c.mounts = append(c.mounts, mount{volumes[m.Name], m.MountPath, m.ReadOnly})
	}
	return c
}

// exec is kubectl exec.
func (n *namespace) exec(p *pod, command ...string) string {
	c := p.main
	c.entrypoint, c.args = command, nil
	return output(n.t, c.command(n.t.Context(), n.t))
}

// address is where a Service leads.
func (n *namespace) address(name string, pods map[string]*pod) string {
	s := get[service](n, "api/v1", "services/"+name)
	for _, p := range pods {
		if s.Spec.Selector.matches(p.Metadata.Labels) {
			return fmt.Sprint(p.ip, ":", p.Spec.Containers[0].port(fmt.Sprint(s.Spec.Ports[0].TargetPort)))
		}
	}
	n.t.Fatalf("the Service %s leads to no pod", name)
	return ""
}
