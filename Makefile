PREFIX ?= $(HOME)/.local

# A linter on PATH is used as it is; otherwise Go builds the pinned one.
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2)
WORKFLOWCHECK ?= go run go.temporal.io/sdk/contrib/tools/workflowcheck@v0.6.0
# Only "make lint" needs Node, for the console's script.
TSC ?= $(or $(shell command -v tsc),npx --yes --package typescript@5.9.3 tsc)
BIOME ?= $(or $(shell command -v biome),npx --yes @biomejs/biome@2.6.12)

# The linker takes half the time without debug tables. Stack traces keep their names.
LDFLAGS ?= -s -w

# Go records the commit only where -buildvcs is on, so the linker is told it too.
COMMIT ?= $(shell test -e .git && git describe --always --abbrev=12 --exclude='*' --dirty=+dirty)
LINK = -ldflags '$(LDFLAGS) -X github.com/belay/belay/internal/buildinfo.commit=$(COMMIT)'

# Each target compiles the Temporal server anew, which takes minutes.
DIST_TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST_BUILD ?= CGO_ENABLED=0 go build -trimpath
DIST_DIR ?= dist
SHA256SUM ?= $(or $(shell command -v sha256sum),shasum -a 256)

.PHONY: build install demo test race lint fuzz bench picture chaos upgrade dist clean

build:
	@test -x bin/belay || echo "The first build compiles the Temporal server, which takes several minutes."
	go build $(LINK) -o bin/belay ./cmd/starter
	go build $(LINK) -o bin/belay-worker ./cmd/worker

install: build
	install -d '$(PREFIX)/bin'
	install bin/belay bin/belay-worker '$(PREFIX)/bin'

demo: build
	@examples/demo/run bin/belay

# Most tests wait on servers and timers, so more of them run at once than there are cores.
test: build
	BELAY_TEST_BINARY='$(CURDIR)/bin/belay' go test -vet=off -parallel 4 -timeout 30m ./...

# The race detector would compile the Temporal server again, so it leaves out the packages that
# link the server, and those that test only other processes. SQLite, which is translated from C,
# is not instrumented: it would run many times slower. -short leaves out the tests of volume.
race:
	go test -vet=off -parallel 4 -timeout 30m -short -race -gcflags='modernc.org/...=-race=false -d=checkptr=0 -dwarf=false' \
		$$(go list ./... | grep -Ev '/(local|cmd|examples|deploy|test/(e2e|bench|chaos|compat))(/|$$)')

# crossvet is go vet for macOS. It needs about 3 GB of memory, which a higher GOGC would multiply.
lint:
	go vet ./...
	cd .ci/crossvet && go test . && GOGC=100 go run . darwin/arm64 ../..
	$(GOLANGCI_LINT) run ./...
	cd examples/standalone && go vet ./... && $(GOLANGCI_LINT) run ./...
	$(WORKFLOWCHECK) -config .workflowcheck.yml ./workflows
	$(TSC) -p internal/console
	$(BIOME) lint --error-on-warnings internal/console/static/*.js

# Go fuzzes one target at a time, and by default spends up to a minute on shrinking each new input.
fuzz: FUZZTIME ?= 30s
fuzz:
	@set -e; grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | while read -r file target; do \
		echo "$$target"; \
		go test -vet=off -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 200x "$$(dirname "$$file")"; \
	done

bench: build
	go run -ldflags '$(LDFLAGS)' ./test/bench
	BELAY_TEST_BINARY='$(CURDIR)/bin/belay' go test ./test/e2e -run '^$$' -bench . -benchtime 5x -timeout 0
	go test ./test/integration/fleet -run '^$$' -bench . -benchtime 1x -timeout 0
	go test ./internal/files/checkpoint -run '^$$' -bench . -benchtime 30x

picture: build
	BELAY_TEST_BINARY='$(CURDIR)/bin/belay' go test -count=1 ./test/e2e -run TestPicture -pictures '$(CURDIR)/docs'

# FAULTS, HOST_FAULTS and SPELLS are for each seed. Each seed has two trials, and PARALLEL trials run at once.
chaos: SEEDS ?= 1,2,3
chaos: FAULTS ?= 1650
chaos: HOST_FAULTS ?= 50
chaos: SPELLS ?= 1
chaos: PARALLEL ?= 1
chaos: build
	BELAY_TEST_BINARY='$(CURDIR)/bin/belay' go test -vet=off -count=1 -v -parallel $(PARALLEL) -timeout 0 ./test/chaos \
		-seeds $(SEEDS) -faults $(FAULTS) -host-faults $(HOST_FAULTS) -spells $(SPELLS)

# FROM is the commit of the earlier release. Its binaries, starter and worker, are built into
# FROM_BIN unless that folder has them.
upgrade: FROM ?= f4292ef
upgrade: FROM_BIN ?= bin/release-$(shell git rev-parse --short=12 '$(FROM)')
upgrade: build
	@set -e; mkdir -p '$(FROM_BIN)'; old=$$(cd '$(FROM_BIN)' && pwd); \
	if ! test -x "$$old/starter" -a -x "$$old/worker"; then \
		echo "Building $(FROM) into $(FROM_BIN)."; \
		source=$$(mktemp -d); trap 'rm -rf "$$source"' EXIT; \
		git archive -o "$$source/source.tar" '$(FROM)'; \
		(cd "$$source" && tar -xf source.tar && go build -buildvcs=false -ldflags '$(LDFLAGS)' -o "$$old/" ./cmd/starter ./cmd/worker); \
	fi; \
	go test -vet=off -count=1 -v -parallel 3 -timeout 30m ./test/upgrade -old "$$old" -new '$(CURDIR)/bin'

# This machine cannot run every target's binary, so one built for this machine writes the shell
# completions. If this machine is among the targets, that build is not repeated.
dist:
	@set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	mkdir -p '$(DIST_DIR)' "$$stage/completions"; \
	export GOOS=$$(go env GOHOSTOS) GOARCH=$$(go env GOHOSTARCH); \
	native=$$stage/belay-$$GOOS-$$GOARCH/belay; \
	$(DIST_BUILD) $(LINK) -o "$$native" ./cmd/starter; \
	for shell in bash zsh fish; do "$$native" completion $$shell >"$$stage/completions/belay.$$shell"; done; \
	archives=; \
	for target in $(DIST_TARGETS); do \
		export GOOS=$${target%/*} GOARCH=$${target#*/}; \
		name=belay-$$GOOS-$$GOARCH; \
		echo "$(DIST_DIR)/$$name.tar.gz"; \
		$(DIST_BUILD) $(LINK) -o "$$stage/$$name/belay" ./cmd/starter; \
		$(DIST_BUILD) $(LINK) -o "$$stage/$$name/belay-worker" ./cmd/worker; \
		cp -R README.md CONTRIBUTING.md docs "$$stage/completions" "$$stage/$$name"; \
		tar -C "$$stage" -czf '$(DIST_DIR)'/$$name.tar.gz $$name; \
		archives="$$archives $$name.tar.gz"; \
	done; \
	cd '$(DIST_DIR)'; $(SHA256SUM) $$archives >SHA256SUMS

clean:
	rm -rf bin dist
