.DEFAULT_GOAL := help
.PHONY: help demo test lint bench chaos fuzz dist build-tools python

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
APT_INSTALL := tests/servers/apt-install
PYTHON ?= python3
SEED ?= 1
PACKAGE = outgate-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)
WITH := $(PYTHON) -m tests.servers

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-6s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: build-tools ## Build Outgate and run its demo; needs no server
	cargo build --locked --workspace
	"$(TARGET)/debug/outgate" demo

test: build-tools python ## Install and start the test servers, then run every test
	cargo build --locked --workspace --all-targets
	OUTGATE_BIN="$(TARGET)/debug/outgate" $(WITH) -- sh -ec 'cargo test --locked --workspace; pytest tests/e2e'

lint: build-tools python ## Check formatting, lints and types in each language, and licences
	@command -v shellcheck >/dev/null || $(APT_INSTALL) shellcheck
	@{ cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
	cargo fmt --all --check
	$(WITH) --no-servers -- sh -ec 'ruff check; ruff format --check; mypy; python -m tests.licences'
	tests/lint-javascript
	shellcheck .ci/run $(APT_INSTALL) tests/lint-javascript
	cargo clippy --locked --workspace --all-targets -- --deny warnings

bench: build-tools python ## Time a release build beside other tools; needs micromamba
	cargo build --locked --workspace --release
	OUTGATE_BIN="$(TARGET)/release/outgate" $(WITH) --peers -- python -m tests.bench $(ARGS)

chaos: build-tools python ## Run five processes through 500 faults, and check the promises
	cargo build --locked --workspace --release
	OUTGATE_BIN="$(TARGET)/release/outgate" $(WITH) -- python -m tests.chaos $(ARGS)

fuzz: build-tools python ## Run the fuzz tests at length, from the seed SEED
	cargo build --locked --workspace
	OUTGATE_BIN="$(TARGET)/debug/outgate" FUZZ_EFFORT=10 FUZZ_SEED=$(SEED) $(WITH) -- pytest tests/e2e/fuzz

dist: build-tools python ## Pack a release build with its manual, as target/dist/outgate-*.tar.gz
	cargo build --locked --workspace --release
	rm -rf "$(TARGET)/dist" && mkdir -p "$(TARGET)/dist/$(PACKAGE)"
	cp -R "$(TARGET)/release/outgate" README.md LICENSE docs examples policies proto "$(TARGET)/dist/$(PACKAGE)"
	$(WITH) --no-servers -- python -m tests.licences --notices >"$(TARGET)/dist/$(PACKAGE)/NOTICES"
	tar -C "$(TARGET)/dist" -czf "$(TARGET)/dist/$(PACKAGE).tar.gz" "$(PACKAGE)"

# SQLite, libpq and OpenSSL are built from source.
build-tools:
	@command -v cargo >/dev/null || { echo "Install Rust first, with rustup." >&2; exit 1; }
	@{ command -v cc && command -v c++ && command -v pkg-config && perl -MFindBin -MIPC::Cmd -e 1; } >/dev/null 2>&1 \
		|| $(APT_INSTALL) build-essential perl pkg-config

python:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(APT_INSTALL) python3 python3-venv ca-certificates
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Set PYTHON to Python 3.11 or later.")'
