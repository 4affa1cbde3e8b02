# Each target first installs what it lacks. INSTALL=true turns that off.
INSTALL ?= scripts/install
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
# The tests mostly wait, so there are more of them at once than there are processors.
WORKERS ?= $(shell echo $$(($(JOBS) < 4 ? 3 * $(JOBS) : 12)))
PYTEST = $(PYTHON) -m pytest --numprocesses $(WORKERS)
export PYTHON

.DEFAULT_GOAL := build
.PHONY: build configure test unit-test sanitizer-test server-test integration-test lint format clean help
# The steps are parallel inside, and two installers would fight over one lock.
.NOTPARALLEL:

build: configure ## Build build/release/walferry
	cmake --build --preset release --parallel $(JOBS)

configure:
	@$(INSTALL) build engine
	@test -f build/release/build.ninja || cmake --preset release

test: unit-test sanitizer-test server-test ## Run every test

unit-test: configure ## Run the unit tests
	cmake --build --preset release --parallel $(JOBS) --target unit_tests
	ctest --preset release --parallel $(JOBS)

sanitizer-test: ## Run the unit tests under ASan and UBSan
	@$(INSTALL) build
	@test -f build/sanitize/build.ninja || cmake --preset sanitize
	cmake --build --preset sanitize --parallel $(JOBS)
	ctest --preset sanitize --parallel $(JOBS)

server-test: build ## Run the integration tests on PostgreSQL 15, and the short drills on 18
	@$(INSTALL) servers test
	scripts/server-tests $(PYTEST) $(TESTS)

integration-test: build ## Run both kinds on one PostgreSQL; TESTS goes to pytest
	@$(INSTALL) servers test
	$(PYTEST) $(TESTS)

# The build makes headers that clang-tidy reads.
lint: $(if $(FILES),configure,build) ## Check format and style, of FILES or of everything
	@$(INSTALL) lint
	scripts/lint $(FILES)

format: ## Format the C++ of FILES, or all of it
	@$(INSTALL) lint
	scripts/lint --format $(FILES)

clean: ## Remove what was built
	rm -rf build

help: ## List the targets
	@sed -nE 's/^([a-z-]+):.*## (.*)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 22

include $(wildcard mk/*.mk)
