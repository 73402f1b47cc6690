package model

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// action is what an endpoint does.
type action int

const (
	generating action = iota
	compacting
	counting
	embedding
	listingModels
)

// endpoint is a provider's path that the proxy serves. The zero value is none.
type endpoint struct {
	format format
	action action
	path   string // as it follows the provider's base URL, escaped
}

type pathRule struct {
	pattern *regexp.Regexp
	format  format
	action  action
}

// The parts of the paths. A name has no slash, colon or percent sign, and cannot be "..". So a client cannot use one to
// leave the base URL, or to turn a path into that of another action.
const (
	pathName      = `\w[\w.@-]*`
	googleVersion = `v1(beta1?|alpha)?/`
	vertexPlace   = `projects/` + pathName + `/locations/` + pathName + `/`
	vertexRoot    = `(` + googleVersion + `)?(` + vertexPlace + `)?`
	vertexTuned   = `(` + googleVersion + `)?` + vertexPlace + `endpoints/` + pathName
	googleModels  = vertexRoot + `publishers/google/models`
	claudeModels  = vertexRoot + `publishers/anthropic/models`
	geminiModels  = googleVersion + `(models|tunedModels)`
	geminiModel   = `((` + geminiModels + `|` + googleModels + `)/` + pathName + `|` + vertexTuned + `)`
	openAIRoot    = `(openai/(v1/|deployments/` + pathName + `/)?|` + vertexTuned + `/)?`
	// Vertex's :predict also makes text and images, so it passes only for these models.
	vertexEmbedder = `/(text-embedding|text-multilingual-embedding|gemini-embedding|multimodalembedding)[\w.@-]*`
)

// pathRules are tried in order.
var pathRules = sync.OnceValue(func() []pathRule {
	rule := func(f format, a action, pattern string) pathRule {
		return pathRule{regexp.MustCompile(`^` + pattern + `$`), f, a}
	}
	return []pathRule{
		rule(chat{}, generating, openAIRoot+`chat/completions`),
		rule(responses{}, generating, openAIRoot+`responses`),
		rule(anthropic{}, generating, `v1/messages`),
		rule(gemini{}, generating, geminiModel+`:(generateContent|streamGenerateContent)`),
		rule(anthropic{}, counting, claudeModels+`/count-tokens:rawPredict`),
		rule(anthropic{}, generating, claudeModels+`/`+pathName+`:(rawPredict|streamRawPredict)`),
		rule(responses{}, compacting, openAIRoot+`responses/compact`),
		rule(responses{}, counting, openAIRoot+`responses/input_tokens`),
		rule(anthropic{}, counting, `v1/messages/count_tokens`),
		rule(gemini{}, counting, geminiModel+`:countTokens`),
		rule(chat{}, embedding, openAIRoot+`embeddings`),
		rule(gemini{}, embedding, geminiModel+`:(embedContent|batchEmbedContents)`),
		rule(gemini{}, embedding, googleModels+vertexEmbedder+`:predict`),
		rule(chat{}, listingModels, `openai/(v1/)?models(/`+pathName+`)?`),
		rule(gemini{}, listingModels, `(`+geminiModels+`|`+googleModels+`)(/`+pathName+`)?`),
	}
})

// sharedModels matches the path of models that all three APIs have. An OpenAI id may hold colons and slashes.
var sharedModels = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^models(?:/(\w[\w.@:-]*(?:/\w[\w.@:-]*)*))?$`)
})

// endpointOf returns the endpoint that a request's path names, whatever its method.
func endpointOf(r *http.Request) endpoint {
	path := r.PathValue("path")
	plain := strings.TrimPrefix(path, "v1/")
	if match := sharedModels().FindStringSubmatch(plain); match != nil && r.Method == http.MethodGet {
		return modelsEndpoint(r.Header, match[1])
	}
	switch first, _, _ := strings.Cut(plain, "/"); first {
	case "chat", "responses", "embeddings": // OpenAI's base URL has the version
		path = plain
	case "messages": // and Anthropic's has not
		path = "v1/" + plain
	}
	for _, rule := range pathRules() {
		if rule.pattern.MatchString(path) {
			return endpoint{rule.format, rule.action, path}
		}
	}
	return endpoint{}
}

// modelsEndpoint returns the list of models, or one of them, in the API that the client's headers belong to.
func modelsEndpoint(h http.Header, id string) endpoint {
	path := strings.TrimSuffix("models/"+url.PathEscape(id), "/")
	switch {
	case h.Get("Anthropic-Version") != "", h.Get("X-Api-Key") != "":
		return endpoint{anthropic{}, listingModels, "v1/" + path}
	case h.Get("X-Goog-Api-Key") != "":
		return endpoint{gemini{}, listingModels, "v1/" + path}
	}
	return endpoint{chat{}, listingModels, path}
}

func (e endpoint) method() string {
	if e.action == listingModels {
		return http.MethodGet
	}
	return http.MethodPost
}

// serves reports whether a request is one that the endpoint takes. Without alt=sse, Gemini streams one JSON array.
func (e endpoint) serves(r *http.Request) bool {
	isArray := strings.HasSuffix(e.path, ":streamGenerateContent") && r.URL.Query().Get("alt") != "sse"
	return e.format != nil && r.Method == e.method() && !isArray
}

// joinPath adds a path to a base URL, less the segments that the base already ends with.
func joinPath(base *url.URL, path string) *url.URL {
	root, segments := strings.TrimSuffix(base.Path, "/"), strings.Split(path, "/")
	if root == "" && slices.Contains([]string{"projects", "publishers"}, segments[0]) {
		return base.JoinPath("v1", path) // Anthropic's Vertex client has the version in its base URL
	}
	for shared := len(segments) - 1; shared > 0; shared-- {
		if strings.HasSuffix(root, "/"+strings.Join(segments[:shared], "/")) {
			return base.JoinPath(segments[shared:]...)
		}
	}
	return base.JoinPath(path)
}

// authorizeFor gives a request the provider's key, in the header that its address expects.
func authorizeFor(f format, r *http.Request, key string) {
	path := "/" + r.URL.Path // one that was joined to a bare host has no first slash
	isGoogleKey := strings.HasPrefix(key, "AIza") || strings.HasPrefix(key, "AQ.")
	isVertex := strings.Contains(path, "/projects/") && strings.Contains(path, "/locations/")
	_, isChat := f.(chat)
	_, isResponses := f.(responses)
	switch {
	case isVertex && isGoogleKey:
		r.Header.Set("X-Goog-Api-Key", key)
	case isVertex, strings.Contains(path, "/publishers/") && strings.HasPrefix(key, "ya29."): // an access token
		r.Header.Set("Authorization", "Bearer "+key)
	case !isChat && !isResponses:
		f.authorize(r.Header, key)
	case strings.HasPrefix(key, "eyJ"): // a JWT, such as Microsoft Entra's access token, is no API key
		f.authorize(r.Header, key)
	// Azure takes either here, and Groq, with the same path, only the second.
	case strings.Contains(path, "/openai/v1/"):
		r.Header.Set("Api-Key", key)
		f.authorize(r.Header, key)
	case strings.Contains(path, "/openai/deployments/"), r.URL.Query().Has("api-version"):
		r.Header.Set("Api-Key", key)
	default:
		f.authorize(r.Header, key)
	}
}
