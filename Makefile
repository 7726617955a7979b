# Every target does its own set-up. docs/testing.md explains them.
.DEFAULT_GOAL := help

# One set of build flags: each other set compiles every dependency again.
export CGO_ENABLED := 0
ifndef VERSION
VERSION := $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
endif
export VERSION
STAMP := -ldflags "-X sluice.dev/sluice/cmd/internal/cli.version=$$VERSION"
RELEASE := go run ./testdata/release $(STAMP) -version "$$VERSION"

# "./..." leaves out testdata. Its packages are all linted; most have a target of their own.
ifndef PACKAGES
PACKAGES := ./... ./testdata/release
LINTED := ./... $(shell find . -path '*/testdata/*.go' | sed 's|/[^/]*$$||' | sort -u)
endif
LINTED ?= $(PACKAGES)
# Several packages start control planes, which starve each other on a small machine.
JOBS ?= 2

# Programs that are not on PATH are kept in TOOLS_CACHE, which clones share, and
# linked into TOOLS_BIN. Recipes see both, and a PATH that ends in TOOLS_BIN.
export TOOLS_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice/tools
export TOOLS_BIN := $(CURDIR)/.tools/bin
export PATH := $(PATH):$(TOOLS_BIN)
PROVIDE := bash testdata/tools/provide

.PHONY: help build install image dist test e2e demo lint tools test-tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/sluice
	go build $(STAMP) -o bin/ ./cmd/sluice

install: ## Install sluice into GOBIN (default ~/go/bin)
	go install $(STAMP) ./cmd/sluice

image: PLATFORMS ?= linux/amd64,linux/arm64
image: ## Build dist/sluice-image.tar, or push to IMAGE=REPOSITORY[:TAG]; narrow it with PLATFORMS=linux/amd64
	$(RELEASE) -platforms "$(PLATFORMS)" -push "$(IMAGE)" image

dist: PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64
dist: ## Build the CLI's archives, the packaged chart and their checksums into dist/
	$(RELEASE) -platforms "$(PLATFORMS)" dist

test: test-tools ## Run the tests; narrow them with PACKAGES=./gitstate/... TESTFLAGS='-run Name'
	go test -count=1 -p $(JOBS) -timeout 30m $(PACKAGES) $(TESTFLAGS)

e2e: export NODE_RUNTIME := $(TOOLS_CACHE)/debian/runtime
e2e: ## Follow docs/install.md on two clusters with real nodes; needs root on Linux
	@[ "$$(uname -s) $$(id -u)" = "Linux 0" ] || { echo "make e2e runs kubelets, so it needs root on Linux." >&2; exit 1; }
	@$(PROVIDE) git ssh-keygen etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl helm gitea
	@bash testdata/tools/runtime "$$NODE_RUNTIME"
	@# The test has no network over which to fetch modules.
	go build ./cmd/sluice ./testdata/release
	go test -count=1 -v -timeout 30m ./testdata/e2e $(TESTFLAGS)

demo: tools ## Promote a release across three local clusters; KEEP=1 leaves them running
	@echo "Building sluice and the demo. The first build takes several minutes."
	go build $(STAMP) -o bin/ ./cmd/sluice ./cmd/sluice-demo
	bin/sluice-demo --sluice bin/sluice $(if $(filter-out 0 false no,$(KEEP)),--keep)

lint: ## Run go vet and golangci-lint on code and tests
	@$(PROVIDE) golangci-lint
	go vet $(LINTED)
	"$$TOOLS_BIN/golangci-lint" run $(LINTED)

tools: ## Provide git, etcd, kube-apiserver and kube-controller-manager
	@$(PROVIDE) git etcd kube-apiserver kube-controller-manager

test-tools: tools ## Provide every program that the tests run
	@$(PROVIDE) ssh-keygen kubectl helm gitea prometheus chromium

# A fragment's target gets the control plane on its PATH by depending on "tools".
-include $(wildcard testdata/*/*.mk testdata/tools/*/*.mk)
