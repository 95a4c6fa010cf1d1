GO ?= go
TAR ?= tar
PREFIX ?= /usr/local
PLATFORMS ?= linux/amd64 linux/arm64 linux/ppc64le linux/s390x darwin/amd64 darwin/arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

# Man pages and archives carry the commit's date, so that builds are reproducible.
ifndef SOURCE_DATE_EPOCH
SOURCE_DATE_EPOCH := $(shell git log -1 --format=%ct 2>/dev/null || echo 0)
endif
export SOURCE_DATE_EPOCH

# With a VCS stamp, an untracked file in the checkout would change the binary.
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=false -ldflags '-s -w -X main.version=$(VERSION)'
# It runs here, whichever platform the binary is for.
GENDOCS = GOOS= GOARCH= $(GO) run ./internal/gendocs
# These options need GNU tar; on macOS, pass TAR=gtar.
PACK = $(TAR) --format=ustar --sort=name --mtime=@$(SOURCE_DATE_EPOCH) \
	--owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s
ROOT = $(DESTDIR)$(PREFIX)

.PHONY: build test test-live bench lint docs extras install dist

build:
	$(BUILD) -o bin/credmint ./cmd/credmint

test:
	$(GO) test $(GOTESTFLAGS) ./...

# Makes and removes real resources in the IBM Cloud account of IC_API_KEY.
test-live:
	$(GO) test -tags live -count=1 -run TestLive ./cmd/credmint

bench:
	$(GO) run ./internal/bench

lint:
	golangci-lint run ./...

docs:
	mkdir -p docs
	$(GENDOCS) reference docs/commands.md

# Starts afresh, so that a removed command leaves no man page behind.
extras:
	rm -rf bin/man bin/completions
	mkdir -p bin/man bin/completions
	$(GENDOCS) man bin/man
	$(GENDOCS) completions bin/completions

install: build extras
	install -d "$(ROOT)/bin" "$(ROOT)/share/man/man1" "$(ROOT)/share/bash-completion/completions" \
		"$(ROOT)/share/zsh/site-functions" "$(ROOT)/share/fish/vendor_completions.d"
	install -m 755 bin/credmint "$(ROOT)/bin/"
	install -m 644 bin/man/* "$(ROOT)/share/man/man1/"
	install -m 644 bin/completions/credmint.bash "$(ROOT)/share/bash-completion/completions/credmint"
	install -m 644 bin/completions/_credmint "$(ROOT)/share/zsh/site-functions/"
	install -m 644 bin/completions/credmint.fish "$(ROOT)/share/fish/vendor_completions.d/"

dist: extras
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=credmint_$(VERSION)_$${os}_$$arch; \
		mkdir -p dist/$$name; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o dist/$$name/credmint ./cmd/credmint; \
		cp -R LICENSE README.md bin/man bin/completions dist/$$name/; \
		$(PACK) -C dist -cf dist/$$name.tar $$name; \
		gzip -9n dist/$$name.tar; \
		rm -r dist/$$name; \
	done
	cd dist && LC_ALL=C sh -c 'sha256sum *.tar.gz' > SHA256SUMS
