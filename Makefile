INSPECTOR := @modelcontextprotocol/inspector@2.12.0
FILESYSTEM := @modelcontextprotocol/server-filesystem@2026.8.31
MEMORY := @modelcontextprotocol/server-memory@2026.8.31
REFERENCE := @modelcontextprotocol/server-everything@2026.8.31
CONFORMANCE := @modelcontextprotocol/conformance@0.1.16
OAUTH_PEERS := oidc-provider@9.16.1 @modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.3.1 @modelcontextprotocol/server@2.3.1
AGENTS := @google/gemini-cli@0.72.0 @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @github/copilot@1.0.102 opencode-ai@1.19.5
AI_SDK := ai@7.1.5 @ai-sdk/openai@4.0.133 @ai-sdk/anthropic@4.0.119 @ai-sdk/google@4.0.137 zod@4.6.7
EVERYTHING := github.com/modelcontextprotocol/go-sdk/conformance/everything-server@v1.8.0
PEERS := .tools/node_modules/.installed
VENV := .tools/venv/.installed
MODULES := clients/typescript/node_modules/.installed

# The TypeScript client is tested from its source, which takes Node.js 22.18 or later. .ci/run installs that here.
NODE = PATH="$(CURDIR)/.tools/node22/bin:$$PATH" node

# The race detector needs a C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build cross tools test test-go test-python test-typescript lint lint-go lint-python lint-typescript fuzz faults soak bench judge

build:
	go build -o bin/tollbar ./cmd/tollbar

cross:
	GOOS=darwin CGO_ENABLED=0 go build -o /dev/null ./cmd/tollbar
	GOOS=windows CGO_ENABLED=0 go build -o /dev/null ./cmd/tollbar

# Needs GoReleaser 2.6 or later. Publishes nothing.
.PHONY: release image release-check previous-manual
release:
	goreleaser release --snapshot --clean $(RELEASE_FLAGS)
	@$(MAKE) --no-print-directory image

# Packs the Linux programs in dist/ into an OCI image, and prints its digest.
image:
	rm -rf dist/image
	go run -C deploy/image . "$(CURDIR)/dist/image" "$(CURDIR)"/dist/tollbar_linux_*/tollbar

release-check: tools previous-manual
	PATH="$(CURDIR)/.tools/node22/bin:$$PATH" deploy/release-check.sh

# Follows the previous release's manual, which it reads from Git's history.
previous-manual: build $(PEERS) $(VENV)
	TOLLBAR_BINARY=bin/tollbar .tools/venv/bin/pytest -q -p no:cacheprovider internal/testing/compat/previous_manual.py

# The packages that do the most at once. Under the race detector, the rest would take minutes more.
RACED := [0-9]/tollbar$$|/internal/(gate|state/store|server|front/mcp|check/judge)$$

# A test that lacks a program or data skips, and is named at the end.
test: export TEST_SKIP_LOG = $(CURDIR)/.tools/skipped
test:
	@mkdir -p .tools && : > "$$TEST_SKIP_LOG"
	$(if $(RACE),,@echo "The race detector needs a C compiler" >> "$$TEST_SKIP_LOG")
	@$(MAKE) --no-print-directory -j2 --output-sync=line test-go test-python test-typescript
	@sed 's/^/skipped: /' "$$TEST_SKIP_LOG"

test-go: $(PEERS) $(VENV) $(MODULES)
	go test $(RACE) -vet=off -count=1 -timeout 30m $$(go list ./... | grep -E '$(RACED)')
	go test -vet=off -count=1 -timeout 30m $$(go list ./... | grep -Ev '$(RACED)')

test-python: lint-python
	.tools/venv/bin/pytest -q clients/python

test-typescript: build $(MODULES)
	@if test -e $(MODULES) && $(NODE) -e 'process.exit(process.features.typescript ? 0 : 1)'; then \
		$(NODE) --test --test-reporter=spec clients/typescript/test/*.test.ts && \
		$(NODE) --import ./clients/typescript/test/ai6.ts --test --test-reporter=spec clients/typescript/test/ai.test.ts; \
	else \
		echo "The TypeScript client's tests need its packages, and Node.js 22.18 or later" >> "$${TEST_SKIP_LOG:-/dev/stderr}"; \
		test -z "$$TEST_NO_SKIPS"; \
	fi

tools: $(PEERS) $(VENV) $(MODULES)

$(MODULES): clients/typescript/package-lock.json
	cd clients/typescript && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error && touch $(CURDIR)/$@ \
		|| echo "The TypeScript client's packages could not be installed, so the tests that need them will skip."

$(PEERS): Makefile
	@mkdir -p .tools
	@npm install --prefix .tools --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel=error $(INSPECTOR) $(FILESYSTEM) $(MEMORY) $(REFERENCE) $(CONFORMANCE) $(OAUTH_PEERS) $(AGENTS) $(AI_SDK) \
		&& GOBIN=$(CURDIR)/.tools/node_modules/.bin go install $(EVERYTHING) && touch $@ \
		|| echo "The peers could not be installed, so the tests that need them will skip."

$(VENV): clients/python/requirements-dev.txt
	python3 -m venv .tools/venv
	.tools/venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	@touch $@

lint-python: $(VENV)
	.tools/venv/bin/ruff check --no-cache .
	.tools/venv/bin/ruff format --no-cache --check .
	.tools/venv/bin/mypy

lint-typescript: $(MODULES)
	cd clients/typescript && $(NODE) node_modules/.bin/tsc --strict
	cd clients/typescript && $(NODE) node_modules/.bin/eslint --max-warnings 0
	$(NODE) clients/typescript/node_modules/.bin/eslint --max-warnings 0 --config clients/typescript/eslint.repository.js \
		$$(git ls-files '*.js' '*.mjs' '*.cjs' ':!clients/typescript')
	cd clients/typescript && $(NODE) node_modules/.bin/prettier --check '**/*.{js,ts}' '!dist'

