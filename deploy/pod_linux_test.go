package deploy_test

import (
	"bufio"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// files are the keys of a ConfigMap or a Secret, and their values.
type files map[string]string

// pod does for the chart's pod what the kubelet would, with bubblewrap.
type pod struct {
	t         *testing.T
	container container
	start     []string          // bubblewrap's arguments, up to the image's entry point
	volumes   map[string]string // their folders, by name
	port      string
}

// newPod prepares the chart's pod, in a cluster that has some ConfigMaps and Secrets.
// Mounts are more flags of bubblewrap.
func newPod(t *testing.T, i image, spec podSpec, cluster map[string]files, mounts ...string) *pod {
	p := &pod{t: t, container: spec.Containers[0], volumes: map[string]string{}}
	user := spec.SecurityContext
	if want := fmt.Sprintf("%d:%d", user.RunAsUser, user.FSGroup); i.User != want || user.RunAsUser == 0 {
		t.Fatalf("the image's user is %s, and the pod's %s", i.User, want)
	}
	p.start = []string{
		"--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--clearenv", "--cap-drop", "ALL",
		"--uid", fmt.Sprint(user.RunAsUser), "--gid", fmt.Sprint(user.RunAsGroup),
		"--bind", i.root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", i.WorkingDir,
	}
	for _, v := range spec.Volumes {
		p.volumes[v.Name] = t.TempDir()
		if name := cmp.Or(v.ConfigMap.Name, v.Secret.SecretName); name != "" {
			project(t, p.volumes[v.Name], cluster[name], fs.FileMode(cmp.Or(v.Secret.DefaultMode, 0o644)))
		}
	}
	for _, mount := range p.container.VolumeMounts {
		bind := map[bool]string{false: "--bind", true: "--ro-bind"}[mount.ReadOnly]
		p.start = append(p.start, bind, p.volumes[mount.Name], mount.MountPath)
	}
	for name, value := range p.environment(i, cluster) {
		p.start = append(p.start, "--setenv", name, value)
	}
	p.start = slices.Concat(p.start, mounts, []string{"--remount-ro", "/", "--"}, i.Entrypoint)
	return p
}

// environment returns the pod's variables. Only its address differs from the chart's: the pods here share a network.
func (p *pod) environment(i image, cluster map[string]files) map[string]string {
	all := map[string]string{}
	for _, pair := range i.Env {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = value
	}
	for _, from := range p.container.EnvFrom {
		for name, value := range cluster[from.SecretRef.Name] {
			all[name] = value
		}
	}
	for _, variable := range p.container.Env {
		secret := variable.ValueFrom.SecretKeyRef
		all[variable.Name] = cmp.Or(variable.Value, cluster[secret.Name][secret.Key])
	}
	if want := fmt.Sprintf(":%d", p.container.Ports[0].ContainerPort); all["TOLLBAR_LISTEN"] != want {
		p.t.Errorf("it listens on %s, and its port is %s", all["TOLLBAR_LISTEN"], want)
	}
	all["TOLLBAR_LISTEN"] = "127.0.0.1:0"
	return all
}

// project writes or updates a volume as the kubelet does. Each file is a link into the link ..data, which is swapped
// for one to a new folder.
func project(t *testing.T, volume string, content files, mode fs.FileMode) {
	data := filepath.Join(volume, "..data")
	old, _ := os.Readlink(data)
	folder, err := os.MkdirTemp(volume, "..") //nolint:usetesting // it must be inside the volume
	testkit.Check(t, err)
	for name, text := range content {
		testkit.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(text), mode))
		os.Symlink(filepath.Join("..data", name), filepath.Join(volume, name))
	}
	testkit.Check(t, os.Symlink(filepath.Base(folder), data+"_tmp"))
	testkit.Check(t, os.Rename(data+"_tmp", data))
	if old != "" {
		testkit.Check(t, os.RemoveAll(filepath.Join(volume, old)))
	}
}

// command returns a run of the image's program in the pod.
func (p *pod) command(args ...string) *exec.Cmd {
	return exec.Command("bwrap", slices.Concat(p.start, args)...)
}

// run starts the container, and checks that each of its probes passes.
func (p *pod) run() {
	cmd := p.command(p.container.Args...)
	log, err := cmd.StderrPipe()
	testkit.Check(p.t, err)
	testkit.Check(p.t, cmd.Start())
	p.t.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
	})
	listening := regexp.MustCompile(`listening on https?://127\.0\.0\.1:(\d+)`)
	said := ""
	for lines := bufio.NewScanner(log); !listening.MatchString(said); said += lines.Text() + "\n" {
		if !lines.Scan() {
			p.t.Fatalf("it ended:\n%s", said)
		}
	}
	p.port = listening.FindStringSubmatch(said)[1]
	go io.Copy(io.Discard, log)

	for _, probe := range []probe{p.container.StartupProbe, p.container.LivenessProbe, p.container.ReadinessProbe} {
		get := probe.HTTPGet
		address := strings.ToLower(get.Scheme) + "://127.0.0.1:" + p.port + get.Path
		got := testkit.Request(kubelet, "GET", address, "", "", "Host", "10.42.0.7:8470")
		if !strings.HasPrefix(got, "200 ") || get.Port != p.container.Ports[0].Name {
			p.t.Errorf("the probe %v got %s", get, got)
		}
	}
}

