// Package docs_test holds the manual to the product.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/replay"
	"github.com/tollbar/tollbar/internal/schemas"
	"github.com/tollbar/tollbar/internal/testkit"
	"github.com/tollbar/tollbar/internal/yamldoc"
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
	for _, path := range append(paths, "../README.md") {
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

// Each YAML block is a whole policy, or tests for the policy before it.
func TestSnippets(t *testing.T) {
	for page, text := range pages(t) {
		var tester replay.Tester
		for _, block := range yamlBlock.FindAllStringSubmatch(text, -1) {
			path := filepath.Join(testkit.Files(t, "snippet.yaml", block[1], "payees.csv", "iban,name\n", "tools.json", definitions), "snippet.yaml")
			if strings.HasPrefix(block[1], "version:") {
				tester.Policy = loadSound(t, path, page)
				continue
			}
			file, err := replay.ReadTests(path)
			testkit.Check(t, err)
			for _, test := range file.Tests {
				if failure, err := tester.Run(t.Context(), test); failure != nil || err != nil {
					t.Errorf("%s: %+v, %v", page, failure, err)
				}
			}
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

func TestLinks(t *testing.T) {
	all := pages(t)
	for page, text := range all {
		for _, link := range localLink.FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			heading := "# " + strings.ReplaceAll(link[2], "-", " ") + "\n"
			if _, err := os.Stat(target); err != nil || link[2] != "" && !strings.Contains(strings.ToLower(all[filepath.Base(target)]), heading) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