lint: lint-go lint-python lint-typescript

# The linter's cache holds absolute paths. Shared between checkouts, it reports the findings of a deleted one.
lint-go: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint-go:
	go vet ./...
	golangci-lint run
	cd bench/peers && go vet ./... && golangci-lint run
	cd deploy/image && go vet ./... && golangci-lint run

# Rewrites docs/policy.md from the JSON Schema, and docs/commands.md from the commands' help.
.PHONY: reference
reference:
	go test ./docs ./internal/cli -run 'PageIsCurrent' -update

# Go fuzzes one target at a time. A failing input is saved in its package's testdata/fuzz.
# "context deadline exceeded" with no such input only means that the time ran out.
FUZZTIME = 1m
fuzz:
	@git grep --untracked -o '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | sed 's|/[^/]*:func||' | sort | { failed=; \
		while read -r package target; do \
			echo "$$package $$target"; \
			go test -vet=off "./$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || failed="$$failed $$package:$$target"; \
		done; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }; }

.PHONY: parity
parity: $(MODULES)
	go test ./internal/testing/parity -count=1 -timeout 1h -v -seed $(or $(SEED),1) -calls 5000

# Without SEED each test picks a seed, and prints it.
faults:
	go test ./internal/testing/faults -count=1 -timeout 30m -v -skip Soak -long -seed $(or $(SEED),0)

soak:
	go test ./internal/testing/faults -count=1 -timeout 30m -v -run Soak -soak 10m

BENCHMARKS := $(addprefix bench-,mcp origins scale size fair gateway peers serve hook run coding python \
	typescript model watch sandbox ledger console schema screen recordings)
.PHONY: $(BENCHMARKS)

# Runs one benchmark at a time, goes on past one that fails or misses its target, and names those at the end.
# Give POSTGRES the URL of an empty database to have that measured too.
bench: build $(MODULES)
	@failed=; for target in $(BENCHMARKS); do \
		$(MAKE) --no-print-directory --assume-old=build $$target || failed="$$failed $$target"; \
	done; test -z "$$failed" || { echo "failed, or missed a target:$$failed"; exit 1; }

bench-mcp: build
	python3 bench/mcp/latency.py bin/tollbar
bench-origins: build
	python3 -B bench/mcp/origins.py bin/tollbar
bench-scale:
	go run ./bench/scale
bench-size: build
	go run ./bench/size bin/tollbar
bench-fair: build
	go run ./bench/fair bin/tollbar
bench-gateway: build
	go run ./bench/gateway bin/tollbar
bench-peers:
	cd bench/peers && go run .
bench-serve: build
	go run ./bench/serve bin/tollbar $(POSTGRES)
bench-hook: build
	go run ./bench/hook bin/tollbar
bench-run:
	go test ./internal/cli -run '^$$' -bench RunStart -benchtime 30x
bench-coding:
	go test ./bench/coding -count=1 -v
bench-python: build
	PYTHONPATH=clients/python/src python3 bench/python/overhead.py bin/tollbar
bench-typescript: build $(MODULES)
	$(NODE) clients/typescript/bench/overhead.ts bin/tollbar
bench-model: build
	go run ./bench/model bin/tollbar
bench-watch:
	go run ./bench/watch
bench-sandbox:
	go run ./bench/sandbox
bench-ledger: build
	go run ./bench/ledger bin/tollbar
bench-console:
	go run ./bench/console
bench-schema:
	go test ./internal/check/schema -run '^$$' -bench Filter -benchtime 30x
bench-screen:
	go test ./internal/check/screen -count=1 -run TestRate -bench Prose -v
bench-recordings:
	go test ./bench/tau ./bench/agentdojo -count=1 -run Recordings -v

# Downloads llama.cpp and a model of 3.4 GB.
judge: build
	bench/judge/run.sh bin/tollbar
