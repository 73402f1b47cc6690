INSPECTOR := @modelcontextprotocol/inspector@2.12.0
FILESYSTEM := @modelcontextprotocol/server-filesystem@2026.8.31
CONFORMANCE := @modelcontextprotocol/conformance@0.1.16
GEMINI := @google/gemini-cli@0.72.0
EVERYTHING := github.com/modelcontextprotocol/go-sdk/conformance/everything-server@v1.8.0
PEERS := .tools/node_modules/.installed
VENV := .tools/venv/.installed

# The race detector needs a C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build tools test test-python lint lint-python fuzz bench judge

build:
	go build -o bin/tollbar ./cmd/tollbar

# A test that lacks a program or data skips, and is named at the end.
# The replays under bench have one goroutine each, and would take ten times as long under the race detector.
test: export TEST_SKIP_LOG = $(CURDIR)/.tools/skipped
test: $(PEERS)
	@: > "$$TEST_SKIP_LOG"
	$(if $(RACE),,@echo "The race detector needs a C compiler" >> "$$TEST_SKIP_LOG")
	go test $(RACE) -count=1 $$(go list ./... | grep -v /bench/)
	go test -count=1 ./bench/...
	@$(MAKE) --no-print-directory test-python
	@sed 's/^/skipped: /' "$$TEST_SKIP_LOG"

test-python: lint-python
	.tools/venv/bin/pytest -q clients/python

tools: $(PEERS) $(VENV)

$(PEERS): Makefile
	@mkdir -p .tools
	@npm install --prefix .tools --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel=error $(INSPECTOR) $(FILESYSTEM) $(CONFORMANCE) $(GEMINI) \
		&& GOBIN=$(CURDIR)/.tools/node_modules/.bin go install $(EVERYTHING) && touch $@ \
		|| echo "The peers could not be installed, so the tests that need them will skip."

$(VENV): clients/python/requirements-dev.txt
	python3 -m venv .tools/venv
	.tools/venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	@touch $@

lint-python: $(VENV)
	.tools/venv/bin/ruff check --no-cache .
	.tools/venv/bin/ruff format --no-cache --check .
	.tools/venv/bin/mypy --strict --cache-dir .tools/mypy internal/dbguard/check.py clients/python/src/tollbar clients/python/hatch_build.py bench/python

lint: lint-python
	go vet ./...
	golangci-lint run
	cd bench/peers && go vet ./... && golangci-lint run

FUZZTIME = 1m
fuzz:
	go test ./internal/check/strictjson -run '^$$' -fuzz FuzzParse -fuzztime $(FUZZTIME)

bench:
	cd bench/peers && go run .
	go test ./bench/tau ./bench/agentdojo -count=1 -run Recordings -v
	go test ./internal/check/screen -count=1 -run TestRate -bench Prose -v
	go build -o bin/tollbar ./cmd/tollbar && go run ./bench/ledger bin/tollbar
	go run ./bench/watch
	go run ./bench/console
	go run ./bench/serve bin/tollbar
	go run ./bench/hook bin/tollbar
	go run ./bench/model bin/tollbar
	go run ./bench/sandbox
	PYTHONPATH=clients/python/src python3 bench/python/overhead.py bin/tollbar

# Downloads llama.cpp and a model of 3.4 GB.
judge: build
	bench/judge/run.sh bin/tollbar
