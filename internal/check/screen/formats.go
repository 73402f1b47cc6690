package screen

import (
	"regexp"
	"strings"
)

// The alphabets of tokens, as classes of a pattern.
const (
	hexadecimal  = `[[:xdigit:]]`
	alphanumeric = `[[:alnum:]]`
	urlSafe      = `[\w=-]`
	dotted       = `[\w=.-]`
	base64Text   = `[[:alnum:]+/=]`
)

// format is what providers' tokens look like: one of some words, which spaces separate, and a pattern for the rest.
type format struct{ words, rest string }

// distinctPrefixes start tokens wherever they stand, even in the middle of a word.
var distinctPrefixes = []format{
	{"AGE-SECRET-KEY-1", `[A-Z0-9]{58,}`},
	{"bedrock-api-key-", base64Text + `{28,}`},
	{"CLOJARS_", alphanumeric + `{60,}`},
	{"dp.pt. lin_api_", alphanumeric + `{40,}`}, // Doppler, Linear
	{"dt0c01.", `\w{24}\.\w{64,}`},              // Dynatrace
	{"duffel_live_ duffel_test_ fio-u- dnkey- pypi-AgE", urlSafe + `{43,}`},
	{"FLWSECK_TEST- FLWPUBK_TEST- FLWSECK-", `[a-hA-H0-9]{12,}(?:-X)?`}, // Flutterwave
	{"ghp_ gho_ ghr_ ghs_ ghu_", alphanumeric + `{36,}`},
	{"github_pat_", `\w{82,}`},
	// Newer tokens of GitLab's end in a dot, a length and a checksum.
	{"glpat- glagent- glcbt- gldt- glffct- glft- glimt- gloas- glptt- glrt- glsoat- GR1348941",
		`[\w-]{20,}(?:\.(?:\w\w\.)?[a-z0-9]{9}\b)?`},
	{"ops_eyJ", base64Text + `{250,}`}, // 1Password
	{"shpat_ shpca_ shppa_ shpss_", hexadecimal + `{32,}`},
	{"xoxb- xoxe- xoxo- xoxp- xoxs- xapp- xoxe.xoxb- xoxe.xoxp-", // Slack
		`\d+-[[:alnum:]-]*` + alphanumeric + `{10}[[:alnum:]-]*`},
	{"xoxa- xoxr-", `[[:alnum:]-]{8,}`},
}

// shortPrefixes also occur by chance, so they start a token only if that is a whole word.
var shortPrefixes = []format{
	{"4b1d", alphanumeric + `{38}`},                                                 // ClickHouse
	{"A3-", `[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}`},                                  // 1Password
	{"ABIA ACCA AKIA ASIA", `[A-Z2-7]{16}`},                                         // AWS
	{"A3T", `[A-Z0-9]{17}`},                                                         // AWS
	{"ABSK fm1a_ fm1r_ fm2_", base64Text + `{100,}`},                                // Amazon Bedrock, Fly.io
	{"access-sandbox- access-development- access-production-", `[[:xdigit:]-]{36}`}, // Plaid
	{"AIza AQVN", `[\w-]{35,38}`},                                                   // Google, Yandex
	{"AKCp cmVmd", alphanumeric + `{59,69}`},                                        // Artifactory
	{"API- NRAK-", `[A-Z0-9]{26,27}`},                                               // Octopus Deploy, New Relic
	{"ATATT3 hvb. hvs. sl.", urlSafe + `{90,}`},                                     // Atlassian, Vault, Dropbox
	{"dapi", hexadecimal + `{32}(?:-\d)?`},                                          // Databricks
	{"doo_v1_ dop_v1_ dor_v1_ s-s4t2af- s-s4t2ud- sntryu_", hexadecimal + `{64}`},   // DigitalOcean, 42, Sentry
	{"EAAA sq0atp-", `[\w-]{22,60}`},                                                // Square
	{"EAAC EAAM", alphanumeric + `{100,}`},                                          // Facebook
	{"EZAK EZTK", alphanumeric + `{54}`},                                            // EasyPost
	{"ey", `[\w-]{17,}\.ey[\w/\\-]{17,}\.(?:[\w/\\-]{10,}=*)?`},                     // a JWT
	{"eyJrIjoi glc_ ZXlK", `[\w+/\\=-]{32,}`},                                       // Grafana, and a JWT in base64
	// Fly.io, Heroku, OpenShift, Scalingo.
	{"fo1_ HRKU- sha256~ tk-us-", `[\w-]{43,}`},
	{"glsa_ sgp_ sqa_ sqp_ squ_", `\w{40,}`},                                  // Grafana, Sourcegraph, SonarQube
	{"hf_ api_org_ npm_ pnu_", alphanumeric + `{34,36}`},                      // Hugging Face, npm, Prefect
	{"ntn_ pplx- rdme_", alphanumeric + `{46,}`},                              // Notion, Perplexity, ReadMe
	{"ico- p8e-", alphanumeric + `{32}`},                                      // Infracost, Adobe
	{"live_ test_", `(?:pub_|` + hexadecimal + `{4})` + hexadecimal + `{31}`}, // Lob
	{"LTAI", alphanumeric + `{20}`},                                           // Alibaba
	{"pat", alphanumeric + `{14}\.` + hexadecimal + `{64}`},                   // Airtable
	{"pat. sat.", `[\w-]{22}\.\w{24}\.\w{20}`},                                // Harness
	{"PMAK- v1.0-", hexadecimal + `{24}-` + hexadecimal + `{34,}`},            // Postman, Cloudflare
	{"pscale_oauth_ pscale_pw_ pscale_tkn_ tfp_", dotted + `{31,}` + urlSafe}, // PlanetScale, Typeform
	{"pul- rubygems_ shippo_live_ shippo_test_", hexadecimal + `{40,}`},
	{"SG.", dotted + `{66}`},                                                         // SendGrid
	{"SK", hexadecimal + `{32}`},                                                     // Twilio
	{"sk_live_ sk_prod_ sk_test_ rk_live_ rk_prod_ rk_test_", alphanumeric + `{4,}`}, // Stripe
	{"sk-", `(?:[a-z]+-)?(?:[a-z]+\d*-)?\w{20,}[\w-]*`},
	{"sk-admin- sk-ant- sk-proj- sk-svcacct-", `[\w-]{80,}`},
	{"sm_aat_ sm_pat_ sm_sat_", alphanumeric + `{16}`}, // SettleMint
	{"sntrys_", `[\w+/=]{80,}`},                        // Sentry
	{"xkeysib-", `[[:alnum:]-]{81}`},                   // Brevo
}

