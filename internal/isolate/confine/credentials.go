package confine

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
)

const isCredential = "where credentials are kept. To read it all the same, add it to `samples`"

// homeCredentials are where programs keep keys, tokens, cookies and typed commands, below the home folder.
const homeCredentials = `
	.ssh .gnupg .password-store .pki .local/share/keyrings .local/share/kwalletd .config/op .config/sops .config/age
	.aws .azure .config/gcloud .gsutil .boto .s3cfg .oci .config/doctl .config/hcloud .config/rclone .mc .fly
	.kube .docker/config.json .config/containers/auth.json .config/helm/registry .config/argocd .vault-token
	.terraform.d/credentials.tfrc.json .terraformrc .pulumi/credentials.json .config/.wrangler .wrangler .config/netlify
	.local/share/com.vercel.cli .config/configstore .config/stripe .databrickscfg .snowflake .dbt/profiles.yml .kaggle
	.netrc .authinfo .git-credentials .config/git/credentials .config/gh/hosts.yml .config/hub .config/glab-cli
	.npmrc .yarnrc.yml .pypirc .config/pypoetry/auth.toml .local/share/uv/credentials .gem/credentials
	.local/share/gem/credentials .cargo/credentials .cargo/credentials.toml .m2/settings.xml .m2/settings-security.xml
	.gradle/gradle.properties .nuget/NuGet/NuGet.Config .composer/auth.json .config/composer/auth.json .bundle/config
	.cache/huggingface/token .cache/huggingface/stored_tokens .huggingface/token
	.pgpass .pg_service.conf .my.cnf .mylogin.cnf .Xauthority
	.claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json .gemini/.env .config/github-copilot
	.copilot/config.json .local/share/opencode/auth.json .config/cursor/auth.json
	.mozilla .thunderbird .config/google-chrome .config/chromium .config/BraveSoftware .config/microsoft-edge
	.bash_history .zsh_history .local/share/fish/fish_history .psql_history .mysql_history .python_history`

// systemCredentials can be read by root, who owns them, with no capability.
const systemCredentials = `/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /etc/ssh/ssh_host_*_key
	/etc/krb5.keytab /run/secrets /run/credentials`

// credentialVariables move a credential file or its folder.
var credentialVariables = []string{
	"AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG",
	"AZURE_CONFIG_DIR", "KUBECONFIG", "DOCKER_CONFIG", "GNUPGHOME", "GH_CONFIG_DIR", "NETRC", "PGPASSFILE",
}

// credentialRules hides the credentials outside the project, but for those that the host or the policy names.
func (l *Layout) credentialRules() (rules []Rule) {
	paths := l.expand(strings.Fields(systemCredentials))
	for name := range strings.FieldsSeq(homeCredentials) {
		paths = append(paths, l.homePaths(name)...)
	}
	for _, entry := range l.spec.Lists.Credentials {
		paths = append(paths, l.expand([]string{"~/" + strings.TrimPrefix(entry, "~/")})...)
	}
	for _, variable := range credentialVariables {
		paths = append(paths, slices.DeleteFunc(filepath.SplitList(os.Getenv(variable)), func(p string) bool {
			return !filepath.IsAbs(p) || within(l.spec.Project, p) || within(p, "/dev")
		})...)
	}
	for _, path := range paths {
		if !l.isExempt(path) {
			rules = append(rules, Rule{Path: path, Access: Hidden, Why: isCredential})
		}
	}
	return rules
}

// homePaths returns a path below the home folder, and also where an XDG variable has moved it.
func (l *Layout) homePaths(name string) []string {
	paths := []string{filepath.Join(l.spec.Home, name)}
	for prefix, variable := range map[string]string{".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME"} {
		rest, found := strings.CutPrefix(name, prefix)
		if moved := os.Getenv(variable); found && filepath.IsAbs(moved) {
			paths = append(paths, filepath.Join(moved, rest))
		}
	}
	return paths
}

// isExempt reports whether what looks like a credential file is the host's sign-in, a sample, or public.
func (l *Layout) isExempt(path string) bool {
	return slices.Contains(l.spec.SignIn, path) || l.spec.Lists.IsSample(path) || isPublic(path)
}

// The names of credential files and folders, wherever they are, and the endings of samples.
var (
	credentialFolders = []string{".ssh", ".aws", ".azure", ".gnupg", ".kube"}
	credentialFiles   = []string{
		".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", "credentials.json",
		"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
	}
	credentialEndings = []string{".env", ".pem", ".key", ".p12", ".pfx", ".tfstate"}
	sampleEndings     = []string{".example", ".sample", ".template", ".dist", ".pub", ".ts"}
)

func isNamedLikeCredentials(name string) bool {
	name = strings.ToLower(name)
	ending := filepath.Ext(name)
	return slices.Contains(credentialFolders, name) || slices.Contains(credentialFiles, name) ||
		slices.Contains(credentialEndings, ending) ||
		strings.HasPrefix(name, ".env.") && !slices.Contains(sampleEndings, ending)
}

// holdsCredentials reports whether a path that is named like credentials is to be hidden. A folder such as a virtual
// environment called .env is not.
func (l *Layout) holdsCredentials(path string) bool {
	info, err := os.Stat(path)
	if err != nil || l.isExempt(path) {
		return false
	}
	isWholeFolder := slices.Contains(credentialFolders, filepath.Base(path)) || l.spec.Lists.IsSecret(path+"/file")
	return !info.IsDir() || isWholeFolder
}

var (
	publicBlock   = lazy.Regexp(`BEGIN (CERTIFICATE|PUBLIC KEY)`)
	signInSetting = lazy.Regexp(`(?i)auth([^o]|$)|password|token|secret|key|://\S*@`)
)

// isPublic reports whether a file that often holds credentials is seen to have none: a certificate, or a package
// manager's plain settings. Builds need those.
func isPublic(path string) bool {
	const most = 1 << 20
	isCertificate := strings.HasSuffix(path, ".pem")
	isSettings := strings.HasSuffix(path, "/.npmrc") || strings.HasSuffix(path, "/.yarnrc.yml")
	if !isCertificate && !isSettings {
		return false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > most {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, most))
	if err != nil {
		return false
	}
	if isCertificate {
		return publicBlock().Match(text) && !bytes.Contains(text, []byte("PRIVATE"))
	}
	return bytes.ContainsAny(text, "=:") && !signInSetting().Match(text)
}
