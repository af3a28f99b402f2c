# Everything that a target fetches goes into .cache, and nothing is installed on the machine.
GOLANGCI_VERSION := 2.12.2
GOLANGCI := .cache/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
GOVULNCHECK_VERSION := v1.11.0
VEGETA_VERSION := v12.12.0
VEGETA := .cache/vegeta-$(VEGETA_VERSION)/vegeta
PYTHON ?= python3
VENV ?= .cache/venv
PYTHON_CODE := internal/bench/forest deployments/local/chdb_server.py
NOTEBOOK_VENV := .cache/notebooks
DEPLOYMENT_TOOLS := .cache/deployment-tools
FUZZTIME ?= 10s
# The committed XDP objects are those of Debian's clang 19. Other releases give other bytes.
LLVM_VERSION := 19

# Folders of public data for "make bench". DATA is one folder that holds both.
LOGS ?= $(if $(DATA),$(DATA)/logs)
TABULAR ?= $(if $(DATA),$(DATA)/tabular)

# Building, testing and linting use the same flags, so that each package is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

# These have assembly on amd64, and a portable path that a build there would otherwise never see.
WITH_ASSEMBLY := ./detector/iforest ./detector/dbscan ./internal/nearby ./internal/prefetch

# The drill's traffic keeps to the wall clock and needs a core, so it runs after the other tests and alone.
ALL_BUT_DRILL := -skip TestShortDrill ./...
ONLY_DRILL := -run TestShortDrill ./internal/bench/drill

WITH_PROGRAMS := PATH="$(CURDIR)/.cache/programs/bin:$$PATH"

.PHONY: build profile test testrace programs servers notebooks linters lint lint-go lint-python lint-tidy lint-generated generate example fuzz
.PHONY: dist test-upgrade fixtures check-deployments drill soak vulncheck generate-xdp lint-xdp bench-xdp
.PHONY: bench bench-detection bench-gate bench-speed bench-scale bench-fleet bench-console bench-forest clean
# Benchmarks that ran side by side would measure each other.
.NOTPARALLEL:

# The profile guides the compiler in levee's own packages only. As default.pgo it would have every dependency compiled twice.
# Go's cache knows a flag's file only by its name, so the copy is named after its content.
PROFILE := cmd/levee/levee.pgo
# The program records that name, so it is relative.
PROFILE_COPY = .cache/$(firstword $(shell cksum $(PROFILE))).pgo
COPY_PROFILE = $(if $(PROFILE),@mkdir -p .cache && cp $(PROFILE) $(PROFILE_COPY))
WITH_PROFILE = $(if $(PROFILE),-gcflags=./...=-pgoprofile=$(PROFILE_COPY))

VERSION = $(shell .ci/version)
PLATFORMS = linux/amd64 linux/arm64 darwin/arm64
DIST = dist

build:
	$(COPY_PROFILE)
	go build $(WITH_PROFILE) -ldflags='-X github.com/levee/levee/internal/admin.version=$(VERSION)' -o bin/levee ./cmd/levee

dist:
	$(COPY_PROFILE)
	go run ./internal/dist $(WITH_PROFILE) -version '$(VERSION)' -to '$(DIST)' $(PLATFORMS)

profile:
	@test -n "$(LOGS)" || { echo "Name a folder of access logs with LOGS=DIR." >&2; exit 2; }
	@$(MAKE) --no-print-directory build PROFILE=
	bin/levee simulate reconnect-storm >bin/events.json
	find "$(LOGS)" -name '*.log*' -exec go run ./internal/bench/profile -to $(PROFILE) bin/events.json {} +

# go vet is part of lint. Many tests wait for servers, so one more package runs than there are cores.
test: programs servers notebooks
	$(WITH_PROGRAMS) go test -vet=off -p $$(($$(getconf _NPROCESSORS_ONLN) + 1)) -timeout 15m $(ALL_BUT_DRILL)
	go test -vet=off -tags purego $(WITH_ASSEMBLY)
	$(WITH_PROGRAMS) go test -vet=off -timeout 15m $(ONLY_DRILL)