// namedFormats are tokens with no prefix. One counts only as the value of a name that has its provider's name in it.
var namedFormats = []format{
	{"linkedin linked_in linked-in", alphanumeric + `{14}`},
	{"dropbox", alphanumeric + `{15}`},
	{"asana confluent linkedin linked_in linked-in", alphanumeric + `{16}`},
	{"airtable", alphanumeric + `{17}`},
	{"finicity finnhub looker", alphanumeric + `{20}`},
	{"travis", alphanumeric + `{22}`},
	{"atlassian confluence etsy jira kucoin looker plaid", alphanumeric + `{24}`},
	{"mattermost messagebird message_bird message-bird twitter", alphanumeric + `{25,26}`},
	{"alibaba plaid twitch", alphanumeric + `{30}`},
	{"adafruit adobe algolia asana bitbucket bittrex codecov discord droneci facebook fastly finicity flickr linear " +
		"new-york-times newyorktimes nytimes privateai private_ai private-ai", urlSafe + `{32}`},
	{"heroku hubspot kucoin messagebird message_bird message-bird sendbird snyk squarespace", `[[:xdigit:]-]{36}`},
	{"cloudflare", hexadecimal + `{37}`},
	{"cloudflare co_api_key cohere datadog gitter launchdarkly meraki sendbird sourcegraph yandex zendesk",
		urlSafe + `{40}`},
	{"beamer contentful gocardless netlify sonar", urlSafe + `{40,46}`},
	{"intercom rapidapi twitter", urlSafe + `{45,60}`},
	{"artifactory bintray bitbucket coinbase confluent discord dropbox freshbooks jfrog newrelic new_relic new-relic " +
		"sentry sumo xray", urlSafe + `{64,73}`},
	{"kraken twitter", `[\w+/=%-]{80,}`},
	{"contribsys", hexadecimal + `{8}:` + hexadecimal + `{8}`}, // Sidekiq
	{"mailchimp", hexadecimal + `{32}-us\d+`},
	{"mailgun", `(?:(?:pub)?key-\w{32}|\w{32}-\w{8}-\w{8})`},
	{"mapbox yandex", `(?:pk|t1)\.` + dotted + `{80,}`},
	{"newrelic new_relic new-relic", `NR[A-Z]{2}-[\w-]{19,32}`},
	{"okta", `00` + urlSafe + `{40}`},
	{"sumo", `su` + alphanumeric + `{12}`},
	{"telegr", `\d{5,16}:[\w-]{35}`},
	{"twitter", `\d{15,25}-\w{20,}`},
}

const (
	wordEnd = `(?:$|[^[:alnum:]])`
	// restOfName leads from a word in a name to the name's value. followsSecretName decides whether the marks between
	// the two assign it.
	restOfName = `[\w\t .-]{0,20}[` + operatorBytes + `]{0,4}[:=>,|][=>"'\x60\s]{0,6}`
)

// rule returns the rule for a format. In its layout, WORDS and REST stand for the format's two parts.
func (f format) rule(check precheck, layout string, extent extentFunc) *rule {
	words := strings.ReplaceAll(regexp.QuoteMeta(f.words), " ", "|")
	pattern := strings.Replace(strings.Replace(layout, "REST", f.rest, 1), "WORDS", "(?:"+words+")", 1)
	r := atKeyword(strings.Fields(f.words), check, pattern, extent)
	r.isExact = !strings.HasPrefix(layout, "(?i)")
	return r
}

// formatRules returns a rule for each format in this file.
func formatRules() (all []*rule) {
	for _, f := range distinctPrefixes {
		all = append(all, f.rule(nil, `(WORDSREST)`, byValue(isNotPhrase)))
	}
	for _, f := range shortPrefixes {
		check := startsToken
		if strings.Contains(f.rest, `\.`) {
			check = startsDottedToken
		}
		all = append(all, f.rule(check, `(WORDSREST)`+wordEnd, byValue(isNotPhrase)))
	}
	for _, f := range namedFormats {
		all = append(all, f.rule(leadsToValue, `(?i)WORDS`+restOfName+`(REST)`+wordEnd, (*scanner).providersValue))
	}
	return all
}