// kubelet checks no certificate, as the real one does not.
var kubelet = &http.Client{Transport: &http.Transport{
	TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true,
}}

// call sends a call of the tool pay, to the pod under a name.
func (p *pod) call(host, token string) string {
	address := strings.ToLower(p.container.ReadinessProbe.HTTPGet.Scheme) + "://127.0.0.1:" + p.port + "/v1/events"
	return testkit.Request(kubelet, "POST", address, token, `{"tool":"pay","arguments":{}}`, "Host", host)
}

func testOnePod(t *testing.T, i image) {
	objects := render(t, "")
	policy := objects["ConfigMap"]
	p := newPod(t, i, objects["Deployment"].Spec.Template.Spec, map[string]files{policy.Metadata.Name: policy.Data})
	p.run()
	token := output(t, p.command("tokens", "create", "--agent", "support"))
	service := objects["Service"].Metadata.Name
	for _, host := range []string{service + ":8470", service + ".agents", service + ".agents.svc.cluster.local:8470"} {
		testkit.Contains(t, p.call(host, token), "tool_not_allowlisted")
	}
	testkit.Contains(t, p.call("other.example", token), "403 ")

	// The rule needs time zones, of which the image has no files.
	project(t, p.volumes["policy"], files{
		"tollbar.yaml": "{version: 1, extends: [tools.yaml]}",
		"tools.yaml": `{version: 1, tools: {pay: {schema: true,
		  rules: [{require: 'timestamp("2026-01-01T00:00:00Z").getHours("Asia/Tokyo") == 9'}]}}}`,
	}, 0o644)
	testkit.Eventually(t, "the new policy", func() bool { return !strings.Contains(p.call(service, token), "allowlisted") })
	testkit.Contains(t, p.call(service, token), `"decision":"allow"`)
	testkit.Contains(t, output(t, p.command("ledger", "verify")), "Verified")
}

func testReplicas(t *testing.T, i image) {
	database := testkit.Database(t)
	parsed, err := url.Parse(database)
	testkit.Check(t, err)
	// The server's folder is closed to the pod's user, so the pod gets a link to its socket.
	const socket = ".s.PGSQL.5432"
	serverFolder, linkFolder := parsed.Query().Get("host"), t.TempDir()
	testkit.Check(t, os.Link(filepath.Join(serverFolder, socket), filepath.Join(linkFolder, socket)))
	cluster := map[string]files{
		"database":  {"url": database},
		"tls":       certificate(t, "first"),
		"variables": {"CRM_TOKEN": "secret"},
		"keys":      makeKeys(t, i, database),
		"policy": {"tollbar.yaml": `
version: 1
name: team
servers: {crm: {url: "http://127.0.0.1:1/mcp", headers: {Authorization: "${CRM_TOKEN}"}}}
tools: {pay: {schema: true, limits: [{name: once, max: 1, per: caller.agent, window: 1d}]}}`},
	}
	deployment := render(t, replicated)["Deployment"].Spec
	var pods []*pod
	for range deployment.Replicas {
		p := newPod(t, i, deployment.Template.Spec, cluster, "--bind", linkFolder, serverFolder)
		p.run()
		pods = append(pods, p)
	}
	token := output(t, pods[0].command("tokens", "create", "--agent", "support"))
	testkit.Contains(t, pods[0].call("gate.example", token), `"decision":"allow"`)
	testkit.Contains(t, pods[1].call("gate.example", token), "limit_exceeded")
	testkit.Contains(t, output(t, pods[1].command("ledger", "verify")), "Verified")

	project(t, pods[0].volumes["tls"], certificate(t, "renewed"), 0o440)
	testkit.Eventually(t, "the new certificate", func() bool {
		connection, err := tls.Dial("tcp", net.JoinHostPort("127.0.0.1", pods[0].port), &tls.Config{InsecureSkipVerify: true})
		testkit.Check(t, err)
		defer connection.Close()
		return connection.ConnectionState().PeerCertificates[0].DNSNames[0] == "renewed"
	})
}

// makeKeys makes a state's first key as the manual says, and returns the files for the Secret.
func makeKeys(t *testing.T, i image, database string) files {
	folder := t.TempDir()
	cmd := exec.Command(filepath.Join(i.root, i.Entrypoint[0]), "keys", "add", "--ledger", "--key-dir", folder)
	cmd.Env = []string{"HOME=" + t.TempDir(), "TOLLBAR_STATE=" + database}
	output(t, cmd)
	entries, err := os.ReadDir(folder)
	testkit.Check(t, err)
	keys := files{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		testkit.Check(t, err)
		keys[entry.Name()] = string(text)
	}
	return keys
}

// certificate returns the files of a TLS Secret.
func certificate(t *testing.T, name string) files {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testkit.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testkit.Check(t, err)
	return files{
		"tls.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		"tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}
