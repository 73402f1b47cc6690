// Package docs_test holds the manual to the product.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/check/sqltext"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/schemas"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	localLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
)

const definitions = `[
{"name":"verify_order","inputSchema":{"required":["order_id"]}},
{"name":"issue_refund","inputSchema":{"required":["order_id","amount"]}},
{"name":"read_text_file","inputSchema":{"required":["path"]}},
{"name":"write_file","inputSchema":{"required":["path","content"]}}]`

func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("*.md")
	texts := map[string]string{}
	paths = append(paths, "../README.md", "../SECURITY.md", "../CONTRIBUTING.md", "../CHANGELOG.md")
	paths = append(paths, "../examples/README.md", "../deploy/README.md")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		testkit.Check(t, err)
		texts[path] = string(text)
	}
	return texts
}

// loadSound loads a policy that must pass lint and fit the published schema.
func loadSound(t *testing.T, path, origin string) *policy.Policy {
	p, err := policy.Load(path, policy.Options{})
	if err != nil || len(p.Lint()) > 0 {
		t.Fatalf("%s: %v", origin, err)
	}
	document, err := strictjson.Default.Parse(schemas.Policy)
	testkit.Check(t, err)
	published, err := schema.Compile(document)
	testkit.Check(t, err)
	value, err := yamldoc.ReadData(path)
	testkit.Check(t, err)
	if err := published.Validate(value); err != nil {
		t.Errorf("%s: an editor would say: %v", origin, err)
	}
	return p
}

// runSnippets takes each YAML block as a whole policy, or as tests for the policy before it. It returns the last policy's tester.
func runSnippets(t *testing.T, origin, text string) (tester *replay.Tester, passed int) {
	for _, block := range yamlBlock.FindAllStringSubmatch(text, -1) {
		path := filepath.Join(testkit.Files(t, "snippet.yaml", block[1], "payees.csv", "iban,name\n", "tools.json", definitions), "snippet.yaml")
		if strings.HasPrefix(block[1], "version:") {
			tester = &replay.Tester{Policy: loadSound(t, path, origin), Config: gate.Config{SQL: sqltext.Read}, Live: true}
			continue
		}
		file, err := replay.ReadTests(path)
		testkit.Check(t, err)
		for _, test := range file.Tests {
			if failure, err := tester.Run(t.Context(), test); failure != nil || err != nil {
				t.Fatalf("%s: %+v, %v", origin, failure, err)
			}
			passed++
		}
	}
	return tester, passed
}

func TestSnippets(t *testing.T) {
	for page, text := range pages(t) {
		runSnippets(t, page, text)
	}
}

func TestEachRecipeTestsAllItsChecks(t *testing.T) {
	recipes := strings.Split(pages(t)["cookbook.md"], "\n## ")[1:]
	if len(recipes) == 0 {
		t.Fatal("there are no recipes")
	}
	for _, recipe := range recipes {
		title, _, _ := strings.Cut(recipe, "\n")
		tester, passed := runSnippets(t, title, recipe)
		if passed == 0 {
			t.Fatalf("%s: it has no test", title)
		}
		for _, gap := range tester.Gaps() {
			t.Errorf("%s: no test sees %s stop a call", title, gap.Check.ID)
		}
	}
}

func TestTheIndexLinksEveryPage(t *testing.T) {
	all := pages(t)
	for page := range all {
		if page == "README.md" || strings.HasPrefix(page, "../") {
			continue
		}
		if !strings.Contains(all["README.md"], "("+page+")") {
			t.Errorf("docs/README.md has no link to %s", page)
		}
	}
}

func TestExamples(t *testing.T) {
	paths, _ := filepath.Glob("../examples/*/tollbar.yaml")
	if len(paths) == 0 {
		t.Fatal("there are no examples")
	}
	for _, path := range paths {
		loadSound(t, path, path)
	}
}

func hasAnchor(text, anchor string) bool {
	asAnchor := strings.NewReplacer(" ", "-", ",", "", "'", "", "`", "")
	return strings.Contains(asAnchor.Replace(strings.ToLower(text)), "#-"+anchor+"\n")
}

func TestLinks(t *testing.T) {
	all := pages(t)
	for page, text := range all {
		for _, link := range localLink.FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			content, inManual := all[strings.TrimPrefix(target, "../docs/")]
			if _, err := os.Stat(target); err != nil || link[2] != "" && (!inManual || !hasAnchor(content, link[2])) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
