package recording

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func says(role, text string) string { return fmt.Sprintf(`{"role":%q,"content":%q}`, role, text) }

// ran returns a call in Anthropic's form, whose id is its tool's name, and its result.
func ran(tool, result string) string {
	return fmt.Sprintf(`{"role":"assistant","content":[{"type":"tool_use","id":%q,"name":%[1]q,"input":{}}]},`+
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":%[1]q,"content":%q}]}`, tool, result)
}

// logOf returns a line for each history, which takes the place of %s in a form.
func logOf(form string, histories ...[]string) (lines []string) {
	for _, messages := range histories {
		lines = append(lines, fmt.Sprintf(form, strings.Join(messages, ",")))
	}
	return lines
}

const requestBody = `{"model":"m","messages":[%s]}`

var hi = says("user", "hi")

func TestALogOfRequestsCountsEachCallOnce(t *testing.T) {
	first, second := []string{hi, ran("a", "1")}, []string{hi, ran("a", "1"), ran("b", "2")}
	const want = `hi a{} "1" b{} "2"`
	for _, form := range []string{
		requestBody,
		`{"id":"log-entry","request":` + requestBody + `}`,
		`{"anthropic_version":"bedrock-2023-05-31","messages":[%s]}`,
	} {
		wantStory(t, want, logOf(form, []string{hi}, first, second)...)
	}
	t.Run("retried", func(t *testing.T) { wantStory(t, want, logOf(requestBody, first, first, second, second)...) })
	t.Run("trimmed", func(t *testing.T) {
		form := strings.NewReplacer(`id":"`, `id":"toolu_01A09q90qw90lq917835lq9`)
		third := []string{hi, ran("b", "2"), ran("c", "3")}
		lines := logOf(requestBody, first, second, third, third, []string{ran("c", "3"), says("user", "bye")})
		wantStory(t, want+` c{} "3" bye`, form.Replace(strings.Join(lines, "\n")))
	})
	t.Run("with a result that the client cleared later", func(t *testing.T) {
		wantStory(t, want, logOf(requestBody, first, []string{hi, ran("a", "[cleared]"), ran("b", "2")})...)
	})
}

func TestConversationsThatBeginAlikeStayApart(t *testing.T) {
	done := says("assistant", "Done.")
	t.Run("saved, with other results", func(t *testing.T) {
		wantStory(t, `hi a{} "1" | hi a{} "2" b{} "3"`,
			logOf(requestBody, []string{hi, ran("a", "1"), done}, []string{hi, ran("a", "2"), ran("b", "3"), done})...)
	})
	t.Run("saved, with other replies", func(t *testing.T) {
		longer := []string{hi, ran("a", "1"), says("assistant", "More?"), says("user", "yes")}
		wantStory(t, `hi a{} "1" | hi a{} "1" yes`, logOf(requestBody, []string{hi, ran("a", "1"), done}, longer)...)
	})
	t.Run("logged", func(t *testing.T) {
		wantStory(t, `hi a{} "1" | hi a{} "2" b{} "3"`, logOf(requestBody, []string{hi}, []string{hi, ran("a", "1")},
			[]string{hi}, []string{hi, ran("a", "2")}, []string{hi, ran("a", "2"), ran("b", "3")})...)
	})
	t.Run("named", func(t *testing.T) {
		wantStory(t, `hi | hi a{} "1"`,
			logOf(`{"id":1,"model":"m","messages":[%s]}`, []string{hi}, []string{hi, ran("a", "1")})...)
	})
}

func TestAHistoryThatTheProviderKeepsIsFollowed(t *testing.T) {
	const call = `"response":{"id":"r2","output":[{"type":"function_call","call_id":"a","name":"a","arguments":"{}"}]}`
	wantStory(t, `yes | pay yes a{}`, `{"model":"m","input":"yes"}`,
		`{"model":"m","input":"pay","response":{"id":"r1","output":[`+says("assistant", "Sure?")+`]}}`,
		`{"model":"m","input":"yes","previous_response_id":"r1",`+call+`}`)
	wantStory(t, `pay a{} "1"`, `{"model":"m","conversation":"c","input":"pay",`+call+`}`,
		`{"model":"m","conversation":{"id":"c"},"input":[{"type":"function_call_output","call_id":"a","output":"1"}]}`)
}

func TestAToolThatALaterRequestLeavesOutIsStillDefinedForItsCall(t *testing.T) {
	wantStory(t, `[a] hi a{} "1" [b]`, `{"model":"m","tools":[{"name":"a"}],"messages":[`+hi+`]}`,
		`{"model":"m","tools":[{"name":"b"}],"messages":[`+hi+`,`+ran("a", "1")+`]}`)
}

func TestBedrocksAndGeminisDefinitionsAreRead(t *testing.T) {
	const schema = `{"type":"object","properties":{"n":{"type":"integer","maximum":9007199254740993}}}`
	const contents = `"contents":[{"role":"user","parts":[{"text":"hi"}]}]`
	for _, request := range []string{
		`{"messages":[` + hi + `],"toolConfig":{"tools":[{"toolSpec":{"name":"a","inputSchema":{"json":` + schema + `}}},` +
			`{"cachePoint":{"type":"default"}}]}}`,
		`{` + contents + `,"toolConfig":{},"tools":[{"functionDeclarations":[{"name":"a","parameters":` + schema + `}]}]}`,
		`{` + contents + `,"config":{"tools":[{"google_search":null,"function_declarations":[{"name":"a",` +
			`"parameters":null,"parameters_json_schema":` + schema + `}]}]}}`,
	} {
		first := entriesOf([]byte(request))[0]
		listing, err := tooldef.ParseListing(first.Tools)
		testkit.Check(t, err)
		if first.Type != event.Tools || len(listing.Tools) != 1 || listing.LeftOut != nil {
			t.Fatalf("%s gives %+v", request, listing)
		}
		testkit.Contains(t, string(encode(listing.Tools[0].Input())), "9007199254740993")
	}
}

func TestACallInAResponseThatIsLoggedAsTextIsNotPassedOver(t *testing.T) {
	const call = `{"content":[{"type":"tool_use","id":"a","name":"a","input":{}}]}`
	wants := map[string]string{call: "unread", "event: x\ndata: " + call + "\n\n": "unread", "Hello.": "hi"}
	for response, want := range wants {
		wantStory(t, want, fmt.Sprintf(`{"request":`+requestBody+`,"response":%q}`, hi, response))
	}
}
