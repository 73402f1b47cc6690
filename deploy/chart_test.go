// Package deploy_test checks the Helm chart, and runs the image as the chart's pod would.
package deploy_test

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const chart = "helm/tollbar"

// replicated has the values of a team's deployment.
const replicated = `
replicas: 2
state: {secret: database}
keys: {secret: keys}
tls: {secret: tls}
policy: {configMap: policy}
publicURL: https://gate.example
envSecrets: [variables]
env: {TOLLBAR_RATE: "100"}
args: [--max-sessions=64]
`

// helm runs a command of Helm on the chart, with some values.
func helm(t *testing.T, values string, args ...string) (string, error) {
	home := testkit.Files(t, "values.yaml", values)
	args = append(args, chart, "--namespace", "agents", "--values", filepath.Join(home, "values.yaml"))
	cmd := exec.Command(testkit.Program(t, "helm"), args...)
	cmd.Env = []string{"HOME=" + home}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", errors.New(string(out))
	}
	return string(out), nil
}

// object has the fields of the chart's objects that the tests read.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas int
		Ingress  []any
		Strategy struct {
			RollingUpdate map[string]int `yaml:"rollingUpdate"`
		}
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     podSpec
		}
	}
}

type podSpec struct {
	SecurityContext struct {
		RunAsUser  int `yaml:"runAsUser"`
		RunAsGroup int `yaml:"runAsGroup"`
		FSGroup    int `yaml:"fsGroup"`
	} `yaml:"securityContext"`
	Containers []container
	Volumes    []volume
}

type container struct {
	Image string
	Args  []string
	Env   []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	EnvFrom []struct {
		SecretRef struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Ports []struct {
		Name          string
		ContainerPort int `yaml:"containerPort"`
	}
	StartupProbe   probe `yaml:"startupProbe"`
	LivenessProbe  probe `yaml:"livenessProbe"`
	ReadinessProbe probe `yaml:"readinessProbe"`
	VolumeMounts   []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		ReadOnly  bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

type probe struct {
	HTTPGet struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

type volume struct {
	Name      string
	ConfigMap struct{ Name string } `yaml:"configMap"`
	Secret    struct {
		SecretName  string `yaml:"secretName"`
		DefaultMode uint32 `yaml:"defaultMode"`
	}
}

// render returns the objects of the release "gate", by kind.
func render(t *testing.T, values string) map[string]object {
	text, err := helm(t, values, "template", "gate")
	testkit.Check(t, err)
	objects := map[string]object{}
	for decoder := yaml.NewDecoder(bytes.NewBufferString(text)); ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		testkit.Check(t, err)
		objects[o.Kind] = o
	}
}

func TestTheChartLintsAndRenders(t *testing.T) {
	for values, want := range map[string]string{
		"":         "ConfigMap Deployment NetworkPolicy PersistentVolumeClaim Service",
		replicated: "Deployment NetworkPolicy PodDisruptionBudget Service",
		`{state: {secret: s}, keys: {claim: c}, networkPolicy: {enabled: false}, image: {pullSecrets: [p]},
		  volumes: [{name: v, emptyDir: {}}], volumeMounts: [{name: v, mountPath: /v}]}`: "ConfigMap Deployment Service",
	} {
		values = strings.ReplaceAll(values, "\t", " ")
		_, err := helm(t, values, "lint", "--strict")
		testkit.Check(t, err)
		var kinds []string
		for kind := range render(t, values) {
			kinds = append(kinds, kind)
		}
		slices.Sort(kinds)
		if got := strings.Join(kinds, " "); got != want {
			t.Errorf("with %s\ngot  %s\nwant %s", values, got, want)
		}
	}
}

func TestTheChartRefusesValuesThatWouldNotWork(t *testing.T) {
	for values, want := range map[string]string{
		"replicas: 2":        "several replicas need one state in PostgreSQL",
		"state: {secret: s}": "set one of keys.secret and keys.claim",
		"{state: {secret: s}, keys: {secret: k, claim: c}}": "set one of keys.secret and keys.claim",
		"keys: {secret: k}":                     "remove keys.secret",
		"policy: {files: {tollbar.yaml: null}}": "there is no policy",
		"env: {TOLLBAR_STATE: /tmp/state}":      "the chart sets --state",
		"args: [--rate=5, --state=/tmp/state]":  "the chart sets --state",
		"env: {TOLLBAR_ALLOW_HOST: gate}":       "put --allow-host=NAME in args",
		"logFormat: xml":                        "logFormat",
		"replicaCount: 2":                       "replicaCount",
		"publicURL: gate.example":               "publicURL",
	} {
		_, err := helm(t, values, "template", "gate")
		testkit.Refused(t, err, want)
	}
}

func TestAnEmptyListOfCallersAdmitsNobody(t *testing.T) {
	if rules := render(t, "networkPolicy: {from: []}")["NetworkPolicy"].Spec.Ingress; len(rules) != 0 {
		t.Errorf("there are rules: %v", rules)
	}
	if rules := render(t, "")["NetworkPolicy"].Spec.Ingress; len(rules) != 1 {
		t.Errorf("by default the rules are %v", rules)
	}
}

func TestAPodsLabelsCannotTakeItOutOfTheNetworkPolicy(t *testing.T) {
	deployment := render(t, "podLabels: {team: a, app.kubernetes.io/name: other}")["Deployment"]
	labels := deployment.Spec.Template.Metadata.Labels
	if labels["team"] != "a" || labels["app.kubernetes.io/name"] != "tollbar" {
		t.Errorf("the labels are %v", labels)
	}
}

// If Kubernetes fills that field in, it refuses a rollback to one replica on a volume.
func TestTheChartStatesItsRollingUpdate(t *testing.T) {
	if update := render(t, replicated)["Deployment"].Spec.Strategy.RollingUpdate; update["maxSurge"] != 1 {
		t.Errorf("it is %v", update)
	}
}

func TestTheChartTurnsOnJSONLogs(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]bool{"{}": false, "logFormat: json": true} {
		manifests, err := helm(t, values, "template", "gate")
		testkit.Check(t, err)
		if strings.Contains(manifests, "- --log-format=json\n") != want {
			t.Errorf("with %s:\n%s", values, manifests)
		}
	}
}
