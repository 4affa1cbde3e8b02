RELEASES ?= 24.8 25.8 26.3 26.11
.PHONY: release-test

# A whole server takes more of the processors than the embedded engine does.
release-test: WORKERS = $(shell echo $$(($(JOBS) < 4 ? 2 * $(JOBS) : 8)))
release-test: $(if $(WALFERRY_BIN),,build) ## Run the tests of ClickHouse on its RELEASES; TESTS goes to pytest
	@$(INSTALL) servers test releases
	@failed=; for release in $(RELEASES); do \
	  WALFERRY_TEST_CLICKHOUSE=$$release $(PYTEST) $(TESTS) || failed="$$failed $$release"; \
	done; test -z "$$failed" || { echo "failed on ClickHouse$$failed" >&2; exit 1; }
