GO ?= go
export GO

GOLANGCI_LINT_VERSION := 2.12.2
# Tools are kept outside the checkout, one folder per version.
GOLANGCI_LINT ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sherd/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
SEAWEEDFS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sherd/seaweedfs

.PHONY: build dist postgres run test test-clients test-connections lint soak endure bench

build:
	$(GO) build -o bin/sherd ./cmd/sherd

# A tarball and a Debian package, in dist/. VERSION names them.
dist:
	GOFLAGS=-trimpath scripts/dist dist

# Installs PostgreSQL if it is missing.
postgres:
	@scripts/install-postgres

# For example: make run UP_FLAGS='--workers 4 --port 5433'
run: build postgres
	@exec bin/sherd up $(UP_FLAGS)

test: postgres
	@scripts/install-extensions hll tdigest
	@scripts/install-browser
	$(GO) test $(TEST_FLAGS) ./...

# For timings: make test-clients TEST_FLAGS='-v -run HotPath -round 1s'
test-clients: postgres
	@scripts/install-clients
	$(GO) test -tags clients -count 1 ./internal/clients $(TEST_FLAGS)

# For TLS: make test-connections TEST_FLAGS='-sslmode require'
test-connections: postgres
	$(GO) test -count 1 -v -run Connections ./cmd/sherd -idle 10000 -busy 1000 -busy-time 10s $(TEST_FLAGS)

lint:
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) && test -z "$$unformatted" || \
		{ echo "Not formatted with gofmt: $$unformatted" >&2; exit 1; }
	$(GO) vet -tags soak,clients ./...
	@test -x "$(GOLANGCI_LINT)" || GOBIN="$$(dirname "$(GOLANGCI_LINT)")" \
		$(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
	"$(GOLANGCI_LINT)" run

soak: postgres
	@scripts/install-extensions hll tdigest postgis-3 postgis-3-scripts
	@scripts/install-soak "$(SEAWEEDFS)"
	PATH="$$PATH:$(SEAWEEDFS)/bin" $(GO) test -p 1 -tags soak -timeout 60m -run Soak $(TEST_FLAGS) ./...

# An hour of mixed load. For less: make endure TEST_FLAGS='-endure 5m'
endure: postgres
	$(GO) test -tags soak -count 1 -v -timeout 0 -run Endurance ./cmd/sherd $(TEST_FLAGS)

bench: build postgres
	@scripts/install-extensions hll tdigest
	$(GO) run ./cmd/sherd-bench $(BENCH_FLAGS)
