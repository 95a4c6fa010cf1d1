GO ?= go
TAR ?= tar
PREFIX ?= /usr/local
BIN ?= bin
DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 linux/ppc64le linux/s390x darwin/amd64 darwin/arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

# GOFIPS140=certified builds with the validated version of Go's cryptographic module.
FLAVOR = $(if $(filter-out off,$(GOFIPS140)),_fips)

# Man pages and archives carry the commit's date, so that builds are reproducible.
ifndef SOURCE_DATE_EPOCH
SOURCE_DATE_EPOCH := $(shell git log -1 --format=%ct 2>/dev/null || echo 0)
endif
export SOURCE_DATE_EPOCH

# With a VCS stamp, an untracked file in the checkout would change the binary.
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION)'
# It runs here, whichever platform the binary is for.
GENDOCS = GOOS= GOARCH= GOFIPS140= $(GO) run ./tools/gendocs
# These options need GNU tar; on macOS, pass TAR=gtar.
PACK = $(TAR) --format=ustar --sort=name --mtime=@$(SOURCE_DATE_EPOCH) \
	--owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s
ROOT = $(DESTDIR)$(PREFIX)

.PHONY: build test test-live bench lint docs extras install dist

build:
	$(BUILD) -o $(BIN)/credmint ./cmd/credmint

test:
	$(GO) run ./tools/testreport -timeout 60m $(GOTESTFLAGS) ./...

# Makes and removes real resources in the IBM Cloud account of CREDMINT_LIVE_API_KEY.
test-live:
	$(GO) test -tags live -count=1 -run TestLive ./cmd/credmint

bench:
	$(GO) run ./tools/bench $(BENCH)
	$(if $(BENCH),,$(GO) test -run '^$$' -bench . -benchtime 3x ./test/acme)

# golangci-lint caches findings by content but with absolute paths. Once the checkout that they came from is moved or
# deleted, it cannot see their nolint comments and exclusions, and reports them. So each location has its own cache.
lint:
	GOLANGCI_LINT_CACHE="$(CURDIR)/.cache/lint/$$(pwd -P | cksum | cut -d' ' -f1)" golangci-lint run ./...

docs:
	$(GENDOCS) reference docs/reference/commands.md

# Starts afresh, so that a removed command leaves no man page behind.
extras:
	rm -rf $(BIN)/man $(BIN)/completions
	mkdir -p $(BIN)/man $(BIN)/completions
	$(GENDOCS) man $(BIN)/man
	$(GENDOCS) completions $(BIN)/completions

install: build extras
	install -d "$(ROOT)/bin" "$(ROOT)/share/man/man1" "$(ROOT)/share/bash-completion/completions" \
		"$(ROOT)/share/zsh/site-functions" "$(ROOT)/share/fish/vendor_completions.d"
	install -m 755 $(BIN)/credmint "$(ROOT)/bin/"
	install -m 644 $(BIN)/man/* "$(ROOT)/share/man/man1/"
	install -m 644 $(BIN)/completions/credmint.bash "$(ROOT)/share/bash-completion/completions/credmint"
	install -m 644 $(BIN)/completions/_credmint "$(ROOT)/share/zsh/site-functions/"
	install -m 644 $(BIN)/completions/credmint.fish "$(ROOT)/share/fish/vendor_completions.d/"

dist: extras
	rm -f $(DIST)/credmint_*.tar.gz
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=credmint_$(VERSION)_$${os}_$${arch}$(FLAVOR); \
		mkdir -p $(DIST)/$$name; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o $(DIST)/$$name/credmint ./cmd/credmint; \
		cp -R LICENSE README.md CHANGELOG.md $(BIN)/man $(BIN)/completions $(DIST)/$$name/; \
		$(PACK) -C $(DIST) -cf $(DIST)/$$name.tar $$name; \
		gzip -9n $(DIST)/$$name.tar; \
		rm -r $(DIST)/$$name; \
	done
	cd $(DIST) && LC_ALL=C sh -c 'sha256sum *.tar.gz' > SHA256SUMS