# Rolls a fleet and one machine forward and back, with a stand-in for the next release or with PREVIOUS=the last one's levee.
test-upgrade: servers
	LEVEE_PREVIOUS="$(abspath $(PREVIOUS))" go test -vet=off -count=1 -v -timeout 30m -tags upgrade -run Upgrade ./internal/fleet/fleettest

# Adds a fixture for each format whose writer has changed, and lists new exports, flags and metrics. It replaces none.
fixtures: programs servers
	$(WITH_PROGRAMS) LEVEE_ADD_FIXTURES=1 go test -vet=off -count=1 -run 'Fixture$$|TestFleet/Fixture' $$(git grep -l --untracked 'fixtures\?\.\(Sample{\|Promised(\)' '*_test.go' | sed 's|\(.*\)/.*|./\1|' | sort -u)
	LC_ALL=C sort -k2 -o internal/compat/testdata/SHA256SUMS internal/compat/testdata/SHA256SUMS

# The race detector needs a C compiler.
testrace: programs servers notebooks
	$(WITH_PROGRAMS) CGO_ENABLED=1 go test -race -timeout 30m $(ALL_BUT_DRILL)
	$(WITH_PROGRAMS) CGO_ENABLED=1 go test -race -timeout 30m $(ONLY_DRILL)

programs:
	@.ci/programs

# This adds the tests that need Buildah, Compose and Kubernetes. Run it as root, with micromamba on the PATH.
check-deployments: programs servers $(DEPLOYMENT_TOOLS)/.ready
	$(WITH_PROGRAMS):"$(CURDIR)/$(DEPLOYMENT_TOOLS)/bin" CI=true go test -vet=off -count=1 -timeout 30m -tags tools -v ./deployments

$(DEPLOYMENT_TOOLS)/.ready:
	CONDA_PKGS_DIRS="$(CURDIR)/$(@D)-packages" MAMBA_REGISTER_ENVS=false micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" \
		--override-channels --channel conda-forge buildah=1.43 docker-compose=5.5 etcd=3.4 kubernetes-client=1.34 kubernetes-server=1.34 prometheus=2.34
	rm -rf $(@D)-packages
	touch $@

servers:
	@for server in kafka redis clickhouse; do \
		deployments/local/$$server fetch || echo "The tests that need $$server will be skipped." >&2; \
	done

notebooks:
	@$(MAKE) --no-print-directory --silent $(NOTEBOOK_VENV)/.ready || echo "The notebooks' test will be skipped: it needs Python 3.11 or later, with venv." >&2

# Modules are compiled when first imported, which most never are.
$(NOTEBOOK_VENV)/.ready: notebooks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	touch $@

lint: lint-go lint-python lint-tidy lint-generated lint-xdp

# The linter caches findings with absolute paths, and looks for their nolint comments there.
# A cache from a checkout that has moved or gone brings false findings, so each path has its own.
lint-go: $(GOLANGCI)
	go vet ./...
	go vet -tags tools,upgrade ./deployments ./internal/fleet/fleettest
	GOLANGCI_LINT_CACHE="$(CURDIR)/.cache/lint$(CURDIR)" $(GOLANGCI) run ./...

lint-python: $(VENV)/.ready $(NOTEBOOK_VENV)/.ready
	$(VENV)/bin/ruff check --no-cache $(PYTHON_CODE) notebooks
	$(VENV)/bin/ruff format --no-cache --check $(PYTHON_CODE) notebooks
	$(VENV)/bin/mypy --strict --cache-dir .cache/mypy $(PYTHON_CODE)
	$(VENV)/bin/mypy --strict --cache-dir .cache/mypy-notebooks --python-executable $(NOTEBOOK_VENV)/bin/python notebooks

lint-tidy:
	go mod tidy -diff

lint-generated:
	.ci/unchanged-by $(MAKE) generate

lint-xdp:
	@if command -v clang-$(LLVM_VERSION) >/dev/null || [ "$$CI" = true ]; then .ci/unchanged-by $(MAKE) generate-xdp; \
	else echo "Skipping the check of the XDP objects: it needs clang-$(LLVM_VERSION) and llvm-$(LLVM_VERSION)."; fi

linters: $(GOLANGCI) $(VENV)/.ready

# Compiling it takes minutes, so a ready build comes first.
$(GOLANGCI):
	.ci/from-conda golangci-lint=$(GOLANGCI_VERSION) "$(CURDIR)/$@" || \
		GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)

$(VENV)/.ready: internal/bench/forest/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

generate:
	go generate ./...
	cp docs/config.schema.json cmd/levee/config.schema.json

# This is no part of generate, so that only those who change the C need clang.
generate-xdp:
	cd internal/xdp/internal/bpf && go run github.com/cilium/ebpf/cmd/bpf2go -go-package bpf -tags linux \
		-cc clang-$(LLVM_VERSION) -strip llvm-strip-$(LLVM_VERSION) levee c/levee.c -- -mcpu=v2 -nostdinc -Wall -Wextra -Werror

# The sample log is no part of generate, because its bytes depend on the Go release and the processor.
example:
	go run ./internal/bench/example examples/access.log.gz

fuzz:
	.ci/fuzz $(FUZZTIME) '$(FUZZ)'

# VULNDB is the database, or for a machine that cannot reach it a folder of its OSV files, as file:///PATH.
vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION) $(if $(VULNDB),-db "$(VULNDB)") ./...

# Both need root. docs/drill.md has the flags.
drill: build servers
	go build -o bin/drill ./internal/bench/drill
	$(WITH_PROGRAMS) bin/drill $(FLAGS)

soak: build servers
	go build -o bin/drill ./internal/bench/drill
	$(WITH_PROGRAMS) bin/drill soak $(if $(FOR),-for $(FOR)) $(FLAGS)

# One part that fails does not keep the others from running.
bench:
	@$(MAKE) --no-print-directory --keep-going bench-detection bench-gate bench-xdp bench-speed bench-scale bench-fleet bench-console bench-forest

# It fails if a surge gets an honest client banned. With LOGS it also scores those, and plays the page cases on them.
bench-detection:
	go build -o bin/detection ./internal/bench/detection
	@status=0; for flags in '-seeds 1,2,3' '-ablate $(if $(LOGS),-logs "$(LOGS)")' -closed $(if $(LOGS),'-on all -logs "$(LOGS)"'); do \
		echo; echo "bin/detection $$flags"; eval bin/detection "$$flags" || status=1; \
	done; exit $$status
	@echo; echo "The held-out cases, in total:"; bin/detection heldout | sed -n '/^$$/,$$s/, \(and .* of the worst,\|in\) .*/./;/^$$/,$$p'
	@for part in score dbscan; do \
		echo; echo "With a stand-in for the $$part:"; \
		go run -ldflags="-X $$(go list ./internal/detector).leftOut=$$part" ./internal/bench/detection $(if $(LOGS),-logs "$(LOGS)") | sed -n '/^$$/,$$p'; \
	done

bench-speed: build
ifeq ($(LOGS),)
	@echo "Skipping the speed of replay: name a folder of access logs with LOGS=DIR."
else
	go run ./internal/bench/speed "$(LOGS)"
endif

bench-gate: build programs $(VEGETA)
	$(WITH_PROGRAMS):/usr/sbin go run ./internal/bench/gate -vegeta $(VEGETA)

$(VEGETA):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/tsenart/vegeta/v12@$(VEGETA_VERSION)

bench-xdp:
	go run ./internal/bench/xdp

bench-scale: build
	go run ./internal/bench/scale

bench-fleet: build
	go run ./internal/bench/fleet

bench-console: build
	deployments/local/clickhouse fetch
	go run ./internal/bench/console

ifeq ($(TABULAR),)
bench-forest:
	@echo "Skipping the forest against scikit-learn: name a folder of tabular data sets with TABULAR=DIR."
else
bench-forest: $(VENV)/.ready
	go run ./internal/bench/forest -python $(VENV)/bin/python "$(TABULAR)"
endif

clean:
	rm -rf bin dist .cache
